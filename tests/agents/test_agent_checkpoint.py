from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
from custom_components import ChildBody, ConstantSensor

import gridschool
from gridschool.agents.checkpoint import get_agent_state, restore_agent
from gridschool.storage.checkpoint_codec import decode_state, encode_state
from gridschool.storage.migrations.agent_state import upgrade_agent_state

ENV_COUNT = 3
FALLBACK_SEED = 1000


def make_env(world="minigrid"):
    return gridschool.make_vec_env(
        "GoToObj",
        ENV_COUNT,
        world=world,
        seed=0,
        max_steps=6,
        body=ChildBody,
        observables="examine_all",
        child_sensors=[ConstantSensor],
        stack=2,
    )


def sample_actions(step_count, seed):
    return np.random.default_rng(seed).integers(3, size=(step_count, ENV_COUNT))


def run_and_save(env):
    env.reset()
    for actions in sample_actions(9, seed=0):
        env.step(actions)
    return decode_state(encode_state(get_agent_state(env.agent)), Path("state"))


def test_restored_agent_matches_uninterrupted_agent():
    original_env = make_env()
    restored_env = make_env()
    assert restore_agent(restored_env.agent, run_and_save(original_env), FALLBACK_SEED)
    for actions in sample_actions(9, seed=1):
        expected, *_ = original_env.step(actions)
        actual, *_ = restored_env.step(actions)
        assert np.array_equal(actual, expected)
    assert restored_env.agent.env_steps == original_env.agent.env_steps
    assert restored_env.agent.episode_count == original_env.agent.episode_count


def test_observation_mismatch_starts_new_episodes():
    state = run_and_save(make_env())
    state["observations"] = state["observations"] + 1
    agent = make_env().agent
    assert not restore_agent(agent, state, FALLBACK_SEED)
    assert agent.world.seeds == list(range(FALLBACK_SEED, FALLBACK_SEED + ENV_COUNT))


def test_state_without_components_restores_counters():
    state = run_and_save(make_env("envpool"))
    state["components"] = None
    agent = make_env("envpool").agent
    assert not restore_agent(agent, state, FALLBACK_SEED)
    assert agent.env_steps == state["env_steps"]


@pytest.mark.parametrize(
    ("old_state", "expected"),
    [
        (
            {"own": [{"count": 1}], "own_levels": [[0, 0, []]]},
            {"components": [{"count": 1}], "custom_levels": [[0, 0, []]]},
        ),
        ({"own": []}, {"components": [], "custom_levels": []}),
        ({}, {"components": None, "custom_levels": []}),
    ],
)
def test_upgrade_converts_old_keys(old_state, expected):
    state = deepcopy(old_state)
    upgrade_agent_state(state)
    assert state == expected


@pytest.mark.parametrize("world", ["minigrid", "envpool"])
def test_upgrade_does_not_change_current_state(world):
    state = run_and_save(make_env(world))
    expected = encode_state(state)
    upgrade_agent_state(state)
    assert encode_state(state) == expected
