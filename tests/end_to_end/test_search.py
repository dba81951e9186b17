import json
import shutil
from pathlib import Path

import optuna
import pytest
import yaml
from helpers import ONE_UPDATE_OVERRIDES, RELEASED, list_job_directories, load_result, read_csv

from gridschool.execution.objective import compute_objective
from gridschool.storage.run_directory import RunDirectory

SEARCH = [
    "-m",
    "hydra/sweeper=optuna",
    "hydra.sweeper.n_trials=3",
    "hydra.sweeper.sampler.seed=0",
    *(override for override in ONE_UPDATE_OVERRIDES if not override.startswith("level.")),
    "algorithm.learning_rate=interval(1e-3,1e-1)",
]


def load_best_value(directory):
    return yaml.safe_load(Path(directory, "optimization_results.yaml").read_text())["best_value"]


@pytest.mark.usefixtures("skip_figures")
def test_search_reports_the_trial_with_the_highest_validation_objective(cli):
    overrides = ["level.max_steps=16", "curriculum.episodes_per_eval=50", "eval.objective=mean_return"]
    # The policy changes only after a reward.
    overrides += ["train.n_envs=16", "train.total_steps=300"]
    assert cli(*SEARCH, *overrides, "hydra.sweep.dir=s").returncode == 0
    objectives = {job: compute_objective(RunDirectory(job)) for job in list_job_directories("s")}
    worst_job, *_, best_job = sorted(objectives, key=objectives.get)
    assert objectives[worst_job] < objectives[best_job]
    assert load_best_value("s") == objectives[best_job]

    # The test score must not affect the ranking, so the worst trial gets the highest.
    for job in objectives:
        result = load_result(job)
        result["levels"]["GoToRedBall"]["success_rate"] = float(job == worst_job)
        (job / "result.json").write_text(json.dumps(result))
    output = cli("report", "s").stdout
    rows = read_csv("s/summary.csv")
    best_trial_line = f"Best trial by the validation objective (mean_return): {rows[0]['setting']}"
    assert [float(row["objective"]) for row in rows] == sorted(objectives.values(), reverse=True)
    assert best_trial_line in output
    assert "Success:" not in output

    assert cli("--config-path", best_job / ".hydra", "-m", "seed=5,6", "hydra.sweep.dir=confirmed").returncode == 0
    confirmation_jobs = list_job_directories("confirmed")
    assert [job.name for job in confirmation_jobs] == ["0_seed-5", "1_seed-6"]
    output = cli("report", "s", "confirmed", "--out", "both").stdout
    assert "Best trial by the validation objective (mean_return)" in output
    assert [row["seeds"] for row in read_csv("both/summary.csv") if row["setting"] == rows[0]["setting"]] == ["3"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("seed=1,2,3", "would tune the seed"),
        ("seed=int(interval(1,9))", "would tune the seed"),
        ("level=GoToObj,GoToLocal", "changes what the objective measures"),
        ("eval.objective=area,mean_return", "changes what the objective measures"),
        ("curriculum.stages=[[GoToRedBall]],[[GoToRedBall],[GoToObj]]", "validated on different levels"),
        ("train.total_steps=1024,2048", "is an average over it"),
        ("algorithm.learning_rate=1e-3", "varies no key"),
        ("wandb.group=a,b", "does not change what a trial learns"),
        ("hydra.sweeper.direction=minimize", "is maximized"),
    ],
)
def test_invalid_search_space_is_rejected(rejection, override, message):
    assert message in rejection(*SEARCH, override)


@pytest.mark.usefixtures("skip_figures")
def test_minimizing_search_of_release_0_8_continues_as_maximizing(cli):
    shutil.copytree(RELEASED / "0.8.0/search", "search")
    assert "Best trial by the validation objective" in cli("report", "search", "--out", "report").stdout
    storage = "sqlite:///search/optuna.db"
    stored_values = [trial.value for trial in optuna.load_study(study_name="search", storage=storage).trials]
    _, *arguments = json.loads(Path("search/sweep.json").read_text())["search"]["command"]
    assert cli(*arguments).returncode == 0
    study = optuna.load_study(study_name="search", storage=storage)
    values = [trial.value for trial in study.trials]
    assert len(values) == 4
    assert values[:2] == stored_values
    assert study.direction.name == "MAXIMIZE"
    assert load_best_value("search") == max(values)
