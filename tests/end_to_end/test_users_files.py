"""gridschool deletes and replaces only the files that it wrote."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import (
    ONE_UPDATE_OVERRIDES,
    RELEASED,
    SHORT_OFF_POLICY_OVERRIDES,
    have_equal_weights,
    load_metrics,
    load_result,
    resume_run,
)
from PIL import Image

import gridschool
from gridschool.storage.checkpoints import STATE_FILE
from gridschool.utils.errors import RunError

USER_DATA = b"user data"


def write_user_files(directory, *names):
    for name in names:
        file = Path(directory, name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(USER_DATA)


def read_files(directory):
    return {
        str(file.relative_to(directory)): file.read_bytes() for file in Path(directory).rglob("*") if file.is_file()
    }


def test_run_and_resume_preserve_user_files():
    files_before_run = [
        "model/notes.txt",
        "checkpoints/best.pt",
        "checkpoints/000000000001-best/a",
        "model.partial/a",
        "model.replaced/a",
        "result.json.partial",
    ]
    files_before_resume = ["model/later.txt", "checkpoints/000000000040/later.txt"]
    write_user_files("run", *files_before_run)
    gridschool.run([*ONE_UPDATE_OVERRIDES, "checkpoint.every_steps=40", "hydra.run.dir=run"])
    write_user_files("run", *files_before_resume)
    resume_run("run", "train.total_steps=160")
    preserved_files = {name for name, content in read_files("run").items() if content == USER_DATA}
    assert preserved_files == {*files_before_run, *files_before_resume}
    assert read_files("run/checkpoints/000000000040") == {"later.txt": USER_DATA}


@pytest.mark.parametrize(
    "name",
    [
        "model/weights.safetensors",
        "model",
        "checkpoints/000000000128/model.json",
        ".hydra/config.yaml",
        "metrics.jsonl",
    ],
)
def test_run_that_would_overwrite_a_user_file_is_rejected(rejection, name):
    write_user_files("run", name)
    assert "would replace" in rejection("hydra.run.dir=run")
    assert read_files("run") == {name: USER_DATA}


@pytest.mark.parametrize("name", ["sweep.json", "multirun.yaml", "optimization_results.yaml"])
def test_sweep_that_would_overwrite_a_user_file_is_rejected(rejection, name):
    write_user_files("s", name)
    assert name in rejection("-m", "seed=1,2", "hydra.sweep.dir=s")
    assert read_files("s") == {name: USER_DATA}


def test_run_whose_only_checkpoint_is_corrupt_is_not_modified(rejection):
    shutil.copytree(RELEASED / "0.2.0-sweep/2_tqc_seed-1", "run")
    (state_file,) = Path("run").rglob(STATE_FILE)
    state_file.write_bytes(state_file.read_bytes()[:-9])
    original_files = read_files("run")
    message = rejection("resume", "run")
    assert f"{STATE_FILE}' is corrupt" in message
    assert "train.init_from" in message
    assert read_files("run") == original_files


def test_restart_without_checkpoints_backs_up_the_model_and_metrics():
    gridschool.run([*ONE_UPDATE_OVERRIDES, "hydra.run.dir=original"])
    shutil.copytree("original", "run", ignore=shutil.ignore_patterns("checkpoints"))
    Path("run/result.json").write_text(json.dumps(load_result("run") | {"status": "interrupted"}))
    resume_run("run")
    assert have_equal_weights("run/earlier/000000000040", "original")
    assert load_metrics("run/earlier/000000000040") == load_metrics("original")


def test_play_overwrites_only_a_generated_gif(cli, rejection):
    shutil.copytree(RELEASED / "0.1.0-ppo-view", "run")
    for _ in range(2):
        assert cli("play", "run", "--episodes", 1).returncode == 0
    Image.new("RGB", (9, 9)).save("run/play.gif")
    assert "would be replaced" in rejection("play", "run")


def test_budget_that_ends_before_the_first_update_saves_no_model_until_raised():
    overrides = [*SHORT_OFF_POLICY_OVERRIDES, "algorithm.learning_starts=72", "train.total_steps=160"]
    with pytest.raises(RunError, match="before the first update"):
        gridschool.run([*overrides, "train.max_episodes=1", "hydra.run.dir=run"])
    assert load_result("run")["status"] == "failed"
    assert not Path("run/model").exists()
    resume_run("run", "train.max_episodes=null")
    assert load_result("run")["status"] == "finished"
