"""Starts the process from which a sweep's workers are forked.

It imports the libraries once, while the command validates the jobs. A forked worker also exits without unloading them.
"""

import atexit
import multiprocessing
import multiprocessing.forkserver
import multiprocessing.resource_tracker
from collections.abc import Sequence
from contextlib import suppress

import psutil
from joblib.externals.loky.backend.context import set_start_method


def start_fork_server(modules: Sequence[str]) -> None:
    """Make joblib fork its workers from a new process, which now imports a run's libraries and `modules`."""
    set_start_method("forkserver", force=True)
    multiprocessing.set_forkserver_preload(["gridschool.execution.preload", *modules])
    multiprocessing.resource_tracker.ensure_running()
    other_children = psutil.Process().children()
    multiprocessing.forkserver.ensure_running()
    # It would outlive a rejected command by seconds, with the command's output still open.
    for server in set(psutil.Process().children()) - set(other_children):
        atexit.register(_kill_process, server)


def _kill_process(process: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        process.kill()
