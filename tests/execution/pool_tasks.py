"""Tasks for the tests of the process pool. Workers import this module, so it must not import torch."""

import os
import time
from pathlib import Path

from gridschool.execution.process_pool import is_worker_process, run_tasks
from gridschool.execution.signals import SignalHandler
from gridschool.storage.run_directory import RunDirectory

_POLL_INTERVAL_SECONDS = 0.01
_TIMEOUT_SECONDS = 60


def skip_warm_up():
    pass


def wait_until(condition):
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(_POLL_INTERVAL_SECONDS)


def wait_for_other_task(name):
    """Write this process's id to `name`.pid, and return once two tasks have done so."""
    Path(f"{name}.pid").write_text(str(os.getpid()))
    wait_until(lambda: len(list(Path().glob("*.pid"))) >= 2)


def raise_in_worker(name):
    wait_for_other_task(name)
    if is_worker_process():
        raise ZeroDivisionError


def run_until_interrupted(name):
    """Handle signals as a run does: on the first one, write a checkpoint and then raise."""
    directory = RunDirectory(name)
    directory.path.mkdir()
    handler = SignalHandler()
    with handler.catch_signals(), directory.open_log(), handler.defer_signals():
        (directory.path / "started").touch()
        wait_until(lambda: handler.received)
        # A worker that is killed without waiting loses its checkpoint during this delay.
        if is_worker_process():
            time.sleep(0.3)
        (directory.path / "checkpoint").touch()


def run_endless_jobs():
    """Run three endless jobs in two processes."""
    run_tasks(run_until_interrupted, [("0",), ("1",), ("2",)], max_workers=2, warm_up=skip_warm_up)
