from math import inf
from pathlib import Path

import pytest
from helpers import RELEASED, build_run_spec
from hypothesis import given
from hypothesis import strategies as st

from gridschool.config.batch_key import get_batch_key
from gridschool.config.resources import BYTES_PER_PROCESS, ResourceRequirements
from gridschool.execution.batch_plan import JobBatch, PlannedJob, group_jobs, plan_local_batches, sum_requirements

RUN_BYTES = 2**27


def make_jobs(keys, limit=4, gpus=0):
    requirements = ResourceRequirements(1, BYTES_PER_PROCESS + RUN_BYTES, gpus, is_exclusive=False)
    return [PlannedJob(Path(str(index)), requirements, key, limit, False, bool(gpus)) for index, key in enumerate(keys)]


@given(st.lists(st.sampled_from([None, "a", "b"]), min_size=1, max_size=40), *[st.integers(1, 9)] * 3)
def test_groups_partition_the_jobs_within_all_limits(keys, limit, worker_count, fitting_count):
    jobs = make_jobs(keys, limit)
    bytes_per_worker = BYTES_PER_PROCESS + fitting_count * RUN_BYTES
    groups = group_jobs(jobs, worker_count, bytes_per_worker)
    assert sorted((job for group in groups for job in group), key=jobs.index) == jobs
    for group in groups:
        (key,) = {job.batch_key for job in group}
        assert len(group) <= (1 if key is None else limit)
        assert sum_requirements(group).memory_bytes <= bytes_per_worker


@pytest.mark.parametrize(
    ("job_count", "worker_count", "expected_sizes"),
    [(2, 2, [1, 1]), (6, 2, [3, 3]), (10, 2, [3, 2, 3, 2]), (8, 1, [4, 4]), (16, 2, [4] * 4), (3, 8, [1, 1, 1])],
)
def test_every_worker_gets_as_many_batches(job_count, worker_count, expected_sizes):
    assert list(map(len, group_jobs(make_jobs("a" * job_count), worker_count, inf))) == expected_sizes


@pytest.mark.parametrize(("keys", "expected_sizes"), [("aaabbb", [2, 1, 2, 1]), ("aabbccddeeffgghh", [2] * 8)])
def test_few_kinds_of_job_are_each_spread_over_the_workers(keys, expected_sizes):
    assert list(map(len, group_jobs(make_jobs(keys), 2, inf))) == expected_sizes


def test_batches_take_turns_on_the_visible_gpus(monkeypatch):
    for module in ("config.resources", "execution.batch_plan"):
        monkeypatch.setattr(f"gridschool.{module}.list_gpu_memory_sizes", lambda: [2**34] * 2)
    batches = plan_local_batches(make_jobs("a" * 6, limit=2, gpus=1), worker_count=1)
    assert [batch.gpu_index for batch in batches] == [0, 1, 0]


def test_batch_survives_its_text_form():
    batch = JobBatch((Path('/a "b"/é=${x}'), Path("/c,d")), 3)
    assert JobBatch.from_text(batch.to_text()) == batch


@pytest.mark.parametrize(
    "overrides",
    ["seed=3 level=PickupLoc", "algorithm.learning_rate=0.1 algorithm.tau=1 train.total_steps=1e5", "world=envpool"],
)
def test_scalar_differences_share_a_batch(overrides):
    assert get_batch_key(build_run_spec(*overrides.split())) == get_batch_key(build_run_spec()) is not None


@pytest.mark.parametrize(
    "overrides", ["algorithm.n_quantiles=5", "sensor=view", "train.n_envs=32", "memory=gru", "algorithm=sac"]
)
def test_other_shapes_get_another_batch(overrides):
    assert get_batch_key(build_run_spec(*overrides.split())) not in (None, get_batch_key(build_run_spec()))


@pytest.mark.parametrize(
    "overrides",
    [
        "algorithm=dqn",
        "behavior=heuristic",
        "train.callbacks=[stable_baselines3.common.callbacks.ProgressBarCallback]",
        "algorithm.catalog=custom_catalogs.DeepActor",
        "algorithm=ppo algorithm.overlap=true",
        f"algorithm=ppo train.teacher={RELEASED / '0.3.0-ppo-map'} teaching.side_weight=1",
        "train.max_seconds=5",
        "threads=2",
        "train.n_envs=10",
    ],
    ids=lambda overrides: overrides[:30],
)
def test_job_has_no_batch_key(overrides):
    assert get_batch_key(build_run_spec(*overrides.split())) is None
