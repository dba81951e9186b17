"""Groups the jobs of a sweep into batches, each of which one process trains together."""

import json
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import cycle, pairwise
from math import ceil
from pathlib import Path

from gridschool.config.batch_key import get_batch_key
from gridschool.config.hardware_checks import estimate_resources
from gridschool.config.resources import (
    BYTES_PER_PROCESS,
    ResourceRequirements,
    combine_requirements,
    get_available_memory,
    list_gpu_memory_sizes,
)
from gridschool.config.run_spec import RunSpec

# Jobs with different keys may take very different times. So each key's jobs are spread over all workers, unless the
# sweep gives every worker this many batches anyway.
_MIN_BATCHES_PER_WORKER = 4


@dataclass(frozen=True)
class PlannedJob:
    """What planning needs to know of the job in `path`.

    Attributes:
        batch_key: It is equal for the jobs that can share a batch, and `None` for one that runs alone.
        max_batched_runs: The value of that key.
        has_explicit_limit: Whether the user has set it.
        takes_any_gpu: Whether it has `device=cuda`, which names no GPU.
    """

    path: Path
    requirements: ResourceRequirements
    batch_key: Hashable | None
    max_batched_runs: int
    has_explicit_limit: bool
    takes_any_gpu: bool

    @classmethod
    def from_run_spec(cls, path: Path, run_spec: RunSpec) -> PlannedJob:
        return cls(
            path=path,
            requirements=estimate_resources(run_spec),
            batch_key=get_batch_key(run_spec),
            max_batched_runs=run_spec.config.max_batched_runs,
            has_explicit_limit="max_batched_runs" not in run_spec.derived_keys,
            takes_any_gpu=run_spec.config.device == "cuda",
        )


@dataclass(frozen=True)
class JobBatch:
    """The jobs in `paths`, which one process runs. `gpu_index` is the GPU that their `device=cuda` stands for."""

    paths: tuple[Path, ...]
    gpu_index: int | None = None

    def to_text(self) -> str:
        return json.dumps([list(map(str, self.paths)), self.gpu_index])

    @classmethod
    def from_text(cls, text: str) -> JobBatch:
        paths, gpu_index = json.loads(text)
        return cls(tuple(map(Path, paths)), gpu_index)


def plan_local_batches(jobs: Sequence[PlannedJob], worker_count: int) -> list[JobBatch]:
    """Return batches of `jobs` that keep `worker_count` processes busy and fit this machine's memory.

    The batches that take any GPU are assigned to the visible ones in turn.
    """
    bytes_per_worker = get_available_memory(any(job.requirements.gpus for job in jobs)) // worker_count
    gpu_indices = cycle(range(len(list_gpu_memory_sizes()) if any(job.takes_any_gpu for job in jobs) else 0))
    return [
        JobBatch(tuple(job.path for job in group), next(gpu_indices, None) if group[0].takes_any_gpu else None)
        for group in group_jobs(jobs, worker_count, bytes_per_worker)
    ]


def group_jobs(jobs: Sequence[PlannedJob], worker_count: int, bytes_per_worker: float) -> list[list[PlannedJob]]:
    """Split `jobs` into groups of nearly equal size, in the order of each group's first job.

    Args:
        jobs: The jobs, in the order of the sweep.
        worker_count: The number of groups that run in parallel. Each worker gets equally many where that is possible.
        bytes_per_worker: The memory that one group may need.
    """
    indices_by_key = defaultdict[Hashable, list[int]](list)
    for index, job in enumerate(jobs):
        indices_by_key[index if job.batch_key is None else (job.batch_key, job.max_batched_runs)].append(index)
    groups = []
    for indices in indices_by_key.values():
        max_size = _compute_max_size([jobs[index] for index in indices], bytes_per_worker)
        fraction = len(indices) / len(jobs)
        assigned_workers = min(worker_count, ceil(_MIN_BATCHES_PER_WORKER * worker_count * fraction))
        round_count = ceil(len(indices) / (assigned_workers * max_size))
        group_count = min(len(indices), assigned_workers * round_count)
        bounds = [ceil(len(indices) * part / group_count) for part in range(group_count + 1)]
        groups += [indices[start:stop] for start, stop in pairwise(bounds)]
    return [[jobs[index] for index in group] for group in sorted(groups)]


def sum_requirements(jobs: Sequence[PlannedJob]) -> ResourceRequirements:
    """Return what one process needs to train `jobs` together."""
    run_bytes = sum(job.requirements.memory_bytes - BYTES_PER_PROCESS for job in jobs)
    return combine_requirements([job.requirements for job in jobs])._replace(memory_bytes=BYTES_PER_PROCESS + run_bytes)


def _compute_max_size(jobs: Sequence[PlannedJob], bytes_per_worker: float) -> int:
    requirements = combine_requirements([job.requirements for job in jobs])
    fitting_count = (bytes_per_worker - BYTES_PER_PROCESS) / max(1, requirements.memory_bytes - BYTES_PER_PROCESS)
    return max(1, int(min(jobs[0].max_batched_runs, fitting_count)))
