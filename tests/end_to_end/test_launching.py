"""Each job runs with the config that was validated, with any launcher and after any interruption."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import onnx
import optuna
import psutil
import pytest
from helpers import (
    BOT_OVERRIDES,
    EXAMPLES,
    LEVEL_NAMES,
    ONE_UPDATE_OVERRIDES,
    RELEASED,
    SHORT_OFF_POLICY_OVERRIDES,
    list_job_directories,
    list_job_statuses,
    load_request,
    load_result,
    run_command,
    start_command,
    write_config,
)
from omegaconf import OmegaConf
from PIL import Image

import gridschool

BOT_SWEEP = ["-m", *BOT_OVERRIDES, "hydra.sweep.dir=s"]
CALLBACK_SOURCE = """
import os
from hydra.experimental.callback import Callback

class PrintEvents(Callback):
    def on_job_start(self, config, **_):
        print("job start", config.seed, os.environ["FLAVOR"])

    def on_run_end(self, **_):
        print("run end")

    def on_multirun_end(self, **_):
        print("multirun end")
"""


def list_swept_values():
    return [load_request(job)["job"]["swept"] for job in list_job_directories("s")]


def list_running_processes(processes):
    running = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                running.append(process)
    return running


def test_each_experiment_has_separate_sweeper_params(cli):
    for name, seeds in (("two", "1,2"), ("three", "7,8,9")):
        text = f"# @package _global_\nhydra:\n  sweeper:\n    params:\n      seed: {seeds}"
        write_config(f"experiment/{name}.yaml", text)
    assert cli("--config-dir", "mine", "experiment=two,three", *BOT_SWEEP).returncode == 0
    assert [load_request(job)["settings"]["seed"] for job in list_job_directories("s")] == [1, 2, 7, 8, 9]
    assert list_swept_values()[2] == {"experiment": "three", "seed": 7}


def test_glob_sweeps_every_level(cli):
    assert cli("level=glob(*)", *BOT_SWEEP).returncode == 0
    level_names = [name for job in list_job_directories("s") for name in load_result(job)["levels"]]
    assert sorted(level_names) == sorted(LEVEL_NAMES)


def test_jobs_that_differ_only_in_inapplicable_keys_are_deduplicated(cli):
    grid = ["algorithm=ppo,tqc", "algorithm.n_quantiles=5,9", "seed=1,1"]
    assert cli("-m", *grid, *SHORT_OFF_POLICY_OVERRIDES, "hydra.sweep.dir=s").returncode == 0
    jobs = [(values["algorithm"], values.get("algorithm.n_quantiles")) for values in list_swept_values()]
    assert jobs == [("ppo", None), ("tqc", 5), ("tqc", 9)]


def test_key_that_applies_to_no_job_is_rejected(rejection):
    assert "Unknown key 'algorithm.n_quantiles'" in rejection("-m", "algorithm=ppo,sac", "algorithm.n_quantiles=5,9")


def test_resolver_is_called_once_for_each_job(cli):
    team_ids = iter(range(100, 200))
    OmegaConf.register_resolver("next_team_id", lambda: next(team_ids), replace=True)
    assert cli("behavior.team_id=${next_team_id:}", "level=GoToObj,GoToLocal", *BOT_SWEEP).returncode == 0
    assert [load_result(job)["behavior"] for job in list_job_directories("s")] == ["BabyAI?team=100", "BabyAI?team=101"]


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT], ids=["SIGKILL", "SIGINT"])
def test_signal_during_directory_creation_loses_no_job(cli, signal_number):
    process = start_command("seed=range(3)", *BOT_SWEEP, until="s/sweep.json")
    process.send_signal(signal_number)
    process.communicate()
    assert cli("resume", "s").returncode == 0
    assert list_job_statuses("s") == ["finished"] * 3


def test_resume_creates_the_directories_of_pending_jobs(cli):
    assert cli("seed=1,2", *BOT_SWEEP).returncode == 0
    record = json.loads(Path("s/sweep.json").read_text())
    record["pending"] = {"1_seed-2": load_request("s/1_seed-2")}
    Path("s/sweep.json").write_text(json.dumps(record))
    shutil.rmtree("s/1_seed-2")
    assert cli("resume", "s").returncode == 0
    assert load_result("s/1_seed-2")["status"] == "finished"


def test_killed_search_completes_all_its_trials(cli, rejection):
    search = ["-m", "hydra/sweeper=tqc_search", "hydra.sweeper.n_trials=3", "hydra.sweep.dir=s"]
    process = start_command(*search, *SHORT_OFF_POLICY_OVERRIDES, "eval.every_steps=48", until="s/0*/metrics.jsonl")
    process.kill()
    process.communicate()
    resumed = cli("resume", "s")
    assert resumed.returncode == 1
    assert "has 2 of its 3 trials" in resumed.stderr
    assert "already holds a sweep" in rejection("-m", "seed=1,2", "hydra.sweep.dir=s")

    _, *arguments = shlex.split(resumed.stderr.partition("repeat its command: ")[2])
    assert cli(*arguments).returncode == 0
    trials = optuna.load_study(study_name="tqc_search", storage="sqlite:///s/optuna.db").trials
    assert [trial.state.name for trial in trials] == ["COMPLETE"] * 3
    assert [trial.params for trial in trials] == list_swept_values()
    assert "is finished" in cli("resume", "s").stdout


def test_grid_is_rejected_in_the_directory_of_a_released_search(rejection):
    shutil.copytree(RELEASED / "0.2.0-search", "s")
    assert "already holds a sweep" in rejection("-m", "seed=1,2", "hydra.sweep.dir=s")


def test_workers_save_and_exit_when_the_parent_is_killed():
    endless_run = [*ONE_UPDATE_OVERRIDES, "train.total_steps=1e7", "train.target_success=null", "eval.every_steps=64"]
    sweep = ["-m", "seed=1,2,3", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "hydra.sweep.dir=s"]
    process = start_command(*sweep, *endless_run, until="s/1*/metrics.jsonl")
    children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    deadline = time.monotonic() + 60
    try:
        while list_running_processes(children):
            assert time.monotonic() < deadline
            time.sleep(0.1)
    finally:
        for child in list_running_processes(children):
            child.kill()
    process.communicate()
    assert load_result("s/1_seed-2")["status"] == "interrupted"
    assert not Path("s/2_seed-3/result.json").exists()


def test_cluster_job_checks_the_hardware_that_runs_it(cli):
    overrides = [*SHORT_OFF_POLICY_OVERRIDES, "algorithm.buffer_size=1e12"]
    assert cli("-m", "hydra/launcher=submitit_local", *overrides, "hydra.sweep.dir=s").returncode == 1
    assert "this machine has" in load_result("s/0")["error"]


@pytest.mark.parametrize(
    ("arguments", "expected_events"),
    [
        (["seed=4"], ["job start 4 mint", "run end"]),
        (["-m", "seed=5,6"], ["job start 5 mint", "job start 6 mint", "multirun end"]),
    ],
    ids=["run", "multirun"],
)
def test_hydra_callbacks_and_env_set_apply_to_each_job(cli, arguments, expected_events):
    write_config("print_events.py", CALLBACK_SOURCE)
    overrides = ["+hydra.callbacks.events._target_=print_events.PrintEvents", "+hydra.job.env_set.FLAVOR=mint"]
    process = cli("--config-dir", "mine", *overrides, *BOT_OVERRIDES, *arguments)
    assert process.returncode == 0
    assert process.stderr == ""
    assert [line for line in process.stdout.splitlines() if line in expected_events] == expected_events


def test_play_and_export_import_from_the_config_dir():
    gridschool.run([*ONE_UPDATE_OVERRIDES, "sensor=raw_view", "hydra.run.dir=run"], config_dir=EXAMPLES)
    # In this process, training has already imported raw_view.
    flags = ["--config-dir", EXAMPLES, "--trust", "raw_view"]
    played = run_command("play", "run", *flags, "--episodes", 1)
    assert played.returncode == 0, played.stderr
    with Image.open("run/play.gif") as video:
        assert video.n_frames > 1

    exported = run_command("export", "run", *flags, "--out", "agent.onnx")
    assert exported.returncode == 0, exported.stderr
    assert any("raw_view" in entry.value for entry in onnx.load("agent.onnx").metadata_props)


def test_sensors_compile_without_a_numba_cache_directory():
    # No directory is read-only to root, so numba gets a single cache locator, whose directory is unset.
    environment = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    script = "import gridschool; print(gridschool.make_env('GoToObj', sensor='view').reset(seed=0)[0].tolist())"
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    expected, _ = gridschool.make_env("GoToObj", sensor="view").reset(seed=0)
    assert output.splitlines()[-1] == str(expected.tolist())
