"""A run that is stopped and resumed gives the same weights and metrics as an uninterrupted run."""

import gzip
import json
import os
import re
import shlex
import shutil
import signal
from pathlib import Path

import psutil
import pytest
from helpers import (
    EXAMPLES,
    LEARNERS,
    ONE_UPDATE_OVERRIDES,
    RELEASED,
    SHORT_OFF_POLICY_OVERRIDES,
    have_equal_weights,
    limit_file_size,
    list_job_directories,
    list_job_statuses,
    load_metrics,
    load_request,
    load_result,
    read_log,
    read_wandb,
    resume_run,
    run_command,
    simulate_killed_run,
    start_command,
    wait_until,
)

import gridschool
from gridschool.config.resources import get_available_cpus
from gridschool.storage.checkpoints import STATE_FILE
from gridschool.storage.run_directory import RunDirectory
from gridschool.utils.errors import RunError

# The last checkpoint before the end is in the middle of a rollout, and a validation and several updates follow it.
CURRICULUM = [
    "curriculum=single_room",
    "curriculum.advance_threshold=0",
    "curriculum.max_steps=10",
    "curriculum.episodes_per_eval=2",
    "train.n_envs=8",
    "train.total_steps=448",
    "eval.every_steps=128",
    "eval.episodes=2",
    "checkpoint.every_steps=296",
    "wandb.mode=disabled",
]
PPO = "algorithm=ppo algorithm.n_steps=8 algorithm.batch_size=32"
OFF_POLICY = "algorithm.learning_starts=64 algorithm.batch_size=128"
# Trains for about a second after its first validation, which leaves time to send a signal.
INTERRUPTIBLE = [
    *ONE_UPDATE_OVERRIDES,
    "algorithm.n_steps=16",
    "algorithm.batch_size=64",
    "train.total_steps=1024",
    "train.target_success=null",
    "eval.every_steps=128",
]
SECRETS = {"WANDB_API_KEY": "c0ffee" * 6 + "beef", "AWS_SECRET_ACCESS_KEY": "s3cr3t-of-the-cloud"}
RESET_COUNTER_SOURCE = """
from collections import Counter
from gridschool.sensors.base import Sensor
from gridschool.sensors.layout import Field

class ResetCounter(Sensor):
    def __init__(self, n_agents):
        super().__init__(n_agents, [Field("unused", (1,))])
        self.reset_counts = Counter()

    def reset(self, rows, percepts):
        self.reset_counts.update((row, "resets") for row in rows.tolist())
        with open("reset_counts", "a") as file:
            print(self.reset_counts.total(), file=file)

    def update(self, rows, percepts, actions):
        pass
"""


def drop_timings(record):
    return {key: value for key, value in record.items() if "second" not in key}


def assert_same_run(actual, expected):
    assert have_equal_weights(actual, expected)
    assert list(map(drop_timings, load_metrics(actual))) == list(map(drop_timings, load_metrics(expected)))
    assert drop_timings(load_result(actual)) == drop_timings(load_result(expected))


def list_logged_steps(run_dir):
    return [row["env_steps"] for row in load_metrics(run_dir)]


def assert_interrupted_with_checkpoint(run_dir):
    result = load_result(run_dir)
    assert result["status"] == "interrupted"
    assert result["env_steps"] > 0
    assert int(max(Path(run_dir).glob("checkpoints/*")).name) == result["env_steps"]


@pytest.fixture(scope="module")
def uninterrupted_run(tmp_path_factory):
    return gridschool.run([*INTERRUPTIBLE, f"hydra.run.dir={tmp_path_factory.mktemp('uninterrupted')}"])["run_dir"]


@pytest.fixture(scope="module")
def curriculum_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("curriculum")
    return gridschool.run([*CURRICULUM, *PPO.split(), f"hydra.run.dir={directory}"])["run_dir"]


