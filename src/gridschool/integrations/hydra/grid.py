"""A grid sweep. All jobs are validated, and their directories created, before the first one starts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from omegaconf import DictConfig, OmegaConf

from gridschool.config.batch_key import find_batching_restriction
from gridschool.config.run_config import RunConfig
from gridschool.execution.batch_plan import PlannedJob
from gridschool.execution.sweep_monitor import supervise_sweep
from gridschool.integrations.hydra.composer import ConfigComposer
from gridschool.integrations.hydra.interpolation import resolve_directory
from gridschool.integrations.hydra.jobs import format_hydra_files, write_hydra_files
from gridschool.integrations.hydra.launcher import SweepLauncher
from gridschool.integrations.hydra.overrides import check_job_limit, expand_grid, get_sweeper_overrides
from gridschool.integrations.hydra.sweep_jobs import SweepJob, SweepValidator, make_sweep_error
from gridschool.storage.naming import Job, get_wandb_agent_run_id
from gridschool.storage.run_directory import RunDirectory, RunRequest
from gridschool.storage.sweep_directory import HYDRA_FILE, SweepDirectory, SweepRecord
from gridschool.utils.dotted_keys import get_override_key
from gridschool.utils.errors import InputError
from gridschool.utils.files import write_atomic


@dataclass(frozen=True)
class _GridJob:
    """A validated job without its `RunSpec`, which may hold a model. A sweep may have thousands of jobs."""

    request: RunRequest
    config: RunConfig
    swept_values: dict[str, Any]
    hydra_files: dict[str, str]
    planned: PlannedJob
    batching_restriction: str | None


def run_grid(composer: ConfigComposer, master_config: DictConfig, overrides: Sequence[str]) -> None:
    """Run one job for each combination of the swept values.

    Args:
        composer: Composes each job.
        master_config: The config of the first job, which selects the launcher and the sweep directory.
        overrides: The normalized overrides of the command.
    """
    sweep = SweepDirectory(resolve_directory(master_config, "hydra.sweep.dir"))
    sweep.require_unused()
    if get_wandb_agent_run_id():
        raise InputError("wandb agent expects one run from each command, so omit -m.")
    candidates, swept_keys = _expand_jobs(composer, master_config, overrides)
    validator = SweepValidator(composer, master_config, sweep.path, swept_keys, len(candidates))
    jobs = _validate_jobs(validator, candidates)
    # A cluster allocates the same number of cores to every job.
    master_config.threads = max(job.config.threads for job in jobs.values())
    launcher = SweepLauncher(master_config, sweep.path, [job.planned for job in jobs.values()], len(jobs))
    _explain_unbatched_jobs(list(jobs.values()))

    # One atomic write records all jobs, so that `resume` can create the directories that are missing after a kill.
    requests = {
        name: replace(job.request, job=Job(index, len(jobs), job.swept_values))
        for index, (name, job) in enumerate(jobs.items())
    }
    sweep.write(SweepRecord(list(jobs), requests))
    with supervise_sweep(sweep.path, [job.config for job in jobs.values()]), launcher.open_sweep():
        write_atomic(sweep.path / HYDRA_FILE, OmegaConf.to_yaml(launcher.master_config).encode())
        sweep.create_pending_jobs()
        for name, job in jobs.items():
            write_hydra_files(RunDirectory(sweep.path / name), job.hydra_files)
        tasks_per_launch = master_config.hydra.sweeper.get("max_batch_size")
        # For Hydra, both null and -1 mean a single launch.
        if tasks_per_launch is None or tasks_per_launch <= 0:
            tasks_per_launch = len(launcher.batches)
        for start in range(0, len(launcher.batches), tasks_per_launch):
            launcher.launch(launcher.batches[start : start + tasks_per_launch], start)


def _expand_jobs(
    composer: ConfigComposer, master_config: DictConfig, overrides: Sequence[str]
) -> tuple[list[list[str]], list[str]]:
    """Return the overrides of each job, and the swept keys."""
    subgrids = _find_subgrids(composer, master_config, overrides)
    jobs: list[list[str]] = []
    swept_keys = []
    for params, subgrid_overrides in subgrids:
        params = [composer.normalize_override(override) for override in params]
        if not jobs:
            swept_keys += composer.find_swept_keys([*params, *overrides])
        swept_keys += composer.find_swept_keys([*params, *subgrid_overrides])
        jobs += expand_grid([composer.parse(override) for override in (*params, *subgrid_overrides)])
        check_job_limit(len(jobs), "sweep", "jobs")
    return jobs, list(dict.fromkeys(swept_keys))


def _find_subgrids(
    composer: ConfigComposer, master_config: DictConfig, overrides: Sequence[str]
) -> list[tuple[list[str], list[str]]]:
    """Return pairs of `hydra.sweeper.params` and overrides. Each pair describes a grid.

    There are several if swept options, such as the user's experiments, define different params.
    """
    master_params = get_sweeper_overrides(master_config)
    group_overrides = [override for override in overrides if get_override_key(override) in composer.groups]
    if composer.has_user_files and composer.find_swept_keys(group_overrides):
        hydra_overrides = [override for override in overrides if override.startswith(("hydra", "+hydra"))]
        subgrids = []
        for selection in expand_grid([composer.parse(override) for override in group_overrides]):
            params = get_sweeper_overrides(composer.compose([*selection, *hydra_overrides]).config)
            subgrids.append((params, [*overrides, *selection]))
        if any(params != master_params for params, _ in subgrids):
            return subgrids
    return [(master_params, list(overrides))]


def _validate_jobs(validator: SweepValidator, candidates: list[list[str]]) -> dict[str, _GridJob]:
    """Return the distinct jobs by directory name. Raises `InputError` for an invalid job, or a key that no job uses."""
    jobs: dict[str, _GridJob] = {}
    identities = set()
    used_keys: set[str] = set()
    dropped_key_errors: dict[str, InputError] = {}
    for overrides in candidates:
        try:
            job = validator.validate_job(overrides, len(jobs))
            override_keys = job.validated.composed.override_keys
            used_keys.update(override_keys)
            for key, error in job.dropped_keys.items():
                dropped_key_errors.setdefault(key, make_sweep_error(overrides, error))
            # Jobs that differ only in a dropped key are duplicates.
            identity = (tuple(sorted(override_keys)), repr(job.validated.run_spec.config))
            if identity in identities:
                continue
            identities.add(identity)
            _check_sweeper_params(job, overrides)
            if job.directory_name in jobs:
                raise InputError(
                    f"hydra.sweep.subdir gives it the directory of an earlier job, '{job.directory_name}'."
                )
            files = format_hydra_files(job.validated)
            RunDirectory(validator.sweep_path / job.directory_name).require_unused(*files)
        except InputError as error:
            raise make_sweep_error(overrides, error) from error
        jobs[job.directory_name] = _GridJob(
            request=job.validated.create_request(),
            config=job.validated.run_spec.config,
            swept_values=job.swept_values,
            hydra_files=files,
            batching_restriction=find_batching_restriction(job.validated.run_spec),
            planned=PlannedJob.from_run_spec(validator.sweep_path / job.directory_name, job.validated.run_spec),
        )
    for key, key_error in dropped_key_errors.items():
        if key not in used_keys:
            raise key_error
    return jobs


def _explain_unbatched_jobs(jobs: Sequence[_GridJob]) -> None:
    """Print why jobs run alone, if the user has asked for batches."""
    requesting_jobs = [job for job in jobs if job.planned.has_explicit_limit and job.planned.max_batched_runs > 1]
    for reason in dict.fromkeys(job.batching_restriction for job in requesting_jobs if job.batching_restriction):
        print(f"Despite max_batched_runs, a job runs alone if it {reason}.", flush=True)


def _check_sweeper_params(job: SweepJob, overrides: Sequence[str]) -> None:
    param_keys = set(map(get_override_key, get_sweeper_overrides(job.validated.composed.config)))
    if not param_keys.issubset(map(get_override_key, overrides)):
        raise InputError("an option that defines hydra.sweeper.params must be chosen on the command line.")
