"""Training cost and test success of each algorithm with its defaults on four levels, from one sweep."""

from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from matplotlib.figure import Figure

from benchmarks import SEEDS
from benchmarks.formatting import format_table
from benchmarks.timing import time_command
from gridschool.reports.run_loader import read_record
from gridschool.storage.run_directory import find_runs

_LEVELS = ("GoToRedBall", "GoToLocal", "PickupLoc", "PutNextLocal")
_ALGORITHMS = ("ppo", "tqc_discrete", "tqc")

# Maps a level and an algorithm to the measurements of each seed.
type Results = dict[str, dict[str, list[dict[str, Any]]]]


def run_benchmark() -> Results:
    results: Results = {level: {algorithm: [] for algorithm in _ALGORITHMS} for level in _LEVELS}
    swept_values = {"level": _LEVELS, "algorithm": _ALGORITHMS, "seed": SEEDS}
    overrides = " ".join(f"{key}={','.join(map(str, values))}" for key, values in swept_values.items())
    with TemporaryDirectory() as directory:
        time_command(f"-m world=envpool {overrides}", Path(directory))
        for record in map(read_record, find_runs(Path(directory))):
            (level,) = record.levels
            curve = record.get_learning_curve(level)
            measurements = record.training_totals | {
                "success": record.scores[level].success_rate,
                "greedy": record.scores[level].greedy_success_rate,
                "curve": [curve.seconds.tolist(), curve.success_rates.tolist()],
            }
            results[level][record.config["algorithm.name"]].append(measurements)
    return results


def format_results(results: Results) -> str:
    rows = []
    for level, runs_by_algorithm in results.items():
        for algorithm, runs in runs_by_algorithm.items():
            steps = median(run["env_steps"] for run in runs)
            seconds = median(run["train_seconds"] for run in runs)
            success_rate = median(run["success"] for run in runs)
            greedy_rates = ", ".join(f"{run['greedy']:.1%}" for run in runs)
            rows.append([level, f"`{algorithm}`", f"{steps:,}", f"{seconds:.1f}", f"{success_rate:.1%}", greedy_rates])
    return format_table(["Level", "Algorithm", "Steps", "Seconds", "Success", "Greedy, by seed"], rows)


def plot_curves(results: Results, file: Path) -> None:
    """Save a figure with a panel for each level and a learning curve for each run."""
    figure = Figure(figsize=(12, 3), layout="constrained")
    (panels,) = figure.subplots(1, len(results), sharey=True, squeeze=False)
    for axes, (level, runs_by_algorithm) in zip(panels, results.items(), strict=True):
        for color_index, (algorithm, runs) in enumerate(runs_by_algorithm.items()):
            for run_index, run in enumerate(runs):
                label = algorithm if run_index == 0 else None
                axes.plot(*run["curve"], color=f"C{color_index}", linewidth=1, label=label)
        axes.set(title=level, xlabel="training seconds", xlim=(0, None))
    panels[0].set_ylabel("validation success")
    panels[0].legend(loc="lower right", frameon=False, fontsize="small")
    figure.savefig(file, dpi=110)
