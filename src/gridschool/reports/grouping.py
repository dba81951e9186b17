"""Finds the config keys that vary among runs, and groups the runs that differ only in seed and level."""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import Any

from gridschool.config.derived import HARDWARE_KEYS
from gridschool.levels import list_levels
from gridschool.reports.config_normalization import CURRICULUM_KEY, NormalizedConfig, normalize_configs, to_json_text
from gridschool.reports.run_loader import TRAINED_ON_KEY, RunRecord
from gridschool.storage.migrations.run_metadata import infer_model_hashes
from gridschool.storage.naming import format_label
from gridschool.utils.builtin_config import read_option
from gridschool.utils.errors import InputError

_BACKEND_KEY = "world.name"
# Each of these keys names the selected option of a config group, which determines many other keys.
_OPTION_KEYS = (
    "algorithm.name",
    "sensor.name",
    "memory.name",
    "bonus.name",
    _BACKEND_KEY,
    "behavior.type",
    CURRICULUM_KEY,
)
# For each key prefix, the options whose files set its defaults. `tuned` depends on the algorithm and the curriculum.
_OPTION_KEYS_BY_PREFIX = {
    "algorithm.": ("algorithm.name", CURRICULUM_KEY),
    "train.n_envs": ("algorithm.name", CURRICULUM_KEY),
    "teaching.": ("algorithm.name", CURRICULUM_KEY),
    "sensor.": ("sensor.name",),
    "memory.": ("memory.name",),
    "bonus.": ("bonus.name",),
}
_AUTO_TEXT = json.dumps("auto")
_MIN_LABEL_DIGITS = 4
# Enough significant digits to distinguish any two floats.
_MAX_LABEL_DIGITS = 17

type DerivedValues = dict[tuple[str, ...], dict[str, list[Any]]]


@dataclass(frozen=True, eq=False)
class RunGroup:
    """Runs that differ only in seed and level. The report's output calls a group a setting.

    Attributes:
        label: A short, unique description of `values`.
        values: The value of each varying key that applies to the group.
        runs: The members.
        derived_values: For each tuple of training levels, the values of each derived key that differs in the report.
    """

    label: str
    values: dict[str, Any]
    runs: list[RunRecord]
    derived_values: DerivedValues


@dataclass(frozen=True, eq=False)
class _Run:
    """A record with two forms of its config.

    Attributes:
        record: The run.
        resolved: The values that the run used.
        requested: The values by which it is grouped. Derived values are `auto`, and the level's defaults are omitted.
    """

    record: RunRecord
    resolved: NormalizedConfig
    requested: NormalizedConfig

    @property
    def levels(self) -> tuple[str, ...]:
        return tuple(self.record.training_levels)

    @property
    def single_level(self) -> str | None:
        return self.levels[0] if len(self.levels) == 1 else None

    def get_resolved_value(self, key: str) -> str | None:
        """Return the value of `key` as JSON text, or `None` if the key is missing or its derived value is unknown."""
        text = self.resolved.get(key)
        return None if key in self.record.derived_keys and text == "null" else text


def group_runs(records: Sequence[RunRecord]) -> tuple[list[str], list[RunGroup]]:
    """Return the keys that vary among `records`, and the groups of runs that have equal values for them."""
    runs = [
        _Run(record, config, _build_requested_config(record, config))
        for record, config in zip(records, normalize_configs(records), strict=True)
    ]
    _split_unhashed_models(runs)
    _split_conflicting_derived_values(runs)
    _merge_equivalent_groups(runs)
    _resolve_constant_values(runs)

    keys = _find_varying_keys(runs)
    partition = _partition_runs(runs, keys)
    group_values = [_get_requested_values(members[0], keys) for members in partition]
    digits = _find_label_digits(group_values)
    differing_keys = _find_differing_derived_keys(runs)
    groups: dict[str, RunGroup] = {}
    for members, values in zip(partition, group_values, strict=True):
        label = format_label(values, digits)
        if not label:
            label = "default" if keys else json.loads(members[0].resolved.get("algorithm.name", '"all runs"'))
        # format_label truncates long values, so two labels can collide.
        if label in groups:
            label = f"{label} ({len(groups) + 1})"
        derived_values = _collect_derived_values(members, differing_keys)
        groups[label] = RunGroup(label, values, [run.record for run in members], derived_values)
    return keys, list(groups.values())


