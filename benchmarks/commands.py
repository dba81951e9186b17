"""Wall time of each command with cold and warm caches, and with a tenfold input."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from benchmarks.formatting import format_table
from benchmarks.timing import time_command


class Command(NamedTuple):
    """`arguments` is a template with the fields `case` and `size`. A command without an input size has `None`."""

    arguments: str
    size: int | None = None


_TRAINING_OVERRIDES = "algorithm=ppo world=envpool train.target_success=null"
# The order matters, since commands read the output of the preceding ones.
_COMMANDS = {
    "`--help`": Command("--help"),
    "The default run": Command("seed=7 hydra.run.dir={case}/default"),
    "A run": Command(
        _TRAINING_OVERRIDES + " level=OpenDoor seed=7 train.total_steps={size} hydra.run.dir={case}/run", 40_960
    ),
    "A sweep": Command(
        "-m level=GoToDoor seed=range({size}) train.total_steps=16384 hydra.sweep.dir={case}/sweep "
        + _TRAINING_OVERRIDES,
        2,
    ),
    "`resume`": Command("resume {case}/run train.total_steps={size}", 49_152),
    "`evaluate`": Command("evaluate cold/run --levels GoToDoor,OpenRedDoor --episodes {size} --out {case}/tests", 200),
    "`record`": Command("record bot --level GoToDoor --episodes {size} --out {case}/demonstrations", 200),
    "`report`": Command("report {case}/sweep", 2),
    "`export`": Command("export {case}/run --out {case}/agent.onnx"),
}
_LONG_RUN_OVERRIDES = "seed=1 train.target_success=null train.total_steps=250000"


def run_benchmark() -> dict[str, Any]:
    """Return each command's seconds in each case, and the peak memory in each tenth of a long run."""
    seconds = {}
    with TemporaryDirectory() as directory:
        for index, (title, command) in enumerate(_COMMANDS.items()):
            seconds[title] = _time_cases(command, Path(directory), cache_directory=Path(directory, f"cache{index}"))
            print(title, seconds[title], flush=True)
        megabytes = time_command(_LONG_RUN_OVERRIDES, Path(directory)).megabytes
    peaks = [float(samples.max(initial=0)) for samples in np.array_split(megabytes, 10)]
    return {"seconds": seconds, "megabytes_by_tenth": peaks}


def format_results(results: dict[str, Any]) -> str:
    rows = [
        [title, *(f"{seconds[case]:.1f}" if case in seconds else "" for case in ("cold", "warm", "large"))]
        for title, seconds in results["seconds"].items()
    ]
    table = format_table(["Command", "Cold cache", "Warm cache", "Tenfold input"], rows)
    peaks = ", ".join(f"{megabytes:.0f}" for megabytes in results["megabytes_by_tenth"])
    return f"{table}\n\nPeak MB in each tenth of a long run: {peaks}"


def _time_cases(command: Command, directory: Path, cache_directory: Path) -> dict[str, float]:
    # The caches start empty, so the first case compiles its code and generates its layouts as after an installation.
    env = {name: str(cache_directory / name) for name in ("PYTHONPYCACHEPREFIX", "NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    sizes = {"cold": command.size, "warm": command.size}
    if command.size is not None:
        sizes["large"] = 10 * command.size
    return {
        case: time_command(command.arguments.format(case=case, size=size), directory, env).seconds
        for case, size in sizes.items()
    }
