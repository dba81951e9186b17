"""Runs the episodes of fixed seeds to completion. Stopping early would favor successes, which finish first."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gridschool.agents.agent import Agent
from gridschool.agents.behavior import BehaviorParameters
from gridschool.agents.heuristics import BotHeuristic
from gridschool.agents.policies import HeuristicPolicy, InferencePolicy
from gridschool.levels import Level
from gridschool.utils.profiler import Profiler
from gridschool.worlds import EnvBackend, make_backend
from gridschool.worlds.base import ReplayableBackend
from gridschool.worlds.compiled.backend import CompiledBackend
from gridschool.worlds.level_probe import get_level_properties
from gridschool.worlds.minigrid import MiniGridBackend
from gridschool.worlds.sequence import EpisodeSequence

# The maximum number of parallel episodes, which bounds the memory usage of an evaluation.
_MAX_BATCH_SIZE = 1000
# The number of a batch's rows that are replayed on MiniGrid, or inspected for state that persists across resets.
_INSPECTED_ROW_COUNT = 8


@dataclass(frozen=True)
class Episodes:
    """The results of one level's episodes. Each array has one element for each seed, in ascending order.

    Attributes:
        level: The evaluated level.
        returns: The undiscounted returns.
        steps: The episode lengths, in backend steps.
        success: 1, 0, or NaN if success is undefined.
        missions: The initial mission texts.
        actions: MiniGrid's actions as `bytes`. They are empty on envpool, which does not store them.
        heuristic_errors: Whether the heuristic raised an exception.
    """

    level: Level
    returns: np.ndarray
    steps: np.ndarray
    success: np.ndarray
    missions: np.ndarray
    actions: np.ndarray
    heuristic_errors: np.ndarray

    @property
    def success_rate(self) -> float | None:
        """The mean of `success`, or `None` if it is undefined for any episode."""
        return None if np.isnan(self.success).any() else float(self.success.mean())

    def compute_scores(self) -> dict[str, float | None]:
        """Compute the level's metrics. Those that depend on success are `None` if it is undefined."""
        efficiency = np.minimum(1, self.level.expected_optimal_steps / self.steps) * self.success
        return {
            "success_rate": self.success_rate,
            "mean_return": float(self.returns.mean()),
            "mean_steps": float(self.steps.mean()),
            "efficiency": None if self.success_rate is None else float(efficiency.mean()),
        }


class StepBatch(NamedTuple):
    """A model's inputs and actions at decision number `step` of the active episodes, and the resulting rewards."""

    step: int
    episode_indices: np.ndarray
    observations: np.ndarray
    hidden_states: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray


class _EpisodeBatch(NamedTuple):
    """The arrays of `Episodes`, for a batch that may contain several levels."""

    returns: np.ndarray
    steps: np.ndarray
    success: np.ndarray
    missions: np.ndarray
    actions: np.ndarray
    heuristic_errors: np.ndarray


type StepCallback = Callable[[StepBatch], None]