def rename_groups(groups: Sequence[RunGroup], renames: Sequence[Sequence[str]]) -> list[RunGroup]:
    """Apply each `(old, new)` text replacement in `renames` to the labels of all `groups`.

    Raises:
        InputError: No label contains `old`, or a resulting label is empty or not unique.
    """
    for old, new in renames:
        if not old or not any(old in group.label for group in groups):
            example = f" An example of a label is '{groups[0].label}'." if groups else ""
            raise InputError(f"--rename: no setting's label contains '{old}'.{example}")
        groups = [replace(group, label=" ".join(group.label.replace(old, new).split())) for group in groups]
    labels = [group.label for group in groups]
    for label in labels:
        if not label or labels.count(label) > 1:
            raise InputError(f"--rename produces the label '{label}', but labels must be unique and non-empty.")
    return list(groups)


def _get_requested_values(run: _Run, keys: Sequence[str]) -> dict[str, Any]:
    return {key: json.loads(run.requested[key]) for key in keys if key in run.requested}


def _find_label_digits(group_values: Sequence[dict[str, Any]]) -> int:
    """Return the minimum number of significant digits at which the float values of each key remain distinct."""
    floats = {(key, value) for values in group_values for key, value in values.items() if isinstance(value, float)}
    for digits in range(_MIN_LABEL_DIGITS, _MAX_LABEL_DIGITS):
        if len({(key, f"{value:.{digits}g}") for key, value in floats}) == len(floats):
            return digits
    return _MAX_LABEL_DIGITS


@cache
def _get_level_defaults(level_name: str) -> dict[str, Any]:
    for level in list_levels():
        if level.name == level_name:
            return asdict(level)
    return read_option("level", "custom") | {"gym_id": level_name}


def _build_requested_config(record: RunRecord, config: NormalizedConfig) -> NormalizedConfig:
    """Hide the values that the user did not choose: derived values, and the level's defaults."""
    requested = dict(config)
    for name, default in _get_level_defaults(str(record.config.get("level.name"))).items():
        key = f"level.{name}"
        is_default = config.get(key) == to_json_text(default) and key not in record.override_keys
        if is_default or key in record.derived_keys:
            requested.pop(key, None)
    for key in requested.keys() & set(record.derived_keys):
        requested[key] = _AUTO_TEXT
    # These backends give identical weights, so they are separate settings only if the user has overridden the key.
    is_overridden = not {"world", _BACKEND_KEY}.isdisjoint(record.override_keys)
    if requested.get(_BACKEND_KEY) in ('"compiled"', '"minigrid"') and not is_overridden:
        requested[_BACKEND_KEY] = _AUTO_TEXT
    return requested


def _collect_resolved_values(runs: Iterable[_Run], key: str) -> set[str]:
    return {text for run in runs if (text := run.get_resolved_value(key)) is not None}


def _partition_runs(runs: Sequence[_Run], keys: Sequence[str]) -> list[list[_Run]]:
    """Partition `runs` by their requested values of `keys`."""
    partition = defaultdict(list)
    for run in runs:
        partition[tuple(map(run.requested.get, keys))].append(run)
    return list(partition.values())


def _split_unhashed_models(runs: Sequence[_Run]) -> None:
    """Split a group whose runs loaded different models from one path, without a content hash that shows it."""
    for members in _partition_runs(runs, _find_varying_keys(runs)):
        unhashed_runs = [run for run in members if "behavior.model" in run.resolved and not run.record.content_hashes]
        model_hashes = infer_model_hashes([run.record.scores for run in unhashed_runs])
        if model_hashes is None:
            continue
        for run, model_hash in zip(unhashed_runs, model_hashes, strict=True):
            model_name = to_json_text(f"{run.record.config['behavior.model']}@{model_hash}")
            run.requested["behavior.model"] = model_name
            run.resolved["behavior.model"] = model_name


def _split_conflicting_derived_values(runs: Sequence[_Run]) -> None:
    """Split a group whose runs derived different values on the same levels, as two releases may do."""
    for members in _partition_runs(runs, _find_varying_keys(runs)):
        levels = [run.levels for run in members]
        auto_keys = {key for run in members for key, text in run.requested.items() if text == _AUTO_TEXT}
        for key in auto_keys - {*HARDWARE_KEYS, _BACKEND_KEY}:
            texts = [run.get_resolved_value(key) for run in members]
            if _differs_within_group(levels, texts):
                for run, text in zip(members, texts, strict=True):
                    if text is not None:
                        run.requested[key] = text


