"""Worker processes, and their shutdown on a signal or when their parent dies.

All workers are joblib's loky processes. Hydra's launcher starts those of a sweep, and `open_process_pool` the others.
"""

import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import psutil
from joblib.externals.loky import ProcessPoolExecutor

from gridschool.storage.run_directory import LOG_FILE

_CHECKPOINT_TIMEOUT_SECONDS = 60
_DISPATCH_TIMEOUT_SECONDS = 1
_POLL_INTERVAL_SECONDS = 0.1

# The state of a worker process. joblib sends it the next job even if the previous one was interrupted.
_stop_requested = threading.Event()
_job_lock = threading.Lock()


class _ProcessPool(ProcessPoolExecutor):
    """A loky executor that can be killed directly after a `submit`."""

    _last_future: Future[Any] | None = None

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        future = super().submit(function, *arguments)
        self._last_future = future
        return future

    def kill(self) -> None:
        # loky's manager thread raises `KeyError` if the workers are killed before it has dispatched every task.
        future = self._last_future
        if future is not None:
            _wait_until(lambda: future.running() or future.done(), _DISPATCH_TIMEOUT_SECONDS)
        self.shutdown(kill_workers=True)


@contextmanager
def open_process_pool(worker_count: int) -> Iterator[Executor]:
    """Yield an executor with `worker_count` processes. They are killed on exit, even if they are busy."""
    pool = _ProcessPool(worker_count, initializer=_initialize_worker)
    try:
        yield pool
    finally:
        pool.kill()


def run_tasks(
    function: Callable[..., None], tasks: Sequence[tuple], max_workers: int, warm_up: Callable[[], None]
) -> None:
    """Call `function` once for each task, in this process and in up to `max_workers - 1` others.

    A worker receives its first task after `warm_up`, so a few short tasks do not wait for it to import torch.

    Args:
        function: Receives the arguments of a task. If no other process runs tasks, it also gets `has_tty=True`.
        tasks: The positional arguments of each call.
        max_workers: The maximum number of concurrent calls.
        warm_up: Prepares a worker process, for example by importing libraries.
    """
    queue = deque(tasks)
    worker_count = min(max_workers, len(tasks)) - 1
    if worker_count < 1:
        _drain_queue(queue, partial(function, has_tty=True))
        return

    queue_drained = Future[None]()
    with ThreadPoolExecutor(worker_count) as threads, open_process_pool(worker_count) as pool:

        def run_in_worker(*task: Any) -> None:
            pool.submit(_run_worker_job, function, *task).result()

        def dispatch_tasks(worker_ready: Future[None]) -> None:
            wait([worker_ready, queue_drained], return_when=FIRST_COMPLETED)
            _drain_queue(queue, run_in_worker)

        try:
            dispatchers = [threads.submit(dispatch_tasks, pool.submit(warm_up)) for _ in range(worker_count)]
            _drain_queue(queue, function)
        except BaseException:
            queue.clear()
            stop_worker_jobs()
            raise
        finally:
            queue_drained.set_result(None)
        for dispatcher in dispatchers:
            dispatcher.result()


def stop_worker_jobs() -> None:
    """Send SIGTERM to each descendant process that is running a job, and wait until all have saved a checkpoint.

    An idle worker gets no signal. It would die, and loky would then kill the others before they have saved.
    """
    busy_workers = [child for child in psutil.Process().children(recursive=True) if _is_running_job(child)]
    for worker in busy_workers:
        worker.terminate()
    _wait_until(lambda: not any(map(_is_running_job, busy_workers)), _CHECKPOINT_TIMEOUT_SECONDS)


def is_worker_process() -> bool:
    return multiprocessing.parent_process() is not None


@contextmanager
def track_worker_job() -> Iterator[None]:
    """Mark the block as a job, which may save a checkpoint before an orphaned worker exits.

    It does nothing in the main process.

    Raises:
        KeyboardInterrupt: A previous job of this worker was interrupted, or its parent has died.
    """
    if not is_worker_process():
        yield
        return
    _initialize_worker()
    if _stop_requested.is_set():
        raise KeyboardInterrupt
    with _job_lock:
        try:
            yield
        except KeyboardInterrupt:
            _stop_requested.set()
            raise


def _run_worker_job(function: Callable[..., None], *arguments: Any) -> None:
    with track_worker_job():
        function(*arguments)


def _is_running_job(process: psutil.Process) -> bool:
    """Return whether `process` has a run's log file open, which is when it handles SIGTERM by saving a checkpoint."""
    try:
        return any(Path(file.path).name == LOG_FILE for file in process.open_files())
    except psutil.Error:
        return False


def _wait_until(condition: Callable[[], bool], timeout_seconds: float) -> None:
    deadline = time.monotonic() + timeout_seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(_POLL_INTERVAL_SECONDS)


def _drain_queue(queue: deque[tuple], function: Callable[..., None]) -> None:
    """Call `function` with each task of `queue`. Several threads may drain the same queue."""
    while True:
        try:
            task = queue.popleft()
        except IndexError:
            return
        function(*task)


@cache
def _initialize_worker() -> None:
    # If Ctrl-C killed an idle worker, loky would kill the others before they have saved.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if parent := multiprocessing.parent_process():
        threading.Thread(target=_exit_with_parent, args=(parent.pid,), daemon=True).start()


def _exit_with_parent(parent_pid: int) -> None:
    """Wait until the parent process has died, then interrupt the current job, let it save, and exit."""
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_pid)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_POLL_INTERVAL_SECONDS)
    _stop_requested.set()
    os.kill(os.getpid(), signal.SIGTERM)
    with _job_lock:
        os._exit(128 + signal.SIGTERM)
