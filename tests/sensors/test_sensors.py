from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
from helpers import ROW, make_minigrid_env, observe_episode, to_percepts
from minigrid.core.constants import COLOR_TO_IDX
from minigrid.core.world_object import Ball, Door, Key, Wall

import gridschool
from gridschool import get_level
from gridschool.actuators import ActionCoding, ActionSpec
from gridschool.babyai.map_sensor import MapSensor
from gridschool.babyai.routes import landmarks, search
from gridschool.babyai.routes.sensor import RoutesSensor
from gridschool.sensors import tiles
from gridschool.sensors.egocentric_map import START_CELL
from gridschool.sensors.layout import Layout
from gridschool.sensors.local_grid import N_ATTRIBUTES
from gridschool.sensors.stack import StackedSensor
from gridschool.sensors.view import ViewSensor
from gridschool.worlds.base import DONE, FORWARD, LEFT, N_ACTIONS, RIGHT, TOGGLE

TURN_ACTIONS = {search.TURN_LEFT: LEFT, search.TURN_RIGHT: RIGHT}


def split_output(sensor):
    return Layout([sensor.fields], ActionCoding(ActionSpec(), "discrete")).split(sensor.output[0])


def observe_room(sensor, mission, objects, carrying=None):
    """Return the fields of `sensor` for a 6x6 room with `objects`, seen from (1, 4) facing east."""
    env = make_minigrid_env(get_level("GoToObj"))
    env.reset(seed=0)
    for x in range(1, 7):
        for y in range(1, 7):
            env.grid.set(x, y, None)
    for position, world_object in objects.items():
        env.grid.set(*position, world_object)
    env.agent_pos = (1, 4)
    env.agent_dir = 0
    env.carrying = carrying
    env.mission = mission
    sensor.reset(ROW, to_percepts(env.gen_obs()))
    return split_output(sensor)


def get_route(fields, landmark):
    """Decode the route to `landmark` from the `fields` of a `RoutesSensor`. Return `None` if there is none."""
    moves = fields["first_moves"][landmark, : search.N_MOVES]
    if not moves.any():
        return None
    features = fields["landmarks"][landmark]
    return {"first_move": moves.argmax(), "is_obstructed": features[0], "threshold_count": features[1:13].sum()}


def test_view_sensor_lists_objects_nearest_first_with_positions():
    objects = observe_room(ViewSensor(1, 3), "go to a key", {(5, 2): Key("blue"), (2, 4): Ball("red")})["objects"]
    color_start = tiles.N_TILE_ATTRIBUTES - 6
    row_start = N_ATTRIBUTES
    center_column = row_start + 7 + 3
    distance_start = row_start + 7 + 7
    assert objects[0, tiles.BALL - tiles.GOAL] == 1
    assert np.flatnonzero(objects[1]).tolist() == [
        tiles.KEY - tiles.GOAL,
        color_start + COLOR_TO_IDX["blue"],
        row_start + 4,
        center_column - 2,
        distance_start + 3,
    ]
    assert not objects[2].any()


def test_map_sensor_locates_target_and_anchor():
    objects = {(2, 5): Ball("red"), (4, 2): Ball("red"), (3, 4): Key("blue")}
    sensor = MapSensor(1, n_objects=12, radius=7, terrain_reach=4, locate_named=True)
    positions = observe_room(sensor, "put the ball on your left next to a key", objects)["named"]
    assert [(features[:15].argmax() - 7, features[15:30].argmax() - 7) for features in positions] == [(3, -2), (2, 0)]


def test_route_avoids_objects():
    fields = observe_room(RoutesSensor(1, 2), "go to the key", {(4, 4): Key("blue"), (2, 4): Ball("red")})
    route = get_route(fields, landmarks.NAMED_TARGET)
    assert route["first_move"] in TURN_ACTIONS
    assert not route["is_obstructed"]


def test_route_passes_through_an_object_if_there_is_no_alternative():
    objects = {(2, y): Wall() for y in range(1, 7)} | {(4, 4): Key("blue"), (2, 4): Ball("red")}
    fields = observe_room(RoutesSensor(1, 2), "go to the key", objects)
    target_route = get_route(fields, landmarks.NAMED_TARGET)
    assert target_route["first_move"] == search.OBJECT_AHEAD
    assert target_route["is_obstructed"]
    obstacle_route = get_route(fields, landmarks.OBSTACLE)
    assert obstacle_route["first_move"] == search.ARRIVED
    assert not obstacle_route["is_obstructed"]


