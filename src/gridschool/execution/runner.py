"""Executes a batch of runs in this process. Every first start, requeued job and resume enters here."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import torch

from gridschool.config.run_config import RunConfig
from gridschool.execution.log_routing import detach_from_root_logger
from gridschool.execution.run_job import ErrorIsolation, RunJob
from gridschool.execution.signals import SignalHandler
from gridschool.storage.run_directory import RunDirectory
from gridschool.training.trainer import Trainer
from gridschool.utils.torch_threads import limit_torch_threads

_ALLOCATOR_WARMUP_BYTES = 30 * 2**20


def execute_run(directory: RunDirectory, has_tty: bool = True, is_single_run: bool = True) -> dict[str, Any]:
    """Execute the run in `directory` as a batch of one, and return the content of its `result.json`.

    Args:
        directory: A run whose request has been validated.
        has_tty: Whether the run may draw a progress bar, which parallel jobs may not.
        is_single_run: Whether to print the result, which a sweep does for all its jobs together.
    """
    (job,) = execute_runs([directory], nullcontext, has_tty)
    if is_single_run:
        job.show_result()
    return job.result


def execute_runs(
    directories: Sequence[RunDirectory], isolate: ErrorIsolation, has_tty: bool, gpu_index: int | None = None
) -> list[RunJob]:
    """Execute the runs that `run.json` in each of `directories` specifies, and return their closed jobs.

    A run resumes from its checkpoint if it has one, and a finished run is left unchanged.

    Args:
        directories: One run, or several with the same batch key.
        isolate: Gets each run's errors. If it suppresses one, the other runs continue.
        has_tty: Whether a single run may draw a progress bar.
        gpu_index: The GPU that `device=cuda` stands for.
    """
    signal_handler = SignalHandler()
    jobs = [RunJob(directory, signal_handler, isolate, has_tty and len(directories) == 1) for directory in directories]
    with signal_handler.catch_signals(), detach_from_root_logger(), _close_jobs_on_error(jobs):
        for job in jobs:
            with job.activate():
                job.open()
        if open_jobs := _select_open_jobs(jobs):
            with _configure_torch(open_jobs[0].run_spec.config, gpu_index):
                for job in open_jobs:
                    with job.activate():
                        job.start()
                Trainer(_select_open_jobs(jobs), signal_handler).train()
    return jobs


def _select_open_jobs(jobs: Sequence[RunJob]) -> list[RunJob]:
    return [job for job in jobs if job.is_open]


@contextmanager
def _close_jobs_on_error(jobs: Sequence[RunJob]) -> Iterator[None]:
    """Pass an interrupt, or an error in the work that `jobs` share, to each that is still open."""
    try:
        yield
    except BaseException as error:
        open_jobs = _select_open_jobs(jobs)
        for job in open_jobs:
            with suppress(KeyboardInterrupt), job.activate():
                raise
        if not (open_jobs and isinstance(error, Exception)):
            raise


@contextmanager
def _configure_torch(config: RunConfig, gpu_index: int | None) -> Iterator[None]:
    # Once glibc has freed a block this large, it keeps smaller ones instead of returning them to the system.
    # Otherwise each update spends a tenth of its time on page faults.
    torch.empty(_ALLOCATOR_WARMUP_BYTES, dtype=torch.uint8)
    # Denormal numbers appear in Adam's moment estimates, and slow the processor many times over.
    torch.set_flush_denormal(True)
    gpu_context = (
        torch.cuda.device(gpu_index if config.device == "cuda" else config.device) if config.uses_gpu else nullcontext()
    )
    try:
        with limit_torch_threads(config.threads), gpu_context:
            yield
    finally:
        torch.set_flush_denormal(False)
