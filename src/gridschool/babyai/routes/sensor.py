"""The `routes` sensor, which provides planning features: shortest paths on the map, and the active clause."""

from collections.abc import Iterable

import numpy as np

from gridschool.babyai.clause_tracking import (
    ANCHOR,
    CLAUSE_PROGRESS_DTYPE,
    TARGET,
    ClauseProgress,
    create_clause_progress,
    get_active_clause,
    matches_description,
    update_clause_progress,
)
from gridschool.babyai.mission_parser import CLAUSE_SIZE, MAX_CLAUSES
from gridschool.babyai.mission_sensor import MISSION_SIZE, WORD_BUCKETS, encode_missions
from gridschool.babyai.routes.landmarks import (
    ANCHOR_NEIGHBOR,
    KEY_TO_LOCK,
    LOCK,
    N_LANDMARKS,
    NAMED_TARGET,
    find_landmarks,
    get_locked_colors,
    is_needed_key,
)
from gridschool.babyai.routes.search import N_MOVES, Routes, create_routes, find_routes
from gridschool.sensors.base import Sensor
from gridschool.sensors.egocentric_map import MAP_DTYPE, NO_ACTION, MapState, get_origin, get_relative_cell, update_map
from gridschool.sensors.layout import Field
from gridschool.sensors.local_grid import AGENT_STATE_FIELD, AGENT_STATE_SIZE, write_agent_state
from gridschool.sensors.mission_changes import MissionChangeDetector
from gridschool.sensors.tiles import (
    EMPTY,
    GOAL,
    LOCKED_DOOR,
    N_TILE_ATTRIBUTES,
    OPEN_DOOR,
    get_tile_type,
    is_movable,
    is_object,
    write_attributes,
)
from gridschool.utils.jit import jit
from gridschool.worlds import N_ACTIONS, Percepts

# A route: whether an object obstructs it, whether its length reaches each threshold, and its one-hot first move.
_LENGTH_THRESHOLDS = (0, 1, 2, 3, 4, 6, 8, 11, 15, 20, 28, 40)
# A landmark is near if its route is shorter than this.
_NEAR_THRESHOLD = 11
_LENGTH_SIZE = 1 + len(_LENGTH_THRESHOLDS)
_ROUTE_SIZE = _LENGTH_SIZE + N_MOVES
# An object's roles: it matches the target, matches the anchor, or is the key of a reachable locked door.
_N_ROLES = 3
_N_ATTRIBUTES = N_TILE_ATTRIBUTES + _N_ROLES
# A landmark: its route's length, and whether it is an open door, a locked door or a movable object.
_LANDMARK_SIZE = _LENGTH_SIZE + 3
# The one-hot first move toward a landmark, and the one-hot index of that landmark.
_FIRST_MOVE_SIZE = N_MOVES + N_LANDMARKS

_WALKABLE_FRONT_COLUMNS = [N_ACTIONS + tile_type for tile_type in (EMPTY, GOAL, OPEN_DOOR)]
_CARRIED_START = AGENT_STATE_SIZE
_CLAUSES_LEFT_START = _CARRIED_START + _N_ROLES
_CLAUSE_START = _CLAUSES_LEFT_START + MAX_CLAUSES
_LANDMARKS_START = _CLAUSE_START + CLAUSE_SIZE + WORD_BUCKETS
_FIRST_MOVES_START = _LANDMARKS_START + N_LANDMARKS * _LANDMARK_SIZE
_OBJECTS_START = _FIRST_MOVES_START + N_LANDMARKS * _FIRST_MOVE_SIZE


