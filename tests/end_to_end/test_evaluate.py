import shutil
import signal
from pathlib import Path

import pytest
from helpers import ONE_UPDATE_OVERRIDES, RELEASED, load_result, read_csv, start_command, wait_until, write_config

pytestmark = pytest.mark.usefixtures("skip_figures")

STORED_RUN = RELEASED / "0.3.0-ppo-map"
FLAGS = ["--episodes", 3, "--workers", 1, "--out", "tests"]


def read_report_table(cli, file_name, *directories):
    process = cli("report", *directories, "--out", "out")
    assert process.returncode == 0, process.stderr
    return read_csv(Path("out", file_name))


def test_models_are_grouped_by_training_config_and_get_the_same_episodes(cli):
    overrides = [override for override in ONE_UPDATE_OVERRIDES if not override.startswith("level.")]
    assert cli("-m", *overrides, "seed=1,2", "level=GoToObj,GoToRedBall", "hydra.sweep.dir=sweep").returncode == 0
    sources = ["sweep", "sweep/0_seed-1_GoToObj/model", "BOT", "random"]
    assert cli("evaluate", *sources, "--levels", "pickuploc, GoToObj", *FLAGS).returncode == 0
    shutil.rmtree("sweep")

    rows = read_report_table(cli, "summary.csv", "tests")
    seed_counts = {"ppo trained_on=GoToObj": "2", "ppo trained_on=GoToRedBall": "2", "bot": "1", "random": "1"}
    for level in ("PickupLoc", "GoToObj"):
        assert {row["setting"]: row["seeds"] for row in rows if row["level"] == level} == seed_counts
    # Steps to target are defined only on the level that a model was trained on.
    steps = {(row["setting"], row["level"]): row["steps"] for row in rows if row["steps"]}
    assert steps == {("ppo trained_on=GoToObj", "GoToObj"): "inf"}

    episode_logs = [read_csv(file)[:3] for file in Path("tests").glob("*/PickupLoc/episodes.csv")]
    episodes = [[(row["level"], row["seed"], row["mission"]) for row in rows] for rows in episode_logs]
    assert episodes == [episodes[0]] * 6


def test_evaluation_on_the_training_level_repeats_the_final_test(cli):
    cli(*ONE_UPDATE_OVERRIDES, "eval.episodes=3", "hydra.run.dir=run")
    assert cli("evaluate", "run", *FLAGS).returncode == 0
    (job,) = Path("tests").glob("*/*")
    assert (job / "episodes.csv").read_bytes() == Path("run/episodes.csv").read_bytes()
    (row,) = read_report_table(cli, "summary.csv", "run", "tests")
    assert row["seeds"] == "1"
    assert row["repeats"] == "1"

    cli("evaluate", "run", "--best", *FLAGS)
    cli("evaluate", "run", "--levels", "GoToRedBall", *FLAGS, "--out", "longer")
    settings = {row["setting"] for row in read_report_table(cli, "summary.csv", "tests", "longer")}
    assert settings == {"test_cap=8", "test_cap=8 model=best", "test_cap=64"}


def test_released_models_are_evaluated(cli):
    sources = [RELEASED / "0.1.0-ppo-view", RELEASED / "0.2.0-tqc_discrete-split/agent.onnx"]
    assert cli("evaluate", *sources, "--levels", "GoToObj", *FLAGS).returncode == 0
    assert [row["status"] for row in read_report_table(cli, "runs.csv", "tests")] == ["finished"] * 2


def test_interrupted_evaluation_skips_finished_jobs(cli):
    arguments = ["evaluate", STORED_RUN, "bot", "--levels", "GoToObj,GoToLocal", "--episodes", 30, "--out", "tests"]
    process = start_command(*arguments, "--workers", 2, until="tests/*/*/episodes.csv")
    wait_until(lambda: any('"finished"' in file.read_text() for file in Path().glob("tests/*/*/result.json")), process)
    process.send_signal(signal.SIGINT)
    output, _ = process.communicate()
    assert "Continue: gridschool resume" in output
    finished_files = [
        file for file in Path("tests").glob("*/*/result.json") if load_result(file.parent)["status"] == "finished"
    ]
    modification_times = [file.stat().st_mtime_ns for file in finished_files]

    assert cli(*arguments, "--workers", 1).returncode == 0
    assert [load_result(job)["status"] for job in Path("tests").glob("*/*")] == ["finished"] * 4
    assert [file.stat().st_mtime_ns for file in finished_files] == modification_times


