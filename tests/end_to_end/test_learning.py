"""Checks that training improves the policy, each time on a small task that an untrained policy fails."""

import pytest
from helpers import load_metrics, run_short_training
from tiny_runs import assert_learns_empty_room, assert_same_evaluation, run_inference

import gridschool
from gridschool.agents.loading import load_model
from gridschool.evaluation.evaluator import Evaluator
from gridschool.evaluation.return_calibration import collect_calibration_data

SMALL_NETWORK_OVERRIDES = ["algorithm.features_dim=32", "algorithm.net_arch=[32]"]


def run_small_ppo(*overrides):
    return gridschool.run(
        [
            "algorithm=ppo",
            *SMALL_NETWORK_OVERRIDES,
            "curriculum.episodes_per_eval=20",
            "eval.confirm_episodes=20",
            "eval.episodes=20",
            "wandb.mode=disabled",
            "hydra.run.dir=run",
            *overrides,
        ]
    )


def test_ppo_entropy_stays_high_until_the_first_reward():
    run_small_ppo(
        "level=LockedRoom",
        "level.max_steps=20",
        "world=envpool",
        "algorithm.n_steps=4",
        "algorithm.batch_size=64",
        "algorithm.learning_rate=0.02",
        "train.n_envs=32",
        "train.total_steps=2048",
        "curriculum.episodes_per_eval=1",
        "eval.every_steps=512",
        "eval.episodes=1",
    )
    # Following the noise in normalized advantages would bring the entropy from 1 to about 0.7.
    assert min(-row["train/entropy_loss"] for row in load_metrics("run")[:-1]) > 0.9


def test_ppo_learns_a_level_that_needs_the_done_action():
    result = run_small_ppo(
        "level=custom",
        "level.gym_id=minigrid-gotodoor-5x5-v0",
        "level.max_steps=16",
        "sensor=routes",
        "world=envpool",
        "algorithm.batch_size=128",
        "algorithm.learning_rate=0.006",
        "train.n_envs=64",
        "train.total_steps=2e4",
        "train.target_success=0.9",
        "eval.every_steps=1024",
    )
    (scores,) = result["levels"].values()
    assert scores["gym_id"] == "MiniGrid-GoToDoor-5x5-v0"
    assert scores["success_rate"] >= 0.8


def test_default_tqc_solves_the_default_level():
    result = gridschool.run(
        "algorithm=tqc world=envpool train.target_success=0.95 eval.confirm_episodes=100 eval.episodes=100 "
        "wandb.mode=disabled"
    )
    assert result["levels"]["GoToRedBall"]["success_rate"] >= 0.9


@pytest.mark.parametrize("algorithm", ["tqc_discrete", "sac"])
def test_off_policy_algorithm_learns(algorithm):
    assert_learns_empty_room(f"algorithm={algorithm}")


def test_default_ppo_solves_door_key_on_a_short_budget():
    result = gridschool.run(
        "algorithm=ppo level=DoorKey-5x5 world=envpool train.total_steps=2e4 eval.episodes=20 wandb.mode=disabled"
    )
    assert result["levels"]["MiniGrid-DoorKey-5x5-v0"]["mean_return"] > 0.9
    # Derived from the level's native time limit of 250 steps.
    assert result["gamma"] == pytest.approx(0.9744)


def test_ppo_completes_the_stages_of_a_curriculum_in_order():
    result = run_small_ppo(
        "curriculum=single_room",
        "curriculum.max_steps=24",
        "curriculum.advance_threshold=0.7",
        "world=envpool",
        "train.total_steps=1e5",
        "train.target_success=0.8",
        "eval.every_steps=4096",
    )
    assert result["stages_cleared"] == 3
    assert list(result["levels"]) == ["GoToRedBall", "GoToObj", "GoToLocal", "PickupLoc"]
    assert min(scores["success_rate"] for scores in result["levels"].values()) >= 0.75
    stages = [row["curriculum/stage"] for row in load_metrics("run")[:-1]]
    assert stages == sorted(stages)
    assert set(stages) == {1, 2, 3}


