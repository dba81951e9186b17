"""Single runs: their output, reproducibility, budgets and stored models."""

import json
from pathlib import Path

import pytest
import torch
from custom_catalogs import CriticLayerNorm, NormedCritics
from helpers import LEARNERS, RELEASED, load_metrics, load_result, load_weights, read_wandb, run_short_training
from tiny_runs import assert_same_evaluation, load_network, load_parameter_vector, run_inference, run_tiny_training

import gridschool
from gridschool import InputError
from gridschool.utils.errors import RunError

STORED_RUN = RELEASED / "0.3.0-ppo-map"


def test_result_file_describes_the_finished_run(trained_run):
    result = load_result(trained_run["run_dir"])
    assert result | {"run_dir": trained_run["run_dir"]} == trained_run
    assert result["format"] == 1
    assert result["status"] == "finished"
    assert result["policy"] == "remote"
    assert result["stages_cleared"] == 1
    assert result["stopped_by"] == "train.target_success"
    assert 0 < result["episodes"] < result["env_steps"]


def test_default_ppo_solves_its_level(trained_run):
    scores = trained_run["levels"]["GoToLocal"]
    assert scores["gym_id"] == "BabyAI-GoToLocal-v0"
    assert scores["episodes"] == 200
    assert scores["success_rate"] >= 0.98
    assert scores["greedy_success_rate"] >= 0.98
    assert 0.8 < scores["mean_return"] < scores["efficiency"] <= scores["success_rate"]


def test_run_directory_holds_metrics_log_and_hydra_files(trained_run):
    directory = Path(trained_run["run_dir"])
    steps = [row["env_steps"] for row in load_metrics(directory)]
    assert steps == sorted(steps)
    assert steps[-1] == trained_run["env_steps"]
    assert "Reached train.target_success" in (directory / "gridschool.log").read_text()
    assert {path.name for path in (directory / ".hydra").iterdir()} == {"config.yaml", "hydra.yaml", "overrides.yaml"}


def test_weights_file_holds_only_the_network(trained_run):
    assert load_weights(trained_run["run_dir"]).keys() == load_network(trained_run["run_dir"]).state_dict().keys()


def test_wandb_summary_matches_the_result(trained_run):
    summary = read_wandb(trained_run["run_dir"], "summary")
    assert summary["name"] == "ppo-GoToLocal-seed0"
    assert summary["exit_code"] == 0
    assert summary["config"]["curriculum"]["stages"] == [["GoToLocal"]]
    assert summary["summary"]["levels"] == trained_run["levels"]


def test_wandb_history_matches_the_metrics(trained_run):
    metric = "validation/GoToLocal/success_rate"
    history = read_wandb(trained_run["run_dir"], "history", "--keys", f"env_steps,{metric}")
    assert history["axes"][metric] == "env_steps"
    curve = [(row["env_steps"], row[metric]) for row in history["rows"] if metric in row]
    assert curve == [(row["env_steps"], row[metric]) for row in load_metrics(trained_run["run_dir"])[:-1]]


@pytest.mark.parametrize("override", ["behavior=inference", "algorithm=none"])
def test_inference_reproduces_the_evaluation_with_any_seed(trained_run, override):
    result = run_short_training(override, f"behavior.model={trained_run['run_dir']}", "eval.episodes=200", "seed=7")
    assert result["policy"] == "inference"
    assert result["env_steps"] == 0
    assert_same_evaluation(result, trained_run)


@pytest.mark.parametrize(
    ("algorithm", "world"), [*((name, "envpool") for name in LEARNERS), ("tqc", "minigrid"), ("ppo", "minigrid")]
)
def test_weights_depend_on_the_seed_but_not_on_the_validation_interval(algorithm, world):
    def train_parameters(*overrides):
        result = run_tiny_training(algorithm, f"world={world}", "train.total_steps=96", *overrides)
        return load_parameter_vector(result["run_dir"])

    parameters = train_parameters("seed=1")
    assert train_parameters("seed=1", "eval.every_steps=32").equal(parameters)
    assert not train_parameters("seed=2").equal(parameters)


@pytest.mark.parametrize("sensor_overrides", ["sensor=routes", "sensor=view sensor.stack=3"])
@pytest.mark.parametrize("algorithm", LEARNERS)
def test_stored_model_reproduces_its_evaluation(algorithm, sensor_overrides):
    result = run_tiny_training(algorithm, *sensor_overrides.split(), "level=OpenDoor", "world=envpool")
    assert_same_evaluation(run_inference(result["run_dir"]), result)


def test_level_override_replaces_the_level_of_a_model():
    assert list(run_inference(STORED_RUN, "level=GoToRedBall")["levels"]) == ["GoToRedBall"]


def test_time_limit_override_applies_to_the_level_of_a_model():
    levels = run_inference(STORED_RUN, "level.max_steps=10")["levels"]
    assert list(levels) == ["GoToLocal"]
    assert levels["GoToLocal"]["max_steps"] == 10