def test_output_directory_rejects_a_different_evaluation_of_the_same_source(cli, rejection, stored_run):
    arguments = ["evaluate", stored_run["run_dir"], "--levels", "GoToLocal", *FLAGS]
    assert cli(*arguments).returncode == 0
    assert "another number of episodes" in rejection(*arguments, "--episodes", 4)
    assert "another step cap" in rejection(*arguments, "--step-caps", "native")
    shutil.copytree(RELEASED / "0.1.0-ppo-view/model", Path(stored_run["run_dir"], "model"), dirs_exist_ok=True)
    assert "other weights" in rejection(*arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "'nowhere' does not exist"),
        (["bot"], "Name some with --levels"),
        ([STORED_RUN, "bot", "--levels", "GoToObj,DoorKey-5x5"], "only BabyAI levels"),
        ([STORED_RUN, "--levels", "GoToObk"], "Did you mean 'GoToObj'"),
        ([STORED_RUN, "--best"], "has no best/ directory"),
        (["bot", "--best"], "--best would do nothing"),
        (["bot", "--episodes", "1e6"], "100000"),
    ],
)
def test_invalid_input_is_rejected_before_anything_is_written(rejection, arguments, message):
    assert message in rejection("evaluate", *arguments, "--out", "outputs")


def test_evaluation_of_release_0_6_is_reproduced(cli):
    shutil.copytree(RELEASED / "paper", "released")
    (row,) = read_report_table(cli, "summary.csv", "released/0.6.0-evaluation")
    assert row["setting"] == "dqn"
    assert row["level"] == "GoToObj"
    assert row["seeds"] == "1"
    assert cli("evaluate", "released/0.6.0-dqn", "--best", *FLAGS).returncode == 0
    (expected_file,) = Path("released/0.6.0-evaluation").glob("*/*/episodes.csv")
    (actual_file,) = Path("tests").glob("*/*/episodes.csv")
    assert actual_file.read_text() == expected_file.read_text()


def test_dqn_run_of_release_0_6_resumes(cli):
    shutil.copytree(RELEASED / "paper/0.6.0-dqn", "run")
    assert cli("resume", "run", "train.total_steps=240").returncode == 0
    assert load_result("run")["env_steps"] == 240


@pytest.mark.parametrize(
    ("flags", "max_steps"), [([], 8), (["--step-caps", "registry"], 64), (["--step-caps", "native"], None)]
)
def test_step_caps_flag_applies_to_the_training_levels(cli, flags, max_steps):
    cli("evaluate", RELEASED / "paper/0.6.0-dqn", *flags, *FLAGS)
    (job,) = Path("tests").glob("*/*")
    assert load_result(job)["levels"]["GoToObj"]["max_steps"] == max_steps


def test_levels_with_the_same_directory_name_are_rejected(rejection):
    write_config("level/One.yaml", "defaults: [GoToObj, _self_]\nname: a b")
    write_config("level/Other.yaml", "defaults: [GoToObj, _self_]\nname: a_b")
    assert "share the directory" in rejection("evaluate", "bot", "--levels", "One,Other", "-cd", "mine", *FLAGS)


@pytest.mark.parametrize("name", ["run.json", "result.json", "model/model.json", "model/weights.safetensors"])
def test_corrupt_run_of_a_sweep_is_skipped_with_a_warning(cli, name):
    shutil.copytree(RELEASED / "0.8.0/sweep", "s")
    (file,) = Path("s").glob(f"0_*/{name}")
    file.write_bytes(file.read_bytes()[:50])
    process = cli("evaluate", "s", "--levels", "GoToObj", *FLAGS, "--episodes", 1)
    assert process.returncode == 0
    assert f"{file}' is corrupt" in process.stderr
    assert len(list(Path("tests").glob("*/*/result.json"))) == 3
