"""The buffer of the off-policy learners."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from torch import Tensor

from gridschool.algorithms.run_batch import to_device
from gridschool.algorithms.sequences import SequenceBatch
from gridschool.networks.run_axis import concatenate_runs
from gridschool.utils.jit import jit


class NextObservations(NamedTuple):
    """The observations that n-step targets bootstrap from, each with the batch row of the step directly before it."""

    observations: Tensor
    previous_rows: Tensor

    @classmethod
    def concatenate(cls, batches: Sequence[NextObservations]) -> NextObservations:
        """Join the `batches` of several runs, as a stacked network takes them."""
        previous_rows = [batch.previous_rows + index * len(batch.previous_rows) for index, batch in enumerate(batches)]
        return cls(concatenate_runs([batch.observations for batch in batches]), concatenate_runs(previous_rows))


class DeviceReplayBuffer(ReplayBuffer):
    """Keeps observations, actions and hidden states on its device, and samples n-step transitions.

    Rewards and flags stay on the host, which computes the indices of a minibatch without waiting for the device. For a
    feedforward policy, the minibatches are those of stable-baselines3's `NStepReplayBuffer`.

    Args:
        length: The length of the sampled sequences, if `state_size` is not 0. No target extends past its sequence.
        state_size: The size of the policy's hidden state.
        n_steps: The most rewards that a target sums.
        gamma: Their discount factor.

    Attributes:
        states: (steps, n_envs, state_size), the hidden state before each step.
    """

    observations: Any
    next_observations: Any
    actions: Any

    def __init__(self, *args: Any, length: int, state_size: int, n_steps: int, gamma: float, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.length = length
        self.n_steps = n_steps
        self.gamma = gamma
        self.states: Any = np.zeros((self.buffer_size, self.n_envs, state_size), np.float32)
        if self.device.type != "cpu":
            for name in ("observations", "next_observations", "actions", "states"):
                setattr(self, name, _DeviceArray(getattr(self, name), self.device))

    def sample(self, batch_size: int, env: Any = None) -> ReplayBufferSamples:
        is_recurrent = self.states.shape[2] > 0
        steps, env_indices, horizons = (self._sample_sequences if is_recurrent else self._sample_steps)(batch_size)
        offsets, values = _sum_rewards(
            steps, env_indices, horizons, self.rewards, self.dones, self.timeouts, self.gamma
        )
        last_steps = (steps + offsets) % self.buffer_size
        rows, last_rows = to_device(np.stack([steps, last_steps]) * self.n_envs + env_indices, self.device)
        rewards, discounts, terminated = to_device(values, self.device).view(3, -1, 1)

        inputs: Any = SequenceBatch.gather(_get_rows(self.observations), _get_rows(self.states), rows)
        next_inputs: Any = _get_rows(self.next_observations).index_select(0, last_rows.flatten())
        if is_recurrent:
            previous_rows = np.arange(steps.size) + offsets.ravel() * len(env_indices)
            next_inputs = NextObservations(next_inputs, to_device(previous_rows, self.device))
        else:
            inputs = inputs.observations
        actions = _get_rows(self.actions).index_select(0, rows.flatten())
        return ReplayBufferSamples(inputs, actions, next_inputs, terminated, rewards, discounts)

    def _sample_steps(self, batch_size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the steps (1, batch), the environments (batch,), and how many steps each target may sum."""
        steps = np.random.randint(self.size(), size=batch_size)[None]
        env_indices = np.random.randint(self.n_envs, size=batch_size)
        return steps, env_indices, np.minimum((self.pos - 1 - steps) % self.buffer_size + 1, self.n_steps)

    def _sample_sequences(self, batch_size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the same as `_sample_steps`, with steps of the shape (length, sequences)."""
        length = min(self.length, self.size())
        sequence_count = max(1, batch_size // length)
        # Offsets count from the oldest step, so that no sequence wraps from the newest step to the oldest.
        start_offsets = np.random.randint(self.size() - length + 1, size=sequence_count)
        positions = np.indices((length, sequence_count))[0]
        steps = (self.pos - self.size() + start_offsets + positions) % self.buffer_size
        env_indices = np.random.randint(self.n_envs, size=sequence_count)
        return steps, env_indices, np.minimum(length - positions, self.n_steps)


class _DeviceArray:
    """Replaces a buffer's `array` by a tensor on `device`, to which stable-baselines3 can assign NumPy arrays."""

    def __init__(self, array: np.ndarray, device: torch.device) -> None:
        self.shape = array.shape
        self.tensor = torch.empty_like(torch.from_numpy(array), device=device)

    def __getitem__(self, index: Any) -> Tensor:
        return self.tensor[index]

    def __setitem__(self, index: Any, values: np.ndarray) -> None:
        self.tensor[index].copy_(torch.tensor(values), non_blocking=True)


def _get_rows(array: np.ndarray | _DeviceArray) -> Tensor:
    """Return `array` (steps, n_envs, ...) as a tensor with one row for each transition."""
    return (array.tensor if isinstance(array, _DeviceArray) else torch.from_numpy(array)).flatten(0, 1)


# With a signature it compiles on import, before the training timer starts.
@jit("(i8[:, ::1], i8[::1], i8[:, ::1], f4[:, ::1], f4[:, ::1], f4[:, ::1], f8)")
def _sum_rewards(
    steps: np.ndarray,
    env_indices: np.ndarray,
    horizons: np.ndarray,
    rewards: np.ndarray,
    dones: np.ndarray,
    timeouts: np.ndarray,
    gamma: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Sum up to `horizons` rewards from each of `steps`, within one episode.

    Returns:
        The offset of each sum's last step, and stacked: the sum, the discount of what follows, and whether the episode
        has terminated.
    """
    offsets = np.empty(steps.shape, np.int64)
    values = np.empty((3, steps.shape[0], steps.shape[1]), np.float32)
    for position in range(steps.shape[0]):
        for column in range(steps.shape[1]):
            env = env_indices[column]
            total = 0.0
            discount = 1.0
            for offset in range(horizons[position, column]):
                step = (steps[position, column] + offset) % len(rewards)
                total += discount * rewards[step, env]
                discount *= gamma
                if dones[step, env]:
                    break
            offsets[position, column] = offset
            values[0, position, column] = total
            values[1, position, column] = discount
            values[2, position, column] = dones[step, env] * (1 - timeouts[step, env])
    return offsets, values
