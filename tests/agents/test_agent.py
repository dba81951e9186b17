import numpy as np
import pytest
import torch

import gridschool
from gridschool import InputError
from gridschool.agents.loading import load_model
from gridschool.worlds.base import FORWARD, LEFT, RIGHT

EMPTY_LEVEL = "MiniGrid-Empty-5x5-v0"
# The sensor of the `stored_run` fixture's model.
STORED_SENSOR = {"name": "map", "n_objects": 12, "radius": 7, "terrain_reach": 4, "locate_named": True, "trail": False}


def finish_episodes(agent):
    """Step until each row's current episode has ended, and return the rewards that those episodes collected."""
    returns = np.zeros(agent.world.n_agents)
    is_done = np.zeros(agent.world.n_agents, bool)
    while not is_done.all():
        result = agent.step().outcome
        returns[~is_done] += result.rewards[~is_done]
        is_done |= result.ended
    return returns


def get_step_counts(agent):
    return [agent.world.get_unwrapped_env(row).step_count for row in agent.active_rows]


def test_each_behavior_change_reloads_policy_and_notifies_subscribers(stored_run):
    agent = gridschool.make_agent("GoToLocal", sensor=STORED_SENSOR)
    notifications = []
    agent.subscribe(notifications.append)
    changes = [
        ("model", stored_run["run_dir"]),
        ("inference_device", "cpu"),
        ("behavior_name", "Other"),
        ("behavior_type", "heuristic_only"),
        ("behavior_type", "default"),
        ("model", None),
    ]
    for name, value in changes:
        previous_policy = agent.policy
        setattr(agent, name, value)
        assert agent.policy is not previous_policy
    assert notifications == [False, False, False, True, False, True]
    assert agent.behavior.fully_qualified_name == "Other?team=0"


def test_set_model_with_unchanged_arguments_does_not_reload(stored_run):
    agent = gridschool.make_agent("GoToLocal", sensor=STORED_SENSOR)
    model = load_model(stored_run["run_dir"])
    notifications = []
    agent.subscribe(notifications.append)
    agent.set_model("A", model)
    agent.set_model("A", model)
    agent.set_model("A", stored_run["run_dir"])
    assert len(notifications) == 1
    agent.set_model("B", model)
    assert len(notifications) == 2
    agent.set_model("B", model, "cpu")
    assert len(notifications) == 3


@pytest.mark.parametrize("initial_policy", ["random", "model"])
def test_new_policy_continues_current_episodes(stored_run, initial_policy):
    if initial_policy == "random":
        agent = gridschool.make_agent("GoToLocal", 30, heuristic="random", sensor=STORED_SENSOR)
        next_model = stored_run["run_dir"]
    else:
        agent = gridschool.make_agent("GoToLocal", 30, model=stored_run["run_dir"])
        next_model = None
    agent.reset()
    agent.step()
    step_counts = get_step_counts(agent)
    missions = list(agent.world.percepts.missions)

    agent.model = next_model

    assert get_step_counts(agent) == step_counts
    assert agent.world.percepts.missions == missions
    assert finish_episodes(agent).mean() > 0.85


def test_rejected_change_leaves_agent_unchanged(stored_run):
    agent = gridschool.make_agent("GoToLocal", sensor="view")
    behavior = agent.behavior
    policy = agent.policy
    with pytest.raises(InputError, match=r"behavior\.model.*behavior=heuristic"):
        agent.behavior_type = "inference_only"
    with pytest.raises(InputError, match="Did you mean 'inference_only'"):
        agent.behavior_type = "inference"
    with pytest.raises(InputError, match=r"its sensor\.name is map, and this agent's is view"):
        agent.model = stored_run["run_dir"]
    assert agent.behavior is behavior
    assert agent.policy is policy


def test_env_switches_between_remote_policy_and_bot():
    env = gridschool.make_env("GoToLocal")
    env.reset(seed=1)
    env.agent.behavior_type = "heuristic_only"
    terminated = False
    while not terminated:
        _, _, terminated, truncated, _ = env.step(LEFT)
        assert not truncated

    env.agent.behavior_type = "default"
    env.reset(seed=1)
    for _ in range(20):
        _, _, terminated, _, _ = env.step(LEFT)
        assert not terminated


def test_inference_devices_give_equal_returns(stored_run):
    def compute_returns(device):
        agent = gridschool.make_agent("GoToLocal", 8, model=stored_run["run_dir"], inference_device=device, greedy=True)
        agent.reset()
        return finish_episodes(agent).tolist()

    expected = compute_returns("cpu")
    assert compute_returns("burst") == expected
    if torch.cuda.is_available():
        assert compute_returns("gpu") == expected
    else:
        with pytest.raises(InputError, match="GPU"):
            compute_returns("gpu")


def test_action_repeats_between_decisions():
    env = gridschool.make_env(EMPTY_LEVEL, decision_period=2)
    env.reset(seed=0)
    env.step(FORWARD)
    level_env = env.agent.world.get_unwrapped_env(0)
    assert tuple(level_env.agent_pos) == (3, 1)
    assert level_env.step_count == 2
    assert env.agent.env_steps == 2


def test_rewards_are_summed_over_noop_steps():
    env = gridschool.make_env(EMPTY_LEVEL, decision_period=3, take_actions_between_decisions=False)
    env.reset(seed=0)
    level_env = env.agent.world.get_unwrapped_env(0)
    original_step = level_env.step

    def step_with_bonus(action):
        observation, reward, terminated, truncated, info = original_step(action)
        return observation, reward + 0.01, terminated, truncated, info

    level_env.step = step_with_bonus
    for action in (FORWARD, FORWARD, RIGHT, FORWARD):
        _, reward, terminated, _, _ = env.step(action)
        assert reward == pytest.approx(0.03)
        assert not terminated
    _, reward, terminated, _, _ = env.step(FORWARD)
    assert reward == pytest.approx(1 - 0.9 * 13 / 100 + 0.01)
    assert terminated


def test_infos_are_merged_over_decision_period():
    agent = gridschool.make_agent(EMPTY_LEVEL, 2, heuristic="random", decision_period=2)
    agent.reset()
    level_env = agent.world.get_unwrapped_env(1)
    original_step = level_env.step

    def step_with_info(action):
        *transition, _ = original_step(action)
        return *transition, {"last": level_env.step_count, f"step_{level_env.step_count}": True}

    level_env.step = step_with_info
    assert agent.step().outcome.infos == {1: {"last": 2, "step_1": True, "step_2": True}}


def test_noop_does_not_end_level_that_ends_on_done():
    env = gridschool.make_env("MiniGrid-GoToDoor-5x5-v0", decision_period=2, take_actions_between_decisions=False)
    env.reset(seed=0)
    _, _, terminated, _, _ = env.step(LEFT)
    assert not terminated
