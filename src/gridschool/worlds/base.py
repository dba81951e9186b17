"""The protocol of an environment backend, and the data that it returns."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np

from gridschool.levels import Level

if TYPE_CHECKING:
    import gymnasium as gym

# MiniGrid's actions.
LEFT, RIGHT, FORWARD, PICKUP, DROP, TOGGLE, DONE = range(7)
N_ACTIONS = 7


@dataclass
class Percepts:
    """MiniGrid's raw observations, with a row for each agent. Agents have no other access to the environment.

    Attributes:
        views: Shape (agents, size, size, 3). `views[agent, column, row]` holds MiniGrid's codes for a cell's object,
            color and state. The agent faces up from the middle of the last row, and its cell shows the carried object.
        directions: The direction of each agent: 0 is east, 1 south, 2 west and 3 north.
        missions: The mission text of each agent.
    """

    views: np.ndarray
    directions: np.ndarray
    missions: list[str]

    @classmethod
    def create_empty(cls, n_agents: int, view_size: int) -> Percepts:
        """Create zeroed observations for `n_agents`, with views of `view_size` by `view_size` cells."""
        views = np.zeros((n_agents, view_size, view_size, 3), np.uint8)
        return cls(views, np.zeros(n_agents, np.int32), [""] * n_agents)

    def put(self, row: int, observation: dict) -> None:
        """Store MiniGrid's `observation` dict at index `row`."""
        self.views[row] = observation["image"]
        self.directions[row] = observation["direction"]
        self.missions[row] = observation["mission"]


@dataclass(slots=True, eq=False)
class StepResult:
    """The result of one step. Each array has an element for each row.

    Attributes:
        rewards: The level's rewards.
        ended: Whether the episode terminated or was truncated.
        timed_out: Whether the episode was truncated without terminating.
        success: 1 if the episode ended in success, NaN if it ended and success is undefined, and otherwise 0.
        infos: By row, the `info` that the level and its wrappers returned. Rows with an empty `info` are omitted.
    """

    rewards: np.ndarray
    ended: np.ndarray
    timed_out: np.ndarray
    success: np.ndarray
    infos: dict[int, dict[str, Any]] = field(default_factory=dict)

    @classmethod
    def create_empty(cls, n_agents: int) -> StepResult:
        """Create a result for `n_agents` rows, with zero rewards and no ended episode."""
        return cls(
            rewards=np.zeros(n_agents, np.float32),
            ended=np.zeros(n_agents, bool),
            timed_out=np.zeros(n_agents, bool),
            success=np.zeros(n_agents, np.float32),
        )

    def __iter__(self) -> Iterator[np.ndarray]:
        """Iterate over the four arrays, so that the result can be unpacked."""
        return iter((self.rewards, self.ended, self.timed_out, self.success))

    def get_success_info(self, row: int) -> dict[str, bool]:
        """Return stable-baselines3's `is_success` entry for the ended episode of `row`, or `{}` if it is undefined."""
        success = self.success.item(row)
        return {} if math.isnan(success) else {"is_success": success > 0}


class EnvBackend(Protocol):
    """Steps `n_agents` episodes together, one in each row. The current observations are in `percepts`."""

    levels: Sequence[Level]
    n_agents: int
    percepts: Percepts
    # Whether all levels are defined in MiniGrid and have no wrapper.
    is_builtin: bool

    def seed(self, first_seed: int) -> None:
        """Seed all future episodes. Their seeds are derived from `first_seed` upward."""

    def reset(self, rows: np.ndarray, level_indices: np.ndarray) -> None:
        """Start an episode of `levels[level_indices[i]]` in each `rows[i]`."""

    def step(self, rows: np.ndarray, actions: np.ndarray) -> StepResult:
        """Apply `actions[row]` in each of `rows`. A row whose episode has ended must be reset before its next step."""

    def get_envs(self, row: int) -> Sequence[gym.Env]:
        """Return the wrapped environments of `row`, one for each level, with that of its current level first.

        It can be called before the first reset, and changes to the instances persist across resets. The result is
        empty if the backend has no Python environments.
        """
        return ()

    def close(self) -> None:
        """Release the environments."""


@runtime_checkable
class ReplayableBackend(EnvBackend, Protocol):
    """A backend whose current episodes can be replayed from their `seeds` and their action `histories`."""

    next_seed: int
    seeds: list[int]
    histories: list[bytearray]
