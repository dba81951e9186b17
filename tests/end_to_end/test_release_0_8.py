"""Opens the runs, sweeps and evaluations that release 0.8.0 stored."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from helpers import RELEASED, have_equal_weights, list_job_directories, load_request, load_result


@pytest.fixture(autouse=True)
def copy_stored_runs(tmp_path):
    """Copy the runs to the working directory, because they refer to each other by relative paths."""
    shutil.copytree(RELEASED / "0.8.0", tmp_path, dirs_exist_ok=True)


@pytest.mark.parametrize("run_name", ["cloned", "taught", "tqc-gru-bonus"])
def test_checkpoint_resumes_with_its_hyperparameters(cli, run_name):
    env_steps = load_result(run_name)["env_steps"]
    stored_config = load_request(run_name)["settings"]["algorithm"]
    process = cli("resume", run_name, f"train.total_steps={env_steps + 256}")
    assert f"Resuming after {env_steps:,} steps." in process.stdout, process.stderr

    resumed_config = load_request(run_name)["settings"]["algorithm"]
    for key, value in stored_config.items():
        if value not in (None, "auto"):
            assert resumed_config[key] == value, key
    assert resumed_config["gamma"] == 0.9


def test_sweep_is_grouped_by_its_swept_keys(cli):
    output = cli("report", "sweep").stdout
    assert "Varying: algorithm.learning_rate." in output
    assert "Derived values that differ" in output


def test_resume_runs_the_pending_job_of_a_sweep(cli):
    removed_job, finished_job, *_ = list_job_directories("sweep")
    request = load_request(removed_job) | {"id": "pending"}
    del request["format"]
    sweep_file = Path("sweep/sweep.json")
    sweep_file.write_text(json.dumps(json.loads(sweep_file.read_text()) | {"pending": {"pending": request}}))
    shutil.rmtree(removed_job)

    assert cli("resume", "sweep").returncode == 0
    assert load_result("sweep/pending")["env_steps"] == 512
    assert have_equal_weights(finished_job, RELEASED / "0.8.0" / finished_job)


def test_resumed_inference_run_keeps_the_time_limits_of_its_model(cli):
    def load_time_limits():
        return {name: scores["max_steps"] for name, scores in load_result("played")["levels"].items()}

    expected_time_limits = load_time_limits()
    Path("played/result.json").unlink()
    assert cli("resume", "played").returncode == 0
    assert load_time_limits() == expected_time_limits


def test_evaluation_is_reported(cli):
    assert "Runs: 2 finished. Varying: algorithm.name." in cli("report", "evaluation").stdout


def test_different_models_evaluated_from_one_path_are_reported_separately(cli):
    for run_name, success_rate in (("worse", 0.0), ("better", 1.0), ("repeat", 1.0)):
        run_directory = Path(shutil.copytree("played", f"runs/{run_name}"))
        result = load_result(run_directory)
        result["levels"]["GoToObj"]["success_rate"] = success_rate
        (run_directory / "result.json").write_text(json.dumps(result))
        (run_directory / "run.json").write_text(json.dumps(load_request(run_directory) | {"id": run_name}))
    cli("report", "runs")
    rows = csv.DictReader(Path("runs/summary.csv").read_text("utf-8-sig").splitlines())
    level_rows = [row for row in rows if row["level"] == "GoToObj"]
    assert [row["success"] for row in level_rows] == ["1.0", "0.0"]
    assert [row["repeats"] for row in level_rows] == ["1", "0"]
