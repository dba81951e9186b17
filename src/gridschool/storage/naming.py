"""The names of a run: in its sweep, on disk and in wandb."""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from gridschool.utils.dotted_keys import flatten_config

# wandb's server rejects longer names and groups.
_MAX_WANDB_NAME_LENGTH = 128
# At four bytes per character, this stays under the file system's limit of 255 bytes.
_MAX_FILENAME_LENGTH = 60
_MAX_VALUE_LENGTH = 40
_SHORT_HASH_LENGTH = 6
# A label shows an option of these groups without its key.
_SELF_DESCRIBING_GROUPS = ("algorithm", "level", "sensor", "world", "experiment")
# Keys that do not affect what a run learns, apart from its random streams.
NON_HYPERPARAMETER_KEYS = ("seed", "profile", "trust", "wandb", "checkpoint", "max_batched_runs")


@dataclass(frozen=True)
class Job:
    """A run's position in its sweep.

    Attributes:
        number: The job's index, from 0.
        count: The number of jobs in the sweep.
        swept: The job's value of each key that the sweep varies.
    """

    number: int
    count: int
    swept: dict[str, Any]

    @property
    def columns(self) -> dict[str, Any]:
        """The swept values, by short names without dots."""
        short_keys = shorten_keys(self.swept)
        return {short_keys[key].replace(".", "_"): value for key, value in self.swept.items()}

    @property
    def name(self) -> str:
        """The label of the swept values."""
        return format_label(self.swept)

    @property
    def group_label(self) -> str:
        """The label that the jobs of all seeds share."""
        return format_label({key: value for key, value in self.swept.items() if key != "seed"})

    @property
    def directory_name(self) -> str:
        """The label after the zero-padded job number, which makes it unique."""
        digit_count = len(str(self.count - 1))
        return sanitize_filename(f"{self.number:0{digit_count}d}_{self.name}")


def sanitize_filename(text: str) -> str:
    """Convert `text` to a file name that needs no quotes in a shell or in an override."""
    return re.sub(r"[^\w.-]+", "_", text.replace("=", "-"))[:_MAX_FILENAME_LENGTH].rstrip("_.-")


def format_level_title(name: str, gym_id: str | None) -> str:
    """Return a level's `name`, followed by its `gym_id` unless the name already ends with it."""
    if gym_id is None or name.casefold().endswith(gym_id.casefold()):
        return name
    return f"{name} ({gym_id})"


def shorten_keys(keys: Collection[str]) -> dict[str, str]:
    """Map each dotted key to its last component if that is unique among `keys`, and otherwise to itself."""
    suffixes = {key: key.removesuffix(".name").rpartition(".")[2] for key in keys}
    counts = Counter(suffixes.values())
    return {key: suffix if counts[suffix] == 1 else key for key, suffix in suffixes.items()}


def format_label(values: Mapping[str, Any], digits: int = 4) -> str:
    """Format `values`, by dotted key, as a short label. Floats are rounded to `digits` significant digits."""
    short_keys = shorten_keys(values)
    items = []
    for key, value in values.items():
        text = format_value(value, digits)
        items.append(text if short_keys[key] in _SELF_DESCRIBING_GROUPS else f"{short_keys[key]}={text}")
    return " ".join(items)


def format_value(value: Any, digits: int = 4) -> str:
    """Format a config value for a label. A float gets `digits` significant digits, and long text is truncated."""
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) < 1e15 else f"{value:.{digits}g}"
    text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":")).replace('"', "")
    if len(text) <= _MAX_VALUE_LENGTH:
        return text
    # Paths differ in their suffix. Other values may differ in their prefix too.
    prefix = "" if "/" in text else text[: _MAX_VALUE_LENGTH // 2]
    suffix_length = _MAX_VALUE_LENGTH - len(prefix) - 1
    return f"{prefix}…{text[-suffix_length:]}"


def get_wandb_agent_run_id() -> str | None:
    """Return the run id that `wandb agent` assigned, or `None` if it did not start this process."""
    return os.environ.get("WANDB_RUN_ID") if os.environ.get("WANDB_SWEEP_ID") else None


def format_wandb_name(text: str) -> str:
    """Return `text`, truncated and followed by its hash if it exceeds wandb's limit."""
    return text if len(text) <= _MAX_WANDB_NAME_LENGTH else format_wandb_group(text, compute_short_hash(text))


def format_wandb_group(label: str, config_hash: str) -> str:
    """Return `label` followed by `config_hash`, which separates configs that differ in a key the label omits."""
    max_label_length = _MAX_WANDB_NAME_LENGTH - _SHORT_HASH_LENGTH - 1
    return f"{label[:max_label_length]} {config_hash[:_SHORT_HASH_LENGTH]}".strip()


def compute_config_hash(config: Mapping[str, Any], content_hashes: Mapping[str, str]) -> str:
    """Return a short hash of all keys except `NON_HYPERPARAMETER_KEYS`.

    Args:
        config: The run's nested config.
        content_hashes: The hashes that replace the paths of models and datasets, by dotted key.
    """
    values = flatten_config({key: value for key, value in config.items() if key not in NON_HYPERPARAMETER_KEYS})
    return compute_short_hash(json.dumps(values | dict(content_hashes), sort_keys=True))


def compute_short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:_SHORT_HASH_LENGTH]
