import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import RELEASED
from minigrid import wrappers

import gridschool
from gridschool import InputError
from gridschool.agents.transition_check import is_valid_transition

MODEL_DIRECTORY = RELEASED / "0.1.0-tqc-map"


@pytest.fixture(scope="module")
def runner():
    return gridschool.load(MODEL_DIRECTORY)


def run_episode(runner, env, seed, max_steps):
    """Return the episode's last reward."""
    observation, _ = env.reset(seed=seed)
    runner.reset()
    for _ in range(max_steps):
        action = runner.act(observation)
        assert type(action) is int
        observation, reward, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            break
    return reward


def test_success_rate_on_unwrapped_env_matches_stored_result(stored_run):
    runner = gridschool.load(stored_run["run_dir"], seed=0)
    env = gym.make("BabyAI-GoToLocal-v0")
    successes = [run_episode(runner, env, seed, max_steps=64) > 0 for seed in range(100)]
    assert np.mean(successes) == pytest.approx(stored_run["levels"]["GoToLocal"]["success_rate"], abs=0.025)


def test_runner_does_not_advance_global_torch_generator():
    initial_state = torch.get_rng_state()
    run_episode(gridschool.load(MODEL_DIRECTORY, seed=0), gym.make("BabyAI-GoToLocal-v0"), seed=0, max_steps=5)
    assert torch.equal(torch.get_rng_state(), initial_state)


@pytest.mark.parametrize(
    "wrapper_class",
    [
        wrappers.FullyObsWrapper,
        wrappers.SymbolicObsWrapper,
        wrappers.ImgObsWrapper,
        wrappers.RGBImgObsWrapper,
        wrappers.RGBImgPartialObsWrapper,
        wrappers.OneHotPartialObsWrapper,
        wrappers.DictObservationSpaceWrapper,
    ],
)
def test_wrapped_observation_is_rejected(runner, wrapper_class):
    # The grid has the size of the view, so a check of the shape is not sufficient.
    observation, _ = wrapper_class(gym.make("MiniGrid-Empty-5x5-v0", size=7)).reset(seed=0)
    runner.reset()
    with pytest.raises(InputError, match="Remove the observation wrapper"):
        runner.act(observation)


@pytest.mark.parametrize("gym_id", ["BabyAI-GoToRedBallGrey-v0", "MiniGrid-Empty-8x8-v0", "BabyAI-BossLevel-v0"])
def test_missing_reset_is_rejected(gym_id):
    runner = gridschool.load(MODEL_DIRECTORY)
    env = gym.make(gym_id)
    for seed in range(6):
        run_episode(runner, env, seed, max_steps=30)
        observation, _ = env.reset(seed=seed + 100)
        with pytest.raises(InputError, match=r"Call player\.reset"):
            runner.act(observation)


def test_missing_reset_is_accepted_without_strict():
    runner = gridschool.load(MODEL_DIRECTORY, strict=False)
    env = gym.make("BabyAI-GoToRedBallGrey-v0")
    run_episode(runner, env, seed=0, max_steps=30)
    observation, _ = env.reset(seed=100)
    assert runner.act(observation) in range(7)


@pytest.mark.parametrize(
    "gym_id",
    [
        "BabyAI-BossLevel-v0",
        "MiniGrid-Dynamic-Obstacles-6x6-v0",
        "MiniGrid-ObstructedMaze-1Dlhb-v0",
        "MiniGrid-DoorKey-5x5-v0",
    ],
)
def test_transitions_from_minigrid_are_valid(gym_id):
    env = gym.make(gym_id)
    observation, _ = env.reset(seed=0)
    for action in np.random.default_rng(0).choice(env.action_space.n, 1000).tolist():
        next_observation, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            observation, _ = env.reset()
            continue
        assert is_valid_transition(
            observation["image"],
            observation["direction"],
            action,
            next_observation["image"],
            next_observation["direction"],
        )
        observation = next_observation