class RoutesSensor(Sensor):
    """Encodes the active clause, and the routes to the landmarks and to the nearest `n_objects` objects.

    Attributes:
        map_states: A `MAP_DTYPE` record for each agent.
        progress: A `CLAUSE_PROGRESS_DTYPE` record for each agent.
        locked_colors: For each agent, a bit for the color of each reachable locked door.
    """

    name = "routes"

    def __init__(self, n_agents: int, n_objects: int) -> None:
        fields = [
            AGENT_STATE_FIELD,
            Field("carried", (_N_ROLES,)),
            Field("clauses_left", (MAX_CLAUSES,)),
            Field("mission", (CLAUSE_SIZE + WORD_BUCKETS,), "mission"),
            Field("landmarks", (N_LANDMARKS, _LANDMARK_SIZE)),
            Field("first_moves", (N_LANDMARKS, _FIRST_MOVE_SIZE), "choices"),
            Field("objects", (n_objects, _N_ATTRIBUTES + _ROUTE_SIZE), "objects", _N_ATTRIBUTES),
        ]
        super().__init__(n_agents, fields)
        self.map_states = np.zeros(n_agents, MAP_DTYPE)
        self.progress = np.zeros(n_agents, CLAUSE_PROGRESS_DTYPE)
        self.locked_colors = np.zeros(n_agents, np.int64)
        self._mission_features = np.zeros((n_agents, MISSION_SIZE), np.uint8)
        self._change_detector = MissionChangeDetector(n_agents)
        self._has_new_mission = np.zeros(n_agents, bool)
        self._routes = create_routes()

    @classmethod
    def find_instance(cls, sensors: Iterable[Sensor]) -> RoutesSensor | None:
        """Return the instance of this class in `sensors`, which may be stacked, or `None` if there is none."""
        for sensor in sensors:
            unwrapped = getattr(sensor, "inner", sensor)
            if isinstance(unwrapped, cls):
                return unwrapped
        return None

    def get_active_clauses(self) -> np.ndarray:
        """Return the index of each agent's first incomplete clause."""
        return (self.progress["done"][:, None] >> np.arange(MAX_CLAUSES) & 1).argmin(1)

    def get_first_moves(self) -> np.ndarray:
        """Return the one-hot first move for each agent and landmark. It is all zeros if no route is known."""
        first_moves = self.output[:, _FIRST_MOVES_START:_OBJECTS_START]
        return first_moves.reshape(-1, N_LANDMARKS, _FIRST_MOVE_SIZE)[..., :N_MOVES]

    def get_near_landmarks(self) -> np.ndarray:
        """Return, for each agent and landmark, whether a route shorter than `_NEAR_THRESHOLD` is known."""
        routes = self.output[:, _LANDMARKS_START:_FIRST_MOVES_START].reshape(-1, N_LANDMARKS, _LANDMARK_SIZE)
        return routes[..., 1] > routes[..., 1 + _LENGTH_THRESHOLDS.index(_NEAR_THRESHOLD)]

    def get_carried_roles(self) -> np.ndarray:
        """Return whether each agent's carried object is the target, the anchor, and the key of a locked door."""
        return self.output[:, _CARRIED_START:_CLAUSES_LEFT_START] > 0

    def has_needed_key(self) -> np.ndarray:
        """Return whether each agent carries the key of a reachable locked door."""
        return self.get_carried_roles()[:, -1]

    def is_clear_ahead(self) -> np.ndarray:
        """Return whether the cell in front of each agent is walkable."""
        return self.output[:, _WALKABLE_FRONT_COLUMNS].any(1)

    def is_near_goal(self) -> np.ndarray:
        """Return whether each agent is near the next landmark for its active clause, or for a locked door."""
        is_near = self.get_near_landmarks()
        has_route_to_anchor = self.get_first_moves()[:, ANCHOR_NEIGHBOR].any(1)
        is_anchor_next = self.get_carried_roles()[:, TARGET] & has_route_to_anchor
        is_near_clause_goal = np.where(is_anchor_next, is_near[:, ANCHOR_NEIGHBOR], is_near[:, NAMED_TARGET])
        is_near_unlock_goal = np.where(self.has_needed_key(), is_near[:, LOCK], is_near[:, KEY_TO_LOCK])
        return is_near_clause_goal | is_near_unlock_goal

    def reset(self, rows: np.ndarray, percepts: Percepts) -> None:
        self._parse_missions(rows, percepts)
        super().reset(rows, percepts)

    def update(self, rows: np.ndarray, percepts: Percepts, actions: np.ndarray) -> None:
        changed_rows = self._change_detector.find_changed_rows(rows, percepts)
        if len(changed_rows):
            self._parse_missions(changed_rows, percepts)
        _encode_observations(
            rows,
            percepts.views,
            percepts.directions,
            actions,
            self.map_states,
            self.progress,
            self.locked_colors,
            self._mission_features,
            self._has_new_mission,
            self._routes,
            self.output,
        )

    def _parse_missions(self, rows: np.ndarray, percepts: Percepts) -> None:
        self._mission_features[rows] = encode_missions(rows, percepts)
        self.progress[rows] = create_clause_progress(rows, percepts)
        self._has_new_mission[rows] = True
        self._change_detector.record_missions(rows, percepts)


