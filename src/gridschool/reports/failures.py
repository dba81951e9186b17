"""Finds the failed test episodes of a run."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, zip_longest

from gridschool.evaluation.episode_log import LoggedEpisode, read_episodes
from gridschool.levels import Level, get_level
from gridschool.levels.registry import make_custom_level
from gridschool.storage.run_directory import RunDirectory
from gridschool.utils.errors import InputError
from gridschool.utils.files import make_corrupt_file_error


def read_test_episodes(run: RunDirectory) -> list[LoggedEpisode]:
    """Return all test episodes of `run`. Raises `InputError` if its `episodes.csv` is missing or incomplete."""
    if not run.episodes_file.exists():
        raise InputError(
            f"'{run.path}' has no {run.episodes_file.name}. Specify a finished run or an evaluation job. "
            "If a finished run lacks the file, gridschool evaluate writes one."
        )
    episodes = read_episodes(run.episodes_file)
    _check_episode_counts(run, episodes)
    return episodes


def find_failures(run: RunDirectory, episodes: Sequence[LoggedEpisode], level: str | None) -> list[LoggedEpisode]:
    """Return the failed episodes, sampled before greedy, and round-robin over the levels within each of the two.

    Args:
        run: The run directory, for error messages.
        episodes: Its test episodes.
        level: A level name or gym id to select, or `None` for all levels.
    """
    level_names = list(dict.fromkeys(episode.level for episode in episodes))
    if level is not None:
        selected_name = level if level in level_names else get_level(level).name
        level_names = [name for name in level_names if name.casefold() == selected_name.casefold()]
        if not level_names:
            raise InputError(f"'{run.path}' was not tested on {selected_name}.")
    if any(episode.success is None for episode in episodes if episode.level in level_names):
        raise InputError(f"Success is undefined in the test of '{run.path}', so --failures cannot select episodes.")
    sampled_failures = [episode for episode in episodes if not episode.success and not episode.greedy]
    greedy_failures = [episode for episode in episodes if not episode.success and episode.greedy]
    return _interleave_levels(sampled_failures, level_names) + _interleave_levels(greedy_failures, level_names)


def get_tested_levels(run: RunDirectory) -> dict[str, Level]:
    """Return the levels of the run's test by name, with the gym ids and time limits that it used."""
    return {
        name: make_custom_level(name, scores["gym_id"], scores["max_steps"])
        for name, scores in run.read_result()["levels"].items()
    }


def _check_episode_counts(run: RunDirectory, episodes: Sequence[LoggedEpisode]) -> None:
    """Compare the counts with `result.json`, since a truncated CSV file still parses."""
    result = run.read_result()
    greedy_flags = (0,) if result.get("policy") == "heuristic" else (0, 1)
    actual = Counter((episode.level, episode.greedy) for episode in episodes if episode.steps == len(episode.actions))
    expected = Counter(
        {(name, greedy): scores["episodes"] for name, scores in result["levels"].items() for greedy in greedy_flags}
    )
    if actual != expected:
        raise make_corrupt_file_error(
            run.episodes_file,
            f"it has {actual.total():,} complete episodes, and result.json has {expected.total():,}. "
            "Run gridschool evaluate to repeat the test",
        )


def _interleave_levels(episodes: Sequence[LoggedEpisode], level_names: Sequence[str]) -> list[LoggedEpisode]:
    episodes_by_level = [[episode for episode in episodes if episode.level == name] for name in level_names]
    return [episode for episode in chain.from_iterable(zip_longest(*episodes_by_level)) if episode is not None]
