"""The learners that train together, along a run axis."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from gridschool.networks.actor_critic import ActorCritic
from gridschool.networks.run_axis import split_runs, stack_runs

if TYPE_CHECKING:
    from gridschool.algorithms.learner import Learner


class RunBatch[L: Learner]:
    """`learners` of one class whose tensors have the same shapes. A single run is a batch of one.

    Args:
        learners: Each keeps its own environment, buffer, parameters, optimizers and generators.
        network: Replaces their stacked network.

    Attributes:
        network: Takes the rows of all learners, in their order.
    """

    def __init__(self, learners: Sequence[L], network: ActorCritic | None = None) -> None:
        self.learners = list(learners)
        self._policies: list[Any] = [learner.policy for learner in learners]
        self.network: ActorCritic = network or stack_runs([policy.network for policy in self._policies])

    def __len__(self) -> int:
        return len(self.learners)

    def __iter__(self) -> Iterator[L]:
        return iter(self.learners)

    @cached_property
    def target_critics(self) -> nn.Module:
        """The stacked target critics of off-policy learners."""
        return stack_runs([policy.critic_target.critics for policy in self._policies])

    @property
    def generators(self) -> list[torch.Generator]:
        return [learner.generators.torch for learner in self.learners]

    def select(self, learners: Sequence[L]) -> RunBatch[L]:
        """Return the batch of `learners`, which are some or all of this one's."""
        return self if list(learners) == self.learners else RunBatch(learners)

    def split(self, tensor: Tensor, axis: int = 0) -> Sequence[Tensor]:
        """Return each learner's part of `tensor`, whose rows are along `axis`."""
        return split_runs(tensor, len(self.learners), axis)

    def get_policy_inputs(self) -> tuple[Tensor, Tensor]:
        """Return the current observations and hidden states of all learners' environments."""
        device = self.learners[0].device
        observations = np.concatenate([learner._last_obs for learner in self.learners])
        states = np.concatenate([learner.hidden_states for learner in self.learners])
        return to_device(observations, device), to_device(states, device)


def to_device(values: np.ndarray, device: torch.device) -> Tensor:
    """Return `values` as a tensor on `device`, without waiting for the device. On the CPU it shares their memory."""
    return torch.from_numpy(values).to(device, non_blocking=True)
