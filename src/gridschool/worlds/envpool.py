"""The backend for envpool's C++ implementation of the levels. A seed gives a different layout than in MiniGrid."""

from collections.abc import Sequence
from typing import Any

import envpool
import numpy as np

from gridschool.levels import Level
from gridschool.utils.errors import InputError
from gridschool.worlds.base import EnvBackend, Percepts, StepResult
from gridschool.worlds.envpool_levels import VERIFIED_GYM_IDS
from gridschool.worlds.level_probe import get_level_properties
from gridschool.worlds.registration import get_registered_gym_id

_VIEW_SIZE = 7


def get_envpool_id(level: Level) -> str:
    """Return the id of `level` in envpool, or raise `InputError` if envpool does not implement it."""
    gym_id = get_registered_gym_id(level)
    if gym_id not in envpool.list_all_envs() or not get_level_properties(level).is_builtin:
        raise InputError(f"envpool has no build of '{level.gym_id}'. Use world=minigrid.")
    return gym_id


def require_verified_build(level: Level) -> None:
    """Raise `InputError` unless envpool's build of `level` is verified to match MiniGrid's."""
    gym_id = get_envpool_id(level)
    if gym_id not in VERIFIED_GYM_IDS:
        raise InputError(f"envpool's build of '{gym_id}' is not verified to match MiniGrid's. Use world=minigrid.")


class EnvpoolBackend(EnvBackend):
    """Has one pool for each level, with a slot for every row. A row steps only in the pool of its current level."""

    is_builtin = True

    def __init__(self, levels: Sequence[Level], n_agents: int) -> None:
        self.levels = levels
        self.n_agents = n_agents
        self.percepts = Percepts.create_empty(n_agents, _VIEW_SIZE)
        self._level_indices = np.zeros(n_agents, np.int64)
        self._gym_ids = [get_envpool_id(level) for level in levels]
        self.seed(0)

    def seed(self, first_seed: int) -> None:
        # A pool accepts seeds only at construction: one 31-bit seed for each slot's stream of episodes.
        self._slot_seeds = np.random.default_rng(first_seed).integers(2**31, size=(len(self.levels), self.n_agents))
        self._pools: dict[int, Any] = {}

    def reset(self, rows: np.ndarray, level_indices: np.ndarray) -> None:
        self._level_indices[rows] = level_indices
        for pool, pool_rows in self._group_rows_by_pool(rows):
            observations, _ = pool.reset(pool_rows)
            self._store_observations(pool_rows, observations)
            mission_bytes = observations["mission"]
            missions = mission_bytes.view(f"S{mission_bytes.shape[1]}").ravel().tolist()
            for row, mission in zip(pool_rows.tolist(), missions, strict=True):
                self.percepts.missions[row] = mission.decode()

    def step(self, rows: np.ndarray, actions: np.ndarray) -> StepResult:
        result = StepResult.create_empty(self.n_agents)
        for pool, pool_rows in self._group_rows_by_pool(rows):
            # A slice is faster than an index array.
            selection = slice(None) if len(pool_rows) == self.n_agents else pool_rows
            observations, rewards, terminated, truncated, _ = pool.step(actions[selection], pool_rows)
            self._store_observations(selection, observations)
            result.rewards[selection] = rewards
            result.ended[selection] = terminated | truncated
            # envpool reports a success on the last allowed step as a truncation.
            result.timed_out[selection] = truncated & (rewards == 0)
            result.success[selection] = rewards > 0
        return result

    def close(self) -> None:
        self._pools.clear()

    def _store_observations(self, rows: np.ndarray | slice, observations: dict[str, np.ndarray]) -> None:
        self.percepts.views[rows] = observations["image"]
        self.percepts.directions[rows] = observations["direction"]

    def _group_rows_by_pool(self, rows: np.ndarray) -> list[tuple[Any, np.ndarray]]:
        if len(self.levels) == 1:
            return [(self._get_pool(0), rows)]
        level_indices = self._level_indices[rows]
        used_indices = np.flatnonzero(np.bincount(level_indices)).tolist()
        return [(self._get_pool(index), rows[level_indices == index]) for index in used_indices]

    def _get_pool(self, level_index: int) -> Any:
        if level_index not in self._pools:
            time_limit = self.levels[level_index].max_steps
            options = {} if time_limit is None else {"max_episode_steps": time_limit}
            self._pools[level_index] = envpool.make_gymnasium(
                self._gym_ids[level_index],
                num_envs=self.n_agents,
                num_threads=1,
                env_seed=self._slot_seeds[level_index].tolist(),
                **options,
            )
        return self._pools[level_index]
