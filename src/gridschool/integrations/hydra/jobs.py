"""Validates a composed config as a job, and creates its run directory."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf, open_dict

from gridschool.config.checks import check_run_spec
from gridschool.config.content_hashes import compute_content_hashes
from gridschool.config.hardware_checks import check_machine
from gridschool.config.level_validation import require_level_keys_apply, validate_level_name
from gridschool.config.played_model import STAGES_KEY
from gridschool.config.run_config import RunConfig
from gridschool.config.run_spec import RunSpec, make_run_spec
from gridschool.config.unused_keys import reject_unused_keys
from gridschool.integrations.hydra.composer import ComposedConfig, ConfigComposer
from gridschool.integrations.hydra.interpolation import (
    find_references,
    resolve_directory,
    to_dict_config,
    to_run_config,
)
from gridschool.integrations.hydra.job_values import get_job_values
from gridschool.networks.config import Sb3PolicyConfig
from gridschool.storage.naming import Job, compute_config_hash, get_wandb_agent_run_id
from gridschool.storage.run_directory import RunDirectory, RunRequest
from gridschool.storage.sweep_directory import SweepDirectory
from gridschool.utils.dotted_keys import flatten_config
from gridschool.utils.errors import InputError
from gridschool.utils.files import create_directory, write_atomic
from gridschool.worlds import validate_backend_support


@dataclass(frozen=True)
class ValidatedJob:
    """A job that has passed all checks."""

    composed: ComposedConfig
    run_spec: RunSpec

    def create_request(self, job: Job | None = None) -> RunRequest:
        return create_request(self.run_spec, self.composed.overrides, job)


def create_request(run_spec: RunSpec, overrides: Sequence[str], job: Job | None) -> RunRequest:
    """Return the content of `run.json` for `run_spec`, the command's `overrides` and the run's `job` in its sweep."""
    config = asdict(run_spec.config)
    content_hashes = compute_content_hashes(run_spec)
    return RunRequest(
        settings=config,
        overrides=list(overrides),
        derived_keys=list(run_spec.derived_keys),
        setting_digest=compute_config_hash(config, content_hashes),
        job=job,
        content_hashes=content_hashes,
    )


def build_job_spec(composed: ComposedConfig, is_local: bool = True) -> tuple[RunConfig, RunSpec]:
    """Return a job's config as requested, and its resolved spec. This machine is probed only if the job `is_local`."""
    requested = to_run_config(composed.config)
    override_keys = composed.override_keys
    requested = replace(requested, level=validate_level_name(requested.level, override_keys))
    auto_keys = composed.find_model_keys() if requested.behavior.model is not None else []
    if STAGES_KEY not in auto_keys:
        auto_keys = [key for key in auto_keys if not key.startswith("level.")]
        curriculum: Any = OmegaConf.to_container(composed.config.curriculum)
        # If the stages interpolate the level, `level=` has an effect through them.
        if "${level" in str(curriculum["stages"]):
            override_keys = [key for key in override_keys if key != "level"]
        require_level_keys_apply(requested, override_keys, lambda: "level.name" in composed.find_model_keys())
    run_spec = make_run_spec(requested, auto_keys, is_local)
    return requested, replace(run_spec, derived_keys=(*run_spec.derived_keys, *composed.filled_keys))


def fill_referenced_keys(composed: ComposedConfig, is_local: bool = True) -> ComposedConfig:
    """Resolve, in place, each `auto` that an interpolation reads, as in `wandb.name=envs${train.n_envs}`."""
    values = flatten_config(get_job_values(composed.config))
    auto_keys = [key for key in find_references(composed.config) if values.get(key) == "auto"]
    if not auto_keys:
        return composed
    try:
        _, run_spec = build_job_spec(composed, is_local)
    except InputError as error:
        if "=auto is not valid" not in str(error):
            raise
        raise InputError(f"{error} It may read {' or '.join(sorted(auto_keys))}, which then needs a number.") from error
    resolved = to_dict_config(run_spec.config)
    filled_keys = tuple(key for key in run_spec.derived_keys if key in auto_keys)
    for key in filled_keys:
        OmegaConf.update(composed.config, key, OmegaConf.select(resolved, key), merge=False)
    return replace(composed, filled_keys=filled_keys)