@jit()
def _encode_observations(
    rows: np.ndarray,
    views: np.ndarray,
    directions: np.ndarray,
    actions: np.ndarray,
    map_states: np.ndarray,
    progress_records: np.ndarray,
    locked_colors_by_row: np.ndarray,
    mission_features: np.ndarray,
    has_new_mission: np.ndarray,
    routes_buffer: np.ndarray,
    output: np.ndarray,
) -> None:
    routes = routes_buffer[0]
    landmark_indices = np.empty(N_LANDMARKS, np.int64)
    for row in rows:
        map_state = map_states[row]
        progress = progress_records[row]
        action = actions[row]
        previous_front_tile = map_state.tiles[get_relative_cell(map_state, 1, 0)]
        previous_carried_tile = map_state.carried
        update_map(map_state, views[row], directions[row], action)
        # An action that was taken before a mission was issued completes none of its clauses.
        if action != NO_ACTION and not has_new_mission[row]:
            update_clause_progress(map_state, progress, action, previous_front_tile, previous_carried_tile)
        has_new_mission[row] = False
        clause = get_active_clause(progress)
        find_routes(map_state, routes)
        locked_colors = get_locked_colors(map_state, routes)
        locked_colors_by_row[row] = locked_colors
        find_landmarks(map_state, progress, clause, routes, locked_colors, landmark_indices)

        out = output[row]
        out[:] = 0
        carried = map_state.carried
        write_agent_state(action, map_state.tiles[get_relative_cell(map_state, 1, 0)], carried, out)
        _write_roles(map_state, progress, clause, locked_colors, carried, map_state.carried_origin, out, _CARRIED_START)
        _write_clause(progress, clause, mission_features[row], out)
        _write_landmarks(map_state, routes, landmark_indices, out)
        _write_objects(map_state, progress, clause, routes, locked_colors, out)


@jit()
def _write_clause(progress: ClauseProgress, clause: int, mission_features: np.ndarray, out: np.ndarray) -> None:
    remaining_count = 0
    for index in range(progress.n_clauses):
        if not progress.done >> index & 1:
            remaining_count += 1
    out[_CLAUSES_LEFT_START + remaining_count - 1] = 1
    for feature in range(CLAUSE_SIZE):
        out[_CLAUSE_START + feature] = mission_features[clause * CLAUSE_SIZE + feature]
    for bucket in range(WORD_BUCKETS):
        out[_CLAUSE_START + CLAUSE_SIZE + bucket] = mission_features[MAX_CLAUSES * CLAUSE_SIZE + bucket]


@jit()
def _write_landmarks(map_state: MapState, routes: Routes, landmark_indices: np.ndarray, out: np.ndarray) -> None:
    for landmark in range(N_LANDMARKS):
        index = int(landmark_indices[landmark])
        if index < 0:
            continue
        start = _LANDMARKS_START + landmark * _LANDMARK_SIZE
        move_start = _FIRST_MOVES_START + landmark * _FIRST_MOVE_SIZE
        _write_route(routes, index, out, start, move_start)
        out[move_start + N_MOVES + landmark] = 1
        tile = map_state.tiles[routes.cells[index]]
        out[start + _LENGTH_SIZE] = get_tile_type(tile) == OPEN_DOOR
        out[start + _LENGTH_SIZE + 1] = get_tile_type(tile) == LOCKED_DOOR
        out[start + _LENGTH_SIZE + 2] = is_movable(tile)


@jit()
def _write_objects(
    map_state: MapState, progress: ClauseProgress, clause: int, routes: Routes, locked_colors: int, out: np.ndarray
) -> None:
    slot_start = _OBJECTS_START
    for index in range(routes.n_cells):
        if slot_start == len(out):
            break
        cell = routes.cells[index]
        tile = map_state.tiles[cell]
        if is_object(tile):
            origin = get_origin(map_state, cell)
            route_start = slot_start + _N_ATTRIBUTES
            write_attributes(tile, out, slot_start)
            _write_roles(map_state, progress, clause, locked_colors, tile, origin, out, slot_start + N_TILE_ATTRIBUTES)
            _write_route(routes, index, out, route_start, route_start + _LENGTH_SIZE)
            slot_start = route_start + _ROUTE_SIZE


@jit()
def _write_roles(
    map_state: MapState,
    progress: ClauseProgress,
    clause: int,
    locked_colors: int,
    tile: int,
    origin: int,
    out: np.ndarray,
    start: int,
) -> None:
    out[start] = matches_description(map_state, progress, clause, TARGET, tile, origin)
    out[start + 1] = matches_description(map_state, progress, clause, ANCHOR, tile, origin)
    out[start + 2] = is_needed_key(tile, locked_colors)


@jit()
def _write_route(routes: Routes, index: int, out: np.ndarray, length_start: int, move_start: int) -> None:
    pose = routes.facing_poses[index]
    out[move_start + routes.first_moves[pose]] = 1
    out[length_start] = routes.obstacles[pose] != 0
    for threshold_index, threshold in enumerate(_LENGTH_THRESHOLDS):
        out[length_start + 1 + threshold_index] = routes.lengths[pose] >= threshold
