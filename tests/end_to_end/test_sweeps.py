import re
import shutil
from pathlib import Path

import optuna
import pytest
import yaml
from helpers import (
    BOT_OVERRIDES,
    RELEASED,
    SHORT_OFF_POLICY_OVERRIDES,
    have_equal_weights,
    list_job_directories,
    list_job_statuses,
    load_metrics,
    load_request,
    load_result,
    load_weights,
    read_log,
    read_wandb,
    run_command,
    run_wandb_leet,
    write_config,
)
from PIL import Image

import gridschool


@pytest.fixture(scope="module")
def sweep_jobs(tmp_path_factory):
    """Run two critic shapes with two seeds each, and return the job directories."""
    directory = tmp_path_factory.mktemp("sweep") / "é 1=2"
    grid = ["algorithm.n_quantiles=10,25", "seed=1,2"]
    overrides = [*SHORT_OFF_POLICY_OVERRIDES, "algorithm.n_critics=5", "eval.every_steps=64", "wandb.mode=offline"]
    process = run_command("-m", *grid, *overrides, f"hydra.sweep.dir={directory}")
    assert process.returncode == 0, process.stderr
    assert "[job 4 of 4]" in process.stdout
    return list_job_directories(directory)


def load_trials():
    return optuna.load_study(study_name="tqc_search", storage="sqlite:///s/optuna.db").trials


def test_job_directories_are_named_after_the_swept_values(sweep_jobs):
    assert [job.name for job in sweep_jobs] == [
        "0_n_quantiles-10_seed-1",
        "1_n_quantiles-10_seed-2",
        "2_n_quantiles-25_seed-1",
        "3_n_quantiles-25_seed-2",
    ]


def test_critic_shape_follows_the_swept_value(sweep_jobs):
    for job, quantile_count in zip(sweep_jobs[::2], [10, 25], strict=True):
        critic_count, _, output_size = load_weights(job)["critic.heads.2.weight"].shape
        assert critic_count == 5
        assert output_size == quantile_count


def test_job_matches_a_single_run_with_the_same_overrides(sweep_jobs):
    overrides = ["algorithm.n_quantiles=25", "algorithm.n_critics=5", "seed=2"]
    assert have_equal_weights(sweep_jobs[3], gridschool.run([*SHORT_OFF_POLICY_OVERRIDES, *overrides])["run_dir"])


def test_wandb_group_contains_the_seeds_of_one_config(sweep_jobs):
    groups = [re.search(r'run_group: +"(.*)"', run_wandb_leet(job, "inspect"))[1] for job in sweep_jobs[:3]]
    assert groups[0].startswith("n_quantiles=10 ")
    assert groups[1] == groups[0]
    assert groups[2] != groups[0]


def test_wandb_run_mirrors_the_job_directory(sweep_jobs):
    job = sweep_jobs[1]
    wandb_run = read_wandb(job, "summary")
    assert wandb_run["name"] == "n_quantiles=10 seed=2"
    assert wandb_run["config"]["sweep"] == {"n_quantiles": 10, "seed": 2}
    assert wandb_run["summary"]["levels"] == load_result(job)["levels"]

    (files_directory,) = job.glob("wandb/offline-run-*/files")
    assert have_equal_weights(files_directory, job)
    with Image.open(files_directory / wandb_run["summary"]["clip"]["path"]) as video:
        assert video.n_frames > 3


def test_wandb_history_has_the_stored_metrics(sweep_jobs):
    keys = [
        *(f"validation/GoToRedBall/{name}" for name in ("success_rate", "mean_return", "mean_steps", "efficiency")),
        *(f"critics/{name}" for name in ("quantile_spread", "disagreement", "predicted_return", "realised_return")),
        "curriculum/stage",
        "steps_per_second",
        "train/critic_loss",
        "train/actor_loss",
        "train/entropy",
    ]
    history = read_wandb(sweep_jobs[0], "history", "--keys", ",".join(keys))["rows"]
    logged = [row for row in history if "train/entropy" in row][-1]
    stored = [row for row in load_metrics(sweep_jobs[0]) if "train/entropy" in row][-1]
    assert [logged[key] for key in keys] == pytest.approx([stored[key] for key in keys])


def test_failing_job_does_not_stop_other_jobs(cli):
    catalogs = (
        "algorithm.catalog=custom_catalogs.RaisingCatalog,custom_catalogs.ExitingCatalog,custom_catalogs.NormedCritics"
    )
    process = cli("-m", catalogs, *SHORT_OFF_POLICY_OVERRIDES, "wandb.mode=offline", "hydra.sweep.dir=s")
    assert process.returncode == 1
    assert "2 of 3 jobs did not finish" in process.stderr
    assert "Traceback" not in process.stderr
    assert list_job_statuses("s") == ["failed", "failed", "finished"]
    assert re.search(r"0_catalog-custom_catalogs.RaisingCatalog +failed .* ZeroDivisionError", process.stdout)
    failed_job = list_job_directories("s")[0]
    assert "raise ZeroDivisionError" in read_log(failed_job)
    assert read_wandb(failed_job, "summary")["exit_code"] == 1


