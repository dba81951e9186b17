"""Resumes a stored run, or all unfinished runs below a directory."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from gridschool.config.resources import compute_max_parallel_jobs
from gridschool.config.run_config import RunConfig
from gridschool.config.run_spec import make_run_spec
from gridschool.execution.batch_plan import JobBatch, PlannedJob, plan_local_batches
from gridschool.execution.job_isolation import execute_batch, isolate_job_errors, preload_libraries
from gridschool.execution.process_pool import run_tasks
from gridschool.execution.resume_config import (
    MLAGENTS_RESUME_HINT,
    build_resumed_config,
    get_derived_keys,
    is_budget_extended,
    reopen_run,
)
from gridschool.execution.sweep_monitor import require_complete_searches, supervise_sweep
from gridschool.storage.migrations.run_files import check_output_conflicts, require_request_file
from gridschool.storage.run_directory import RunDirectory, RunRequest, find_runs
from gridschool.storage.sweep_directory import find_sweeps
from gridschool.utils.errors import InputError

# The printed resume command may set these keys, so they do not reopen a finished run.
_PERMISSION_KEYS = {"trust", "wandb.mode"}


class _ResumableJob(NamedTuple):
    run: RunDirectory
    config: RunConfig
    planned: PlannedJob


def resume_runs(path: Path, changes: dict[str, Any]) -> None:
    """Resume the run in `path`, or every unfinished run below it.

    Args:
        path: A run directory, or a directory with runs below it.
        changes: New values by dotted key, such as a larger `train.total_steps`.
    """
    is_sweep = not RunDirectory(path).contains_run()
    if is_sweep:
        for sweep in find_sweeps(path):
            sweep.create_pending_jobs()
    runs = find_runs(path) if is_sweep else [RunDirectory(path)]
    if not runs:
        require_complete_searches(path)
        raise InputError(f"There is no run in '{path}'.")

    jobs = _validate_jobs(runs, changes, is_sweep)
    if not jobs:
        if changes.keys() - _PERMISSION_KEYS:
            limits = ", ".join(sorted({str(run.read_result().get("stopped_by") or "nothing") for run in runs}))
            raise InputError(f"'{path}' is finished. To continue training, raise the limit that ended it: {limits}.")
        require_complete_searches(path)
        print(f"'{path}' is finished.")
    elif is_sweep:
        max_workers = compute_max_parallel_jobs([job.planned.requirements for job in jobs])
        configs = {job.run.path: job.config for job in jobs}
        batches = plan_local_batches([job.planned for job in jobs], max_workers)
        tasks = [(batch, [configs[path] for path in batch.paths]) for batch in batches]
        with supervise_sweep(path, [job.config for job in jobs]):
            run_tasks(_resume_batch, tasks, max_workers, warm_up=preload_libraries)
    else:
        from gridschool.execution.runner import execute_run  # noqa: PLC0415 (start-up cost)

        reopen_run(jobs[0].run, jobs[0].config)
        execute_run(jobs[0].run)


def _resume_batch(batch: JobBatch, configs: list[RunConfig], has_tty: bool = False) -> None:
    reopened_paths = []
    for path, config in zip(batch.paths, configs, strict=True):
        with isolate_job_errors(RunDirectory(path)):
            reopen_run(RunDirectory(path), config)
            reopened_paths.append(path)
    execute_batch(replace(batch, paths=tuple(reopened_paths)), has_tty)


def _validate_jobs(runs: list[RunDirectory], changes: dict[str, Any], is_sweep: bool) -> list[_ResumableJob]:
    """Return the runs that have work left. An invalid run is skipped with a warning, unless no other run is left."""
    jobs = []
    errors = []
    for run in runs:
        try:
            if job := _validate_job(run, changes):
                jobs.append(job)
        except InputError as error:
            errors.append(f"In '{run.path}': {error}" if is_sweep else str(error))
    if errors and not jobs:
        raise InputError(errors[0])
    for message in errors:
        print(f"A job is skipped. {message}", file=sys.stderr)
    return jobs


def _validate_job(run: RunDirectory, changes: dict[str, Any]) -> _ResumableJob | None:
    """Return the job that continues `run` with `changes`, or `None` if the run has no work left."""
    result = run.read_result()
    is_finished = result["status"] == "finished"
    if is_finished and not changes.keys() - _PERMISSION_KEYS:
        return None
    require_request_file(run)
    request = run.read_request()
    if request.settings.get("algorithm", {}).get("name") == "mlagents":
        raise InputError(
            f"'{run.path}' cannot be resumed, since ML-Agents' trainer holds its state. {MLAGENTS_RESUME_HINT}"
        )
    # A trial whose sampled values were invalid has no config.
    if not request.settings and result["status"] == "failed":
        return None
    if os.environ.get("WANDB_MODE") == "online" and request.settings.get("wandb", {}).get("mode") == "online":
        changes = {"wandb.mode": "online", **changes}
    config = build_resumed_config(request, changes)
    check_output_conflicts(run, request)
    if is_finished and not is_budget_extended(request, config, result):
        return None
    return _ResumableJob(run, config, _check_resumable(run, request, result, config))


def _check_resumable(run: RunDirectory, request: RunRequest, result: dict[str, Any], config: RunConfig) -> PlannedJob:
    """Check `config` against the checkpoint, the input files and this machine, and return what planning needs."""
    from gridschool.config.checks import check_run_spec  # noqa: PLC0415 (start-up cost)
    from gridschool.config.content_hashes import require_same_content  # noqa: PLC0415 (start-up cost)
    from gridschool.config.hardware_checks import check_machine  # noqa: PLC0415 (start-up cost)
    from gridschool.config.teacher_validation import compute_teacher_hash  # noqa: PLC0415 (start-up cost)
    from gridschool.storage.checkpoints import load_newest_state  # noqa: PLC0415 (start-up cost)

    state = load_newest_state(run)
    run_spec = make_run_spec(config, get_derived_keys(request, config))
    if result["status"] == "finished" and not (state and state["budget"]["env_steps"] == result["env_steps"]):
        raise InputError(f"'{run.path}' has no checkpoint of its end. Start a new run from it with train.init_from.")
    if state:
        run_spec = run_spec.drop_initial_model()
    check_run_spec(run_spec)
    if state and state.get("teacher_fingerprint") != compute_teacher_hash(run_spec):
        raise InputError(
            f"The teacher in '{run_spec.config.train.teacher}' has changed since '{run.path}' started. Restore the "
            "original teacher, or start a new run with train.init_from."
        )
    require_same_content(run_spec, request.content_hashes)
    check_machine(run_spec)
    return PlannedJob.from_run_spec(run.path, run_spec)