def _merge_equivalent_groups(runs: Sequence[_Run]) -> None:
    """Merge a group into another if, on each of its levels, its explicit values equal those that the other derives.

    Rerunning a stored config produces such a group.
    """
    keys = _find_varying_keys(runs)

    def get_signature(run: _Run) -> Hashable:
        return run.levels, tuple(map(run.resolved.get, keys))

    def count_explicit_keys(members: Sequence[_Run]) -> int:
        return sum(members[0].requested.get(key) == members[0].resolved.get(key) for key in keys)

    representatives: dict[Hashable, _Run] = {}
    for members in sorted(_partition_runs(runs, keys), key=count_explicit_keys):
        target, *other_targets = {representatives.setdefault(get_signature(run), members[0]) for run in members}
        if other_targets or target is members[0]:
            continue
        target_values = {key: target.requested[key] for key in keys if key in target.requested}
        for run in members:
            for key in keys:
                run.requested.pop(key, None)
            run.requested.update(target_values)


def _resolve_constant_values(runs: Sequence[_Run]) -> None:
    """Replace `auto` in a varying key by the derived value, in each group whose runs all derived the same value."""
    keys = _find_varying_keys(runs)
    for members in _partition_runs(runs, keys):
        for key in keys:
            texts = _collect_resolved_values(members, key)
            if len(texts) != 1:
                continue
            (text,) = texts
            for run in members:
                if key in run.resolved:
                    run.requested[key] = text


def _find_varying_keys(runs: Sequence[_Run]) -> list[str]:
    """Return each key that differs between `runs`, unless their options or levels determine it."""
    override_keys = dict.fromkeys(key for run in runs for key in run.record.override_keys)
    requested_keys = [key for run in runs for key in run.requested]
    keys = dict.fromkeys([*_OPTION_KEYS, *override_keys, *requested_keys])
    return [key for key in keys if _is_varying(key, runs, is_overridden=key in override_keys)]


def _is_varying(key: str, runs: Sequence[_Run], is_overridden: bool) -> bool:
    if key != "behavior.model" and not key.startswith("level."):
        # A training key does not vary merely because runs without training lack it.
        runs = [run for run in runs if key in run.requested or run.record.is_trained is not False]
    texts = [run.requested.get(key) for run in runs]
    if len(set(texts)) < 2:
        return False
    if key in _OPTION_KEYS:
        return len(set(texts) - {None}) > 1
    if key == TRAINED_ON_KEY:
        # The name of a curriculum already implies its levels.
        return len({run.requested.get(key) for run in runs if run.single_level} - {None}) > 1
    if key.startswith("level."):
        return _differs_within_group([run.single_level for run in runs], [text or "" for text in texts])

    option_keys = next((keys for prefix, keys in _OPTION_KEYS_BY_PREFIX.items() if key.startswith(prefix)), None)
    # An option with a `type` key is already named after that class.
    if option_keys is None or (is_overridden and not key.endswith(".type")):
        return True
    # A missing key counts as a distinct value, except for `teaching`, which every run without a teacher lacks.
    if not key.startswith("teaching."):
        texts = [text or "" for text in texts]
    return _differs_within_group([tuple(map(run.requested.get, option_keys)) for run in runs], texts)


def _differs_within_group(group_ids: Sequence[Hashable], texts: Sequence[str | None]) -> bool:
    """Return whether two of `texts` with equal `group_ids` differ. A text of `None` is ignored."""
    pairs = {(group_id, text) for group_id, text in zip(group_ids, texts, strict=True) if text is not None}
    return len(pairs) > len({group_id for group_id, _ in pairs})


def _find_differing_derived_keys(runs: Sequence[_Run]) -> list[str]:
    training_runs = [run for run in runs if run.record.is_trained is not False]
    keys = dict.fromkeys(key for run in training_runs for key, text in run.requested.items() if text == _AUTO_TEXT)
    return [key for key in keys if len(_collect_resolved_values(training_runs, key)) > 1]


def _collect_derived_values(members: Sequence[_Run], keys: Sequence[str]) -> DerivedValues:
    if not keys:
        return {}
    runs_by_levels = defaultdict(list)
    for run in members:
        if run.record.is_trained is not False:
            runs_by_levels[run.levels].append(run)
    return {
        levels: {key: [json.loads(text) for text in sorted(_collect_resolved_values(runs, key))] for key in keys}
        for levels, runs in runs_by_levels.items()
    }