@pytest.mark.parametrize(
    "overrides",
    [
        *(f"algorithm={algorithm} {OFF_POLICY}" for algorithm in ("tqc", "tqc_discrete", "sac")),
        f"{OFF_POLICY} algorithm.ent_coef=auto algorithm.buffer_size=256 sensor=routes train.reward=clause",
        f"algorithm=tqc_discrete {OFF_POLICY} bonus=explore behavior.decision_period=2 memory=gru",
        f"{PPO} sensor=bare memory=gru",
        f"{PPO} bonus=novel_views",
        "algorithm=a2c behavior=about_turn behavior.decision_period=2 behavior.stack=2",
        f"{PPO} behavior=timed sensor=raw_view behavior.child_sensors=[custom_components.NoiseSensor]",
    ],
    ids=["tqc", "tqc_discrete", "sac", "full_buffer", "tqc_gru", "ppo_gru", "custom_bonus", "a2c", "custom_sensors"],
)
def test_resumed_run_matches_uninterrupted_run(overrides):
    expected = gridschool.run([*CURRICULUM, *overrides.split()], config_dir=EXAMPLES)
    assert expected["stages_cleared"] > 0
    directory = simulate_killed_run(expected["run_dir"])
    resume_run(directory, "trust=[masked_a2c,about_turn,timed_body,raw_view,custom_components,novel_views]")
    assert "Resuming after" in read_log(directory)
    assert_same_run(directory, expected["run_dir"])


@pytest.mark.parametrize("checkpoint_count", [0, 1, 2])
def test_resume_works_with_any_number_of_checkpoints(curriculum_run, checkpoint_count):
    directory = simulate_killed_run(curriculum_run, checkpoints=checkpoint_count)
    resume_run(directory)
    assert ("Resuming after" in read_log(directory)) == (checkpoint_count > 0)
    assert_same_run(directory, curriculum_run)


def test_resumed_offline_wandb_run_has_each_row_once():
    result = gridschool.run([*CURRICULUM, *PPO.split(), "wandb.mode=offline"])
    expected_rows = read_wandb(result["run_dir"], "history", "--keys", "env_steps")["rows"]
    expected_summary = read_wandb(result["run_dir"], "summary")
    directory = simulate_killed_run(result["run_dir"])
    resume_run(directory)

    steps = [row["env_steps"] for row in read_wandb(directory, "history", "--keys", "env_steps")["rows"]]
    assert steps == [row["env_steps"] for row in expected_rows]
    # The last validation and the test have the same step count.
    assert steps == [*sorted(set(steps)), 448]
    assert set(steps) >= set(list_logged_steps(directory))
    summary = read_wandb(directory, "summary")
    assert summary["run_id"] == expected_summary["run_id"]
    assert summary["name"] == expected_summary["name"]


def test_resume_on_envpool_starts_new_episodes():
    original = gridschool.run([*CURRICULUM, *OFF_POLICY.split(), "world=envpool"])["run_dir"]
    directory = simulate_killed_run(original)
    resume_run(directory)
    (resumed_step,) = re.findall(r"Resuming after (\d+) steps, with new episodes", read_log(directory))
    restored_rows = [row for row in load_metrics(original) if row["env_steps"] <= int(resumed_step)]
    assert restored_rows
    assert load_metrics(directory)[: len(restored_rows)] == restored_rows
    assert not have_equal_weights(directory, original)
    assert list_logged_steps(directory) == list_logged_steps(original)


def test_resume_on_envpool_restores_the_state_of_custom_sensors(monkeypatch):
    Path("reset_counter.py").write_text(RESET_COUNTER_SOURCE)
    monkeypatch.syspath_prepend(Path.cwd())
    sensor = "behavior.child_sensors=[reset_counter.ResetCounter]"
    original = gridschool.run([*CURRICULUM, *PPO.split(), "world=envpool", sensor])["run_dir"]
    Path("reset_counts").unlink()
    directory = simulate_killed_run(original)
    resume_run(directory, "trust=[reset_counter]")
    # Each of the 8 environments resets at the start, at the resume, and after each episode.
    assert max(map(int, Path("reset_counts").read_text().split())) == load_result(directory)["episodes"] + 2 * 8


