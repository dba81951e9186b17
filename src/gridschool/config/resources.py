"""The CPUs and memory that are available to this process, and how many jobs can run in parallel."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import joblib
import psutil

# The libraries and wandb's service.
BYTES_PER_PROCESS = 2**30
_CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


class Hardware(NamedTuple):
    """What `device=auto` and `algorithm.precision=auto` depend on."""

    has_gpu: bool
    has_bfloat16: bool


class ResourceRequirements(NamedTuple):
    """What one job needs. It `is_exclusive` if it uses the keyboard or ML-Agents' trainer."""

    cores: int
    memory_bytes: int
    gpus: int
    is_exclusive: bool


def probe_hardware(look_for_gpu: bool) -> Hardware:
    """Inspect this machine. Without `look_for_gpu` it reports no GPU, and saves the seconds of importing torch."""
    from llvmlite.binding import get_host_cpu_features  # noqa: PLC0415 (start-up cost)

    has_gpu = False
    if look_for_gpu:
        import torch  # noqa: PLC0415 (start-up cost)

        has_gpu = torch.cuda.is_available()
    return Hardware(has_gpu, has_bfloat16=bool(get_host_cpu_features().get("avx512bf16")))


def get_available_cpus() -> int:
    """Return the CPU count under the affinity, the cgroup and Slurm's allocation, which may set neither."""
    slurm_cpus = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
    return min(joblib.cpu_count(), int(slurm_cpus)) if slurm_cpus else joblib.cpu_count()


def get_memory_limit() -> tuple[int, str]:
    """Return the maximum number of bytes that this process may use, and the name of whatever sets that limit."""
    limits = [(psutil.virtual_memory().total, "this machine")]
    limits += [(limit, "this process's cgroup") for limit in read_cgroup_limits(_CGROUP_MEMBERSHIP, _CGROUP_ROOT)]
    # Slurm counts in MiB, and gives memory for each allocated CPU whatever the affinity is.
    allocated_cpus = (
        os.environ.get("SLURM_CPUS_ON_NODE") or os.environ.get("SLURM_CPUS_PER_TASK") or get_available_cpus()
    )
    for variable, count in (("SLURM_MEM_PER_NODE", 1), ("SLURM_MEM_PER_CPU", int(allocated_cpus))):
        mebibytes = int(os.environ.get(variable) or 0)
        if mebibytes:
            limits.append((mebibytes * count * 2**20, "the Slurm allocation"))
    return min(limits)


def get_available_memory(uses_gpu: bool) -> int:
    """Return the bytes that parallel jobs can share. If one `uses_gpu`, they must also fit the smallest GPU."""
    limits = [psutil.virtual_memory().available, get_memory_limit()[0]]
    return min([*limits, *list_gpu_memory_sizes()] if uses_gpu else limits)


def list_gpu_memory_sizes() -> list[int]:
    """Return the bytes of each visible GPU."""
    import torch  # noqa: PLC0415 (start-up cost)

    return [torch.cuda.get_device_properties(index).total_memory for index in range(torch.cuda.device_count())]


def read_cgroup_limits(membership_file: Path, root: Path) -> Iterator[int]:
    """Yield the memory limits in bytes of a process's cgroups and of their ancestors, for cgroup v1 and v2.

    Args:
        membership_file: The process's `/proc/PID/cgroup`. Only Linux has it.
        root: Where the cgroup hierarchies are mounted.
    """
    lines = membership_file.read_text().splitlines() if membership_file.exists() else []
    for _, controllers, path in (line.split(":", 2) for line in lines):
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        group = PurePosixPath(path.lstrip("/"))
        for directory in (group, *group.parents):
            # A container sees only its subtree of the hierarchy, and "max" means no limit.
            file = root / controllers / directory / name
            if file.exists() and (text := file.read_text().strip()).isdigit():
                yield int(text)


def combine_requirements(jobs: Sequence[ResourceRequirements]) -> ResourceRequirements:
    """Return the requirements of a job that is as large as the largest of `jobs` in every respect."""
    return ResourceRequirements(*map(max, zip(*jobs, strict=True)))


def compute_max_parallel_jobs(jobs: Sequence[ResourceRequirements]) -> int:
    """Return how many of `jobs` can run in parallel, if each were as large as the largest."""
    requirements = combine_requirements(jobs)
    if requirements.is_exclusive:
        return 1
    available_bytes = get_available_memory(bool(requirements.gpus))
    return max(1, min(get_available_cpus() // requirements.cores, available_bytes // requirements.memory_bytes))
