import numpy as np
import pytest

from gridschool import get_level
from gridschool.agents.bot import BotPlanner
from gridschool.worlds import make_backend
from gridschool.worlds.base import LEFT

ROWS = np.array([0])
LEVEL_INDICES = np.array([0])


@pytest.fixture
def world():
    world = make_backend("minigrid", [get_level("GoToLocal")], 1)
    world.reset(ROWS, LEVEL_INDICES)
    return world


def test_planner_recovers_from_actions_that_it_did_not_suggest(world):
    planner = BotPlanner(world)
    planner.plan_action(0)
    action = LEFT
    result = world.step(ROWS, np.array([action]))
    while not result.ended[0]:
        action = planner.plan_action(0, previous_action=action)
        result = world.step(ROWS, np.array([action]))
    assert result.success[0] == 1


def test_planner_returns_none_from_failure_until_reset(world):
    planner = BotPlanner(world)
    env = world.get_unwrapped_env(0)
    grid = env.grid
    env.grid = None
    assert planner.plan_action(0) is None
    env.grid = grid
    assert planner.plan_action(0) is None
    planner.reset(0)
    assert planner.plan_action(0) is not None
