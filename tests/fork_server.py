"""Starts `gridschool` commands by forking a process that has already imported torch, numba and Hydra.

A forked command has its own process ID, signal handlers and exit status, and saves seconds of imports.
multiprocessing's fork server is unusable: gridschool treats a process with a `parent_process()` as a sweep's worker.
"""

import atexit
import gc
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import chdir
from functools import cache
from pathlib import Path

import gridschool

WARM_UP_OVERRIDES = (
    "algorithm=ppo train.n_envs=4 train.total_steps=32 level.max_steps=8 eval.episodes=1 "
    "curriculum.episodes_per_eval=1 wandb.mode=disabled"
)


class ForkedCommand:
    """A running command, with the part of the `subprocess.Popen` interface that the tests use.

    With `script`, the process runs that Python file instead of the gridschool module.
    """

    def __init__(self, arguments, merge_stderr=False, start_new_session=False, script=None):
        self.returncode = None
        self._output_directory = tempfile.TemporaryDirectory()
        self._stdout_file = Path(self._output_directory.name, "stdout")
        self._stderr_file = Path(self._output_directory.name, "stderr")
        self._stdout_file.touch()
        self._stderr_file.touch()
        request = {
            "arguments": arguments,
            "script": script,
            "cwd": str(Path.cwd()),
            "environment": dict(os.environ),
            "stdout": str(self._stdout_file),
            "stderr": str(self._stdout_file if merge_stderr else self._stderr_file),
            "start_new_session": start_new_session,
        }
        connection, server_end = socket.socketpair()
        with connection, server_end:
            socket.send_fds(connect_to_server(), [b"\0"], [server_end.fileno()])
            connection.sendall(json.dumps(request).encode() + b"\n")
            # Unbuffered, so that `select` sees the line with the exit status.
            self._replies = connection.makefile("rb", buffering=0)
        self.pid = int(self._replies.readline())

    def poll(self):
        if self.returncode is None and select.select([self._replies], [], [], 0)[0]:
            self.wait()
        return self.returncode

    def wait(self):
        if self.returncode is None:
            with self._replies:
                self.returncode = int(self._replies.readline())
        return self.returncode

    def communicate(self):
        self.wait()
        with self._output_directory:
            return self._stdout_file.read_text(), self._stderr_file.read_text()

    def send_signal(self, signal_number):
        if self.poll() is None:
            os.kill(self.pid, signal_number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


@cache
def connect_to_server():
    """Start the server, which exits when this process closes the returned socket."""
    connection, server_end = socket.socketpair()
    with server_end:
        server = subprocess.Popen([sys.executable, __file__], stdin=server_end, stdout=subprocess.DEVNULL)
    atexit.register(server.wait)
    atexit.register(connection.close)
    return connection


def serve_requests():
    gc.disable()
    # Unlike a list of imports, a run also loads numba's cached functions and Hydra's plugins.
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        gridschool.run(WARM_UP_OVERRIDES)
    sys.stdout.flush()
    gc.freeze()
    gc.enable()
    # The kernel reaps the monitor processes.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener = socket.socket(fileno=sys.stdin.fileno())
    while descriptors := socket.recv_fds(listener, 1, 1)[1]:
        with socket.socket(fileno=descriptors[0]) as connection:
            if os.fork() == 0:
                try:
                    monitor_command(connection)
                finally:
                    os._exit(0)
    os._exit(0)


def monitor_command(connection):
    """Fork the requested command, and send its process ID and then its exit status over `connection`."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with connection.makefile() as reader:
        request = json.loads(reader.readline())
    pid = os.fork()
    if pid == 0:
        connection.close()
        os._exit(execute_command(request))
    connection.sendall(b"%d\n" % pid)
    _, wait_status = os.waitpid(pid, 0)
    connection.sendall(b"%d\n" % os.waitstatus_to_exitcode(wait_status))


def execute_command(request):
    """Do what `python -m gridschool` or `python script` does, and return the exit status."""
    if request["start_new_session"]:
        os.setsid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(request["stdout"], os.O_WRONLY | os.O_APPEND), 1)
    os.dup2(os.open(request["stderr"], os.O_WRONLY | os.O_APPEND), 2)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["environment"])
    sys.path[0] = request["cwd"]
    sys.argv[1:] = request["arguments"]
    try:
        if request["script"]:
            runpy.run_path(request["script"], run_name="__main__")
        else:
            runpy.run_module("gridschool", run_name="__main__", alter_sys=True)
    except SystemExit as error:
        return error.code or 0
    except Exception:
        traceback.print_exc()
        return 1
    else:
        return 0
    finally:
        # What interpreter shutdown does, without the teardown of modules, which takes a second.
        threading._shutdown()
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()


if __name__ == "__main__":
    serve_requests()
