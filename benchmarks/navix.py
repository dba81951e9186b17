"""Eight seeds of PPO on DoorKey-6x6 on one core, against NAVIX, which compiles level and learner with JAX."""

import json
import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.formatting import format_table
from benchmarks.sweeps import compute_throughput
from benchmarks.timing import CPU_IDS, time_command
from gridschool.storage.run_directory import find_runs

type Results = dict[str, dict[str, float | None]]

_SWEEP = (
    "-m algorithm=ppo sensor=bare behavior.action_masks=false level=MiniGrid-DoorKey-6x6-v0 seed=range(1,9) "
    "algorithm.encoder=lean algorithm.features_dim=64"
)
# NAVIX's default number of gradient samples for each step.
_ONE_EPOCH = "algorithm.n_epochs=1 train.total_steps=100000 train.target_success=null eval.every_steps=100000"
# The best of ten configurations, on other seeds.
_TUNED = (
    "train.n_envs=32 algorithm.n_steps=64 algorithm.batch_size=256 algorithm.ent_coef=0.02 algorithm.gae_lambda=0.9 "
    "algorithm.learning_rate=2e-3 algorithm.vf_coef=6 "
    "train.target_success=0.95 eval.every_steps=16384 eval.confirm_episodes=100 train.total_steps=300000"
)


def run_benchmark() -> Results:
    """Return the throughput and the seconds to solve. NAVIX is included if `NAVIX_PYTHON` names its interpreter."""
    results = {
        "gridschool, one epoch": _measure_gridschool(_ONE_EPOCH),
        "gridschool, tuned": _measure_gridschool(_TUNED),
    }
    if interpreter := os.environ.get("NAVIX_PYTHON"):
        for name in ("default", "tuned"):
            output = subprocess.check_output([interpreter, "-m", "benchmarks.navix_ppo", name])
            results[f"NAVIX, {name}"] = json.loads(output)
    return results


def format_results(results: Results) -> str:
    rows = [
        [
            title,
            f"{row['steps_per_second']:,.0f}",
            f"{row['solve_seconds']:.0f}" if row["solve_seconds"] else "Not solved",
        ]
        for title, row in results.items()
    ]
    return format_table(["Implementation", "Training steps per second", "Seconds to solve"], rows)


def _measure_gridschool(overrides: str) -> dict[str, float | None]:
    with TemporaryDirectory() as name:
        directory = Path(name)
        # Compiling the kernels and generating the layouts are part of the time.
        env = {variable: str(directory / variable) for variable in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
        seconds = time_command(f"{_SWEEP} {overrides}", directory, env, CPU_IDS[-1:]).seconds
        is_solved = all(run.read_result()["stopped_by"] == "train.target_success" for run in find_runs(directory))
        return {"steps_per_second": compute_throughput(directory), "solve_seconds": seconds if is_solved else None}
