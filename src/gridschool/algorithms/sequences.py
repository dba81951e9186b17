"""Minibatches of sequences of consecutive steps, for backpropagation through a recurrent core.

Each step is stored with the hidden state before it, and a sequence is unrolled from its first step's (Kapturowski et
al. 2019, "Recurrent Experience Replay in Distributed Reinforcement Learning"). An episode starts with a state of zeros.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from gridschool.networks.run_axis import concatenate_runs


class SequenceBatch(NamedTuple):
    """The arguments of `ActorCritic.encode`. A feedforward network needs only the observations."""

    observations: Tensor
    states: Tensor | None = None
    episode_starts: Tensor | None = None

    @classmethod
    def gather(cls, observations: Tensor, states: Tensor, rows: Tensor) -> SequenceBatch:
        """Select `rows` (length, sequences) from a buffer's `observations` and `states`, with one row per step."""
        flat_rows = rows.flatten()
        observations = observations.index_select(0, flat_rows)
        if not states.shape[1]:
            return cls(observations)
        states = states.index_select(0, flat_rows)
        return cls(observations, states, ~states.any(1).view(rows.shape))

    @classmethod
    def concatenate(cls, batches: Sequence[SequenceBatch]) -> SequenceBatch:
        """Join the `batches` of several runs, as a stacked network takes them."""
        observations, states, episode_starts = zip(*batches, strict=True)
        if states[0] is None:
            return cls(concatenate_runs(observations))
        return cls(concatenate_runs(observations), concatenate_runs(states), concatenate_runs(episode_starts, 1))
