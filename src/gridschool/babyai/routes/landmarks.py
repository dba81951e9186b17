"""Finds the landmarks on the agent's map: the nearest cell of each category that a mission can require."""

import numpy as np

from gridschool.babyai.clause_tracking import (
    ANCHOR,
    TARGET,
    TYPE_BITS,
    ClauseProgress,
    cell_matches_description,
    is_adjacent_to_anchor,
)
from gridschool.babyai.routes.search import Routes
from gridschool.sensors.egocentric_map import MapState, get_neighbor, is_in_starting_room
from gridschool.sensors.tiles import (
    CLOSED_DOOR,
    EMPTY,
    KEY,
    LOCKED_DOOR,
    UNSEEN,
    WALL,
    get_tile_color,
    get_tile_type,
    is_movable,
    is_object,
    is_walkable,
    unlocks,
)
from gridschool.utils.jit import jit

(
    NAMED_TARGET,  # an object that matches the active clause's target
    ANCHOR_NEIGHBOR,  # a cell adjacent to an object that matches the active clause's anchor
    FRONTIER,  # an unseen cell
    STARTING_ROOM_FRONTIER,  # the same in the starting room, the only room where "on your left" applies
    UNEXPLORED_DOOR,  # a closed door with unseen cells behind it
    LOCK,  # a locked door
    KEY_TO_LOCK,  # the key of a reachable locked door
    DROP_CELL,  # an empty cell where a dropped object would block no path
    OBSTACLE,  # the first object on the route to the target, the anchor, the frontier, the lock or its key
) = range(9)
N_LANDMARKS = 9
# An unseen cell behind a closed door leads to an entire room.
_BEHIND_DOOR_PENALTY = -5
# An unseen cell that continues a wall is probably a wall.
_WALL_CONTINUATION_PENALTY = 10


@jit()
def get_locked_colors(map_state: MapState, routes: Routes) -> int:
    """Return a bit for the color of each locked door that `routes` reaches."""
    colors = 0
    for index in range(routes.n_cells):
        tile = map_state.tiles[routes.cells[index]]
        if get_tile_type(tile) == LOCKED_DOOR:
            colors |= 1 << get_tile_color(tile)
    return colors


@jit()
def is_needed_key(tile: int, locked_colors: int) -> bool:
    """Return whether `tile` is a key whose color has a bit in `locked_colors`."""
    return get_tile_type(tile) == KEY and locked_colors >> get_tile_color(tile) & 1 == 1


@jit()
def find_landmarks(
    map_state: MapState, progress: ClauseProgress, clause: int, routes: Routes, locked_colors: int, out: np.ndarray
) -> None:
    """Write each landmark's index in `routes.cells` into `out`, or -1 if none is known.

    `clause` is the index of the active clause in `progress`, and `locked_colors` is from `get_locked_colors`.
    """
    out[:] = -1
    occupied_anchor_neighbor = -1
    unlockable_door = -1
    accessible_target = -1
    min_frontier_cost = 2**31
    has_anchor = progress.descriptions[clause, ANCHOR, TYPE_BITS] != 0
    # The cells are visited farthest first, so that the nearest match is written last.
    for index in range(routes.n_cells - 1, -1, -1):
        cell = routes.cells[index]
        pose = routes.facing_poses[index]
        tile = map_state.tiles[cell]
        tile_type = get_tile_type(tile)
        if tile == UNSEEN:
            cost = routes.lengths[pose] + _compute_frontier_penalty(map_state, cell, pose)
            if cost <= min_frontier_cost:
                out[FRONTIER] = index
                min_frontier_cost = cost
            if is_in_starting_room(map_state, cell):
                out[STARTING_ROOM_FRONTIER] = index
        elif is_object(tile):
            if cell_matches_description(map_state, progress, clause, TARGET, cell):
                out[NAMED_TARGET] = index
                if tile_type != LOCKED_DOOR or unlocks(map_state.carried, tile):
                    accessible_target = index
            if tile_type == LOCKED_DOOR:
                out[LOCK] = index
                if unlocks(map_state.carried, tile):
                    unlockable_door = index
            elif tile_type == CLOSED_DOOR:
                if map_state.tiles[get_neighbor(cell, pose)] == UNSEEN:
                    out[UNEXPLORED_DOOR] = index
            elif is_needed_key(tile, locked_colors):
                out[KEY_TO_LOCK] = index
        can_hold_object = tile_type == EMPTY or is_movable(tile)
        if has_anchor and can_hold_object and is_adjacent_to_anchor(map_state, progress, clause, cell):
            if tile_type == EMPTY:
                out[ANCHOR_NEIGHBOR] = index
            else:
                occupied_anchor_neighbor = index

    if out[ANCHOR_NEIGHBOR] < 0:
        out[ANCHOR_NEIGHBOR] = occupied_anchor_neighbor
    if unlockable_door >= 0:
        out[LOCK] = unlockable_door
    if accessible_target >= 0:
        out[NAMED_TARGET] = accessible_target
    for index in range(routes.n_cells):
        if _is_drop_cell(map_state, routes.cells[index]):
            out[DROP_CELL] = index
            break
    # In order of increasing priority.
    for landmark in (KEY_TO_LOCK, LOCK, FRONTIER, ANCHOR_NEIGHBOR, NAMED_TARGET):
        if out[landmark] >= 0:
            obstacle = routes.obstacles[routes.facing_poses[out[landmark]]]
            if obstacle:
                out[OBSTACLE] = routes.ranks[obstacle] - 1


@jit()
def _compute_frontier_penalty(map_state: MapState, cell: int, pose: int) -> int:
    """Compute the cost to add to the route to the unseen `cell`, faced from `pose`. Promising cells cost less."""
    if get_tile_type(map_state.tiles[pose >> 2]) == CLOSED_DOOR:
        return _BEHIND_DOOR_PENALTY
    for rotation in (1, 3):
        neighbor = get_neighbor(cell, pose + rotation)
        next_neighbor = get_neighbor(neighbor, pose + rotation)
        if get_tile_type(map_state.tiles[neighbor]) == WALL and get_tile_type(map_state.tiles[next_neighbor]) == WALL:
            return _WALL_CONTINUATION_PENALTY
    return 0


@jit()
def _is_drop_cell(map_state: MapState, cell: int) -> bool:
    """Return whether `cell` is empty, has no adjacent door or object, and its walkable neighbors stay connected."""
    if get_tile_type(map_state.tiles[cell]) != EMPTY:
        return False
    walkable_count = 0
    connection_count = 0
    for heading in range(4):
        neighbor = get_neighbor(cell, heading)
        if is_object(map_state.tiles[neighbor]):
            return False
        if is_walkable(map_state.tiles[neighbor]):
            walkable_count += 1
            corner = get_neighbor(neighbor, heading + 1)
            next_neighbor = get_neighbor(cell, heading + 1)
            if is_walkable(map_state.tiles[corner]) and is_walkable(map_state.tiles[next_neighbor]):
                connection_count += 1
    return walkable_count - connection_count <= 1
