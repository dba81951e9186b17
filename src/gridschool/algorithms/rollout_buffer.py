"""The buffer of the on-policy learners."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.buffers import RolloutBuffer
from torch import Tensor

from gridschool.algorithms.run_batch import to_device
from gridschool.algorithms.sequences import SequenceBatch
from gridschool.algorithms.teacher import TeacherTargets
from gridschool.networks.run_axis import concatenate_runs


class RolloutBatch(NamedTuple):
    """The fields of sb3-contrib's `MaskableRolloutBufferSamples`, and the teacher's targets.

    Attributes:
        learners: The runs whose rows it holds, if there are several.
    """

    observations: SequenceBatch
    actions: Tensor
    old_values: Tensor
    old_log_prob: Tensor
    advantages: Tensor
    returns: Tensor
    targets: dict[str, Tensor]
    # The masks are part of the observations.
    action_masks: None = None
    learners: Sequence[Any] = ()

    @classmethod
    def concatenate(cls, batches: Sequence[RolloutBatch], learners: Sequence[Any]) -> RolloutBatch:
        """Join the `batches` of `learners`, as a stacked network takes them."""
        sequences, *tensors, targets, _, _ = zip(*batches, strict=True)
        joined_targets = {name: concatenate_runs([run[name] for run in targets]) for name in targets[0]}
        return cls._make(
            (SequenceBatch.concatenate(sequences), *map(concatenate_runs, tensors), joined_targets, None, learners)
        )


class SequenceRolloutBuffer(RolloutBuffer):
    """A rollout that is split into sequences of `length` steps.

    With a length of 1, its minibatches are stable-baselines3's. A full buffer is copied to the device once, and the
    minibatches are gathered there.

    Attributes:
        states: (steps, n_envs, state_size), the hidden state before each step.
        targets: The teacher's targets of each step.
    """

    _ARRAYS = ("observations", "states", "actions", "values", "log_probs", "advantages", "returns")

    def __init__(self, *args: Any, length: int, state_size: int = 0, **kwargs: Any) -> None:
        self.length = length
        self.state_size = state_size
        super().__init__(*args, **kwargs)
        if self.buffer_size % length:
            raise ValueError(f"n_steps={self.buffer_size} must be a multiple of sequence_length={length}")

    def reset(self) -> None:
        super().reset()
        self.states = np.zeros((self.buffer_size, self.n_envs, self.state_size), np.float32)
        self.targets: list[TeacherTargets] = []
        self._device_arrays: list[Tensor] = []
        self._device_targets: dict[str, Tensor] = {}

    def get(  # type: ignore[override]
        self, batch_size: int | None = None, rng: np.random.RandomState | None = None
    ) -> Iterator[RolloutBatch]:
        """Yield the rollout in minibatches of `batch_size` steps, shuffled by `rng` or by NumPy's global generator."""
        if not self._device_arrays:
            self._copy_to_device()
        observations, states, *arrays = self._device_arrays
        sequences_per_env = self.buffer_size // self.length
        order = (rng or np.random).permutation(sequences_per_env * self.n_envs)
        env_indices, sequence_indices = np.divmod(order, sequences_per_env)
        steps = sequence_indices * self.length + np.arange(self.length)[:, None]
        shuffled_rows = to_device(steps * self.n_envs + env_indices, self.device)

        sequences_per_batch = max(1, batch_size // self.length) if batch_size else len(order)
        for rows in shuffled_rows.split(sequences_per_batch, 1):
            flat_rows = rows.flatten()
            actions, values, log_probs, advantages, returns = (array.index_select(0, flat_rows) for array in arrays)
            targets = {name: array.index_select(0, flat_rows) for name, array in self._device_targets.items()}
            sequences = SequenceBatch.gather(observations, states, rows)
            yield RolloutBatch(sequences, actions, values, log_probs, advantages, returns, targets)

    def state_dict(self) -> dict[str, Any]:
        """Return the content of a full buffer."""
        return {name: getattr(self, name) for name in self._ARRAYS} | {"targets": self.targets}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name in self._ARRAYS:
            setattr(self, name, np.array(state[name]))
        self.targets = state["targets"]
        self.full = True

    def _copy_to_device(self) -> None:
        self._device_arrays = [to_device(getattr(self, name), self.device).flatten(0, 1) for name in self._ARRAYS]
        for name in self.targets[0] if self.targets else ():
            self._device_targets[name] = to_device(np.concatenate([step[name] for step in self.targets]), self.device)