def test_key_landmark_matches_the_color_of_the_locked_door():
    objects = {(7, 4): Door("blue", is_locked=True), (2, 4): Key("red"), (4, 2): Key("blue")}
    fields = observe_room(RoutesSensor(1, 2), "go to the ball", objects)
    assert get_route(fields, landmarks.NAMED_TARGET) is None
    # The route to the red key would have length 0.
    assert get_route(fields, landmarks.KEY_TO_LOCK)["threshold_count"] > 3


@pytest.mark.parametrize(("key_color", "can_unlock"), [("blue", True), ("red", False)])
def test_route_passes_a_locked_door_only_with_its_key(key_color, can_unlock):
    objects = {(2, y): Wall() for y in range(1, 7)} | {(2, 4): Door("blue", is_locked=True)}
    sensor = RoutesSensor(1, 2)
    fields = observe_room(sensor, "go to the ball", objects, carrying=Key(key_color))
    assert fields["carried"].tolist() == [0, 0, can_unlock]
    routes = search.create_routes()
    search.find_routes(sensor.map_states[0], routes[0])
    assert (routes[0]["ranks"][START_CELL + 2] > 0) == can_unlock


def test_route_length_decreases_by_one_on_each_step():
    env = make_minigrid_env(get_level("GoToObj"))
    sensor = RoutesSensor(1, 1)
    actions = TURN_ACTIONS | {search.ARRIVED: DONE, search.STEP_AHEAD: FORWARD}
    threshold_counts = []

    def follow_route(_):
        fields = split_output(sensor)
        route = get_route(fields, landmarks.NAMED_TARGET)
        if route is None:
            return actions[get_route(fields, landmarks.FRONTIER)["first_move"]]
        threshold_counts.append(route["threshold_count"])
        return actions[route["first_move"]]

    for seed in range(20):
        threshold_counts.clear()
        assert list(observe_episode(env, sensor, seed, follow_route))[-1], seed
        # A length of up to 4 reaches one more threshold than its value.
        last_counts = threshold_counts[::-1][:4]
        assert last_counts in ([1], [2, 3, 4, 5][: len(last_counts)]), seed


@pytest.mark.parametrize("view_size", [3, 5, 11])
def test_routes_reach_the_goal_with_any_view_size(view_size):
    env = gym.make("MiniGrid-LavaCrossingS9N2-v0", agent_view_size=view_size).unwrapped
    sensor = RoutesSensor(1, 2)

    def follow_route(_):
        fields = split_output(sensor)
        route = get_route(fields, landmarks.NAMED_TARGET) or get_route(fields, landmarks.FRONTIER)
        return TURN_ACTIONS.get(route["first_move"], FORWARD)

    for seed in range(10):
        assert list(observe_episode(env, sensor, seed, follow_route))[-1], seed


def test_stack_is_oldest_first_and_zero_padded():
    env = make_minigrid_env(get_level("GoToLocal"))

    def collect_outputs(sensor):
        return np.array([sensor.output[0].copy() for _ in observe_episode(env, sensor, 0, lambda _: LEFT, limit=2)])

    frames = collect_outputs(ViewSensor(1, 4))
    previous_frames = np.vstack([np.zeros_like(frames[0]), frames[:-1]])
    stacked_sensor = StackedSensor(ViewSensor(1, 4), 2)
    for _ in range(2):
        assert np.array_equal(collect_outputs(stacked_sensor), np.hstack([previous_frames, frames]))


@pytest.mark.parametrize("name", ["UnlockLocal", "BossLevel"])
def test_mask_excludes_exactly_noops_and_box_destruction(name):
    env = gridschool.make_env(name, sensor="view")
    rng = np.random.default_rng(0)
    checked_states = set()
    env.reset(seed=0)
    for _ in range(1500):
        base_env = env.agent.world.get_unwrapped_env(0)
        action_mask = env.action_masks()
        front = base_env.grid.get(*base_env.front_pos)
        state = (front and front.encode(), base_env.carrying and base_env.carrying.encode())
        if state not in checked_states:
            checked_states.add(state)
            state_hash = base_env.hash()
            env_copy = deepcopy(base_env)
            for action in range(N_ACTIONS):
                env_copy.step(action)
                has_effect = env_copy.hash() != state_hash
                destroys_box = action == TOGGLE and front is not None and front.type == "box"
                assert action_mask[action] == (has_effect and not destroys_box), (state, action)
                if has_effect:
                    env_copy = deepcopy(base_env)
        _, _, terminated, truncated, _ = env.step(rng.choice(np.flatnonzero(action_mask)))
        if terminated or truncated:
            env.reset()
    assert len(checked_states) > 15