def check_job(composed: ComposedConfig, is_local: bool = True) -> ValidatedJob:
    """Resolve and validate a job, or raise `InputError`. This machine is checked too if the job `is_local`."""
    requested, run_spec = build_job_spec(composed, is_local)
    check_job_spec(composed, requested, run_spec, is_local)
    # The dry run imports torch, for which a sweep's workers would otherwise wait before they import it too.
    if run_spec.trains and (run_spec.config.get_import_paths() or isinstance(run_spec.network, Sb3PolicyConfig)):
        from gridschool.execution.dry_run import check_custom_components  # noqa: PLC0415 (start-up cost)

        check_custom_components(run_spec)
    return ValidatedJob(composed, run_spec)


def check_job_spec(composed: ComposedConfig, requested: RunConfig, run_spec: RunSpec, is_local: bool) -> None:
    """Run the checks that need no torch on the `requested` config and the `run_spec` from `build_job_spec`."""
    reject_unused_keys(requested, run_spec, composed.override_keys)
    check_run_spec(run_spec)
    validate_backend_support(run_spec.backend_name, (*run_spec.levels, *run_spec.training_levels))
    if is_local:
        check_machine(run_spec)


def prepare_run(composed: ComposedConfig) -> RunDirectory:
    """Validate a single run, and create its directory."""
    composed = fill_referenced_keys(composed)
    directory = RunDirectory(resolve_directory(composed.config, "hydra.run.dir"))
    set_output_directory(composed, directory.path)
    job = check_job(composed)
    files = format_hydra_files(job)
    SweepDirectory(directory.path).require_unused()
    directory.require_unused(*files)
    request = job.create_request()
    if wandb_run_id := get_wandb_agent_run_id():
        request = replace(request, id=wandb_run_id, is_trial=True)
    directory.create(request)
    write_hydra_files(directory, files)
    return directory


def set_output_directory(composed: ComposedConfig, path: Path) -> None:
    """Set `hydra.runtime.output_dir`, which interpolations may read before the job starts."""
    with open_dict(composed.config.hydra):
        composed.config.hydra.runtime.output_dir = str(path).replace("${", r"\${")


def format_hydra_files(job: ValidatedJob) -> dict[str, str]:
    """Return the text of Hydra's output files with the resolved config, by path relative to the run directory."""
    config = job.composed.config
    subdirectory = config.hydra.output_subdir
    if subdirectory is None:
        return {}
    nodes = {
        "config": to_dict_config(job.run_spec.config),
        "hydra": OmegaConf.masked_copy(config, "hydra"),
        "overrides": config.hydra.overrides.task,
    }
    return {f"{subdirectory}/{name}.yaml": OmegaConf.to_yaml(node) for name, node in nodes.items()}


def write_hydra_files(directory: RunDirectory, files: dict[str, str]) -> None:
    for name, text in files.items():
        create_directory((directory.path / name).parent)
        write_atomic(directory.path / name, text.encode())


def run_from_python(overrides: Sequence[str], config_dir: str | None) -> dict[str, Any]:
    """Execute one run without Hydra's launcher, and return its result with its directory as `run_dir`."""
    composer = ConfigComposer(config_dir)
    overrides = [composer.normalize_override(override) for override in overrides]
    if composer.find_swept_keys(overrides):
        raise InputError("gridschool.run makes one run: call it once for each value, or use gridschool -m.")
    directory = prepare_run(composer.compose(overrides))

    from gridschool.execution.runner import execute_run  # noqa: PLC0415 (start-up cost)

    return execute_run(directory) | {"run_dir": str(directory.path)}
