"""Runs the benchmarks, prints a Markdown table for each and saves its measurements as JSON."""

import json
import os
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks import baselines, commands, learning, navix, stepping, sweeps, update
from benchmarks.timing import CPU_IDS

# Each module defines `run_benchmark()` and `format_results(results)`.
BENCHMARKS = {
    "sweeps": sweeps,
    "navix": navix,
    "peers": baselines,
    "learning": learning,
    "commands": commands,
    "update": update,
    "stepping": stepping,
}


def main() -> None:
    parser = ArgumentParser("benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS), help="default: all")
    parser.add_argument("--out", type=Path, default=Path("outputs/benchmarks"), help="default: %(default)s")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
    # In-process benchmarks use one core. `time_command` sets a separate affinity for its subprocess.
    os.sched_setaffinity(0, CPU_IDS[-1:])
    torch.set_num_threads(1)
    for name in args.only:
        torch.set_flush_denormal(True)
        # Each benchmark starts with an empty layout cache.
        with TemporaryDirectory() as cache_directory:
            os.environ["XDG_CACHE_HOME"] = cache_directory
            results = BENCHMARKS[name].run_benchmark()
        (args.out / f"{name}.json").write_text(json.dumps(results))
        print(f"\n## {name}\n\n{BENCHMARKS[name].format_results(results)}\n", flush=True)
        if name == "learning":
            learning.plot_curves(results, args.out / "learning.png")


if __name__ == "__main__":
    main()
