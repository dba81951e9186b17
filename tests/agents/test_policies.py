from dataclasses import replace

import numpy as np
import pytest
from custom_components import HybridActuator
from helpers import RELEASED

import gridschool
from gridschool import InputError, get_level
from gridschool.agents.agent import Agent
from gridschool.agents.behavior import BehaviorParameters
from gridschool.agents.loading import load_model
from gridschool.agents.policies import HeuristicPolicy, InferencePolicy, RemotePolicy
from gridschool.worlds import make_backend


@pytest.fixture(scope="module")
def model():
    return load_model(RELEASED / "0.3.0-ppo-map")


@pytest.fixture(scope="module")
def world():
    return make_backend("minigrid", [get_level("GoToLocal")], 1)


@pytest.mark.parametrize(
    ("behavior_type", "trainer_connected", "has_model", "expected_class"),
    [
        ("heuristic_only", True, True, HeuristicPolicy),
        ("heuristic_only", True, False, HeuristicPolicy),
        ("heuristic_only", False, True, HeuristicPolicy),
        ("heuristic_only", False, False, HeuristicPolicy),
        ("inference_only", True, True, InferencePolicy),
        ("inference_only", False, True, InferencePolicy),
        ("default", True, True, RemotePolicy),
        ("default", True, False, RemotePolicy),
        ("default", False, True, InferencePolicy),
        ("default", False, False, HeuristicPolicy),
    ],
)
def test_policy_selection(model, world, behavior_type, trainer_connected, has_model, expected_class):
    behavior = BehaviorParameters(model.metadata.brain, behavior_type, model if has_model else None)
    agent = Agent(world, behavior, trainer_connected=trainer_connected)
    assert type(agent.policy) is expected_class
    assert behavior.is_in_heuristic_mode(trainer_connected) == (expected_class is HeuristicPolicy)


@pytest.mark.parametrize("trainer_connected", [True, False])
def test_inference_only_requires_model(model, world, trainer_connected):
    behavior = BehaviorParameters(model.metadata.brain, "inference_only")
    with pytest.raises(InputError, match=r"behavior\.model=.* or change the behavior"):
        Agent(world, behavior, trainer_connected=trainer_connected)


def test_fully_qualified_name_includes_team_id():
    behavior = replace(gridschool.make_env("GoToLocal").agent.behavior, name="Student", team_id=3)
    assert behavior.fully_qualified_name == "Student?team=3"


def test_remote_policy_requires_actions_before_each_step():
    env = gridschool.make_env("GoToLocal")
    env.reset(seed=0)
    env.step(0)
    with pytest.raises(RuntimeError, match="No actions are pending"):
        env.agent.step()


def test_heuristic_buffer_is_cleared_before_each_decision():
    agent = gridschool.make_agent("GoTo", child_actuators=[HybridActuator])
    agent.reset()
    for _ in range(3):
        agent.step()
        continuous_actions, discrete_actions = agent.body.receivers[-1].last
        assert continuous_actions == [[1, 1]]
        assert discrete_actions == [[0]]


def test_random_heuristic_selects_only_unmasked_actions():
    agent_count = 20
    agent = gridschool.make_agent("PutNextLocal", agent_count, heuristic="random", actuators="split")
    agent.reset()
    for _ in range(30):
        is_masked = agent.body.controls.forbidden.copy()
        agent.step()
        assert not is_masked[np.arange(agent_count), agent.body.controls.actions].any()