def test_search_continues_after_failed_trials(cli):
    search = ["-m", "hydra/sweeper=tqc_search", "hydra.sweeper.n_trials=2", "hydra.sweep.dir=s"]
    search += [override for override in SHORT_OFF_POLICY_OVERRIDES if not override.startswith("curriculum.")]
    search += ["curriculum.episodes_per_eval=20"]
    # Both corners of this space are valid, but the first two trials of seed 2 drop more quantiles than there are.
    space = ["algorithm.n_quantiles=int(interval(2,9))", "algorithm.top_quantiles_to_drop_per_net=int(interval(1,8))"]
    failed = cli(*search, *space, "hydra.sweeper.sampler.seed=2")
    assert failed.returncode == 1
    assert "Traceback" not in failed.stderr
    assert "differs in level=GoToObj" in cli(*search, *space, "level=GoToObj").stderr

    assert cli(*search, "algorithm.n_quantiles=int(interval(9,12))").returncode == 0
    trials = load_trials()
    jobs = list_job_directories("s")
    assert [trial.state.name for trial in trials] == ["FAIL", "FAIL", "COMPLETE", "COMPLETE"]
    assert [job.name[:2] for job in jobs] == ["0_", "1_", "2_", "3_"]
    # With one validation, the area under the learning curve is a triangle.
    expected_values = [load_metrics(job)[0]["validation/success_rate"] / 2 for job in jobs[2:]]
    assert [trial.value for trial in trials[2:]] == pytest.approx(expected_values)
    best_value = yaml.safe_load(Path("s/optimization_results.yaml").read_text())["best_value"]
    assert best_value == pytest.approx(max(expected_values))


def test_single_run_creates_one_directory(cli):
    assert cli(*BOT_OVERRIDES).returncode == 0
    (directory,) = Path("outputs").glob("*/*")
    assert load_result(directory)["status"] == "finished"


def test_job_runs_in_its_prepared_directory_with_nondeterministic_overrides(cli):
    subdir = "hydra.sweep.subdir=${hydra:runtime.choices.level}/${now:%f}_${hydra.job.id}"
    process = cli("-m", *BOT_OVERRIDES, "seed=shuffle(range(4))", subdir, "hydra.sweep.dir=2027_01")
    assert process.returncode == 0, process.stderr
    jobs = list_job_directories("2027_01/GoToRedBall")
    requested_seeds = [load_request(job)["settings"]["seed"] for job in jobs]
    hydra_seeds = [yaml.safe_load((job / ".hydra/config.yaml").read_text())["seed"] for job in jobs]
    assert requested_seeds == hydra_seeds
    assert sorted(requested_seeds) == list(range(4))


@pytest.mark.usefixtures("skip_figures")
def test_interrupted_sweep_of_release_0_2_resumes(cli):
    shutil.copytree(RELEASED / "0.2.0-sweep", "s")
    process = cli("resume", "s")
    assert process.returncode == 0, process.stderr
    jobs = list_job_directories("s")
    assert [load_result(job)["env_steps"] for job in jobs] == [5120] * 4
    assert have_equal_weights(jobs[0], RELEASED / "0.2.0-sweep" / jobs[0].name)
    assert "Resuming after 1,904 steps." in read_log(jobs[2])
    assert "Runs: 4 finished. Varying: algorithm.name." in cli("report", "s").stdout


@pytest.mark.usefixtures("skip_figures")
def test_search_of_release_0_2_continues_with_its_trials(cli):
    shutil.copytree(RELEASED / "0.2.0-search", "s")
    request = load_request(list_job_directories("s")[0])
    fixed_overrides = [text for text in request["overrides"] if text.partition("=")[0] not in request["job"]["swept"]]
    process = cli("-m", "hydra/sweeper=tqc_search", "hydra.sweeper.n_trials=1", *fixed_overrides, "hydra.sweep.dir=s")
    assert process.returncode == 0, process.stderr
    assert "Warning" not in process.stderr
    trials = load_trials()
    assert [trial.state.name for trial in trials] == ["COMPLETE"] * 4
    assert trials[0].value == 0.45
    assert trials[0].params["algorithm.n_quantiles"] == 24
    (backup,) = Path("s").glob("optuna.db.*")
    assert backup.read_bytes() == (RELEASED / "0.2.0-search/optuna.db").read_bytes()
    assert "Runs: 4 finished" in cli("report", "s").stdout


def test_experiment_can_set_multirun_mode(cli):
    text = "# @package _global_\nhydra:\n  mode: MULTIRUN\n  sweeper:\n    params:\n      seed: 1,2\n"
    write_config("experiment/two_seeds.yaml", text)
    process = cli("--config-dir", "mine", "experiment=two_seeds", *BOT_OVERRIDES, "hydra.sweep.dir=s")
    assert process.returncode == 0, process.stderr
    assert list_job_statuses("s") == ["finished"] * 2
