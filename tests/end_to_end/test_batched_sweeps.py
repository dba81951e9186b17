"""The jobs of a batch keep their own directories, logs, stops and failures."""

import signal

import pytest
from helpers import (
    have_equal_weights,
    list_job_directories,
    list_job_statuses,
    load_metrics,
    load_result,
    read_log,
    read_wandb,
    start_command,
    write_config,
)

import gridschool
from gridschool.agents.agent import Agent

SMALL = [
    "algorithm.features_dim=8",
    "algorithm.net_arch=[8]",
    "algorithm.batch_size=32",
    "train.n_envs=32",
    "level=GoToObj",
    "level.max_steps=8",
    "eval.episodes=2",
    "eval.every_steps=128",
    "curriculum.episodes_per_eval=2",
    "wandb.mode=disabled",
]
PPO = [*SMALL, "algorithm=ppo", "algorithm.n_steps=2", "train.total_steps=400"]
TQC = [*SMALL, "algorithm.learning_starts=32", "algorithm.replay_ratio=1", "train.total_steps=400"]
SWEEP = ["-m", "hydra.sweep.dir=s"]


def drop_times(records):
    return [{key: value for key, value in record.items() if "second" not in key} for record in records]


@pytest.mark.parametrize("overrides", [PPO, TQC], ids=["ppo", "tqc"])
def test_each_job_stops_independently_and_matches_a_single_run(cli, overrides):
    process = cli(*SWEEP, *overrides, "train.total_steps=160,400", "seed=1,2", "wandb.mode=offline")
    assert "trains up to 4 jobs together" in process.stdout
    jobs = list_job_directories("s")
    assert [load_result(job)["env_steps"] for job in jobs] == [160, 160, 416, 416]
    for job in jobs:
        log = read_log(job)
        assert log.count("Training ") == log.count("Reached ") == 1
        assert job.name in log
    assert read_wandb(jobs[1], "summary")["summary"]["env_steps"] == 160

    single_run = gridschool.run([*overrides, "seed=2"])["run_dir"]
    assert have_equal_weights(jobs[3], single_run)
    for batched_record, record in zip(
        drop_times(load_metrics(jobs[3])), drop_times(load_metrics(single_run)), strict=True
    ):
        assert batched_record == pytest.approx(record)


def test_target_success_stops_only_one_job(cli):
    cli(*SWEEP, *PPO, "train.target_success=0,1", "curriculum.advance_threshold=0", "eval.confirm_episodes=2")
    results = [load_result(job) for job in list_job_directories("s")]
    assert [(result["stopped_by"], result["env_steps"]) for result in results] == [
        ("train.target_success", 128),
        ("train.total_steps", 416),
    ]


@pytest.mark.parametrize("overrides", [PPO, TQC], ids=["ppo", "tqc"])
def test_diverging_job_does_not_affect_other_jobs(cli, overrides):
    process = cli(*SWEEP, *overrides, "algorithm.learning_rate=1e30,0.01")
    assert "trains up to 2 jobs together" in process.stdout
    assert list_job_statuses("s") == ["failed", "finished"]
    diverged, healthy = list_job_directories("s")
    assert "diverged" in load_result(diverged)["error"]
    assert "diverged" not in read_log(healthy)
    assert have_equal_weights(healthy, gridschool.run([*overrides, "algorithm.learning_rate=0.01"])["run_dir"])


def test_environment_error_fails_only_one_job(cli, monkeypatch):
    original_step = Agent.step

    def step(agent):
        if agent.world.levels[0].max_steps == 7 and agent.env_steps > 64:
            raise ZeroDivisionError("in the level")
        return original_step(agent)

    monkeypatch.setattr(Agent, "step", step)
    process = cli(*SWEEP, *PPO, "level.max_steps=7,8")
    assert "trains up to 2 jobs together" in process.stdout
    assert list_job_statuses("s") == ["failed", "finished"]
    assert have_equal_weights(list_job_directories("s")[1], gridschool.run(PPO)["run_dir"])


def test_error_in_the_shared_update_fails_every_job_of_the_batch(cli, monkeypatch):
    def raise_memory_error(*_arguments):
        raise MemoryError("no room for the activations")

    monkeypatch.setattr("gridschool.algorithms.ppo.compute_value_loss", raise_memory_error)
    assert cli(*SWEEP, *PPO, "seed=1,2").returncode == 1
    assert all("no room" in load_result(job)["error"] for job in list_job_directories("s"))


def test_max_batched_runs_of_one_disables_batching(cli):
    assert "together" not in cli(*SWEEP, *PPO, "seed=1,2", "max_batched_runs=1").stdout
    assert list_job_statuses("s") == ["finished", "finished"]


def test_explicit_limit_explains_why_jobs_are_not_batched(cli):
    output = cli(*SWEEP, *PPO, "seed=1,2", "train.max_seconds=600", "max_batched_runs=2").stdout
    assert output.count("runs alone if it has train.max_seconds") == 1
    assert "together" not in output


@pytest.mark.parametrize(
    ("override", "message"),
    [("max_batched_runs=2", "is for a sweep"), ("device=cuda:x", "cuda:N"), ("device=cuda:99", "torch finds")],
)
def test_invalid_single_run_is_rejected(rejection, override, message):
    assert message in rejection(override)


def test_hydra_callbacks_get_every_job(cli):
    write_config(
        "counter.py", "class Counter:\n    def __getattr__(self, event):\n        return lambda **_: print(event)\n"
    )
    process = cli("--config-dir", "mine", *SWEEP, *PPO, "seed=1,2", "+hydra.callbacks.counter._target_=counter.Counter")
    assert process.stdout.count("on_job_end") == 2


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM], ids=["kill", "term"])
def test_stopped_batch_resumes_to_identical_weights(cli, signal_number):
    """The jobs have other checkpoint intervals, so after SIGKILL they resume at different steps."""
    overrides = [*TQC, "train.total_steps=4000", "train.target_success=null", "eval.every_steps=2000"]
    grid = "checkpoint.every_steps=320,736"
    process = start_command(*SWEEP, *overrides, grid, until="s/1_*/checkpoints/0*/state*")
    process.send_signal(signal_number)
    process.communicate()
    expected_status = "running" if signal_number == signal.SIGKILL else "interrupted"
    assert list_job_statuses("s") == [expected_status] * 2

    assert cli("resume", "s").stdout.count("Resuming after") == 2
    single_run = gridschool.run(overrides)["run_dir"]
    assert all(have_equal_weights(job, single_run) for job in list_job_directories("s"))
