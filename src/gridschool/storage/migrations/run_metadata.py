"""Reads the run directory of any release into one form, for reports.

These upgrades need more than one file of the directory, so they cannot be format steps. JSON and YAML are parsed as
data: no resolver runs and no module is imported.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import yaml

from gridschool.storage.migrations.steps import add_missing_keys, list_legacy_derived_keys
from gridschool.storage.naming import compute_short_hash
from gridschool.storage.provenance import Provenance
from gridschool.storage.run_directory import EvaluationTarget, RunDirectory
from gridschool.storage.sweep_directory import is_in_search
from gridschool.utils.builtin_config import read_defaults
from gridschool.utils.dotted_keys import flatten_config, get_override_key
from gridschool.utils.files import make_corrupt_file_error, read_bytes

# Releases before 0.6 did not record versions.
_UNRECORDED_VERSIONS = {"gridschool": "before 0.6"}
_INTERPOLATION_PATTERN = re.compile(r"\$\{([\w.]+)\}")
# Bounds the recursion on cyclic interpolations and YAML anchors.
_MAX_INTERPOLATION_DEPTH = 4


@dataclass(frozen=True)
class RunMetadata:
    """How a run was configured and launched.

    Attributes:
        identity: Equal for copies of one run directory, unless the config of a copy was changed.
        config: The config by dotted key. A derived value that the run did not store is `None`.
        override_keys: The keys of the command-line overrides.
        derived_keys: The keys that were `auto`.
        provenances: The versions and commits at the start, and at each resume that changed them.
        initial_values: The initial value of each key that a resume changed.
        content_hashes: The hashes of the models and datasets that the run read, by the key of their path.
        evaluation_target: The evaluated policy, if the run is a job of `gridschool evaluate`.
        is_trial: Whether a hyperparameter search chose the config.
    """

    identity: str
    config: dict[str, Any]
    override_keys: list[str]
    derived_keys: list[str]
    provenances: list[Provenance]
    initial_values: dict[str, Any] = field(default_factory=dict)
    content_hashes: dict[str, str] = field(default_factory=dict)
    evaluation_target: EvaluationTarget | None = None
    is_trial: bool = False


def read_run_metadata(directory: RunDirectory, result: Mapping[str, Any]) -> RunMetadata:
    """Read the metadata of the run in `directory`, whose `result.json` contains `result`."""
    metadata = _read_request(directory) if directory.request_file.exists() else _read_release_0_1(directory)

    # Up to release 0.8.0, a value derived from the hardware was stored as "auto".
    unresolved_keys = [key for key in metadata.derived_keys if metadata.config.get(key) == "auto"]
    config = metadata.config | dict.fromkeys(unresolved_keys)

    # In any release, a job that has not started has no versions.
    has_started = result["status"] == "finished" or "env_steps" in result
    initial_provenance, *resume_provenances = metadata.provenances
    if has_started and not initial_provenance.versions:
        initial_provenance = Provenance(_UNRECORDED_VERSIONS, initial_provenance.code)
    return replace(metadata, config=config, provenances=[initial_provenance, *resume_provenances])


def infer_model_hashes(test_scores: Sequence[Mapping[str, object]]) -> list[str] | None:
    """Return a substitute content hash for each run, if the runs evaluated different models from one path.

    Up to release 0.8.0, the hash of `behavior.model` was not stored. The test is deterministic, so different scores
    on the same levels imply different models.

    Args:
        test_scores: The scores by level name of each run. The runs have equal configs, except for seed and level.

    Returns:
        `None` if the scores are consistent with a single model.
    """
    hashes = [compute_short_hash(repr(scores)) for scores in test_scores]
    level_sets = [tuple(scores) for scores in test_scores]
    has_conflict = len(set(zip(level_sets, hashes, strict=True))) > len(set(level_sets))
    return hashes if has_conflict else None


def _read_request(directory: RunDirectory) -> RunMetadata:
    request = directory.read_request()
    config = flatten_config(request.settings)
    is_trial = request.is_trial
    if is_trial is None:
        # Up to release 0.8.0, only the sweep directory identified a search.
        is_trial = request.job is not None and request.subject is None and is_in_search(directory)
    return RunMetadata(
        identity=repr((request.id, config, request.first_values)),
        config=config,
        override_keys=request.override_keys,
        derived_keys=request.derived_keys,
        provenances=request.provenances,
        initial_values=request.first_values,
        content_hashes=request.content_hashes,
        evaluation_target=request.subject,
        is_trial=is_trial,
    )


def _read_release_0_1(directory: RunDirectory) -> RunMetadata:
    """Read a run that has no `run.json`. Its config is empty if a copy has also lost the hidden `.hydra` directory."""
    config: dict[str, Any] = {}
    override_keys: list[str] = []
    if (directory.path / ".hydra").is_dir():
        config, override_keys = _read_hydra_files(directory)
    return RunMetadata(
        # There is no run id, but the training seconds in the metrics are unique to a run.
        identity=repr(directory.read_metrics() or directory.path),
        config=config,
        override_keys=override_keys,
        derived_keys=list_legacy_derived_keys(config, override_keys),
        provenances=[Provenance({}, [])],
    )


def _read_hydra_files(directory: RunDirectory) -> tuple[dict[str, Any], list[str]]:
    """Return the flat config, including the keys that later releases added, and the override keys."""
    hydra_directory = directory.path / ".hydra"
    try:
        nested_config = yaml.safe_load(read_bytes(hydra_directory / "config.yaml"))
        overrides = yaml.safe_load(read_bytes(hydra_directory / "overrides.yaml"))
        add_missing_keys(nested_config)
        nested_config["level"] = nested_config["level"] | {"may_change_rules": False}
        config = flatten_config(nested_config)
        override_keys = [get_override_key(override) for override in overrides]
    except (yaml.YAMLError, TypeError, AttributeError, KeyError, RecursionError) as error:
        raise make_corrupt_file_error(hydra_directory, "config.yaml or overrides.yaml is not valid") from error
    defaults = flatten_config({group: read_defaults()[group] for group in ("behavior", "eval")})
    resolved = {key: _resolve_interpolations(value, config, _MAX_INTERPOLATION_DEPTH) for key, value in config.items()}
    return defaults | resolved, override_keys


def _resolve_interpolations(value: Any, config: Mapping[str, Any], max_depth: int) -> Any:
    """Replace each `${dotted.key}` in `value` by its value in `config`. Resolver calls remain text."""
    if max_depth == 0:
        return value
    if isinstance(value, list):
        return [_resolve_interpolations(item, config, max_depth - 1) for item in value]
    if isinstance(value, str) and (match := _INTERPOLATION_PATTERN.fullmatch(value)):
        return _resolve_interpolations(config.get(match[1]), config, max_depth - 1)
    return value
