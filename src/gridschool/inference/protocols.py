"""The interface between an agent and a stored model, which is a model directory or an ONNX file."""

from collections.abc import Callable
from typing import Literal, Protocol

import numpy as np

from gridschool.inference.agent_spec import BrainParameters
from gridschool.inference.metadata import ModelMetadata
from gridschool.sensors.layout import Layout

InferenceDevice = Literal["burst", "cpu", "gpu"]
# Maps a batch of observations and hidden states to the network's actions and the next hidden states.
type PolicyFunction = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
# Computes the observation layout of an agent from its parameters.
type LayoutFactory = Callable[[BrainParameters], Layout]


class InferenceModel(Protocol):
    @property
    def metadata(self) -> ModelMetadata: ...

    def compute_hash(self) -> str:
        """Return a hash that changes whenever the weights change."""

    def make_policy_function(self, device: InferenceDevice, seed: int, greedy: bool) -> PolicyFunction:
        """Return a policy that runs on `device`. It takes the mode if `greedy`, and otherwise samples with `seed`."""
