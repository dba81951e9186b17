import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env as check_gymnasium_env
from helpers import RELEASED
from stable_baselines3 import PPO
from stable_baselines3.common.env_checker import check_env as check_sb3_env
from stable_baselines3.common.vec_env import VecMonitor

import gridschool
from gridschool import InputError
from gridschool.utils.builtin_config import list_options
from gridschool.worlds import BACKENDS
from gridschool.worlds.base import LEFT, RIGHT

SENSORS = list_options("sensor")


# The sensor is independent of the backend and of the action type, so these rows cover every pair of values.
@pytest.mark.parametrize(
    ("sensor", "actions", "world"),
    [
        ("map", "discrete", "minigrid"),
        ("map", "continuous", "envpool"),
        ("view", "discrete", "envpool"),
        ("view", "continuous", "minigrid"),
        ("routes", "discrete", "minigrid"),
        ("routes", "continuous", "envpool"),
        ("bare", "discrete", "envpool"),
        ("bare", "continuous", "minigrid"),
    ],
)
def test_env_passes_gymnasium_and_sb3_checkers(sensor, actions, world):
    env = gridschool.make_env("PickupLoc", sensor=sensor, actions=actions, world=world)
    check_gymnasium_env(env, skip_render_check=True)
    check_sb3_env(env)


@pytest.mark.parametrize("sensor", SENSORS)
def test_observation_space_is_independent_of_level_actions_and_backend(sensor):
    env = gridschool.make_env("PickupLoc", sensor=sensor, actions="continuous", world="envpool")
    assert env.observation_space == gridschool.make_env("BossLevel", sensor=sensor).observation_space


def test_step_returns_level_info():
    env = gridschool.make_env("stateful_levels:Adjustable-v0", max_steps=2)
    env.reset(seed=0)
    *_, info = env.step(LEFT)
    assert info == {"difficulty": 1}
    *_, info = env.step(LEFT)
    assert info == {"difficulty": 1, "is_success": False}


def test_sb3_ppo_trains_on_vec_env():
    env = VecMonitor(gridschool.make_vec_env("GoToObj", 4, max_steps=8))
    learner = PPO("MlpPolicy", env, n_steps=16, n_epochs=1).learn(64)
    assert max(episode["l"] for episode in learner.ep_info_buffer) == 8


@pytest.mark.parametrize("world", BACKENDS)
def test_terminal_observation_is_computed_before_sensor_reset(world):
    env = gridschool.make_vec_env("UnlockLocal", 3, max_steps=5, world=world, seed=1)
    history = [env.reset()]
    initial_observations = history[0].copy()
    for _ in range(5):
        observations, _, dones, infos = env.step(np.full(3, LEFT))
        history.append(observations)
    assert dones.all()
    assert np.array_equal(history[0], initial_observations)
    for row, info in enumerate(infos):
        assert info["TimeLimit.truncated"]
        terminal_fields = env.layout.split(info["terminal_observation"])
        first_step_fields = env.layout.split(history[1][row])
        reset_fields = env.layout.split(observations[row])
        # `situation` starts with the one-hot previous action, and channel 0 of `terrain` marks unseen cells.
        assert terminal_fields["situation"][LEFT] == 1
        assert terminal_fields["terrain"][:, 0].sum() <= first_step_fields["terrain"][:, 0].sum()
        assert not reset_fields["situation"][:7].any()


def test_model_does_not_change_action_space():
    model_directory = RELEASED / "0.1.0-tqc-map"
    with pytest.raises(InputError, match='actions="continuous"'):
        gridschool.make_env("GoToObj", model=model_directory)
    assert gridschool.make_env("GoToObj", model=model_directory, actions="continuous").action_space.shape == (7,)


def test_rendered_frames_match_minigrid():
    actual_env = gym.wrappers.RenderCollection(gridschool.make_env("GoToObj"))
    expected_env = gym.make("BabyAI-GoToObj-v0", render_mode="rgb_array_list")
    for env in (actual_env, expected_env):
        env.reset(seed=3)
        env.step(RIGHT)
    assert np.array_equal(actual_env.render(), expected_env.render())


def test_vec_env_renders_tiled_frames():
    env = gridschool.make_vec_env("GoToObj", 4, render_mode="rgb_array")
    env.reset()
    assert env.render().shape == (512, 512, 3)


def test_render_rejects_envpool():
    with pytest.raises(InputError, match='world="minigrid"'):
        gridschool.make_env("GoToObj", world="envpool").render()
