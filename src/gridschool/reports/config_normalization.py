"""Reduces each run's config to the keys that affect its results, in a form that is comparable across runs."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

from gridschool.reports.run_loader import RunRecord
from gridschool.storage.naming import NON_HYPERPARAMETER_KEYS
from gridschool.utils.builtin_config import list_options, read_option
from gridschool.utils.dotted_keys import flatten_config
from gridschool.utils.plugins import get_class_name

# These keys exist only in reports.
CURRICULUM_KEY = "curriculum.name"
_LEVEL_SAMPLER_KEY = "curriculum.chooser"
_TEST_TIME_LIMIT_KEY = "test_cap"

_TRAINING_KEY_PREFIXES = (
    "algorithm.",
    "train.",
    "teaching.",
    "bonus.",
    "world.",
    "memory.sequence_length",
    "eval.every_steps",
    "eval.confirm_episodes",
    "eval.objective",
    "curriculum.advance_threshold",
    "curriculum.episodes_per_eval",
    "curriculum.patience",
    "curriculum.options.",
    _LEVEL_SAMPLER_KEY,
)
_MODEL_KEY_PREFIXES = ("sensor.", "memory.", "behavior.model")

# Maps each dotted key to its value as JSON text, which is hashable.
type NormalizedConfig = dict[str, str]


def normalize_configs(records: Sequence[RunRecord]) -> list[NormalizedConfig]:
    """Return a config for each of `records`. Plugins, models and datasets get names that are unique among them."""
    plugin_names = _build_plugin_names(records)
    content_names = _build_content_names(records)
    configs = [_normalize_config(record, plugin_names, content_names) for record in records]
    _add_time_limit_key(records, configs)
    return configs


def to_json_text(value: Any) -> str:
    """Return `value` as JSON, with an integral float written as an integer so that equal numbers compare equal."""
    return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)


def _get_callbacks(record: RunRecord) -> list[dict[str, Any]]:
    callbacks = record.config.get("train.callbacks")
    if not isinstance(callbacks, list):
        return []
    return [callback for callback in callbacks if isinstance(callback, dict)]


def _build_plugin_names(records: Sequence[RunRecord]) -> dict[str, str]:
    """Map each sampler's and callback's import path to its class name, or to the full path if that is ambiguous."""
    paths = {str(record.config.get("curriculum.type")) for record in records}
    paths |= {str(callback.get("type")) for record in records for callback in _get_callbacks(record)}
    dotted_paths = {path: path.replace(":", ".") for path in paths}
    name_counts = Counter(map(get_class_name, set(dotted_paths.values())))
    names = {}
    for path, dotted_path in dotted_paths.items():
        class_name = get_class_name(path)
        names[path] = class_name if name_counts[class_name] == 1 else dotted_path
    return names


def _build_content_names(records: Sequence[RunRecord]) -> dict[str, str]:
    """Map each model's and dataset's hash to its first path, or to `path@hash` if the path had several contents."""
    paths: dict[str, str] = {}
    for record in records:
        for key, content_hash in record.content_hashes.items():
            paths.setdefault(content_hash, str(record.config.get(key)))
    path_counts = Counter(paths.values())
    return {
        content_hash: f"{path}@{content_hash[:6]}" if path_counts[path] > 1 else path
        for content_hash, path in paths.items()
    }


def _normalize_config(
    record: RunRecord, plugin_names: dict[str, str], content_names: dict[str, str]
) -> NormalizedConfig:
    config = {
        key: value for key, value in record.config.items() if key.partition(".")[0] not in NON_HYPERPARAMETER_KEYS
    }
    config |= {key: content_names[content_hash] for key, content_hash in record.content_hashes.items()}
    for key in ("level.name", "level.description"):
        config.pop(key, None)

    if sampler_path := config.pop("curriculum.type", None):
        config[_LEVEL_SAMPLER_KEY] = plugin_names[str(sampler_path)]
    callbacks = [_format_callback(callback, plugin_names) for callback in _get_callbacks(record)]
    config["train.callbacks"] = "+".join(callbacks)
    for key in ("behavior.model", "train.callbacks"):
        if not config.get(key):
            config.pop(key, None)

    algorithm = config.get("algorithm.name")
    if config.get("train.teacher") is None:
        config = _remove_keys(config, ("teaching.",))
    elif algorithm == "imitation":
        config = _remove_keys(config, ("teaching.weight", "teaching.final_share"))

    stages = config.pop("curriculum.stages", None)
    if stages is not None:
        is_single_level = len(record.training_levels) == 1
        config[CURRICULUM_KEY] = (
            "none" if is_single_level else _get_curriculum_names().get(to_json_text(stages), stages)
        )

    if algorithm and (record.is_trained is False or algorithm == "none"):
        config = _remove_training_keys(config)
    return {key: to_json_text(value) for key, value in config.items()}


def _remove_training_keys(config: dict[str, Any]) -> dict[str, Any]:
    """Remove the keys that a run without training ignores, and set `algorithm.name` to the policy that acted."""
    reduced = _remove_keys(config, (*_TRAINING_KEY_PREFIXES, "behavior.type", "behavior.heuristic"))
    if config.get("behavior.model") and config.get("behavior.type") != "heuristic_only":
        return reduced | {"algorithm.name": "model"}
    return _remove_keys(reduced, _MODEL_KEY_PREFIXES) | {"algorithm.name": config.get("behavior.heuristic")}


def _remove_keys(config: dict[str, Any], prefixes: tuple[str, ...]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if not key.startswith(prefixes)}


def _add_time_limit_key(records: Sequence[RunRecord], configs: Sequence[NormalizedConfig]) -> None:
    """Keep scores under different time limits from being pooled. An evaluation's config is that of the training."""
    time_limits = defaultdict(set)
    for record in records:
        for level, scores in record.scores.items():
            time_limits[level].add(scores.max_steps)
    for record, config in zip(records, configs, strict=True):
        for level, scores in record.scores.items():
            if record.is_evaluation and len(time_limits[level]) > 1:
                config[_TEST_TIME_LIMIT_KEY] = to_json_text(scores.max_steps or "native")


def _format_callback(callback: dict[str, Any], plugin_names: dict[str, str]) -> str:
    name = plugin_names[str(callback.get("type"))]
    options = sorted(flatten_config(callback.get("options", {})).items())
    arguments = " ".join(f"{key}={to_json_text(value)}" for key, value in options)
    return f"{name}({arguments})" if arguments else name


@cache
def _get_curriculum_names() -> dict[str, str]:
    """Map the stages of each built-in curriculum, as JSON text, to its name."""
    return {to_json_text(read_option("curriculum", name)["stages"]): name for name in list_options("curriculum")}
