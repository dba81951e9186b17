"""Measures the wall time and memory of a `gridschool` command in a subprocess."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Thread
from time import perf_counter, sleep
from typing import NamedTuple

import psutil

CPU_IDS = sorted(os.sched_getaffinity(0))[-2:]
_SAMPLE_INTERVAL_SECONDS = 2


class CommandMeasurement(NamedTuple):
    seconds: float
    # Periodic samples of the process tree's proportional set size, which counts a shared page once.
    megabytes: list[float]


def time_command(
    arguments: str, directory: Path, env: Mapping[str, str] | None = None, cpu_ids: Sequence[int] = CPU_IDS
) -> CommandMeasurement:
    """Run `gridschool`, and return its measurements.

    Args:
        arguments: The command-line arguments, separated by spaces.
        directory: The working directory.
        env: Additional environment variables.
        cpu_ids: The cores that it may use.
    """
    cpu_list = ",".join(map(str, cpu_ids))
    command = ["taskset", "--cpu-list", cpu_list, sys.executable, "-m", "gridschool", *arguments.split()]
    megabytes: list[float] = []
    start_time = perf_counter()
    process = subprocess.Popen(
        command,
        cwd=directory,
        env=os.environ | dict(env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    Thread(target=_sample_memory, args=(process, megabytes), daemon=True).start()
    _, stderr = process.communicate()
    if process.returncode:
        raise RuntimeError(f"'gridschool {arguments}' exited with status {process.returncode}: {stderr}")
    return CommandMeasurement(perf_counter() - start_time, megabytes)


def _sample_memory(process: subprocess.Popen, megabytes: list[float]) -> None:
    while process.returncode is None:
        with suppress(psutil.Error):
            root = psutil.Process(process.pid)
            process_tree = [root, *root.children(recursive=True)]
            megabytes.append(sum(member.memory_full_info().pss for member in process_tree) / 1e6)
        sleep(_SAMPLE_INTERVAL_SECONDS)
