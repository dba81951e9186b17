"""The backend that steps MiniGrid's layouts with the kernel, and gives the same results as `MiniGridBackend`."""

from collections.abc import Sequence
from contextlib import suppress

import gymnasium as gym
import numpy as np
from minigrid.minigrid_env import MiniGridEnv

from gridschool.levels import Level
from gridschool.utils.errors import RunError
from gridschool.worlds.base import StepResult
from gridschool.worlds.compiled import kernel
from gridschool.worlds.compiled.cache import LayoutCache, get_cache_directory
from gridschool.worlds.compiled.layouts import EpisodeLayout, encode_layout
from gridschool.worlds.compiled.support import UnsupportedLevelError
from gridschool.worlds.custom_level_wrapper import CustomLevelWrapper
from gridschool.worlds.minigrid import HOLDER_ROW, MiniGridBackend


class CompiledBackend(MiniGridBackend):
    """Steps each episode with the kernel, unless its layout is unsupported or a caller needs its environment.

    A built-in level's layouts come from the cache. A custom or patched generator may have state, so each row then
    resets its own instance.

    Attributes:
        is_compiled: For each row, whether the kernel has its episode. The row's environment is then not up to date.
    """

    def __init__(self, levels: Sequence[Level], n_agents: int) -> None:
        self.is_compiled = np.zeros(n_agents, bool)
        super().__init__(levels, n_agents)
        self._is_kernel_enabled = True
        builtin_indices = [index for index, properties in enumerate(self._properties) if properties.is_builtin]
        caches = {index: LayoutCache(self._gym_ids[index], levels[index].max_steps) for index in builtin_indices}
        self._caches = {index: cache for index, cache in caches.items() if cache.key is not None}
        self._first_observations: list[dict] = [{}] * n_agents
        self._episodes = np.zeros(n_agents, kernel.EPISODE)
        self._grids = np.zeros((n_agents, 0), np.int32)
        self._objects = np.zeros((n_agents, 0), kernel.OBJECT)

    def get_env(self, row: int, level_index: int) -> gym.Env:
        """Return the environment of `row` for `levels[level_index]`. Its episode continues on MiniGrid."""
        if row != HOLDER_ROW and self.is_compiled[row] and level_index == self._level_indices[row]:
            self.replay_on_minigrid(row)
        return super().get_env(row, level_index)

    def get_envs(self, row: int) -> Sequence[gym.Env]:
        self._disable_kernel()
        return super().get_envs(row)

    def get_unwrapped_env(self, row: int) -> MiniGridEnv:
        self._disable_kernel()
        return super().get_unwrapped_env(row)

    def reset(self, rows: np.ndarray, level_indices: np.ndarray) -> None:
        if len(self._caches) < len(self.levels):
            for row in rows[self.is_compiled[rows]].tolist():
                if not self._is_cached_row(row):
                    self._update_env(row)
        self.is_compiled[rows] = False
        super().reset(rows, level_indices)
        if not kernel.step_episodes.signatures:
            # Load or compile the kernel now, before a trainer starts its timer.
            self._run_kernel(rows[:0], rows[:0], StepResult.create_empty(0))

    def replay_on_minigrid(self, row: int) -> None:
        """Replay the episode of `row` on MiniGrid, where it then continues. This is a no-op if it is already there.

        Raises:
            RunError: `records_checksums` is set, and MiniGrid gives other observations, rewards or results.
        """
        if not self.is_compiled[row]:
            return
        self.is_compiled[row] = False
        actions = self.histories[row]
        kernel_checksum = self.checksums[row]
        self._start_episode(row, super()._reset_env(row) if self._is_cached_row(row) else self._first_observations[row])
        rows = np.array([row])
        for action in actions:
            if self.step(rows, np.broadcast_to(action, self.n_agents)).ended[row]:
                break
        if self.checksums[row] != kernel_checksum:
            name = self.levels[self._level_indices[row]].name
            raise RunError(
                f"The compiled backend and MiniGrid disagree on '{name}' with the episode seed {self.seeds[row]}, so "
                "the scores are not valid. Use world=minigrid if your code changes MiniGrid's classes. Otherwise "
                f"delete the layout cache, '{get_cache_directory()}'."
            )

    def discard_level_state(self) -> None:
        self.is_compiled[:] = False
        super().discard_level_state()

    def save_layouts(self) -> None:
        """Write the newly generated layouts to the cache."""
        for cache in self._caches.values():
            cache.save_block()

    def close(self) -> None:
        self.save_layouts()
        super().close()

    def _reset_env(self, row: int) -> dict:
        if self._is_kernel_enabled and self._is_cached_row(row):
            with suppress(UnsupportedLevelError):
                return self._load_cached_layout(row)
        observation = super()._reset_env(row)
        if self._is_kernel_enabled:
            with suppress(UnsupportedLevelError):
                self._load_layout(row, encode_layout(self._current_envs[row], observation))
        return observation

    def _step_rows(self, rows: np.ndarray, actions: np.ndarray, result: StepResult) -> None:
        is_compiled = self.is_compiled[rows]
        if not is_compiled.all():
            super()._step_rows(rows[~is_compiled], actions, result)
            rows = rows[is_compiled]
            if not len(rows):
                return
        self._run_kernel(rows, actions, result)
        if not self.is_builtin:
            for row in rows[result.ended[rows]].tolist():
                if isinstance(self._current_envs[row], CustomLevelWrapper):
                    result.infos[row] = result.get_success_info(row)

    def _run_kernel(self, rows: np.ndarray, actions: np.ndarray, result: StepResult) -> None:
        state = (self._episodes, self._grids, self._objects)
        percepts = (self.percepts.views, self.percepts.directions)
        # Fixed types and memory layouts keep numba from compiling the kernel again.
        kernel.step_episodes(rows.astype(np.int64), actions.astype(np.int64), state, percepts, tuple(result))

    def _is_cached_row(self, row: int) -> bool:
        return self._level_indices[row] in self._caches

    def _load_cached_layout(self, row: int) -> dict:
        cache = self._caches[self._level_indices[row]]
        layout = cache.get_layout(self.seeds[row])
        self._load_layout(row, layout)
        # The row's previous episode may have been on a custom level.
        self._current_envs[row] = cache.generator
        self.start_attributes[row] = []
        return layout.observation

    def _load_layout(self, row: int, layout: EpisodeLayout) -> None:
        self._episodes[row] = layout.episode
        self._grids = _write_row(self._grids, row, layout.grid)
        self._objects = _write_row(self._objects, row, layout.objects)
        self._first_observations[row] = layout.observation
        self.is_compiled[row] = True

    def _update_env(self, row: int) -> None:
        """Apply the row's actions to its environment, since a custom generator may read an episode's final state."""
        base_env: MiniGridEnv = self._current_envs[row].unwrapped
        # The observation takes most of a step's time.
        base_env.gen_obs = dict
        try:
            for action in self.histories[row]:
                base_env.step(action)
        finally:
            del base_env.gen_obs

    def _disable_kernel(self) -> None:
        """Move all episodes to MiniGrid permanently. A caller may keep an environment, and read or change it later."""
        if self._is_kernel_enabled:
            self._is_kernel_enabled = False
            for row in range(self.n_agents):
                self.replay_on_minigrid(row)


def _write_row(array: np.ndarray, row: int, values: np.ndarray) -> np.ndarray:
    """Set `array[row]` to `values` followed by zeros, and return `array`, or a wider copy if `values` need one."""
    if len(values) > array.shape[1]:
        wider = np.zeros((len(array), len(values)), array.dtype)
        wider[:, : array.shape[1]] = array
        array = wider
    array[row, : len(values)] = values
    if len(values) < array.shape[1]:
        array[row, len(values) :] = 0
    return array
