import os
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import build_run_spec

from gridschool.config.hardware_checks import estimate_resources
from gridschool.config.resources import compute_max_parallel_jobs, read_cgroup_limits


@pytest.mark.skipif(os.process_cpu_count() < 2, reason="It needs two cores.")
@pytest.mark.parametrize(
    ("keys", "environment", "count"),
    [
        ("", {}, 2),
        ("threads=2", {}, 1),
        ("threads=3", {}, 1),
        ("algorithm=ppo algorithm.overlap=true", {}, 1),
        ("", {"SLURM_CPUS_PER_TASK": "1"}, 1),
        ("", {"SLURM_CPUS_ON_NODE": "64"}, 2),
        ("", {"SLURM_MEM_PER_NODE": "2000"}, 1),
        ("", {"SLURM_MEM_PER_NODE": "0"}, 2),
        ("", {"SLURM_MEM_PER_CPU": "1400"}, 2),
        ("algorithm.buffer_size=3e5", {"SLURM_MEM_PER_CPU": "1400"}, 1),
    ],
)
def test_parallel_jobs_fit_the_available_resources(monkeypatch, keys, environment, count):
    for name, value in {"LOKY_MAX_CPU_COUNT": "2", **environment}.items():
        monkeypatch.setenv(name, value)
    assert (
        compute_max_parallel_jobs(
            [estimate_resources(build_run_spec("algorithm=ppo")), estimate_resources(build_run_spec(*keys.split()))]
        )
        == count
    )


@pytest.mark.parametrize(("gpu_bytes", "count"), [(2**31, 1), (2**34, 2)])
def test_gpu_jobs_share_a_gpu_as_far_as_its_memory_allows(monkeypatch, gpu_bytes, count):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "2")
    monkeypatch.setattr("gridschool.config.resources.list_gpu_memory_sizes", lambda: [gpu_bytes])
    cpu_spec = build_run_spec()
    gpu_spec = replace(cpu_spec, config=replace(cpu_spec.config, device="cuda:0"))
    assert compute_max_parallel_jobs([estimate_resources(gpu_spec)]) == count


@pytest.mark.parametrize(
    "allocation", [{"SLURM_MEM_PER_NODE": "1000"}, {"SLURM_MEM_PER_CPU": "500", "SLURM_CPUS_ON_NODE": "2"}]
)
def test_memory_check_uses_the_slurm_allocation(monkeypatch, rejection, allocation):
    for name, value in allocation.items():
        monkeypatch.setenv(name, value)
    assert "the Slurm allocation has 1.0 GB" in rejection("algorithm.buffer_size=3e6")


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        (
            "0::/job/step/task",
            {"job/memory.max": "700", "job/step/task/memory.max": "max", "other/memory.max": "1"},
            [700],
        ),
        ("0::/", {"memory.max": "900"}, [900]),
        ("5:cpu,cpuacct:/a\n4:memory:/slurm/job\n0::/", {"memory/slurm/job/memory.limit_in_bytes": "500"}, [500]),
        ("4:memory:/docker/abc", {"memory/memory.limit_in_bytes": "300"}, [300]),
    ],
    ids=["nested v2", "v2 container", "nested v1", "v1 container"],
)
def test_cgroup_limits_include_ancestors(membership, files, expected):
    Path("membership").write_text(f"{membership}\n")
    for name, limit in files.items():
        Path("root", name).parent.mkdir(parents=True, exist_ok=True)
        Path("root", name).write_text(f"{limit}\n")
    assert list(read_cgroup_limits(Path("membership"), Path("root"))) == expected
