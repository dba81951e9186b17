from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from helpers import ROW, build_run_spec, to_percepts

import gridschool
from gridschool.agents.behavior import get_default_behavior
from gridschool.agents.loading import load_model
from gridschool.babyai.pretraining import collect_mission_dataset
from gridschool.babyai.routes.sensor import RoutesSensor
from gridschool.sensors.tokenizer import encode_words
from gridschool.training.teachers import BotTeacher, ModelTeacher
from gridschool.worlds.base import LEFT, PICKUP

DELAYED_MISSION_LEVEL = "stateful_levels:DelayedMission-v0"
IMMEDIATE_MISSION_LEVEL = "stateful_levels:ImmediateMission-v0"
N_ENVS = 6
LEFT_ACTIONS = np.full(N_ENVS, LEFT)


@pytest.mark.parametrize("sensor", ["bare", "view", "map", "routes"])
def test_changed_mission_is_encoded_like_an_initial_mission(sensor):
    delayed_env = gridschool.make_vec_env(DELAYED_MISSION_LEVEL, N_ENVS, seed=0, sensor=sensor)
    immediate_env = gridschool.make_vec_env(IMMEDIATE_MISSION_LEVEL, N_ENVS, seed=0, sensor=sensor)
    assert not np.array_equal(delayed_env.reset(), immediate_env.reset())
    for _ in range(3):
        np.testing.assert_equal(delayed_env.step(LEFT_ACTIONS)[0], immediate_env.step(LEFT_ACTIONS)[0])


def test_teacher_sensors_encode_a_changed_mission(stored_run):
    model = load_model(stored_run["run_dir"])

    def get_teacher_observations(level):
        env = gridschool.make_vec_env(level, N_ENVS, seed=0, sensor="bare")
        sensor_config = env.agent.behavior.brain.sensor
        behavior = get_default_behavior().build_parameters(sensor_config, "discrete", env.agent.world.levels, model)
        teacher = ModelTeacher(env.agent, behavior, provides_features=False)
        env.reset()
        env.step(LEFT_ACTIONS)
        return teacher.body.observe()

    expected = get_teacher_observations(IMMEDIATE_MISSION_LEVEL)
    np.testing.assert_equal(get_teacher_observations(DELAYED_MISSION_LEVEL), expected)


def test_loaded_policy_solves_a_changed_mission(stored_run):
    policy = gridschool.load(stored_run["run_dir"], greedy=True)
    env = gym.make("BabyAI-GoToLocal-v0")
    success_count = 0
    for seed in range(20):
        policy.reset()
        action = policy.act(env.reset(seed=seed)[0] | {"mission": "wait"})
        for _ in range(20):
            observation, reward, terminated, *_ = env.step(action)
            if terminated:
                success_count += reward > 0
                break
            action = policy.act(observation)
    assert success_count >= 18


def test_action_before_a_mission_change_completes_no_clause():
    env = gym.make(IMMEDIATE_MISSION_LEVEL, disable_env_checker=True)
    sensor = RoutesSensor(1, 4)
    sensor.reset(ROW, to_percepts(env.reset(seed=0)[0]))
    percepts = replace(to_percepts(env.step(LEFT)[0]), missions=["go to the green ball, then go to the yellow key"])
    sensor.update(ROW, percepts, np.array([LEFT], np.int32))
    assert sensor.progress["n_clauses"].item() == 2
    assert sensor.get_active_clauses().item() == 0


def test_bot_replans_for_a_new_instruction():
    env = gridschool.make_vec_env("stateful_levels:SecondMission-v0", 1, seed=0, sensor="view")
    teacher = BotTeacher(env.agent, env.agent.world)
    env.reset()
    for _ in range(20):
        actions = teacher.get_targets()["action_probs"].argmax(1)
        _, _, (done,), (info,) = env.step(actions)
        if done:
            break
    assert actions.item() == PICKUP
    assert info["is_success"]


def test_pretraining_dataset_includes_changed_missions():
    levels = build_run_spec(f"level={DELAYED_MISSION_LEVEL}").levels
    tokens, _ = collect_mission_dataset(levels, "minigrid", 0, 72)
    assert list(encode_words("pick up the green ball", tokens.shape[1])) in tokens.tolist()
