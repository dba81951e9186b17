"""stable-baselines3's callbacks in a run, and their access to the levels."""

from pathlib import Path

import numpy as np
import pytest
from gymnasium.wrappers import RecordVideo
from helpers import ONE_UPDATE_OVERRIDES, SHORT_OFF_POLICY_OVERRIDES, have_equal_weights, load_metrics, read_wandb

import gridschool
from gridschool.algorithms.ppo import Ppo
from gridschool.algorithms.tqc import Tqc
from gridschool.worlds.custom_level_wrapper import CustomLevelWrapper

ADJUSTABLE_LEVEL = "stateful_levels:Adjustable-v0"
RECURRENT_PPO = [*ONE_UPDATE_OVERRIDES, "train.total_steps=96", "memory=gru", "algorithm.overlap=true"]
RUNS = [(Ppo, [*RECURRENT_PPO, "train.teacher=bot"]), (Tqc, [*SHORT_OFF_POLICY_OVERRIDES, "bonus=explore"])]


def format_callbacks(**options_by_class):
    """Return the override for these classes of `stable_baselines3.common.callbacks`."""
    specs = [
        f"{{type:stable_baselines3.common.callbacks.{name},options:{{{options}}}}}"
        for name, options in options_by_class.items()
    ]
    return f"train.callbacks=[{','.join(specs)}]"


@pytest.mark.parametrize(("learner_class", "overrides"), RUNS)
def test_checkpoint_and_eval_callbacks_work_without_changing_the_run(learner_class, overrides):
    callbacks = format_callbacks(
        CheckpointCallback="save_freq:12,save_path:zips",
        EvalCallback="eval_freq:12,n_eval_episodes:2,deterministic:false,best_model_save_path:best,verbose:0",
    )
    run_dir = gridschool.run([*overrides, callbacks])["run_dir"]
    assert have_equal_weights(run_dir, gridschool.run(overrides)["run_dir"])
    assert 1 <= load_metrics(run_dir)[0]["eval/mean_ep_length"] <= 8
    assert Path("best/best_model.zip").is_file()

    model = learner_class.load("zips/rl_model_96_steps.zip")
    stored_weights = gridschool.load(run_dir).model.network.state_dict()
    assert all(tensor.equal(stored_weights[name]) for name, tensor in model.policy.network.state_dict().items())


def test_progress_bar_counts_toward_the_step_budget(capsys):
    gridschool.run([*ONE_UPDATE_OVERRIDES, format_callbacks(ProgressBarCallback="")])
    assert "40/40" in capsys.readouterr().out


WANDB_CALLBACK = "train.callbacks=[{type:wandb.integration.sb3.WandbCallback,options:{model_save_path:zips}}]"


def test_wandb_callback_logs_to_the_run():
    run_dir = gridschool.run([*ONE_UPDATE_OVERRIDES, "wandb.mode=offline", WANDB_CALLBACK])["run_dir"]
    assert read_wandb(run_dir, "summary")["config"]["algo"] == "Ppo"
    assert Ppo.load("zips/model.zip").num_timesteps == 40


def test_wandb_callback_is_rejected_without_wandb(rejection):
    assert "wandb.mode is disabled" in rejection(*ONE_UPDATE_OVERRIDES, WANDB_CALLBACK)


def test_set_attr_reaches_the_level_and_its_info():
    env = gridschool.make_vec_env(ADJUSTABLE_LEVEL, 3, seed=0, max_steps=2)
    env.set_attr("difficulty", 2, indices=[1])
    env.reset()
    assert env.get_attr("difficulty") == [1, 2, 1]
    for _ in range(3):
        assert [info["difficulty"] for info in env.step(np.zeros(3, int))[3]] == [1, 2, 1]


def test_env_method_calls_the_level():
    env = gridschool.make_vec_env(ADJUSTABLE_LEVEL, 2, seed=0)
    env.reset()
    assert env.env_method("in_view", 2, 1, indices=1) == [True]
    assert not env.has_attr("missing_attribute")
    assert env.env_is_wrapped(RecordVideo) == [False, False]
    assert env.env_is_wrapped(CustomLevelWrapper) == [True, True]


def test_level_attributes_are_rejected_on_envpool():
    env = gridschool.make_vec_env("GoToObj", 2, world="envpool")
    with pytest.raises(AttributeError, match="world=minigrid"):
        env.set_attr("difficulty", 2)
