"""Every stored config of a run has the resolved values, and identifies the run's inputs by content."""

import json
import shutil
from pathlib import Path

import pytest
import yaml
from helpers import (
    BOT_OVERRIDES,
    ONE_UPDATE_OVERRIDES,
    RELEASED,
    have_equal_weights,
    list_job_directories,
    load_request,
    load_result,
    read_csv,
    read_wandb,
)

import gridschool
from gridschool.config.resources import probe_hardware

pytestmark = pytest.mark.usefixtures("skip_figures")

# Leaves n_envs, n_steps and batch_size to be derived.
DERIVED_PPO = ["algorithm=ppo", "train.total_steps=128", "eval.episodes=1", "curriculum.episodes_per_eval=1"]
INFERENCE = ["behavior=inference", "level=GoToObj", "eval.episodes=2", "wandb.mode=disabled"]
SMALL_NETWORK = [*ONE_UPDATE_OVERRIDES, "algorithm.net_arch=[8]", "algorithm.features_dim=8"]


@pytest.fixture(scope="module")
def model_runs(tmp_path_factory):
    """Train two models that differ only in their weights, and return their run directories."""
    directory = tmp_path_factory.mktemp("models")
    return [
        gridschool.run([*SMALL_NETWORK, f"seed={seed}", f"hydra.run.dir={directory}/{seed}"])["run_dir"]
        for seed in (1, 2)
    ]


def count_seeds_by_setting(cli, directory):
    assert cli("report", directory).returncode == 0
    return [int(row["seeds"]) for row in read_csv(Path(directory, "summary.csv"))]


def test_every_stored_config_has_the_resolved_values_and_reproduces_the_run(cli):
    printed_config = yaml.safe_load(cli(*DERIVED_PPO, "--cfg", "job").stdout)
    assert printed_config["algorithm"]["n_steps"] == 4
    assert printed_config["algorithm"]["gamma"] == 0.9

    assert cli(*DERIVED_PPO, "hydra.run.dir=runs/envs${train.n_envs}").returncode == 0
    request = load_request("runs/envs8")
    assert request["settings"] == printed_config
    assert yaml.safe_load(Path("runs/envs8/.hydra/config.yaml").read_text()) == printed_config
    assert read_wandb("runs/envs8", "summary")["config"]["algorithm"] == printed_config["algorithm"]
    assert set(request["derived_keys"]) == {
        *(f"algorithm.{name}" for name in ("n_steps", "batch_size", "ent_coef", "gamma", "precision")),
        *(
            f"algorithm.{name}"
            for name in ("gae_lambda", "vf_coef", "greedy_share", "encoder", "features_dim", "net_arch")
        ),
        "max_batched_runs",
        "train.n_envs",
        "train.step_caps",
        "eval.every_steps",
        "behavior.action_masks",
        "world.name",
    }

    assert cli("--config-path", "runs/envs8/.hydra", "wandb.mode=disabled", "hydra.run.dir=runs/replay").returncode == 0
    assert have_equal_weights("runs/envs8", "runs/replay")
    assert "Varying: no key but the seed and the level" in cli("report", "runs").stdout


def test_report_lists_the_derived_values_that_a_swept_key_changes(cli):
    cli(
        "-m",
        *DERIVED_PPO,
        "train.total_steps=288",
        "wandb.mode=disabled",
        "level.max_steps=64,128",
        # With all derived keys, the table would wrap.
        *("algorithm.gae_lambda=0.8", "algorithm.vf_coef=2", "algorithm.greedy_share=0"),
        "hydra.sweep.dir=s",
    )
    lines = [" ".join(line.split()) for line in cli("report", "s").stdout.splitlines()]
    assert "Varying: level.max_steps." in lines[0]
    title_index = lines.index("Derived values that differ")
    assert lines[title_index + 1] == (
        "setting trained on algorithm.gamma algorithm.features_dim algorithm.batch_size algorithm.n_steps "
        "algorithm.ent_coef eval.every_steps"
    )
    assert lines[title_index + 3 : title_index + 5] == [
        "max_steps=64 GoToRedBall 0.9 64 8 4 0.06 8192",
        "max_steps=128 GoToRedBall 0.95 128 32 16 0.01 16384",
    ]


def test_swept_names_that_are_equal_as_numbers_are_two_jobs(cli):
    cli("-m", "behavior.name=1.10,1.1", *BOT_OVERRIDES, "hydra.sweep.dir=s")
    assert [load_result(job)["behavior"] for job in list_job_directories("s")] == ["1.10?team=0", "1.1?team=0"]


