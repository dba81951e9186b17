import gymnasium as gym
import numpy as np
import pytest
from helpers import make_minigrid_env, observe_episode
from minigrid.core.constants import DIR_TO_VEC
from minigrid.envs import EmptyEnv

from gridschool import get_level
from gridschool.babyai.map_sensor import MapSensor
from gridschool.sensors.egocentric_map import SIDE, START_CELL, get_relative_cell
from gridschool.sensors.tiles import EMPTY_TILE, UNSEEN, WALL, get_tile_type, get_view_tile
from gridschool.worlds.base import FORWARD, RIGHT


def make_map_sensor():
    return MapSensor(1, n_objects=12, radius=7, terrain_reach=4, locate_named=True)


def get_grid_tile(env, position):
    cell = env.grid.get(*position)
    return EMPTY_TILE if cell is None else get_view_tile(np.array([[cell.encode()]], np.uint8), 0, 0)


def is_facing_wall(env):
    cell = env.grid.get(*env.front_pos)
    return cell is not None and cell.type == "wall"


@pytest.mark.parametrize("seed", range(6))
def test_known_cells_match_the_grid(seed):
    env = make_minigrid_env(get_level("BossLevel"))
    sensor = make_map_sensor()
    rng = np.random.default_rng(seed)
    steps = observe_episode(env, sensor, seed, lambda _: int(rng.choice(6, p=[0.1, 0.1, 0.45, 0.1, 0.05, 0.2])))
    next(steps)
    start = np.array(env.agent_pos)
    ahead = DIR_TO_VEC[env.agent_dir]
    right = DIR_TO_VEC[(env.agent_dir + 1) % 4]
    list(steps)

    def to_grid_position(cell):
        return start + (cell % SIDE - START_CELL % SIDE) * ahead + (cell // SIDE - START_CELL // SIDE) * right

    map_state = sensor.map_states[0]
    assert tuple(to_grid_position(map_state["position"])) == tuple(env.agent_pos)
    known_cells = np.flatnonzero(map_state["tiles"])
    assert len(known_cells) > 40
    expected = [get_grid_tile(env, to_grid_position(cell)) for cell in known_cells]
    assert map_state["tiles"][known_cells].tolist() == expected


def test_odometry_handles_moving_obstacles():
    # In a small room a wall is always in view, so a step that an obstacle blocks can be detected.
    env = gym.make("MiniGrid-Dynamic-Obstacles-6x6-v0").unwrapped
    sensor = make_map_sensor()
    rng = np.random.default_rng(0)
    previous = {}
    blocked_count = 0

    def select_action(env):
        action = rng.integers(2) if env.grid.get(*env.front_pos) else FORWARD
        previous.update(position=tuple(env.agent_pos), action=action)
        return action

    for seed in range(60):
        for step, _ in enumerate(observe_episode(env, sensor, seed, select_action, limit=40)):
            x, y = env.agent_pos
            if step > 0 and previous == {"position": (x, y), "action": FORWARD}:
                blocked_count += 1
            assert sensor.map_states[0]["position"] == START_CELL + (x - 1) + SIDE * (y - 1)
    assert blocked_count > 20


@pytest.mark.parametrize("size", [40, 70, 130])
def test_map_of_a_large_grid_has_no_false_walls(size):
    env = EmptyEnv(size=size)
    sensor = make_map_sensor()
    for _ in observe_episode(env, sensor, 0, lambda env: RIGHT if is_facing_wall(env) else FORWARD):
        map_state = sensor.map_states[0]
        front_tile = map_state["tiles"][get_relative_cell(map_state, 1, 0)]
        assert front_tile != UNSEEN
        assert (get_tile_type(front_tile) == WALL) == is_facing_wall(env)
    assert env.grid.get(*env.agent_pos).type == "goal"