@pytest.mark.parametrize("algorithm", ["tqc", "tqc_discrete"])
def test_critics_predict_a_known_return_distribution(algorithm):
    run_short_training(
        f"algorithm={algorithm}",
        *SMALL_NETWORK_OVERRIDES,
        "algorithm.gamma=0.9",
        "level=custom",
        "level.gym_id=unusual_levels:RandomReward-v0",
        "train.total_steps=4096",
        "curriculum.episodes_per_eval=1000",
        "hydra.run.dir=run",
    )
    # The third step has a reward of 1 with probability 0.25.
    discount = 0.9**2
    last_validation = load_metrics("run")[-2]
    assert last_validation["critics/predicted_return"] == pytest.approx(discount * 0.25, abs=0.03)
    assert last_validation["critics/realised_return"] == pytest.approx(discount * 0.25, abs=0.03)
    assert last_validation["critics/quantile_spread"] == pytest.approx(discount * (0.25 * 0.75) ** 0.5, abs=0.03)

    # The distribution that `play` draws in its panel, at the second step.
    model = load_model("run", trust=["unusual_levels"])
    levels = model.metadata.levels
    evaluator = Evaluator("minigrid", gridschool.make_agent(levels, model="run").behavior)
    (calibration,) = collect_calibration_data(evaluator, model, levels, 400, 3, gamma=1)
    predicted_returns = calibration.predict_returns(1, calibration.scores[:, calibration.steps == 1])
    assert set(predicted_returns.flat) == {0, 1}
    assert predicted_returns.mean() == pytest.approx(0.25, abs=0.05)


@pytest.mark.parametrize(
    ("level_name", "total_steps", "success_rate", "stopped_by", "report_text"),
    [
        ("StepPenalty", 16384, 1, "train.target_success", " 100.0% "),
        ("MovesOnly", 16384, 1, "train.target_success", " 100.0% "),
        ("SurvivalReward", 128, 0, "train.total_steps", " 0.0% "),
        ("EndsOnPickup", 128, None, "train.total_steps", "only the return is given"),
    ],
)
def test_validation_evaluation_and_report_agree_on_success(
    level_name, total_steps, success_rate, stopped_by, report_text, cli
):
    result = run_small_ppo(
        "level=custom",
        f"level.gym_id=unusual_levels:{level_name}-v0",
        "level.max_steps=6",
        "algorithm.n_steps=4",
        "algorithm.batch_size=64",
        "algorithm.learning_rate=0.01",
        "train.n_envs=16",
        f"train.total_steps={total_steps}",
        "curriculum.episodes_per_eval=4",
        "eval.every_steps=256",
        "eval.confirm_episodes=8",
        "eval.episodes=4",
    )
    (scores,) = result["levels"].values()
    assert scores["success_rate"] == success_rate
    assert result["stopped_by"] == stopped_by
    assert load_metrics("run")[-2].get("validation/success_rate") == success_rate
    assert report_text in cli("report", "run").stdout


def test_exploration_bonus_solves_a_sparse_reward_level(cli):
    result = run_small_ppo(
        "level=MultiRoom-N4-S5",
        "sensor=routes",
        "bonus=explore",
        "algorithm.n_steps=16",
        "algorithm.batch_size=256",
        "algorithm.learning_rate=0.01",
        "train.n_envs=64",
        "train.total_steps=16384",
        "train.target_success=0.8",
        "curriculum.episodes_per_eval=10",
        "eval.every_steps=4096",
        "eval.episodes=10",
    )
    (scores,) = result["levels"].values()
    assert scores["success_rate"] >= 0.8
    assert result["bonus"] == "explore"
    assert result["step_caps"] == "native"
    assert "sensor routes, masks on, bonus explore" in cli("report", "run").stdout
    # Inference has no bonus, so equal returns show that the scores exclude it.
    assert_same_evaluation(run_inference("run", "eval.episodes=10"), result)
