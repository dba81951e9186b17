"""Collects demonstrations from the bot, the keyboard or a model."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from typing import NamedTuple

import numpy as np

from gridschool.agents.agent import Agent
from gridschool.agents.behavior import BehaviorParameters, get_default_behavior
from gridschool.demonstrations.dataset import Demonstration
from gridschool.inference.sensor_config import BareSensorConfig
from gridschool.levels import Level
from gridschool.utils.builtin_config import read_option
from gridschool.utils.plugins import add_import_directory
from gridschool.worlds import StepResult
from gridschool.worlds.level_probe import get_level_properties
from gridschool.worlds.minigrid import MiniGridBackend

DEMONSTRATION_HEURISTICS = ("bot", "keyboard")


@dataclass(frozen=True)
class Demonstrator:
    """The source of a recording's episodes. It is picklable, so that it can be sent to a worker process.

    Attributes:
        teacher: One of `DEMONSTRATION_HEURISTICS`, or the path of a model.
        level: The level to record.
        greedy: Whether a model takes its most probable action instead of sampling.
        trust: The custom classes and modules that the model may import.
        module_directories: The directories from which those are imported.
    """

    teacher: str
    level: Level
    greedy: bool = False
    trust: tuple[str, ...] = ()
    module_directories: tuple[str, ...] = ()

    @property
    def is_sequential(self) -> bool:
        """Whether all episodes need one environment: the keyboard has one window, and a custom level may have state."""
        return self.teacher == "keyboard" or not get_level_properties(self.level).is_builtin

    def collect_episodes(self, seeds: range) -> list[tuple[Demonstration, bool]]:
        """Collect one episode for each of `seeds` in parallel.

        Returns:
            Pairs of an episode and whether it failed. An episode whose success is undefined has not failed.
        """
        world = _get_cached_backend(self.level, len(seeds))
        agent = Agent(world, build_behavior(self), restart=False, greedy=self.greedy, policy_seed=seeds.start)
        _run_episodes(agent, seeds.start)
        return [world.finished_episodes[row] for row in range(len(seeds))]

    def collect_sequentially(self, first_seed: int, next_seed: int) -> Generator[tuple[Demonstration, bool]]:
        """Yield episodes from one environment indefinitely, each with whether it failed.

        Args:
            first_seed: The seed of the recording's first episode. The bot or a model always starts there, which
                restores the state that the level had when the recording stopped.
            next_seed: The first seed that is not recorded yet. The keyboard starts there, after one reset for each
                previous seed.
        """
        with closing(_RecordingBackend((self.level,), 1)) as world:
            agent = Agent(world, build_behavior(self), restart=False, greedy=self.greedy, policy_seed=first_seed)
            for seed in count(first_seed):
                if self.teacher == "keyboard" and seed < next_seed:
                    agent.seed(seed)
                    agent.reset()
                else:
                    _run_episodes(agent, seed)
                    yield world.finished_episodes[0]


@lru_cache(maxsize=1)
def build_behavior(demonstrator: Demonstrator) -> BehaviorParameters:
    """Build the behavior parameters of `demonstrator`, or raise `InputError` if its model cannot be loaded."""
    for directory in demonstrator.module_directories:
        add_import_directory(directory)
    # This is a placeholder: a heuristic ignores the sensor, and a model replaces it.
    sensor = BareSensorConfig(**read_option("sensor", "bare"))
    levels = [demonstrator.level]
    if demonstrator.teacher in DEMONSTRATION_HEURISTICS:
        return get_default_behavior(heuristic=demonstrator.teacher).build_parameters(sensor, "discrete", levels)
    import torch  # noqa: PLC0415 (start-up cost)

    from gridschool.agents.loading import load_model  # noqa: PLC0415 (start-up cost)

    torch.set_num_threads(1)
    model = load_model(demonstrator.teacher, trust=demonstrator.trust)
    return get_default_behavior().build_parameters(sensor, "discrete", levels, model)


def _run_episodes(agent: Agent, first_seed: int) -> None:
    agent.seed(first_seed)
    agent.reset()
    while len(agent.active_rows):
        agent.step()


class _Timestep(NamedTuple):
    """A raw observation, and the reward of the step that led to it."""

    mission: str
    view: np.ndarray
    direction: int
    reward: float


class _RecordingBackend(MiniGridBackend):
    """Records every step, including those between two decisions. All rows must be reset together."""

    def reset(self, rows: np.ndarray, level_indices: np.ndarray) -> None:
        super().reset(rows, level_indices)
        # By row: the episode, and whether it failed.
        self.finished_episodes: dict[int, tuple[Demonstration, bool]] = {}
        self._timesteps = [[self._capture_timestep(row, reward=0)] for row in range(self.n_agents)]

    def step(self, rows: np.ndarray, actions: np.ndarray) -> StepResult:
        result = super().step(rows, actions)
        for row in rows.tolist():
            self._timesteps[row].append(self._capture_timestep(row, result.rewards.item(row)))
            if result.ended[row]:
                episode = self._build_demonstration(row, result.timed_out.item(row))
                has_failed = result.success.item(row) == 0
                self.finished_episodes[row] = (episode, has_failed)
        return result

    def _capture_timestep(self, row: int, reward: float) -> _Timestep:
        percepts = self.percepts
        return _Timestep(percepts.missions[row], percepts.views[row].copy(), percepts.directions.item(row), reward)

    def _build_demonstration(self, row: int, truncated: bool) -> Demonstration:
        missions, views, directions, rewards = zip(*self._timesteps[row], strict=True)
        return Demonstration(
            seed=self.seeds[row],
            missions=list(missions),
            views=np.array(views),
            directions=np.array(directions),
            actions=np.array(list(self.histories[row])),
            rewards=np.array(rewards[1:]),
            timed_out=truncated,
        )


@lru_cache(maxsize=1)
def _get_cached_backend(level: Level, row_count: int) -> _RecordingBackend:
    return _RecordingBackend((level,), row_count)
