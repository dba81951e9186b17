import random

import numpy as np
import pytest
from helpers import build_run_spec, run_short_training

import gridschool
from gridschool import InputError, get_level
from gridschool.worlds import make_backend
from gridschool.worlds.base import TOGGLE
from gridschool.worlds.level_probe import get_level_properties

RANDOM_POLICY_OVERRIDES = ["behavior=heuristic", "behavior.heuristic=random"]
LEVELS_BY_SUCCESS_RATE = {
    1: [
        "Cell",
        "StepPenalty",
        "ConstantPenalty",
        "DeclaresPickup",
        "MovesOnly",
        "RemappedToggle",
        "WalkableObjects",
        "StochasticActions",
        "SmallView",
    ],
    0: ["SurvivalReward", "DeclaresFailure", "PositionBonus"],
    None: [
        "EndsOnPickup",
        "TwoGoals",
        "ConditionalGoal",
        "PenalizedGoal",
        "NonTerminalGoal",
        "Survival",
        "Respawning",
        "CarryingReward",
        "IrrelevantGoal",
        "UnusedVerifier",
        "UnsatisfiedVerifier",
    ],
}


def get_gym_id(name):
    return f"unusual_levels:{name}-v0"


def get_level_overrides(name):
    return ["level=custom", f"level.gym_id={get_gym_id(name)}"]


def run_random_policy(name, *overrides):
    """Evaluate a random policy on the level `name` in a full run, and return the level's scores."""
    result = run_short_training(*get_level_overrides(name), *RANDOM_POLICY_OVERRIDES, *overrides)
    (scores,) = result["levels"].values()
    return scores | {"action_masks": result["action_masks"]}


def compute_random_success_rate(name, episode_count=4):
    """Return the success rate of random actions on the backend, or `None` if an episode has undefined success."""
    level = get_level(get_gym_id(name))
    n_actions = get_level_properties(level).n_actions
    backend = make_backend("minigrid", [level], episode_count)
    rng = np.random.default_rng(0)
    rows = np.arange(episode_count)
    successes = np.zeros(episode_count)
    backend.reset(rows, np.zeros_like(rows))
    while len(rows):
        result = backend.step(rows, rng.integers(n_actions, size=episode_count))
        successes += result.success
        rows = rows[~result.ended[rows]]
    return None if np.isnan(successes).any() else successes.mean()


@pytest.mark.parametrize(
    ("name", "expected"), [(name, rate) for rate, names in LEVELS_BY_SUCCESS_RATE.items() for name in names]
)
def test_success_is_inferred_from_events_instead_of_the_return(name, expected):
    assert compute_random_success_rate(name) == expected


def test_verifier_determines_success_under_a_step_penalty():
    result = run_short_training(*get_level_overrides("PenalizedMission"), "behavior=heuristic")
    (scores,) = result["levels"].values()
    assert scores["success_rate"] == 1
    assert scores["mean_return"] == -scores["mean_steps"]


@pytest.mark.parametrize(
    ("gym_id", "expected"),
    [
        ("stateful_levels:SecondMission-v0", 1),
        ("unusual_levels:ImmediateFailure-v0", 0),
        ("unusual_levels:EndlessMissions-v0", None),
    ],
)
def test_last_verifier_determines_success(gym_id, expected):
    (scores,) = run_short_training(f"level={gym_id}", "behavior=heuristic")["levels"].values()
    assert scores["success_rate"] == expected


def test_custom_sensor_accepts_an_unknown_object_code():
    sensor = {"name": "own", "type": "custom_components.ConstantSensor"}
    env = gridschool.make_env(get_gym_id("UnlistedCode"), sensor=sensor)
    env.reset(seed=0)
    env.step(0)
    assert env.agent.world.percepts.views[..., 0].max() == 14


