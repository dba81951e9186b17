"""Reports and videos of real runs. The tests in tests/reports use synthetic run directories."""

import pytest
from helpers import BOT_OVERRIDES, ONE_UPDATE_OVERRIDES, RELEASED, read_csv, resume_run
from PIL import Image

import gridschool


def read_summary(cli, *directories):
    process = cli("report", *directories, "--out", "out")
    assert process.returncode == 0, process.stderr
    return read_csv("out/summary.csv")


def train_variants(*variants):
    """Train one run in runs/ for each string of overrides in `variants`."""
    base_overrides = [override for override in ONE_UPDATE_OVERRIDES if not override.startswith("level.")]
    for index, overrides in enumerate(variants):
        gridschool.run([*base_overrides, *overrides.split(), f"hydra.run.dir=runs/{index}"])


def list_settings(cli):
    return list(dict.fromkeys(row["setting"] for row in read_summary(cli, "runs")))


@pytest.mark.usefixtures("skip_figures")
def test_trained_run_is_compared_with_the_bot(cli):
    # The run reaches this target at its first validation.
    overrides = ["train.target_success=0.01", "curriculum.episodes_per_eval=10", "eval.confirm_episodes=10"]
    trained = gridschool.run(
        [*ONE_UPDATE_OVERRIDES, *overrides, "level=GoToLocal", "level.max_steps=64", "eval.episodes=10"]
    )
    bot = gridschool.run([*BOT_OVERRIDES, "level=GoToLocal"])
    trained_row, bot_row = read_summary(cli, trained["run_dir"], bot["run_dir"])
    assert float(trained_row["success"]) == trained["levels"]["GoToLocal"]["success_rate"]
    assert 0 < float(trained_row["steps"]) <= trained["env_steps"]
    assert trained_row["gym_id"] == "BabyAI-GoToLocal-v0"
    assert bot_row["algorithm.name"] == "bot"
    assert bot_row["success"] == "1.0"
    assert bot_row["steps"] == ""
    assert bot_row["conditions"] == "heuristic bot, masks off, no training"


def test_report_includes_runs_of_every_release(cli):
    seed_count = sum(int(row["seeds"]) for row in read_summary(cli, RELEASED))
    assert seed_count >= len(list(RELEASED.iterdir()))


@pytest.mark.parametrize(
    ("run_name", "panel_count"), [("0.1.0-ppo-view", 1), ("0.1.0-tqc-map", 2), ("0.1.0-tqc_discrete-routes", 2)]
)
def test_play_adds_a_panel_for_quantile_critics(cli, run_name, panel_count):
    assert cli("play", RELEASED / run_name, "--out", "a b/video.GIF", "--episodes", 2).returncode == 0
    with Image.open("a b/video.GIF") as video:
        assert video.width == 384 * panel_count
        assert video.n_frames > 3


@pytest.mark.usefixtures("skip_figures")
def test_level_is_not_part_of_the_setting(cli):
    train_variants("level=GoToObj", "level=GoToLocal", "curriculum=single_room", "curriculum.stages=[[GoToObj]] seed=1")
    assert list_settings(cli) == ["curriculum=none", "curriculum=single_room"]


@pytest.mark.usefixtures("skip_figures")
def test_run_without_a_teacher_is_not_labeled_with_teaching_keys(cli):
    train_variants("", "train.teacher=bot teaching.weight=2")
    assert list_settings(cli) == ["teacher=null", "teacher=bot weight=2"]


@pytest.mark.usefixtures("skip_figures")
def test_overridden_max_steps_is_a_setting(cli):
    levels = ["level=GoToObj", "level=UnlockLocal"]
    train_variants(*levels, *(f"{level} level.max_steps=32" for level in levels))
    assert list_settings(cli) == ["default", "max_steps=32"]


@pytest.mark.usefixtures("skip_figures")
def test_raised_budget_is_part_of_the_setting(cli):
    train_variants("algorithm.learning_rate=0.003", "algorithm.learning_rate=0.0030001")
    resume_run("runs/1", "train.total_steps=64")
    assert list_settings(cli) == [
        "total_steps=40 learning_rate=0.003",
        "total_steps=64 learning_rate=0.0030001 total_steps_at_first=40",
    ]
