import os
import signal
import subprocess
import sys
import time
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from pool_tasks import raise_in_worker, skip_warm_up, wait_for_other_task, wait_until

from gridschool.execution.process_pool import open_process_pool, run_tasks

ENDLESS_JOBS_SCRIPT = "import sys; sys.path.append(sys.argv[1]); import pool_tasks; pool_tasks.run_endless_jobs()"


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def count_files(pattern):
    return len(list(Path().glob(pattern)))


@pytest.fixture
def busy_pool():
    """Yield a process and its children, once it and one worker are each running a job."""
    command = [sys.executable, "-c", ENDLESS_JOBS_SCRIPT, Path(__file__).parent]
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True)
    try:
        wait_until(lambda: count_files("*/started") == 2)
        yield process, psutil.Process(process.pid).children(recursive=True)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test_single_worker_runs_tasks_in_order_with_a_tty():
    calls = []
    run_tasks(lambda name, has_tty: calls.append((name, has_tty)), [("a",), ("b",)], 1, skip_warm_up)
    assert calls == [("a", True), ("b", True)]


def test_tasks_are_shared_between_this_process_and_a_worker():
    run_tasks(wait_for_other_task, [("a",), ("b",), ("c",)], 2, skip_warm_up)
    pids = [int(file.read_text()) for file in Path().glob("*.pid")]
    assert len(pids) == 3
    assert len(set(pids)) == 2
    assert os.getpid() in pids


def test_exception_in_a_worker_is_raised_in_the_caller():
    with pytest.raises(ZeroDivisionError):
        run_tasks(raise_in_worker, [("a",), ("b",)], 2, skip_warm_up)


def test_busy_worker_is_killed_on_exit():
    with open_process_pool(1) as pool:
        worker = psutil.Process(pool.submit(os.getpid).result())
        pool.submit(time.sleep, 600)
    assert not is_alive(worker)


def test_dead_worker_raises_broken_process_pool():
    with open_process_pool(1) as pool, pytest.raises(BrokenProcessPool):
        pool.submit(os._exit, 1).result()


@pytest.mark.parametrize(
    ("send_signal", "signal_number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)], ids=["Ctrl-C", "SIGTERM"]
)
def test_running_jobs_save_on_a_stop_signal(busy_pool, send_signal, signal_number):
    process, children = busy_pool
    send_signal(process.pid, signal_number)
    process.wait()
    wait_until(lambda: not any(map(is_alive, children)))
    assert count_files("*/checkpoint") == 2
    assert count_files("*/started") == 2


def test_worker_saves_before_it_exits_with_a_killed_parent(busy_pool):
    process, children = busy_pool
    process.kill()
    wait_until(lambda: not any(map(is_alive, children)))
    assert count_files("*/checkpoint") == 1
    assert count_files("*/started") == 2