@pytest.mark.parametrize("override", ["behavior=heuristic", "algorithm=none"])
def test_bot_solves_boss_level(override):
    result = run_short_training(override, "level=BossLevel", "world=envpool")
    assert result["policy"] == "heuristic"
    assert result["levels"]["BossLevel"]["success_rate"] == 1
    assert not Path(result["run_dir"], "model").exists()
    assert Path(result["run_dir"], "checkpoints").is_dir()


def test_random_heuristic_plays_a_custom_level():
    result = run_short_training(
        "behavior=heuristic", "behavior.heuristic=random", "level=custom", "level.gym_id=MiniGrid-Empty-5x5-v0"
    )
    assert result["levels"]["MiniGrid-Empty-5x5-v0"]["success_rate"] > 0


def test_stalled_stage_is_reported_with_its_level(capsys):
    result = run_short_training(
        "algorithm=ppo",
        "curriculum.stages=[[putnextlocal],[GoTo]]",
        "curriculum.max_steps=4",
        "curriculum.patience=2",
        "train.n_envs=4",
        "train.total_steps=256",
        "eval.every_steps=64",
    )
    assert result["stages_cleared"] == 0
    assert result["held_back_by"] == "PutNextLocal"
    assert "Stage 1 has stalled for 2 validations: PutNextLocal" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("key", "value", "counter", "minimum", "maximum"),
    [
        ("train.total_steps", "1e2", "env_steps", 100, 103),
        ("train.max_episodes", "2_0", "episodes", 20, 23),
        ("train.max_seconds", "1", "train_seconds", 1, 99),
    ],
)
def test_training_stops_at_its_budget(key, value, counter, minimum, maximum):
    result = run_tiny_training("ppo", "train.total_steps=null", "train.target_success=null", f"{key}={value}")
    assert result["stopped_by"] == key
    assert minimum <= result[counter] <= maximum


def test_two_newest_checkpoints_are_kept_as_loadable_models():
    run_tiny_training("tqc", "checkpoint.every_steps=16", "hydra.run.dir=run")
    checkpoints = sorted(Path("run/checkpoints").iterdir())
    assert [int(path.name) for path in checkpoints] == [48, 64]
    assert gridschool.load(checkpoints[0]).model.metadata.algorithm == "tqc"


def test_init_from_loads_the_weights_of_a_run():
    run_tiny_training("tqc", "hydra.run.dir=first")
    run_tiny_training("tqc", "train.init_from=first", "algorithm.learning_rate=1e-12", "seed=5", "hydra.run.dir=second")
    torch.testing.assert_close(load_parameter_vector("second"), load_parameter_vector("first"))


def test_custom_catalog_layers_are_trained_and_need_trust_to_load():
    run_tiny_training("tqc", "algorithm.catalog=custom_catalogs.NormedCritics", "hydra.run.dir=run")
    with pytest.raises(InputError, match="name it yourself"):
        gridschool.load("run")
    assert json.loads(Path("run/model/model.json").read_text())["catalog"] == "custom_catalogs.NormedCritics"

    network = gridschool.load("run", catalog=NormedCritics).model.network
    layer_norms = [module for module in network.modules() if isinstance(module, CriticLayerNorm)]
    assert len(layer_norms) == 2
    for layer_norm in layer_norms:
        assert (layer_norm.weight != 1).any()


def test_diverged_run_is_marked_failed():
    with pytest.raises(RunError, match="diverged"):
        run_tiny_training("tqc", "algorithm.learning_rate=1e30", "hydra.run.dir=run")
    result = load_result("run")
    assert result["status"] == "failed"
    assert "diverged" in result["error"]
    assert "Traceback" in Path("run/gridschool.log").read_text()


def test_profile_lists_actuator_spans(capsys):
    run_tiny_training("tqc", "profile=true")
    assert "MiniGrid-Continuous.on_action_received" in capsys.readouterr().out


@pytest.mark.parametrize(
    "run_directory", sorted(path.parent for path in RELEASED.glob("*/model")), ids=lambda path: path.name
)
def test_released_run_reproduces_its_mean_return(run_directory):
    ((level_name, stored_scores),) = load_result(run_directory)["levels"].items()
    assert stored_scores["success_rate"] > 0.9
    result = run_inference(run_directory, f"eval.episodes={stored_scores['episodes']}")
    assert result["levels"][level_name]["mean_return"] == pytest.approx(stored_scores["mean_return"], abs=0.02)


def test_numeric_arguments_of_the_python_api_are_validated():
    assert gridschool.make_vec_env("GoToObj", 1e1).num_envs == 10
    with pytest.raises(InputError, match="seed=-1 is not valid"):
        gridschool.make_agent("GoToObj", seed=-1)
    with pytest.raises(InputError, match="n_envs=0 is not valid"):
        gridschool.make_vec_env("GoToObj", 0)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
@pytest.mark.parametrize("behavior", ["default", "heuristic"])
def test_missing_gpu_is_rejected(behavior):
    with pytest.raises(InputError, match="finds no GPU"):
        run_short_training(f"behavior={behavior}", "device=cuda")
