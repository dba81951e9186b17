"""Wall time and memory of sweeps: with and without batching, and with ten times the jobs."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.formatting import format_table
from benchmarks.timing import time_command
from gridschool.storage.run_directory import find_runs

_PPO = "algorithm=ppo sensor=bare behavior.action_masks=false level=GoToLocal train.total_steps=32768 seed=range(8)"
_TQC = "level=GoToLocal train.total_steps=12288 seed=range(8)"
_RECURRENT = "algorithm=ppo sensor=bare memory=gru level=GoToLocal train.total_steps=32768 seed=range(8)"
_SHORT = "algorithm=ppo level=GoToObj train.total_steps=2048 train.n_envs=64 eval.episodes=100"
_SWEEPS = {
    "8 `ppo` jobs, each alone": f"{_PPO} max_batched_runs=1",
    "8 `ppo` jobs, batched": _PPO,
    "8 `ppo` jobs with a GRU, each alone": f"{_RECURRENT} max_batched_runs=1",
    "8 `ppo` jobs with a GRU, batched": _RECURRENT,
    "8 `tqc` jobs, each alone": f"{_TQC} max_batched_runs=1",
    "8 `tqc` jobs, batched": _TQC,
    "20 short jobs": f"{_SHORT} seed=range(20)",
    "200 short jobs": f"{_SHORT} seed=range(200)",
}


def run_benchmark() -> dict[str, dict[str, float]]:
    """Return each sweep's wall seconds, its training steps per second and core, and its peak memory."""
    results = {}
    for title, overrides in _SWEEPS.items():
        with TemporaryDirectory() as directory:
            command = time_command(f"-m world=envpool train.target_success=null {overrides}", Path(directory))
            results[title] = {
                "seconds": command.seconds,
                "steps_per_second": compute_throughput(Path(directory)),
                "megabytes": max(command.megabytes),
            }
        print(title, results[title], flush=True)
    return results


def format_results(results: dict[str, dict[str, float]]) -> str:
    rows = [
        [title, f"{sweep['seconds']:.1f}", f"{sweep['steps_per_second']:,.0f}", f"{sweep['megabytes']:,.0f}"]
        for title, sweep in results.items()
    ]
    return format_table(["Sweep", "Wall seconds", "Training steps per second and core", "Peak MB"], rows)


def compute_throughput(directory: Path) -> float:
    """Return the steps per second of training, over all runs below `directory`."""
    results = [run.read_result() for run in find_runs(directory)]
    return sum(result["env_steps"] for result in results) / sum(result["train_seconds"] for result in results)
