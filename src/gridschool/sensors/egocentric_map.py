"""A map that an agent builds by merging its views, with its pose tracked by odometry.

The map is in the frame of the initial pose, with x ahead and y to the right. A cell is a flat index, and the edges
wrap around, so any grid of up to `SIDE` cells across fits wherever the agent starts.
"""

from typing import Any

import numpy as np

from gridschool.sensors.tiles import (
    EMPTY_TILE,
    LAVA,
    LOCKED_DOOR,
    UNSEEN,
    WALL,
    get_tile_type,
    get_view_tile,
    is_door,
    is_movable,
    is_walkable,
)
from gridschool.utils.jit import jit
from gridschool.worlds.base import FORWARD

SIDE = 64
N_CELLS = SIDE * SIDE
START_CELL = (SIDE // 2) * SIDE + SIDE // 2
# The index offset of one step forward, for each heading.
_HEADING_OFFSETS = (1, SIDE, -1, -SIDE)
# Front, right, behind and left, relative to the initial pose.
N_LOCATIONS = 4
# The previous action at the start of an episode.
NO_ACTION = -1

MAP_DTYPE = np.dtype(
    [
        ("position", np.int64),
        ("heading", np.int64),
        ("start_direction", np.int64),
        # The tile of the carried object, and the cell in which it was at the start of the episode.
        ("carried", np.int64),
        ("carried_origin", np.int64),
        # The known floor of the starting room: minimum x, maximum x, minimum y, maximum y.
        ("room_bounds", np.int64, (4,)),
        ("tiles", np.uint8, (N_CELLS,)),
        # By cell: the initial cell of the object that the agent dropped there, or 0 if it was never moved.
        ("origins", np.int16, (N_CELLS,)),
    ]
)
# One record of `MAP_DTYPE`, in compiled code.
MapState = Any


@jit()
def get_neighbor(cell: int, heading: int) -> int:
    """Return the cell adjacent to `cell` in the direction `heading`, which is taken modulo 4."""
    return (cell + _HEADING_OFFSETS[heading & 3]) & (N_CELLS - 1)


@jit()
def get_relative_cell(map_state: MapState, ahead: int, right: int) -> int:
    """Return the cell that is `ahead` cells in front of the agent and `right` cells to its right."""
    ahead_offset = ahead * _HEADING_OFFSETS[map_state.heading]
    right_offset = right * _HEADING_OFFSETS[(map_state.heading + 1) & 3]
    return (map_state.position + ahead_offset + right_offset) & (N_CELLS - 1)


@jit()
def get_origin(map_state: MapState, cell: int) -> int:
    """Return the initial cell of the object in `cell`."""
    return map_state.origins[cell] if map_state.origins[cell] else cell


@jit()
def _get_coordinates(cell: int) -> tuple[int, int]:
    return (cell & (SIDE - 1)) - SIDE // 2, cell // SIDE - SIDE // 2


@jit()
def is_in_starting_room(map_state: MapState, cell: int) -> bool:
    """Return whether `cell` is on or adjacent to the starting room's known floor. This includes the room's doors."""
    x, y = _get_coordinates(cell)
    bounds = map_state.room_bounds
    return bounds[0] - 1 <= x <= bounds[1] + 1 and bounds[2] - 1 <= y <= bounds[3] + 1


@jit()
def get_location_bits(map_state: MapState, origin: int) -> int:
    """Return a bit for each location (front, right, behind, left) of an object whose initial cell is `origin`."""
    if not is_in_starting_room(map_state, origin):
        return 0
    x, y = _get_coordinates(origin)
    return (x > 0) | (y > 0) << 1 | (x < 0) << 2 | (y < 0) << 3


@jit()
def update_map(map_state: MapState, view: np.ndarray, direction: int, action: int) -> None:
    """Update `map_state` with the `view` and `direction` observed after `action`. `NO_ACTION` starts a new map."""
    if action == NO_ACTION:
        map_state.position = START_CELL
        map_state.start_direction = direction
        map_state.carried = EMPTY_TILE
        map_state.carried_origin = START_CELL
        map_state.room_bounds[:] = 0
        _clear_cells(map_state)
    elif action == FORWARD and is_walkable(map_state.tiles[get_relative_cell(map_state, 1, 0)]):
        _step_forward(map_state, view)
    map_state.heading = (direction - map_state.start_direction) & 3

    front_cell = get_relative_cell(map_state, 1, 0)
    carried = get_view_tile(view, 0, 0)
    if action != NO_ACTION and is_movable(carried) != is_movable(map_state.carried):
        if is_movable(carried):
            map_state.carried_origin = get_origin(map_state, front_cell)
            map_state.origins[front_cell] = 0
        else:
            map_state.origins[front_cell] = map_state.carried_origin
    map_state.carried = carried

    if not _merge_view(map_state, view):
        # The odometry is wrong, or the map has wrapped around. An empty map is less misleading than a wrong one.
        _clear_cells(map_state)
        _merge_view(map_state, view)


@jit()
def _clear_cells(map_state: MapState) -> None:
    map_state.tiles[:] = UNSEEN
    map_state.origins[:] = 0
    map_state.tiles[map_state.position] = EMPTY_TILE


@jit()
def _step_forward(map_state: MapState, view: np.ndarray) -> None:
    """Advance the position, unless `view` shows that a moving obstacle blocked the step."""
    previous_position = map_state.position
    next_position = get_relative_cell(map_state, 1, 0)
    map_state.position = next_position
    # The static tiles in the view determine which of the two positions is correct.
    if is_movable(get_view_tile(view, 1, 0)) and _count_mismatches(map_state, view):
        map_state.position = previous_position
        if _count_mismatches(map_state, view):
            map_state.position = next_position


@jit(inline="always")
def _is_static(tile: int) -> bool:
    """Return whether `tile` is a wall, lava, a goal or a door. Those never appear or disappear."""
    return WALL <= get_tile_type(tile) <= LOCKED_DOOR


@jit(inline="always")
def _is_mismatch(map_tile: int, view_tile: int) -> bool:
    return map_tile != UNSEEN and _is_static(map_tile) != _is_static(view_tile)


@jit()
def _count_mismatches(map_state: MapState, view: np.ndarray) -> int:
    count = 0
    half_width = view.shape[0] // 2
    for right in range(-half_width, half_width + 1):
        # The agent's cell is skipped, because it shows the carried object.
        for ahead in range(1 if right == 0 else 0, view.shape[0]):
            tile = get_view_tile(view, ahead, right)
            if tile != UNSEEN and _is_mismatch(map_state.tiles[get_relative_cell(map_state, ahead, right)], tile):
                count += 1
    return count


@jit()
def _merge_view(map_state: MapState, view: np.ndarray) -> bool:
    """Write `view` into the map, and return whether it was consistent with the known static tiles."""
    half_width = view.shape[0] // 2
    room_may_grow = False
    is_consistent = True
    for right in range(-half_width, half_width + 1):
        for ahead in range(1 if right == 0 else 0, view.shape[0]):
            tile = get_view_tile(view, ahead, right)
            cell = get_relative_cell(map_state, ahead, right)
            if tile != UNSEEN and tile != map_state.tiles[cell]:
                is_consistent &= not _is_mismatch(map_state.tiles[cell], tile)
                room_may_grow |= map_state.tiles[cell] == UNSEEN and is_in_starting_room(map_state, cell)
                map_state.tiles[cell] = tile
    if room_may_grow:
        _expand_room_bounds(map_state)
    return is_consistent


@jit()
def _expand_room_bounds(map_state: MapState) -> None:
    """Expand `room_bounds` while a floor cell is adjacent to them. This is valid because rooms are rectangles."""
    bounds = map_state.room_bounds
    has_expanded = True
    while has_expanded:
        has_expanded = False
        for side in range(4):
            is_x_bound = side < 2
            new_bound = bounds[side] + (1 if side & 1 else -1)
            if abs(new_bound) >= SIDE // 2:
                continue
            other_axis = 2 if is_x_bound else 0
            for coordinate in range(bounds[other_axis] - 1, bounds[other_axis + 1] + 2):
                x = new_bound if is_x_bound else coordinate
                y = coordinate if is_x_bound else new_bound
                tile = map_state.tiles[(START_CELL + y * SIDE + x) & (N_CELLS - 1)]
                if not (tile == UNSEEN or WALL <= get_tile_type(tile) <= LAVA or is_door(tile)):
                    bounds[side] = new_bound
                    has_expanded = True
                    break
