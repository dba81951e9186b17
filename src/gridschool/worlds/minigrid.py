"""The reference backend, which runs MiniGrid's Python environments."""

from collections.abc import Sequence
from contextlib import closing, nullcontext
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np
from minigrid.minigrid_env import MiniGridEnv

from gridschool.levels import Level
from gridschool.utils.errors import InputError
from gridschool.worlds.base import Percepts, StepResult
from gridschool.worlds.custom_level_wrapper import CustomLevelWrapper, preserve_global_rng
from gridschool.worlds.level_probe import get_level_properties
from gridschool.worlds.level_state import (
    AttributeSnapshot,
    copy_attributes,
    find_different_attributes,
    transfer_attributes,
)
from gridschool.worlds.registration import get_registered_gym_id, make_level

# The row index of an extra environment that runs no episode, and holds a level's shared attributes between resets.
HOLDER_ROW = -1


class MiniGridBackend:
    """Has one environment for each row and level, built on first use. Each episode takes the next seed.

    If a level iterates over a sequence of layouts, each episode also takes the next layout, in whichever row it runs.

    Attributes:
        envs: The environments built so far, by row and level index.
        shared_attributes: For each level, the attributes that are passed from each reset to the next, across rows.
        seeds: The seed of each row's current episode.
        histories: The actions of each row's current episode.
        reset_counts: For each custom level, its number of resets.
        reset_indices: For each row on a custom level, the index of the reset that started its episode.
        start_attributes: For each row on a custom level, the attributes of each layer just before the last reset.
        records_checksums: Whether `checksums` is updated.
        checksums: For each row, a hash of its episode's observations, rewards and result. It is valid only within
            this process.
    """

    def __init__(self, levels: Sequence[Level], n_agents: int) -> None:
        self.levels = levels
        self.n_agents = n_agents
        self._gym_ids = [get_registered_gym_id(level) for level in levels]
        self._properties = [get_level_properties(level) for level in levels]
        view_sizes = sorted({properties.view_size for properties in self._properties})
        if len(view_sizes) > 1:
            raise InputError(f"All levels of a run must have the same view size, got {view_sizes}.")
        self.percepts = Percepts.create_empty(n_agents, view_sizes[0])
        self.is_builtin = all(properties.is_builtin for properties in self._properties)
        self._rng_context = nullcontext if self.is_builtin else preserve_global_rng

        self.envs: dict[tuple[int, int], gym.Env] = {}
        self._current_envs = [self.get_env(0, 0)] * n_agents
        self._level_indices = [0] * n_agents
        self.next_seed = 0
        self.seeds = [0] * n_agents
        self.histories = [bytearray() for _ in range(n_agents)]

        self.shared_attributes = [
            properties.shared_attributes if n_agents > 1 else () for properties in self._properties
        ]
        # The shared attributes of the environments that `get_envs` has returned since the last step or reset.
        self._snapshots: dict[tuple[int, int], AttributeSnapshot] = {}
        self.reset_counts = [0] * len(levels)
        self.reset_indices = [0] * n_agents
        self.start_attributes: list[list[SimpleNamespace]] = [[] for _ in range(n_agents)]
        self.records_checksums = False
        self.checksums = [0] * n_agents

    def get_env(self, row: int, level_index: int) -> gym.Env:
        """Return the wrapped environment of `row` for `levels[level_index]`, and build it if necessary."""
        if (row, level_index) not in self.envs:
            self.envs[row, level_index] = self._make_env(level_index)
        return self.envs[row, level_index]

    def get_envs(self, row: int) -> Sequence[gym.Env]:
        """Return the wrapped environments of `row`, one for each level, with that of its current level first."""
        current_index = self._level_indices[row]
        other_indices = [index for index in range(len(self.levels)) if index != current_index]
        envs = []
        for level_index in (current_index, *other_indices):
            env = self.get_env(row, level_index)
            shared_keys = self.shared_attributes[level_index]
            if shared_keys and (row, level_index) not in self._snapshots:
                self._snapshots[row, level_index] = AttributeSnapshot(env, shared_keys)
            envs.append(env)
        return envs

    def get_unwrapped_env(self, row: int) -> MiniGridEnv:
        """Return the environment of the current episode of `row`, without its wrappers."""
        return self._current_envs[row].unwrapped

    def seed(self, first_seed: int) -> None:
        self.next_seed = first_seed

    def reset(self, rows: np.ndarray, level_indices: np.ndarray) -> None:
        if self._snapshots:
            self._share_external_changes()
        with self._rng_context():
            for row, level_index in zip(rows.tolist(), level_indices.tolist(), strict=True):
                self._level_indices[row] = level_index
                self.seeds[row] = self.next_seed
                self._start_episode(row, self._reset_env(row))
                self.next_seed += 1

    def step(self, rows: np.ndarray, actions: np.ndarray) -> StepResult:
        if self._snapshots:
            self._share_external_changes()
        result = StepResult.create_empty(self.n_agents)
        self._step_rows(rows, actions, result)
        for row, action in zip(rows.tolist(), actions[rows].tolist(), strict=True):
            self.histories[row].append(action)
        if self.records_checksums:
            # NaN has no stable hash, so the results are hashed as bytes.
            results = np.column_stack(list(result))
            for row in rows.tolist():
                self.checksums[row] = hash((self.checksums[row], self._hash_percepts(row), results[row].tobytes()))
        return result

    def has_filled_box(self, row: int) -> bool:
        """Return whether `row` runs a custom level whose episode started with an object inside a box."""
        env = self._current_envs[row]
        return isinstance(env, CustomLevelWrapper) and env.has_filled_box

    def may_carry_state(self, rows: Sequence[int], level_index: int) -> bool:
        """Return whether, after a reset, the environment of one of `rows` differs from a new instance.

        This ends the current episodes of `rows`.

        Args:
            rows: Rows that have run an episode of the level.
            level_index: The index of a custom level.
        """
        new_env = self._make_env(level_index)
        with self._rng_context(), closing(new_env):
            new_env.reset(seed=0)
            for row in rows:
                env = self.get_env(row, level_index)
                env.reset(seed=0)
                if find_different_attributes(env, new_env, include_episode=True):
                    return True
        return False

    def skip_layouts(self, level_index: int, reset_count: int) -> None:
        """Advance the layout sequence of `levels[level_index]` until the level has had `reset_count` resets."""
        with self._rng_context():
            for seed in range(self.reset_counts[level_index], reset_count):
                self.get_env(HOLDER_ROW, level_index).reset(seed=seed)
        self.reset_counts[level_index] = reset_count

    def discard_level_state(self) -> None:
        """Discard the environments of custom levels. Every row must be reset before its next step."""
        custom_keys = [key for key, env in self.envs.items() if isinstance(env, CustomLevelWrapper)]
        for key in custom_keys:
            self.envs.pop(key).close()
        self._snapshots.clear()
        self.reset_counts = [0] * len(self.levels)

    def close(self) -> None:
        for env in self.envs.values():
            env.close()

    def _make_env(self, level_index: int) -> gym.Env:
        return make_level(self._gym_ids[level_index], self.levels[level_index].max_steps)

    def _reset_env(self, row: int) -> dict:
        """Reset the environment of `row` with the row's level and seed, and return the observation."""
        level_index = self._level_indices[row]
        env = self.get_env(row, level_index)
        self._current_envs[row] = env
        if not isinstance(env, CustomLevelWrapper):
            self.start_attributes[row] = []
            return env.reset(seed=self.seeds[row])[0]
        shared_keys = self.shared_attributes[level_index]
        if shared_keys:
            transfer_attributes(self.get_env(HOLDER_ROW, level_index), env, shared_keys)
        stateful_keys = {*shared_keys, *self._properties[level_index].carried_attributes}
        self.start_attributes[row] = copy_attributes(env, stateful_keys)
        self.reset_indices[row] = self.reset_counts[level_index]
        self.reset_counts[level_index] += 1
        observation, _ = env.reset(seed=self.seeds[row])
        if shared_keys:
            transfer_attributes(env, self.get_env(HOLDER_ROW, level_index), shared_keys)
        return observation

    def _start_episode(self, row: int, observation: dict) -> None:
        self.histories[row] = bytearray()
        self.percepts.put(row, observation)
        if self.records_checksums:
            self.checksums[row] = self._hash_percepts(row)

    def _step_rows(self, rows: np.ndarray, actions: np.ndarray, result: StepResult) -> None:
        """Step the environments of `rows`, and write to `percepts` and `result`."""
        with self._rng_context():
            for row, action in zip(rows.tolist(), actions[rows].tolist(), strict=True):
                observation, reward, terminated, truncated, info = self._current_envs[row].step(action)
                self.percepts.put(row, observation)
                if reward:
                    result.rewards[row] = reward
                if terminated or truncated:
                    result.ended[row] = True
                    result.timed_out[row] = not terminated
                    # Built-in levels reward only success. For all others, `CustomLevelWrapper` sets `is_success`.
                    is_success = info.get("is_success", float(reward) > 0)
                    result.success[row] = np.nan if is_success is None else is_success
                if info:
                    _store_info(result, row, info)

    def _share_external_changes(self) -> None:
        """Copy the shared attributes that a caller of `get_envs` has changed, which a reset would overwrite."""
        for (row, level_index), snapshot in self._snapshots.items():
            holder = self.get_env(HOLDER_ROW, level_index)
            transfer_attributes(self.get_env(row, level_index), holder, snapshot.find_changed_keys())
        self._snapshots.clear()

    def _hash_percepts(self, row: int) -> int:
        percepts = self.percepts
        return hash((percepts.views[row].tobytes(), percepts.directions.item(row), percepts.missions[row]))


def _store_info(result: StepResult, row: int, info: dict[str, Any]) -> None:
    # The level may reuse its dict, and callers add entries to the result.
    info = dict(info)
    # As in stable-baselines3, an undefined success has no entry.
    if info.get("is_success") is None:
        info.pop("is_success", None)
    if info:
        result.infos[row] = info