def test_hardware_keys_are_resolved_again_on_resume(cli):
    cli(*ONE_UPDATE_OVERRIDES, "device=auto", "hydra.run.dir=run")
    request = load_request("run")
    request["settings"]["device"] = "cuda"
    Path("run/run.json").write_text(json.dumps(request))
    assert cli("resume", "run", "train.total_steps=64").returncode == 0
    assert load_request("run")["settings"]["device"] == ("cuda" if probe_hardware(look_for_gpu=True).has_gpu else "cpu")
    assert cli("resume", "run", "train.total_steps=96", "device=cpu").returncode == 0
    assert "device" not in load_request("run")["derived_keys"]


@pytest.mark.parametrize(
    ("key", "overrides", "expected_seed_counts"),
    [
        # Two evaluations of one model are one sample.
        ("behavior.model", INFERENCE, [1, 1]),
        ("train.teacher", SMALL_NETWORK, [2, 1]),
        ("train.init_from", SMALL_NETWORK, [2, 1]),
    ],
    ids=["model", "teacher", "init_from"],
)
def test_model_is_identified_by_content(cli, model_runs, key, overrides, expected_seed_counts):
    first_model, second_model = model_runs
    for seed, (source, path) in enumerate([(first_model, "x"), (second_model, "x"), (first_model, "y")]):
        shutil.copytree(source, path, dirs_exist_ok=True)
        assert cli(*overrides, f"{key}={path}", f"seed={seed}", f"hydra.run.dir=runs/{seed}").returncode == 0
    assert count_seeds_by_setting(cli, "runs") == expected_seed_counts
    digests = [load_request(f"runs/{seed}")["setting_digest"] for seed in range(3)]
    assert digests[0] == digests[2]
    assert digests[0] != digests[1]


def test_queued_job_rejects_a_model_that_has_changed(cli, rejection):
    shutil.copytree(RELEASED / "0.8.0/sweep/0_GoToObj_learning_rate-0.001", "x")
    cli(*INFERENCE, "behavior.model=x", "hydra.run.dir=run")
    Path("run/result.json").unlink()
    shutil.copytree(RELEASED / "0.8.0/sweep/1_GoToObj_learning_rate-0.003", "x", dirs_exist_ok=True)
    assert "has changed since the run was created" in rejection("resume", "run")


def test_dataset_is_identified_by_content(cli):
    record = ["record", "bot", "--level", "GoToObj", "--episodes", 3, "--workers", 1, "--out", "demos"]
    imitation = [
        "algorithm=imitation",
        "train.teacher=demos",
        "level=GoToObj",
        "train.n_envs=8",
        "train.total_steps=600",
    ]
    imitation += ["eval.episodes=1", "curriculum.episodes_per_eval=1", "wandb.mode=disabled"]
    for seed, dataset_seed in enumerate([0, 1, 0]):
        shutil.rmtree("demos", ignore_errors=True)
        cli(*record, "--seed", dataset_seed)
        assert cli(*imitation, f"seed={seed}", f"hydra.run.dir=runs/{seed}").returncode == 0
    assert count_seeds_by_setting(cli, "runs") == [2, 1]


def test_mask_reductions_are_reported_unless_masks_are_disabled(cli):
    random_policy = [*BOT_OVERRIDES, "behavior.heuristic=random", "level=unusual_levels:StepPenalty-v0"]
    output = cli(*random_policy, "hydra.run.dir=auto").stdout
    (message,) = load_result("auto")["mask_reductions"]
    assert "has a custom step method" in message
    assert message in output
    cli(*random_policy, "behavior.action_masks=false", "hydra.run.dir=disabled")
    assert load_result("disabled")["mask_reductions"] == []


def test_bot_exceptions_are_counted_in_the_run_and_the_report(cli):
    message = "raised an exception in 4 of 4 episodes"
    assert (
        message
        in cli(*BOT_OVERRIDES, "eval.episodes=4", "level=KeyInBox", "level.max_steps=60", "hydra.run.dir=run").stdout
    )
    assert message in cli("report", "run").stdout


def test_inference_overrides_that_change_behavior_are_separate_settings(cli):
    model = f"behavior.model={RELEASED / '0.8.0/taught'}"
    # The model was trained with behavior.stack=1, so the first two runs are the same setting.
    variants = [
        "",
        "behavior.stack=1",
        "behavior.action_masks=false",
        "behavior.decision_period=2",
        "level.max_steps=9",
    ]
    for index, overrides in enumerate(variants):
        assert cli(*INFERENCE, model, *overrides.split(), f"hydra.run.dir=runs/{index}").returncode == 0
    assert count_seeds_by_setting(cli, "runs") == [1, 1, 1, 1]


def test_replay_on_one_level_joins_the_setting_of_a_multi_level_sweep(cli):
    cli(
        "-m", *DERIVED_PPO, "train.total_steps=288", "wandb.mode=disabled", "level=GoToObj,GoTo", "hydra.sweep.dir=runs"
    )
    assert cli("--config-path", "runs/1_GoTo/.hydra", "seed=1", "hydra.run.dir=runs/replay").returncode == 0
    assert count_seeds_by_setting(cli, "runs") == [1, 2]
