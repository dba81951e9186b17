"""Runs an exported policy in onnxruntime."""

from collections.abc import Collection
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gridschool.inference.agent_spec import check_compatibility
from gridschool.inference.metadata import read_metadata
from gridschool.inference.onnx_session import get_input_columns, get_input_shapes, require_burst_device, run_step
from gridschool.inference.protocols import InferenceDevice, LayoutFactory, PolicyFunction
from gridschool.networks.distributions import MaskedCategorical, SquashedGaussian

METADATA_KEY = "gridschool"
DISTRIBUTION_OUTPUT = "action_distribution"


class OnnxModel:
    """A file from `gridschool export`.

    The graph's sampling cannot be seeded, so actions are sampled here from its distribution, as for a torch model.
    """

    def __init__(self, file: Path, session: Any, build_layout: LayoutFactory, trust: Collection[str] = ()) -> None:
        """Read the model's metadata, and raise `InputError` if the graph's inputs do not match it.

        Args:
            file: The path of the ONNX file.
            session: The onnxruntime session of `file`.
            build_layout: Computes the observation layout for the stored agent parameters.
            trust: The custom classes and modules that the model may import.
        """
        self._session = session
        self.metadata = read_metadata(session.get_modelmeta().custom_metadata_map[METADATA_KEY], file, trust)
        self.source = str(file.absolute())
        self._input_columns = get_input_columns(build_layout(self.metadata.brain))
        expected_shapes = get_input_shapes(self._input_columns, self.metadata.network.state_size)
        check_compatibility(
            {f"input {tensor.name}": tensor.shape[1:] for tensor in session.get_inputs()},
            {f"input {name}": shape for name, shape in expected_shapes.items()},
            f"The graph in '{file}'",
        )

    def compute_hash(self) -> str:
        return sha256(Path(self.source).read_bytes()).hexdigest()

    def make_policy_function(self, device: InferenceDevice, seed: int, greedy: bool) -> PolicyFunction:
        require_burst_device(device)
        generator = torch.Generator().manual_seed(seed)
        is_discrete = self.metadata.brain.actions == "discrete"

        def select_actions(observations: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            outputs, next_states = run_step(
                self._session, [DISTRIBUTION_OUTPUT], self._input_columns, observations, states
            )
            parameters = torch.from_numpy(outputs[0])
            distribution = MaskedCategorical(parameters, None) if is_discrete else SquashedGaussian(parameters)
            actions = distribution.mode() if greedy else distribution.sample(generator)
            return actions.numpy(), next_states

        return select_actions
