"""Keeps the errors and the memory of one job from affecting the next job in the same process."""

import atexit
import gc
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module

from gridschool.execution.batch_plan import JobBatch
from gridschool.storage.run_directory import DirectoryLockedError, RunDirectory
from gridschool.utils.errors import InputError
from gridschool.utils.files import write_atomic


def execute_batch(batch: JobBatch, has_tty: bool) -> None:
    """Execute the jobs of `batch`. One that raises is marked as failed, and the others and the sweep continue."""
    preload_libraries()
    from gridschool.execution.runner import execute_runs  # noqa: PLC0415 (start-up cost)

    try:
        execute_runs([RunDirectory(path) for path in batch.paths], isolate_job_errors, has_tty, batch.gpu_index)
    finally:
        # A learner is part of reference cycles, so only the garbage collector frees its replay buffer.
        gc.collect()


@contextmanager
def isolate_job_errors(directory: RunDirectory) -> Iterator[None]:
    """Suppress an exception of the job in `directory`, and mark the job as failed."""
    try:
        yield
    except DirectoryLockedError as error:
        print(error, file=sys.stderr)
    except Exception as error:
        record_job_failure(directory, error)


def record_job_failure(directory: RunDirectory, error: Exception) -> None:
    """Print `error`, and store it in `directory` unless the run has started and so records its own failure."""
    reason = f"{type(error).__name__}: {error}"
    print(f"The job in '{directory.path}' failed: {reason}", file=sys.stderr)
    with suppress(OSError, InputError):
        if directory.read_result()["status"] == "waiting":
            directory.write_result({"status": "failed", "error": reason, "levels": {}})
            if not directory.log_file.exists():
                write_atomic(directory.log_file, "".join(traceback.format_exception(error)).encode())


@cache
def preload_libraries() -> None:
    """Import what a run needs, and exclude it from garbage collection, whose time it would otherwise dominate."""
    # Collections during the import would take a quarter of its time, and free almost nothing.
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        import_module("gridschool.execution.runner")
    finally:
        if was_enabled:
            gc.enable()
    gc.freeze()
    # Some libraries warn about objects that are still alive at interpreter shutdown.
    atexit.register(gc.unfreeze)
