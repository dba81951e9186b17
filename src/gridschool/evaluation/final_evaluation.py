"""The final evaluation: a level's test seeds, with sampled actions and then with greedy actions."""

from dataclasses import dataclass
from typing import Any

from gridschool.agents.behavior import BehaviorParameters
from gridschool.evaluation.episode_log import LoggedEpisode, to_logged_episodes
from gridschool.evaluation.evaluator import Evaluator
from gridschool.evaluation.mission_categories import count_successes_by_category
from gridschool.levels import Level
from gridschool.utils.profiler import Profiler
from gridschool.worlds import get_test_backend
from gridschool.worlds.registration import get_registered_gym_id
from gridschool.worlds.seeds import FIRST_TEST_SEED


@dataclass(frozen=True)
class LevelTestResult:
    """The final evaluation of one level.

    Attributes:
        scores: The values of `entry` that are logged as metrics.
        entry: The level's entry in `result.json`.
        episodes: The rows for `episodes.csv`.
    """

    scores: dict[str, float | None]
    entry: dict[str, Any]
    episodes: list[LoggedEpisode]


def make_test_evaluator(world_name: str, behavior: BehaviorParameters, profiler: Profiler) -> Evaluator:
    """Return the evaluator for the test of a run with this `world.name`."""
    return Evaluator(get_test_backend(world_name), behavior, profiler, replays_sample=True)


def run_test(evaluator: Evaluator, level: Level, episode_count: int, include_greedy: bool) -> LevelTestResult:
    """Evaluate one level separately, so that its scores do not depend on the run's other levels.

    Args:
        evaluator: The evaluator of the behavior under test.
        level: The level to evaluate.
        episode_count: The number of test seeds.
        include_greedy: Whether to run the seeds again with greedy actions. Otherwise `greedy_success_rate` is
            equal to `success_rate`.
    """
    sampled = evaluator.run_episodes([level], episode_count, FIRST_TEST_SEED)[level.name]
    logged_episodes = to_logged_episodes(sampled, FIRST_TEST_SEED, greedy=False)
    greedy = sampled
    if include_greedy:
        greedy = evaluator.run_episodes([level], episode_count, FIRST_TEST_SEED, greedy=True)[level.name]
        logged_episodes += to_logged_episodes(greedy, FIRST_TEST_SEED, greedy=True)
    scores = sampled.compute_scores() | {"greedy_success_rate": greedy.success_rate}

    entry: dict[str, Any] = {
        "gym_id": get_registered_gym_id(level),
        "max_steps": level.max_steps,
        "episodes": episode_count,
        **scores,
    }
    if evaluator.uses_heuristic:
        entry["heuristic_errors"] = int(sampled.heuristic_errors.sum())
    entry["missions"] = {}
    if sampled.success_rate is not None:
        entry["missions"] = count_successes_by_category(sampled.missions.tolist(), sampled.success.tolist())
    return LevelTestResult(scores, entry, logged_episodes)