@pytest.mark.parametrize(
    "corrupt",
    [lambda data: data[:-99], lambda data: data[:500] + bytes([data[500] ^ 1]) + data[501:], lambda _: b""],
    ids=["truncated", "bit_flip", "empty"],
)
def test_corrupt_checkpoint_falls_back_to_the_previous_one(curriculum_run, corrupt):
    directory = simulate_killed_run(curriculum_run, checkpoints=2)
    state_file = max(directory.glob(f"checkpoints/*/{STATE_FILE}"))
    state_file.write_bytes(corrupt(state_file.read_bytes()))
    resume_run(directory)
    assert f"{state_file}' is corrupt" in read_log(directory)
    assert_same_run(directory, curriculum_run)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_stop_signal_saves_a_checkpoint(uninterrupted_run, signal_number):
    arguments = [*INTERRUPTIBLE, "checkpoint.every_steps=null", "hydra.run.dir=a b"]
    # Both signals have one handler, so one cold start covers the interpreter's own start-up and shutdown.
    process = start_command(*arguments, until="a b/metrics.jsonl", cold_start=signal_number == signal.SIGINT)
    process.send_signal(signal_number)
    output, _ = process.communicate()
    assert process.returncode == 128 + signal_number
    assert f"gridschool resume '{Path('a b').absolute()}'" in output
    assert_interrupted_with_checkpoint("a b")
    gridschool.load("a b")
    resume_run("a b")
    assert_same_run("a b", uninterrupted_run)


def test_run_resumes_after_sigkill(uninterrupted_run):
    process = start_command(*INTERRUPTIBLE, "checkpoint.every_steps=96", "hydra.run.dir=run", until="run/metrics.jsonl")
    process.kill()
    process.communicate()
    assert load_result("run")["status"] == "running"
    resume_run("run")
    assert_same_run("run", uninterrupted_run)


def start_sweep(*overrides):
    """Start four jobs, and return the process once the third, which repeats `uninterrupted_run`, is training."""
    arguments = ["-m", *INTERRUPTIBLE, "train.total_steps=128,144,1024,160", *overrides, "hydra.sweep.dir=s"]
    return start_command(*arguments, until="s/2*/metrics.jsonl", start_new_session=True)


def assert_resume_runs_only_unfinished_jobs(uninterrupted_run):
    jobs = list_job_directories("s")
    finished_logs = {job: read_log(job) for job in jobs if RunDirectory(job).read_result()["status"] == "finished"}
    assert finished_logs
    resume_run("s")
    assert list_job_statuses("s") == ["finished"] * 4
    assert {job: read_log(job) for job in finished_logs} == finished_logs
    assert_same_run(jobs[2], uninterrupted_run)


def test_serial_sweep_resumes_after_sigkill(uninterrupted_run):
    process = start_sweep("hydra/launcher=basic")
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    assert load_result(list_job_directories("s")[2])["status"] == "running"
    assert_resume_runs_only_unfinished_jobs(uninterrupted_run)


