"""Checks the sensors and the action masks on every level that MiniGrid registers."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import ROW, to_percepts
from minigrid.core.actions import Actions

import gridschool
from gridschool.agents.controls import Controls
from gridschool.inference.agent_spec import MaskRules
from gridschool.utils.builtin_config import list_options
from gridschool.worlds.level_probe import resolve_level_rules
from gridschool.worlds.registration import make_level

# The wave function collapse levels need packages that MiniGrid does not install.
GYM_IDS = [name for name in gym.registry if name.startswith(("MiniGrid-", "BabyAI-")) and "-WFC-" not in name]


def get_env_state(env):
    return tuple(env.agent_pos), env.agent_dir, env.carrying, env.grid.encode().tobytes()


@pytest.mark.parametrize("gym_id", GYM_IDS)
def test_observations_of_every_sensor_are_in_its_space(gym_id):
    for sensor in list_options("sensor"):
        agent = gridschool.make_agent(gym_id, sensor=sensor, heuristic="random")
        space = agent.body.layout.to_space()
        assert agent.reset()[0] in space
        for _ in range(20):
            agent.step()
            assert agent.observations[0] in space


@pytest.mark.parametrize("gym_id", GYM_IDS)
def test_masked_action_is_never_useful(gym_id):
    """A masked action has no positive reward, and at most ends the episode or destroys an empty box."""
    level = resolve_level_rules(gridschool.get_level(gym_id))
    controls = Controls(1, MaskRules.from_levels([level]))
    env = make_level(gym_id, None)
    observation, _ = env.reset(seed=0)
    has_filled_box = any(cell and cell.contains for cell in env.grid.grid)
    assert level.may_hide_in_boxes or not has_filled_box

    rng = np.random.default_rng(0)
    masked_action_count = 0
    for _ in range(60):
        controls.update_action_mask(ROW, to_percepts(observation).views)
        action = rng.integers(7)
        is_masked = controls.forbidden[0, action]
        if action not in env.action_space:
            assert is_masked
            masked_action_count += 1
            continue

        # An agent that starts facing its target is rewarded for any first action.
        is_checked = is_masked and env.step_count > 0
        previous_state = get_env_state(env) if is_checked else None
        front_cell = env.grid.get(*env.front_pos)
        observation, reward, terminated, truncated, _ = env.step(action)
        if is_checked:
            masked_action_count += 1
            assert reward <= 0
            opens_box = action == Actions.toggle and front_cell is not None and front_cell.type == "box"
            assert terminated or opens_box or get_env_state(env) == previous_state
        if terminated or truncated:
            observation, _ = env.reset()
    assert masked_action_count >= 10
