"""The interface of auxiliary losses, which train a network's representation together with the learner's own loss."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gridschool.networks.actor_critic import ActorCritic


class AuxiliaryBatch(NamedTuple):
    """One minibatch of an update. Each tensor has a row for each transition.

    Attributes:
        network: The network that is being trained.
        observations: The flat observations.
        actions: The actions that were taken.
        features: The input of the heads, with gradients.
        hidden_states: The recurrent core's state after each observation.
        targets: The teacher's targets by name. It is empty without a teacher.
        rng: The run's generator, for a loss that samples data of its own.
    """

    network: ActorCritic
    observations: Tensor
    actions: Tensor
    features: Tensor
    hidden_states: Tensor
    targets: Mapping[str, Tensor]
    rng: np.random.RandomState


class AuxiliaryLoss(nn.Module):
    """A loss term. Its own parameters are trained and checkpointed, but are not part of the stored model.

    Attributes:
        coefficient: The factor by which the loss is added to the learner's.
        required_targets: The names that it reads from `AuxiliaryBatch.targets`.
    """

    coefficient = 1.0
    required_targets: tuple[str, ...] = ()

    def forward(self, batch: AuxiliaryBatch) -> Tensor:
        """Return the scalar loss of `batch`."""
        raise NotImplementedError

    def pretrain(self, network: ActorCritic, generator: torch.Generator) -> None:
        """Train parts of `network` before the first step of a run, sampling with `generator`."""

    def force_states(self, network: ActorCritic, hidden_states: Tensor, targets: Mapping[str, np.ndarray]) -> None:
        """Apply teacher forcing: correct, in place, the `hidden_states` that follow a step with these `targets`."""