class Evaluator:
    """Evaluates a behavior with separate backends and generators. The same calls always produce the same episodes.

    A level's episodes are those that a single environment generates over successive resets. They run in parallel, and
    are rerun sequentially if the level has state that persists across resets and affects them.
    """

    def __init__(
        self,
        world_name: str,
        behavior: BehaviorParameters,
        profiler: Profiler | None = None,
        replays_sample: bool = False,
    ) -> None:
        """Prepare an evaluation.

        Args:
            world_name: The name of the backend.
            behavior: The policy to evaluate, with its sensors and actuators.
            profiler: Receives the time spent in each part of a step.
            replays_sample: Whether some of the episodes that the compiled backend steps are replayed on MiniGrid. A
                difference raises `RunError`.
        """
        self._replays_sample = replays_sample
        self._world_name = world_name
        self._behavior = behavior
        self._profiler = profiler
        # Cached backends, by their levels and their row count.
        self._worlds: dict[tuple[tuple[Level, ...], int], EnvBackend] = {}
        # The sequences of the last call, by its `levels`, its `greedy` and the index of the level.
        self._sequences: dict[tuple[tuple[Level, ...], bool, int], EpisodeSequence] = {}

    @property
    def uses_heuristic(self) -> bool:
        return self._behavior.is_in_heuristic_mode(trainer_connected=False)

    def run_episodes(
        self,
        levels: Sequence[Level],
        episode_count: int,
        first_seed: int,
        greedy: bool = False,
        step_callback: StepCallback | None = None,
    ) -> dict[str, Episodes]:
        """Run `episode_count` episodes of each level, and return the results by level name.

        Args:
            levels: The levels, which take consecutive blocks of seeds.
            episode_count: The number of episodes for each level.
            first_seed: The seed of the first episode. If it follows the last seed of the previous call for the same
                level, the level's persistent state continues from that call.
            greedy: Whether a model takes its most probable action instead of sampling.
            step_callback: Called after each decision of a model in the parallel episodes. Its episode indices run
                through all levels.
        """
        levels = tuple(levels)
        level_indices = np.repeat(np.arange(len(levels)), episode_count)
        sequences = self._select_sequences(levels, episode_count, first_seed, greedy)
        batches = []
        if self.uses_heuristic and self._behavior.heuristic == "keyboard":
            # The keyboard controls one episode at a time.
            batches = [self._run_sequentially(sequence, episode_count, greedy) for sequence in sequences]
        else:
            for start in range(0, len(level_indices), _MAX_BATCH_SIZE):
                batch_level_indices = level_indices[start : start + _MAX_BATCH_SIZE]
                world = self._get_backend(levels, len(batch_level_indices))
                agent = self._build_agent(world, first_seed + start, greedy)
                batch = _run_batch(agent, batch_level_indices, start, step_callback)
                if isinstance(world, CompiledBackend):
                    self._finish_compiled_batch(batch, world)
                if isinstance(world, MiniGridBackend) and not world.is_builtin:
                    self._correct_batch(batch, world, batch_level_indices, sequences, greedy)
                batches.append(batch)

        all_episodes = _concatenate_batches(batches)
        results = {}
        for index, level in enumerate(levels):
            block = slice(index * episode_count, (index + 1) * episode_count)
            arrays = [array[block] for array in all_episodes]
            results[level.name] = Episodes(level, *arrays)
        return results

    def close(self) -> None:
        for world in self._worlds.values():
            world.close()
        for sequence in self._sequences.values():
            sequence.close()

    def _select_sequences(
        self, levels: tuple[Level, ...], episode_count: int, first_seed: int, greedy: bool
    ) -> list[EpisodeSequence]:
        """Return a sequence for each level: the previous call's if its seeds are continued, and otherwise a new one."""
        previous_sequences = self._sequences
        self._sequences = {}
        for index, level in enumerate(levels):
            key = (levels, greedy, index)
            seed = first_seed + index * episode_count
            if key in previous_sequences and previous_sequences[key].next_seed == seed:
                self._sequences[key] = previous_sequences.pop(key)
            else:
                self._sequences[key] = EpisodeSequence(level, seed)
        for sequence in previous_sequences.values():
            sequence.close()
        return list(self._sequences.values())

    def _correct_batch(
        self,
        batch: _EpisodeBatch,
        world: MiniGridBackend,
        level_indices: np.ndarray,
        sequences: Sequence[EpisodeSequence],
        greedy: bool,
    ) -> None:
        """Rerun a custom level's episodes in `batch` sequentially if they differ from a single environment's."""
        for level_index in np.unique(level_indices).tolist():
            if get_level_properties(world.levels[level_index]).is_builtin:
                continue
            rows = np.flatnonzero(level_indices == level_index)
            sequence = sequences[level_index]
            histories = batch.actions[rows].tolist()
            checksums = [world.checksums[row] for row in rows.tolist()]
            needs_rerun = sequence.has_diverged
            if not needs_rerun and world.may_carry_state(_select_inspected_rows(batch, rows), level_index):
                needs_rerun = not sequence.reproduces_episodes(histories, checksums)
            if needs_rerun:
                sequential_batch = self._run_sequentially(sequence, len(rows), greedy)
                for array, values in zip(batch, sequential_batch, strict=True):
                    array[rows] = values
            else:
                sequence.histories += histories

    def _run_sequentially(self, sequence: EpisodeSequence, episode_count: int, greedy: bool) -> _EpisodeBatch:
        """Run the next `episode_count` episodes of `sequence` in its single environment."""
        first_seed = sequence.next_seed
        agent = self._build_agent(sequence.prepare_backend(), first_seed, greedy)
        level_indices = np.zeros(1, np.int64)
        batch = _concatenate_batches([_run_batch(agent, level_indices) for _ in range(episode_count)])
        sequence.histories += batch.actions.tolist()
        return batch

    def _build_agent(self, world: EnvBackend, seed: int, greedy: bool) -> Agent:
        agent = Agent(world, self._behavior, restart=False, greedy=greedy, policy_seed=seed, profiler=self._profiler)
        agent.seed(seed)
        return agent

    def _get_backend(self, levels: tuple[Level, ...], row_count: int) -> EnvBackend:
        # Building MiniGrid's environments costs as much as running their episodes, so those of `levels` are cached.
        # A custom level may have state from previous episodes, so it is always rebuilt.
        self._worlds = {key: world for key, world in self._worlds.items() if key[0] == levels and world.is_builtin}
        if (levels, row_count) not in self._worlds:
            self._worlds[levels, row_count] = self._build_backend(levels, row_count)
        return self._worlds[levels, row_count]

    def _build_backend(self, levels: Sequence[Level], row_count: int) -> EnvBackend:
        world = make_backend(self._world_name, levels, row_count)
        if isinstance(world, MiniGridBackend):
            is_replayed = self._replays_sample and isinstance(world, CompiledBackend)
            world.records_checksums = is_replayed or not world.is_builtin
        return world

    def _finish_compiled_batch(self, batch: _EpisodeBatch, world: CompiledBackend) -> None:
        if self._replays_sample:
            for row in _select_inspected_rows(batch, np.arange(world.n_agents)):
                world.replay_on_minigrid(row)
        world.save_layouts()


