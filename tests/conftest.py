import gc
import logging
import os
import shutil
from pathlib import Path
from subprocess import CompletedProcess

import pytest
import torch
from helpers import RELEASED, load_result
from hypothesis import settings

import gridschool
from gridschool.cli.main import main

for name in [name for name in os.environ if name.startswith("WANDB_")]:
    del os.environ[name]
os.environ["WANDB_MODE"] = "offline"
os.environ["WANDB_ERROR_REPORTING"] = "false"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# The test processes already use every core.
os.environ["LOKY_MAX_CPU_COUNT"] = "1"
torch.set_num_threads(1)
# The threshold that the command sets for its own process.
gc.set_threshold(200_000)

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    # The imported libraries hold about a million objects, and each full garbage collection would traverse them all.
    gc.freeze()


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "end_to_end":
            item.add_marker(pytest.mark.end_to_end)
            item.add_marker(pytest.mark.timeout(300))


@pytest.fixture(scope="session", autouse=True)
def isolate_layout_cache(tmp_path_factory, worker_id):
    """Give the session an empty layout cache, which its workers share."""
    directory = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str((directory if worker_id == "master" else directory.parent) / "cache"))
        yield


@pytest.fixture(autouse=True)
def chdir_to_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def trained_run(tmp_path_factory):
    """Train PPO until it solves GoToLocal, and return the result."""
    directory = tmp_path_factory.mktemp("trained") / "run"
    return gridschool.run(
        ["algorithm=ppo", "level=GoToLocal", "world=envpool", "eval.episodes=200", f"hydra.run.dir={directory}"]
    )


@pytest.fixture
def stored_run():
    """Copy a released PPO run that solves GoToLocal, and return its result. Unlike `trained_run`, it costs no time."""
    directory = shutil.copytree(RELEASED / "0.3.0-ppo-map", Path("stored").absolute())
    return load_result(directory) | {"run_dir": str(directory)}


@pytest.fixture
def skip_figures(monkeypatch):
    """Make reports skip their figures, which take about two seconds."""
    monkeypatch.setattr("gridschool.reports.writer.render_figures", lambda _comparison: [])


@pytest.fixture
def cli(capsys):
    """Return a function that runs a command in this process and, like `run_command`, returns a `CompletedProcess`."""

    def run_in_process(*arguments):
        status = 0
        handlers = logging.root.handlers[:]
        capsys.readouterr()
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as error:
            status = error.code
        finally:
            # Hydra's launchers give the root logger a handler for this test's captured output.
            logging.root.handlers[:] = handlers
        return CompletedProcess(arguments, status, *capsys.readouterr())

    return run_in_process


@pytest.fixture
def rejection(capsys):
    """Return a function that runs a command, asserts exit status 2 with no outputs, and returns the one-line error."""

    def run_rejected_command(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit, match="2"):
            main([str(argument) for argument in arguments])
        assert not Path("outputs").exists()
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return run_rejected_command
