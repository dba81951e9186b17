"""Custom bonuses, level choosers and callbacks."""

import json
from pathlib import Path

import pytest
from helpers import (
    EXAMPLES,
    SHORT_RUN_OVERRIDES,
    have_equal_weights,
    load_metrics,
    read_wandb,
    resume_run,
    simulate_killed_run,
)

import gridschool
from gridschool.utils.errors import RunError

ENV_COUNT = 8
MAX_EPISODE_STEPS = 12
BASE_OVERRIDES = [
    *SHORT_RUN_OVERRIDES,
    "algorithm=ppo",
    "algorithm.n_steps=16",
    "algorithm.batch_size=128",
    f"train.n_envs={ENV_COUNT}",
    "train.total_steps=1024",
    f"curriculum.max_steps={MAX_EPISODE_STEPS}",
    "eval.every_steps=256",
    "checkpoint.every_steps=640",
    "hydra.run.dir=run",
]


def run_training(*overrides):
    return gridschool.run([*BASE_OVERRIDES, *overrides], config_dir=EXAMPLES)


def load_rows_without_timings(run_directory, file_name):
    rows = map(json.loads, Path(run_directory, file_name).read_text().splitlines())
    return [{key: value for key, value in row.items() if "second" not in key} for row in rows]


def test_resumed_run_with_hooks_matches_uninterrupted_run():
    run_training("bonus=rnd", "curriculum=progress", "experiment=counted")
    resumed_directory = simulate_killed_run("run")
    resume_run(resumed_directory, "trust=[rnd,learning_progress,action_counts]")
    assert have_equal_weights("run", resumed_directory)
    for file_name in ("metrics.jsonl", "rollouts.jsonl"):
        assert load_rows_without_timings(resumed_directory, file_name) == load_rows_without_timings("run", file_name)


def test_hook_metrics_are_logged_to_files_and_wandb():
    run_training("bonus=rnd", "curriculum=progress", "experiment=counted", "wandb.mode=offline")
    validations = load_metrics("run")[:-1]
    for row in validations:
        assert 0 < row["actions/forward_share"] < 1
        assert row["bonus/error"] > 0
    rollouts = load_rows_without_timings("run", "rollouts.jsonl")
    assert [row["env_steps"] for row in rollouts] == list(range(128, 1025, 128))

    summary = read_wandb("run", "summary")["summary"]
    assert summary["actions/forward_share"] == validations[-1]["actions/forward_share"]
    assert summary["rollout/ep_len_mean"] == pytest.approx(rollouts[-1]["rollout/ep_len_mean"])
    (episode_table,) = Path("run").glob("wandb/offline-run-*/files/media/table/*.json")
    assert len(json.loads(episode_table.read_text())["data"]) == 16


def test_rollout_statistics_use_the_unshaped_reward():
    result = run_training("bonus=step_cost", "bonus.options.cost=5", "level=GoToObj")
    previous_episode_count = 0
    logged_steps = 0
    for row in load_rows_without_timings("run", "rollouts.jsonl"):
        # MiniGrid's reward for success is between 0.1 and 1.
        assert 0.1 * row["rollout/success_rate"] - 1e-6 <= row["rollout/ep_rew_mean"] <= row["rollout/success_rate"]
        logged_steps += row["rollout/ep_len_mean"] * (row["episodes"] - previous_episode_count)
        previous_episode_count = row["episodes"]
    unfinished_episode_steps = result["env_steps"] - round(logged_steps)
    assert 0 <= unfinished_episode_steps < ENV_COUNT * MAX_EPISODE_STEPS
    # The critic does learn from the shaped reward.
    assert load_metrics("run")[0]["train/value_loss"] > 25


def test_level_chooser_sets_the_sampling_weights():
    run_training(
        "curriculum.stages=[[GoToObj,PickupLoc]]",
        "curriculum.type=custom_components.LastLevelChooser",
        "train.callbacks=custom_components.LoggingCallback",
    )
    # The chooser is first called at the first validation.
    validations = load_metrics("run")[1:-1]
    assert [row["curriculum/GoToObj/share"] for row in validations] == [0, 0, 0]
    assert [row["custom/first_level_fraction"] for row in validations] == [0, 0, 0]


def test_callback_stops_training():
    result = run_training("train.callbacks=[{type:custom_components.LoggingCallback,options:{stop_at:400}}]")
    assert result["stopped_by"] == "train.callbacks"
    assert result["env_steps"] == 400
    assert result["status"] == "finished"
    # The callback's calls to `logger.dump` lose no metrics.
    assert load_metrics("run")[0].keys() >= {"train/value_loss", "custom/first_level_fraction"}


def test_invalid_shaped_reward_error_names_the_bonus():
    with pytest.raises(RunError, match=r"MissingReturnBonus\.shape must return 8 finite numbers.* None"):
        run_training("bonus=custom", "bonus.type=custom_components.MissingReturnBonus")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("curriculum.type=custom_components.LastLevelChooser", "none to choose"),
        ("curriculum=single_room curriculum.type=custom_components.LoggingCallback", "subclass of LevelChooser"),
        ("curriculum=single_room +curriculum.options.floor=1", "no curriculum.type"),
        (
            "train.callbacks=[{type:custom_components.LoggingCallback,options:{stop:1}}]",
            "cannot be built with the options",
        ),
        ("bonus=custom bonus.type=gridschool.training.bonus.Bonus", "neither `reward` nor `shape`"),
    ],
)
def test_invalid_hook_is_rejected(rejection, overrides, message):
    assert message in rejection(*overrides.split())