def test_sweep_on_all_cpus_resumes_after_sigint(uninterrupted_run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("LOKY_MAX_CPU_COUNT", "2")
        cpu_count = get_available_cpus()
        process = start_sweep()
    os.killpg(process.pid, signal.SIGINT)
    process.communicate()
    assert f"n_jobs: {cpu_count}" in Path("s/multirun.yaml").read_text()
    assert_interrupted_with_checkpoint(list_job_directories("s")[2])
    assert_resume_runs_only_unfinished_jobs(uninterrupted_run)


def test_preempted_submitit_job_resumes_and_stores_no_secret(uninterrupted_run, monkeypatch):
    for name, secret in SECRETS.items():
        monkeypatch.setenv(name, secret)
    arguments = ["-m", *INTERRUPTIBLE, "wandb.mode=offline", "hydra/launcher=submitit_local", "hydra.sweep.dir=s"]
    process = start_command(*arguments, until="s/0/metrics.jsonl")
    children = psutil.Process(process.pid).children(recursive=True)
    (job,) = (child for child in children if "submitit.core._submit" in child.cmdline())
    job.send_signal(signal.SIGTERM)
    job.send_signal(signal.SIGUSR2)
    output, _ = process.communicate()
    assert process.returncode == 0, output
    assert "Resuming after" in read_log("s/0")
    assert_same_run("s/0", uninterrupted_run)

    # This sweep has every type of output file, including submitit's pickles and wandb's log.
    files = [file for file in Path("s").rglob("*") if file.is_file()]
    assert any(file.suffix == ".wandb" for file in files)
    for file in files:
        content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        assert not [name for name, secret in SECRETS.items() if secret.encode() in content], file


def test_full_disk_preserves_the_last_checkpoint(cli):
    # The replay buffer makes each checkpoint larger than the previous one.
    expected = gridschool.run([*CURRICULUM, *OFF_POLICY.split()])["run_dir"]
    directory = simulate_killed_run(expected)
    (state_file,) = directory.glob(f"checkpoints/*[0-9]/{STATE_FILE}")
    original_state = state_file.read_bytes()
    with limit_file_size(len(original_state)):
        process = cli("resume", directory)
    assert process.returncode == 1
    assert "gridschool resume" in process.stderr
    assert "Traceback" not in process.stderr
    assert load_result(directory)["status"] == "failed"
    assert state_file.read_bytes() == original_state
    resume_run(directory)
    assert_same_run(directory, expected)


@pytest.mark.parametrize("algorithm", LEARNERS)
def test_diverged_run_keeps_its_last_finite_model(algorithm):
    base = ONE_UPDATE_OVERRIDES if algorithm == "ppo" else [f"algorithm={algorithm}", *SHORT_OFF_POLICY_OVERRIDES]
    with pytest.raises(RunError, match="diverged"):
        gridschool.run([*base, "algorithm.learning_rate=1e30", "train.total_steps=1e5", "hydra.run.dir=run"])
    assert load_result("run")["status"] == "failed"
    assert load_result("run")["env_steps"] < 3000
    assert all(weight.abs().max() < 100 for weight in gridschool.load("run").model.network.parameters())


def test_locked_directory_is_rejected(uninterrupted_run, rejection):
    directory = simulate_killed_run(uninterrupted_run)
    with RunDirectory(directory).acquire_lock():
        assert "Another process" in rejection("resume", directory)


def test_resuming_a_finished_run_changes_nothing(uninterrupted_run, cli):
    shutil.copytree(uninterrupted_run, "run")
    assert "is finished" in cli("resume", "run").stdout
    assert_same_run("run", uninterrupted_run)


@pytest.mark.parametrize("overrides", [SHORT_OFF_POLICY_OVERRIDES, ONE_UPDATE_OVERRIDES], ids=["tqc", "ppo"])
def test_raised_budget_continues_training_and_backs_up_the_result(overrides):
    original = gridschool.run([*overrides, "train.total_steps=96", "hydra.run.dir=run"])
    shutil.copytree("run", "original")
    resume_run("run", "train.total_steps=160")
    result = load_result("run")
    assert result["status"] == "finished"
    assert result["env_steps"] == 160
    assert result["train_seconds"] > original["train_seconds"]
    assert list_logged_steps("run") == [96, 160, 160]
    assert not have_equal_weights("run", "original")
    assert_same_run("run/earlier/000000000096", "original")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.total_steps=10", "can only raise it"),
        ("train.max_seconds=10", "can only raise it"),
        ("train.total_step=1e6", "Did you mean 'train.total_steps'?"),
        ("train.total_steps=lots", "train.total_steps=lots is not valid"),
        ("algorithm.learning_rate=0.1", "algorithm.learning_rate cannot change"),
        ("algorithm=tqc", "algorithm cannot change"),
        ("eval.episodes=9", "raise the limit that ended it: train.total_steps"),
    ],
)
def test_inapplicable_override_is_rejected(rejection, uninterrupted_run, override, message):
    request_file = Path(uninterrupted_run, "run.json")
    original_request = request_file.read_text()
    assert message in rejection("resume", uninterrupted_run, override)
    assert request_file.read_text() == original_request


