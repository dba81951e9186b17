"""Checks that a level's name matches its gym id, and that the `level` keys apply to a level of the run."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from gridschool.config.run_config import RunConfig
from gridschool.levels import Level, list_levels
from gridschool.levels.registry import RULE_KEYS
from gridschool.utils.errors import InputError, KeyDoesNotApplyError


def validate_level_name(level: Level, override_keys: Collection[str]) -> Level:
    """Return `level` without what it inherited from another level's record, and reject it if it has that level's name.

    Args:
        level: The composed `level` group.
        override_keys: The keys of the job's overrides.
    """
    gym_id = level.strip_modules().gym_id.casefold()
    hint = f"Choose a level with level=NAME or level={level.gym_id}."
    for other in list_levels():
        if other.gym_id.casefold() == gym_id:
            continue
        is_derived = level.description == other.description
        if is_derived and "level.gym_id" in override_keys:
            raise InputError(f"level.gym_id={level.gym_id} is not {other.name}, which is {other.gym_id}. {hint}")
        if level.name.casefold() == other.name.casefold():
            raise InputError(f"level.name={level.name} is the name of {other.gym_id}, not of {level.gym_id}. {hint}")
        if level.fallback_gym_ids == other.fallback_gym_ids:
            level = replace(level, fallback_gym_ids=())
        if is_derived:
            # With a description of its own, the stored config no longer counts as derived.
            description = f"{level.gym_id}, with the settings of {other.name}"
            rules: dict[str, Any] = {key: None for key in RULE_KEYS if f"level.{key}" not in override_keys}
            level = replace(level, description=description, **rules)
    if re.search(r"-v\d+$", level.name) and level.name.rpartition(":")[2].casefold() != gym_id:
        raise InputError(f"level.name={level.name} reads as a gym id, and the level is {level.gym_id}. {hint}")
    return level


def require_level_keys_apply(
    config: RunConfig, override_keys: Collection[str], is_default_level: Callable[[], bool]
) -> None:
    """Reject `level` keys that a curriculum with levels of its own would ignore, or apply to the default level.

    Args:
        config: The composed config.
        override_keys: The keys of the job's overrides.
        is_default_level: Returns whether the user has left the `level` group at its default option.
    """
    level = config.level
    names = {name.casefold() for name in config.curriculum.level_names}
    level_keys = [key for key in override_keys if key.startswith("level.")]
    is_changed = bool(level_keys) or level not in list_levels()
    key = level_keys[0] if level_keys else "level"
    if is_changed and level.name.casefold() not in names:
        raise KeyDoesNotApplyError(
            key, f"The level.* settings describe '{level.name}', which is in none of curriculum.stages."
        )
    if is_changed and len(names) > 1 and is_default_level():
        raise InputError(
            f"{key if level_keys else 'A level.* key'} would change {level.name} alone among the curriculum's levels. "
            f"If you mean that, add level={level.name}. To cap every level, use curriculum.max_steps."
        )
    if not is_changed and "level" in override_keys and names != {level.name.casefold()}:
        raise KeyDoesNotApplyError(
            "level",
            f"level={level.name} would do nothing, since the curriculum names its own levels. Leave one out, or "
            f"choose the levels with 'curriculum.stages=[[{level.name}]]'.",
        )
