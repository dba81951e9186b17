"""Parses and formats overrides in Hydra's grammar."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice, product
from math import prod
from pathlib import Path
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, Override, Quote, QuotedString, RangeSweep
from hydra.errors import OverrideParseException
from omegaconf import DictConfig

from gridschool.utils.errors import InputError

MAX_JOBS = 10_000
# The values of these keys are paths, which often contain characters that Hydra's grammar reserves.
PATH_KEYS = ("behavior.model", "train.init_from", "train.teacher", "hydra.run.dir", "hydra.sweep.dir")
# The values of these keys are names, which stay strings even if they parse as a number or a boolean.
NAME_KEYS = (
    "algorithm.name",
    "behavior.name",
    "bonus.name",
    "curriculum.stages",
    "level.description",
    "level.name",
    "sensor.name",
    "wandb.entity",
    "wandb.group",
    "wandb.name",
    "wandb.project",
    "wandb.tags",
    "hydra.job.name",
    "hydra.launcher.account",
    "hydra.launcher.comment",
    "hydra.launcher.constraint",
    "hydra.launcher.name",
    "hydra.launcher.partition",
    "hydra.launcher.qos",
    "hydra.sweep.subdir",
    "hydra.sweeper.study_name",
)
# Group 1 captures an element that Hydra would convert. Quoted strings, interpolations and ranges match without it.
_ELEMENT_PATTERN = re.compile(
    r"""'[^']*'|"[^"]*"|\$\{.*\}|(?:range|interval)\(.*\)"""
    r"|(?:^|(?<=[,\[(]))\s*([+-]?(?:[\d_.]+(?:e[+-]?[\d_]+)?|inf|nan)|true|false)\s*(?=$|[,\])])",
    re.IGNORECASE,
)


@lru_cache(maxsize=1024)
def parse_override(text: str, loader: ConfigLoader | None = None) -> Override:
    """Parse `text`, or raise `InputError`. Expanding a `glob(...)` requires `loader`. Do not mutate the result."""
    try:
        return OverridesParser.create(loader).parse_overrides([text])[0]
    except OverrideParseException as error:
        reason = str(error).splitlines()[0]
        raise InputError(
            f"Cannot read the override {text!r}: {reason}. Write key=value, and quote special characters."
        ) from error
    except RecursionError as error:
        raise InputError(f"The override of {text.partition('=')[0]} is nested too deeply to be read.") from error


def parse_assignment(text: str) -> tuple[str, Any]:
    """Return the key of the override `text` and its value as primitive data. Sweeps and deletions are rejected."""
    override = parse_override(text)
    if override.is_sweep_override() or override.is_delete():
        raise InputError(f"'{text}' must give one value to one key.")
    return override.key_or_group, _unquote_value(override.value())


def quote_names(value: str) -> str:
    """Quote each element of an override's `value` that Hydra would parse as a number or a boolean, such as 1.10."""
    return _ELEMENT_PATTERN.sub(lambda match: f"'{match[1]}'" if match[1] else match[0], value)


def quote_paths(value: str, allow_list: bool) -> str:
    """Quote the paths in an override's `value`, so that Hydra does not parse them as numbers or as grammar.

    With `allow_list`, commas separate paths, unless the entire value is an existing path.
    """
    is_list = allow_list and not Path(value).expanduser().exists()
    if is_list and re.fullmatch(r"\w+\(.*\)", value):
        return value
    paths = re.split(r",(?![^{]*})", value) if is_list else [value]
    return ",".join(path if path == "null" else QuotedString(path, Quote.single).with_quotes() for path in paths)


def get_sweeper_overrides(config: DictConfig) -> list[str]:
    """Return `hydra.sweeper.params` of `config` as overrides."""
    return [f"{key}={value}" for key, value in (config.hydra.sweeper.get("params") or {}).items()]


def format_override(override: Override) -> str:
    """Return the canonical text of an override with one value."""
    return f"{override.get_key_element()}={override.get_value_element_as_str()}"


def check_job_limit(count: int, owner: str, unit: str) -> None:
    """Raise `InputError` if `count` exceeds `MAX_JOBS`. `owner` and `unit`, such as sweep and jobs, word the error."""
    if count > MAX_JOBS:
        raise InputError(f"The {owner} has {count:,} {unit}; the limit is {MAX_JOBS:,}.")


def expand_grid(overrides: Sequence[Override]) -> list[list[str]]:
    """Return the overrides of each job of a grid. If a key is overridden twice, the last override applies."""
    choices = {override.get_key_element(): expand_choices(override) for override in overrides}
    check_job_limit(prod(map(len, choices.values())), "sweep", "jobs")
    return [list(job_overrides) for job_overrides in product(*choices.values())]


def get_boundary_overrides(overrides: Sequence[Override]) -> list[list[str]]:
    """Return the overrides of two jobs: one with the first value of every key, and one with the last."""
    bounds = {override.get_key_element(): _get_bounds(override) for override in overrides}
    return [list(job_overrides) for job_overrides in zip(*bounds.values(), strict=True)] or [[]]


def expand_choices(override: Override) -> list[str]:
    """Return one override for each value of `override`, or raise `InputError` if it is a continuous interval."""
    if not override.is_sweep_override():
        return [str(override.input_line)]
    if not override.is_discrete_sweep():
        raise InputError(f"'{override.input_line}' is not a list of values, such as a,b,c or range(1,4).")
    sweep = override.value()
    if isinstance(sweep, RangeSweep) and sweep.shuffle:
        # Hydra builds the entire range in memory to shuffle it.
        check_job_limit(len(list(islice(sweep, MAX_JOBS + 1))), "sweep", "jobs or more")
    values = list(islice(override.sweep_string_iterator(), MAX_JOBS + 1))
    if not values:
        raise InputError(f"'{override.input_line}' holds no values.")
    if override.key_or_group in NAME_KEYS:
        # Hydra's functions, such as `choice`, drop the quotes.
        values = list(map(quote_names, values))
    return [f"{override.get_key_element()}={value}" for value in values]


def _get_bounds(override: Override) -> tuple[str, str]:
    sweep = override.value()
    if isinstance(sweep, IntervalSweep):
        key = override.get_key_element()
        return f"{key}={sweep.start}", f"{key}={sweep.end}"
    choices = expand_choices(override)
    return choices[0], choices[-1]


def _unquote_value(value: Any) -> Any:
    if isinstance(value, list):
        return [_unquote_value(item) for item in value]
    return value.text if isinstance(value, QuotedString) else value
