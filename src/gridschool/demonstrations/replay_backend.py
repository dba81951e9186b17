"""A backend that replays recorded episodes, so that sensors and recurrent policies process them like any others."""

import json
import os
from collections.abc import Sequence
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np

from gridschool.demonstrations.dataset import Dataset
from gridschool.levels import Level
from gridschool.utils.errors import InputError, RunError
from gridschool.worlds import EnvBackend, Percepts, StepResult
from gridschool.worlds.level_probe import get_level_properties

# Minari reopens its file for each request, so consecutive episodes are read together.
_READ_BATCH_SIZE = 32


class _CacheEntry(NamedTuple):
    """An episode's location in the cache file, which holds its frames followed by its missions as JSON."""

    offset: int
    frame_count: int
    mission_byte_count: int
    truncated: int


class ReplayBackend(EnvBackend):
    """Replays a random episode of `dataset` for each seed. The actions passed to `step` are ignored.

    Minari takes longer to read an episode than a learner takes to train on it. So each episode is read once, and then
    cached in a temporary file.

    Attributes:
        next_actions: The demonstration's next action in each row.
    """

    is_builtin = True

    def __init__(self, dataset: Dataset, levels: Sequence[Level], n_agents: int) -> None:
        self.levels = levels
        self.n_agents = n_agents
        view_size = get_level_properties(levels[0]).view_size
        self.percepts = Percepts.create_empty(n_agents, view_size)
        self.next_actions = np.zeros(n_agents, np.int64)
        self.next_seed = 0
        self.seeds = [0] * n_agents
        self.histories = [bytearray() for _ in range(n_agents)]

        self._dataset = dataset
        # A frame is an observation, with the action and the reward that followed it.
        self._frame_dtype = np.dtype(
            [("view", "u1", (view_size, view_size, 3)), ("direction", "u1"), ("action", "u1"), ("reward", "f4")]
        )
        self._cache_file = TemporaryFile()  # noqa: SIM115 (`close` closes it)
        # A `_CacheEntry` for each episode, which is all zeros until the episode is cached.
        self._cache_index = np.zeros((len(dataset), len(_CacheEntry._fields)), np.int64)
        self._frames = [np.zeros(0, self._frame_dtype)] * n_agents
        # For each row, the mission text by the step at which it changes.
        self._mission_changes: list[dict[int, str]] = [{} for _ in range(n_agents)]
        self._is_truncated = np.zeros(n_agents, bool)

    def seed(self, first_seed: int) -> None:
        self.next_seed = first_seed

    def reset(self, rows: np.ndarray, level_indices: np.ndarray) -> None:
        for row in rows.tolist():
            entry = self._sample_episode(self.next_seed)
            self._cache_file.seek(entry.offset)
            frame_bytes = self._cache_file.read(entry.frame_count * self._frame_dtype.itemsize)
            mission_bytes = self._cache_file.read(entry.mission_byte_count)
            self._frames[row] = np.frombuffer(frame_bytes, self._frame_dtype)
            self._mission_changes[row] = dict(json.loads(mission_bytes))
            self._is_truncated[row] = entry.truncated
            self.seeds[row] = self.next_seed
            self.histories[row] = bytearray()
            self.next_seed += 1
            self._load_frame(row, 0)

    def step(self, rows: np.ndarray, actions: np.ndarray) -> StepResult:
        result = StepResult.create_empty(self.n_agents)
        for row in rows.tolist():
            frames = self._frames[row]
            history = self.histories[row]
            history.append(self.next_actions[row])
            self._load_frame(row, len(history))
            if len(history) == len(frames) - 1:
                result.ended[row] = True
                result.timed_out[row] = self._is_truncated[row]
                result.rewards[row] = frames["reward"].sum()
                result.success[row] = result.rewards[row] > 0
        return result

    def close(self) -> None:
        self._cache_file.close()

    def _load_frame(self, row: int, step: int) -> None:
        view, direction, action, _reward = self._frames[row][step]
        self.percepts.views[row] = view
        self.percepts.directions[row] = direction
        self.next_actions[row] = action
        if step in self._mission_changes[row]:
            self.percepts.missions[row] = self._mission_changes[row][step]

    def _sample_episode(self, seed: int) -> _CacheEntry:
        episode_count = len(self._cache_index)
        index = int(np.random.default_rng(seed).integers(episode_count))
        if not self._cache_index[index].any():
            batch_start = index - index % _READ_BATCH_SIZE
            self._cache_episodes(range(batch_start, min(batch_start + _READ_BATCH_SIZE, episode_count)))
        return _CacheEntry(*self._cache_index[index].tolist())

    def _cache_episodes(self, indices: range) -> None:
        try:
            episodes = self._dataset.read(indices, self.levels[0])
        except InputError as error:
            raise RunError(str(error)) from error
        for index, episode in zip(indices, episodes, strict=True):
            frames = np.zeros(len(episode.views), self._frame_dtype)
            frames["view"] = episode.views
            frames["direction"] = episode.directions
            frames["action"][:-1] = episode.actions
            frames["reward"][:-1] = episode.rewards
            mission_bytes = json.dumps(_find_mission_changes(episode.missions)).encode()
            offset = self._cache_file.seek(0, os.SEEK_END)
            self._cache_index[index] = _CacheEntry(offset, len(frames), len(mission_bytes), episode.timed_out)
            self._cache_file.write(frames.tobytes() + mission_bytes)


def _find_mission_changes(missions: Sequence[str]) -> list[tuple[int, str]]:
    return [(step, mission) for step, mission in enumerate(missions) if step == 0 or mission != missions[step - 1]]
