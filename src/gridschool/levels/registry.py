"""The registry of levels, which is read from `conf/level/`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Annotated, Literal

from gridschool.utils.builtin_config import list_options, read_option
from gridschool.utils.errors import InputError, suggest_name
from gridschool.utils.schema import AUTO, Auto, CaseInsensitive, Count, TimeLimit, schema

TimeLimitMode = Annotated[Literal["registry", "native"], CaseInsensitive]
RULE_KEYS = ("may_end_on_done", "may_hide_in_boxes", "may_change_rules")


@schema
class Level:
    """The config of a level. `conf/level/custom.yaml` explains each field."""

    name: str
    description: str
    gym_id: str
    fallback_gym_ids: tuple[str, ...]
    difficulty: int
    max_steps: TimeLimit | None
    expected_optimal_steps: Count
    requires_interaction: bool
    num_objects: int
    involves_language_composition: bool
    # Rules that the action masks depend on and that are not observable. With `None` or `auto`, the level is probed.
    may_end_on_done: Auto[bool] | None
    may_hide_in_boxes: Auto[bool] | None
    may_change_rules: Auto[bool] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "fallback_gym_ids", tuple(self.fallback_gym_ids))
        for key in RULE_KEYS:
            if getattr(self, key) == AUTO:
                object.__setattr__(self, key, None)

    @property
    def candidate_gym_ids(self) -> tuple[str, ...]:
        return (self.gym_id, *self.fallback_gym_ids)

    @property
    def modules(self) -> list[str]:
        """The modules to import. As in gymnasium, an id of the form `module:id` names the module that registers it."""
        return [gym_id.rpartition(":")[0] for gym_id in self.candidate_gym_ids if ":" in gym_id]

    def strip_modules(self) -> Level:
        """Return a copy whose ids have no `module:` prefix."""
        gym_id, *fallbacks = (gym_id.rpartition(":")[2] for gym_id in self.candidate_gym_ids)
        return replace(self, gym_id=gym_id, fallback_gym_ids=tuple(fallbacks))


@cache
def list_levels() -> tuple[Level, ...]:
    """List the built-in levels in order of increasing difficulty."""
    levels = [Level(**read_option("level", name)) for name in list_options("level") if name != "custom"]
    return tuple(sorted(levels, key=lambda level: (level.difficulty, -level.expected_optimal_steps)))


def get_level(name: str) -> Level:
    """Return the level called `name`, ignoring case. A gym id or its short name gives a custom level.

    Raises:
        InputError: No level has this name.
    """
    for level in list_levels():
        if level.name.casefold() == name.casefold():
            return level
    if gym_id := find_gym_id(name):
        return make_custom_level(gym_id, gym_id)
    raise make_unknown_level_error(name, [level.name for level in list_levels()])


def make_custom_level(name: str, gym_id: str, max_steps: int | None = None) -> Level:
    """Create a level that has no config file. If `max_steps` is `None`, the default time limit of `gym_id` applies."""
    return replace(Level(**read_option("level", "custom")), name=name, gym_id=gym_id, max_steps=max_steps)


def find_gym_id(name: str) -> str | None:
    """Return the gym id for `name`, or `None` if there is none.

    `name` is a gym id, or a short name such as `DoorKey-8x8`, which selects the newest version.

    Raises:
        InputError: The short name is ambiguous.
    """
    if re.search(r"-v\d+$", name):
        return name
    matches = [gym_id for names, gym_id in _list_short_names() if name.casefold() in map(str.casefold, names)]
    if len(matches) > 1:
        raise InputError(f"The level '{name}' could be {' or '.join(matches)}. Use the full id.")
    return matches[0] if matches else None


def make_unknown_level_error(name: str, configured_names: Sequence[str]) -> InputError:
    """Create the error for a `name` that is not in `configured_names`, and is neither a gym id nor a short name."""
    short_names = [short_name for (short_name, _), _ in _list_short_names()]
    hint = suggest_name(name, [*short_names, *configured_names])
    known_names = ", ".join(configured_names)
    return InputError(f"Unknown level '{name}'.{hint} Known: {known_names}, and MiniGrid's other levels.")


def _list_short_names() -> list[tuple[tuple[str, str], str]]:
    """List `((name, prefixed name), newest id)` for each MiniGrid level. The prefix is `BabyAI-` or `MiniGrid-`."""
    import gymnasium as gym  # noqa: PLC0415 (start-up cost)
    import minigrid  # noqa: F401, PLC0415 (start-up cost)

    specs = sorted(gym.registry.values(), key=lambda spec: spec.version or 0)
    newest = {spec.name: spec.id for spec in specs if spec.name.startswith(("BabyAI-", "MiniGrid-"))}
    return [((name.partition("-")[2], name), gym_id) for name, gym_id in sorted(newest.items())]


def get_levels_by_difficulty(max_difficulty: int) -> list[Level]:
    """Return the built-in levels whose difficulty, from 0 to 8, is at most `max_difficulty`, easiest first."""
    return [level for level in list_levels() if level.difficulty <= max_difficulty]