def test_run_with_undefined_success_reports_only_the_return(capsys):
    scores = run_random_policy("EndsOnPickup")
    assert scores["mean_return"] == 2
    assert scores["success_rate"] is None
    assert scores["greedy_success_rate"] is None
    assert scores["efficiency"] is None
    assert 'info["is_success"]' in capsys.readouterr().out


@pytest.mark.parametrize(
    "override",
    [
        "train.reward=success",
        "train.total_steps=null",
        "curriculum.stages=[['unusual_levels:EndsOnPickup-v0'],[GoToObj]]",
    ],
)
def test_keys_that_require_success_are_rejected_if_it_is_undefined(override):
    with pytest.raises(InputError, match="Success is undefined"):
        build_run_spec(*get_level_overrides("EndsOnPickup"), override)


@pytest.mark.parametrize(
    ("name", "expected"), [("StepPenalty", True), ("SurvivalReward", False), ("EndsOnPickup", None)]
)
def test_vec_env_reports_inferred_success(name, expected):
    env = gridschool.make_vec_env(get_gym_id(name), 2, seed=0)
    rng = np.random.default_rng(0)
    env.reset()
    infos = [info for _ in range(400) for info in env.step(rng.integers(7, size=2))[3]]
    assert {info.get("is_success") for info in infos if "terminal_observation" in info} == {expected}


def test_registered_reward_wrapper_applies():
    expected = 3 * run_random_policy("Cell")["mean_return"]
    assert run_random_policy("TripledReward")["mean_return"] == pytest.approx(expected)


def test_registered_time_limit_applies():
    assert run_random_policy("RegisteredTimeLimit")["mean_steps"] == 7


@pytest.mark.parametrize("name", ["IgnoresMaxSteps", "NoMaxStepsArgument", "RegisteredTimeLimit", "Endless"])
def test_reported_time_limit_is_applied(name):
    scores = run_random_policy(name, "level.max_steps=30")
    assert scores["max_steps"] == 30
    assert scores["mean_steps"] == 30


def test_endless_episode_raises_an_error():
    with pytest.raises(InputError, match=r"Set level\.max_steps"):
        run_random_policy("Endless")


@pytest.mark.parametrize(
    ("name", "overrides", "expected"),
    [("Cell", [], True), ("StepPenalty", [], False), ("StepPenalty", ["level.may_change_rules=false"], True)],
)
def test_run_disables_masks_for_custom_rules(name, overrides, expected):
    assert run_random_policy(name, *overrides)["action_masks"] == expected


@pytest.mark.parametrize("action_masks", [True, False])
def test_actions_outside_the_action_space_never_reach_the_level(action_masks):
    env = gridschool.make_env(get_gym_id("MovesOnly"), action_masks=action_masks)
    env.reset(seed=0)
    assert env.action_masks().tolist() == [1, 1, 1, 0, 0, 0, 0]
    # The level asserts that each action is in its action space.
    env.step(TOGGLE)


def test_global_generators_of_level_and_caller_are_isolated():
    results = []
    for seed in (1, 2):
        random.seed(seed)
        np.random.seed(seed)
        results.append(run_random_policy("Unseeded"))
        assert random.random() == random.Random(seed).random()
        assert np.random.random() == np.random.RandomState(seed).random()
    assert results[0] == results[1]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("CustomObjectType", "the object 'sand'"),
        ("UnlistedCode", "the object code 14"),
        ("FlatObservation", "Return the result of MiniGridEnv.gen_obs"),
        ("Pixels", "Remove its observation wrapper"),
        ("CustomColor", "the color 'pink'"),
        ("FourValues", "its step returns 4 values"),
        ("AbsoluteMoves", "does not move the agent as MiniGrid's 'left'"),
        ("FullyObservable", "Remove its observation wrapper"),
        ("EvenView", "agent_view_size % 2 == 1"),
        ("Cel", "Did you mean 'unusual_levels:Cell-v0'?"),
    ],
)
def test_incompatible_level_is_rejected(rejection, name, expected):
    assert expected in rejection(*get_level_overrides(name), *RANDOM_POLICY_OVERRIDES)
