import os
import re
from pathlib import Path

import pytest


@pytest.fixture
def submit_sweep(cli, monkeypatch):
    """Return a function that submits a sweep to a fake `sbatch`, and returns the resource options of its script."""
    Path("bin").mkdir()
    # The fake copies the script, and fails so that the command does not wait for the jobs.
    for name in ("sbatch", "srun"):
        Path("bin", name).write_text(f'#!/bin/sh\ncp "$1" {Path("script").absolute()}\nexit 1\n')
        Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}{os.pathsep}{os.environ['PATH']}")

    def read_requested_resources(overrides):
        cli("-m", "hydra/launcher=slurm", "seed=1,2", *overrides.split())
        options = dict(re.findall(r"#SBATCH --([\w-]+)=(\S+)", Path("script").read_text()))
        return {key: value for key, value in options.items() if key.startswith(("cpus", "mem", "gpus", "gres"))}

    return read_requested_resources


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("threads=1,3", {"cpus-per-task": "3", "mem": "4GB"}),
        ("algorithm=ppo algorithm.overlap=true", {"cpus-per-task": "2", "mem": "4GB"}),
        ("device=cuda", {"cpus-per-task": "1", "mem": "4GB", "gpus-per-node": "1"}),
        ("sensor=view algorithm.buffer_size=1e7", {"cpus-per-task": "1", "mem": "31GB"}),
        (
            "device=cuda hydra.launcher.gres=gpu:2 hydra.launcher.mem_per_cpu=1G hydra.launcher.cpus_per_task=8",
            {"cpus-per-task": "8", "mem-per-cpu": "1G", "gres": "gpu:2"},
        ),
    ],
)
def test_slurm_request_matches_the_largest_job(submit_sweep, overrides, expected):
    assert submit_sweep(overrides) == expected