@pytest.mark.parametrize("name", ["run.json", "result.json", STATE_FILE])
def test_newer_format_is_rejected(rejection, uninterrupted_run, name):
    (file,) = simulate_killed_run(uninterrupted_run, checkpoints=2).rglob(name)
    if name == STATE_FILE:
        content = re.sub(rb'"format": \d', b'"format": 9', gzip.decompress(file.read_bytes()))
        file.write_bytes(gzip.compress(content, compresslevel=0))
    else:
        file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 9}))
    assert "has format 9, newer than" in rejection("resume", "killed")


def test_printed_command_resumes_a_run_with_a_custom_level():
    arguments = ["--config-dir", EXAMPLES, *INTERRUPTIBLE, "level=LavaRing", "hydra.run.dir=run"]
    process = start_command(*arguments, until="run/metrics.jsonl")
    process.terminate()
    output, _ = process.communicate()
    _, *resume_arguments = shlex.split(re.search("To resume: (.*)", output)[1])
    assert run_command(*resume_arguments).returncode == 0
    assert load_result("run")["status"] == "finished"


def test_unreadable_job_does_not_block_other_jobs(uninterrupted_run):
    for name in ("s/0", "s/1"):
        simulate_killed_run(uninterrupted_run, name, checkpoints=2)
    Path("s/0/result.json").write_text("{")
    with pytest.raises(RunError, match="1 of 2 jobs did not finish"):
        resume_run("s")
    assert_same_run("s/1", uninterrupted_run)


@pytest.mark.parametrize("name", sorted(file.parent.name for file in RELEASED.glob("*/run.json")))
def test_released_run_resumes(name):
    original = load_result(shutil.copytree(RELEASED / name, "run"))
    if original["stopped_by"] == "train.target_success":
        # Otherwise training continues until the next validation, and thousands of episodes confirm the target.
        request = load_request("run")
        request["settings"]["train"]["total_steps"] = original["env_steps"] + 640
        request["settings"]["eval"]["confirm_episodes"] = 10
        Path("run/run.json").write_text(json.dumps(request))
    raised_limits = {"train.total_steps": original["env_steps"] + 640, "train.target_success": 0.998}
    limit_key = original["stopped_by"]
    resume_run("run", f"{limit_key}={raised_limits[limit_key]}", "eval.episodes=40", "wandb.mode=disabled")
    result = load_result("run")
    assert f"Resuming after {original['env_steps']:,} steps." in read_log("run")
    assert result["env_steps"] > original["env_steps"]
    assert min(scores["success_rate"] for scores in result["levels"].values()) > 0.9


def test_run_without_checkpoints_is_rejected_with_a_hint(rejection):
    shutil.copytree(RELEASED / "0.1.0-ppo-view", "run")
    assert "train.init_from" in rejection("resume", "run", "train.total_steps=1e6")


def test_resumed_sweep_saves_every_parallel_job_on_sigint(cli, monkeypatch):
    assert cli("-m", *INTERRUPTIBLE, "train.total_steps=128", "seed=1,2", "hydra.sweep.dir=s").returncode == 0
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "2")
    jobs = list_job_directories("s")[: get_available_cpus()]
    process = start_command("resume", "s", "train.total_steps=1e7", until="s/sweep.json")
    wait_until(lambda: all((job / "metrics.jsonl").read_text().count("\n") > 2 for job in jobs), process)
    process.send_signal(signal.SIGINT)
    output, _ = process.communicate()
    assert "Continue: gridschool resume" in output
    for job in jobs:
        assert_interrupted_with_checkpoint(job)
        assert load_result(job)["env_steps"] > 128