def _concatenate_batches(batches: Sequence[_EpisodeBatch]) -> _EpisodeBatch:
    return _EpisodeBatch._make(np.concatenate(arrays) for arrays in zip(*batches, strict=True))


def _select_inspected_rows(batch: _EpisodeBatch, rows: np.ndarray) -> list[int]:
    """Select `rows` evenly from the worst episode to the best. A level may update its state only on some results."""
    ranked_rows = rows[np.lexsort((batch.steps[rows], batch.returns[rows], batch.success[rows]))]
    ranks = np.unique(np.linspace(0, len(rows) - 1, _INSPECTED_ROW_COUNT, dtype=int))
    return ranked_rows[ranks].tolist()


def _run_batch(
    agent: Agent, level_indices: np.ndarray, first_episode_index: int = 0, step_callback: StepCallback | None = None
) -> _EpisodeBatch:
    """Run one episode in each row of `agent`."""
    row_count = len(level_indices)
    returns = np.zeros(row_count)
    steps = np.zeros(row_count, np.int64)
    success = np.zeros(row_count)
    agent.reset(level_indices)
    missions = np.array(agent.world.percepts.missions, object)
    policy = agent.policy

    decision_index = 0
    while len(agent.active_rows):
        rows = agent.active_rows
        observations = agent.observations
        step = agent.step()
        returns += step.outcome.rewards
        success += step.outcome.success
        steps[rows] += np.broadcast_to(step.backend_steps, row_count)[rows]
        if step_callback and isinstance(policy, InferencePolicy):
            step_callback(
                StepBatch(
                    step=decision_index,
                    episode_indices=first_episode_index + rows,
                    observations=observations[rows],
                    hidden_states=policy.input_states,
                    actions=policy.actions,
                    rewards=step.outcome.rewards[rows],
                )
            )
        decision_index += 1

    histories = agent.world.histories if isinstance(agent.world, ReplayableBackend) else [b""] * row_count
    actions = np.fromiter(map(bytes, histories), object)
    heuristic_errors = np.zeros(row_count, bool)
    if isinstance(policy, HeuristicPolicy) and isinstance(policy.heuristic, BotHeuristic):
        heuristic_errors = policy.heuristic.has_raised.copy()
    return _EpisodeBatch(returns, steps, success, missions, actions, heuristic_errors)
