"""Identifies the models and datasets that a run reads by their content, since a path can be reused."""

from collections.abc import Mapping

from gridschool.config.run_spec import RunSpec
from gridschool.config.teacher_validation import get_teacher_kind, open_demonstrations
from gridschool.utils.errors import InputError


def compute_content_hashes(run_spec: RunSpec) -> dict[str, str]:
    """Return the SHA-256 hash of each model and dataset that `run_spec` reads, by the config key that has its path."""
    hashes = {}
    if run_spec.behavior.model is not None:
        hashes["behavior.model"] = run_spec.behavior.model.compute_hash()
    initial_model = run_spec.load_initial_model() if run_spec.trains else None
    if initial_model is not None:
        hashes["train.init_from"] = initial_model.compute_hash()
    kind = get_teacher_kind(run_spec)
    if kind == "model" and run_spec.teacher_behavior.model:
        hashes["train.teacher"] = run_spec.teacher_behavior.model.compute_hash()
    elif kind == "demonstrations":
        hashes["train.teacher"] = open_demonstrations(run_spec).compute_content_hash()
    return hashes


def require_same_content(run_spec: RunSpec, expected_hashes: Mapping[str, str]) -> None:
    """Raise `InputError` if a model or dataset of `run_spec` differs from the `expected_hashes` in its `run.json`."""
    for key, content_hash in compute_content_hashes(run_spec).items():
        if expected_hashes.get(key, content_hash) != content_hash:
            group, name = key.split(".")
            path = getattr(getattr(run_spec.config, group), name)
            raise InputError(f"{key}={path} has changed since the run was created. Restore it, or start a new run.")
