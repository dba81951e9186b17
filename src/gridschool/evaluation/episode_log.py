"""Reads and writes `episodes.csv`, which has the seed and the actions needed to replay each test episode."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gridschool.utils.csv_io import format_csv, unescape_formula
from gridschool.utils.files import make_corrupt_file_error, read_bytes, write_atomic

if TYPE_CHECKING:
    from gridschool.evaluation.evaluator import Episodes

COLUMNS = ("level", "seed", "mission", "greedy", "success", "return", "steps", "actions")
# Large enough for the actions of an episode at the maximum time limit.
_MAX_FIELD_SIZE = 2**22


class LoggedEpisode(NamedTuple):
    """A row of `episodes.csv`. `greedy` and `success` are 0 or 1, and `success` is `None` if it is undefined."""

    level: str
    seed: int
    mission: str
    greedy: int
    success: int | None
    total_reward: float
    steps: int
    actions: bytes


def to_logged_episodes(episodes: Episodes, first_seed: int, greedy: bool) -> list[LoggedEpisode]:
    """Convert `episodes`, which ran on the MiniGrid backend with consecutive seeds from `first_seed`, to log rows."""
    logged_episodes = []
    for index, success in enumerate(episodes.success.tolist()):
        actions = episodes.actions[index]
        logged_episodes.append(
            LoggedEpisode(
                level=episodes.level.name,
                seed=first_seed + index,
                mission=episodes.missions[index],
                greedy=int(greedy),
                success=None if math.isnan(success) else int(success),
                total_reward=episodes.returns.item(index),
                steps=len(actions),
                actions=actions,
            )
        )
    return logged_episodes


def write_episodes(file: Path, episodes: Iterable[LoggedEpisode]) -> None:
    """Write `episodes` to `file` atomically, with each episode's actions as space-separated integers."""
    rows = [(*episode[:-1], " ".join(map(str, episode.actions))) for episode in episodes]
    write_atomic(file, format_csv([COLUMNS, *rows]).encode())


def read_episodes(file: Path) -> list[LoggedEpisode]:
    """Read the episodes in `file`, or raise `InputError` if it is missing or corrupt."""
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_FIELD_SIZE))
    content = read_bytes(file)
    try:
        reader = csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline=""))
        return [_parse_row(row) for row in reader]
    except (ValueError, KeyError, TypeError, AttributeError, csv.Error) as error:
        raise make_corrupt_file_error(file, "its rows do not have the format that gridschool writes") from error


def _parse_row(row: dict[str, str]) -> LoggedEpisode:
    return LoggedEpisode(
        level=unescape_formula(row["level"]),
        seed=int(row["seed"]),
        mission=unescape_formula(row["mission"]),
        greedy=int(row["greedy"]),
        success=int(row["success"]) if row["success"] else None,
        total_reward=float(row["return"]),
        steps=int(row["steps"]),
        actions=bytes(map(int, row["actions"].split())),
    )
