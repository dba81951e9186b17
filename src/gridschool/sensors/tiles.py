"""Tiles, which encode a cell's content in one byte: the tile type times eight, plus the color."""

import numpy as np
from minigrid.core.constants import OBJECT_TO_IDX, STATE_TO_IDX

from gridschool.utils.jit import jit
from gridschool.worlds.observation import N_COLORS

UNSEEN, EMPTY, WALL, LAVA, GOAL, OPEN_DOOR, CLOSED_DOOR, LOCKED_DOOR, KEY, BALL, BOX = range(11)
N_TILE_TYPES = 11
EMPTY_TILE = EMPTY * 8

# An object's attributes: its one-hot type from `GOAL` upward, whether it is a door, and its one-hot color.
_IS_DOOR_ATTRIBUTE = N_TILE_TYPES - GOAL
_FIRST_COLOR_ATTRIBUTE = _IS_DOOR_ATTRIBUTE + 1
N_TILE_ATTRIBUTES = _FIRST_COLOR_ATTRIBUTE + N_COLORS


def _build_tile_table() -> np.ndarray:
    """Build the lookup table from MiniGrid's object, color and state codes to a tile."""
    table = np.full((16, 8, 4), WALL * 8, np.uint8)
    for name, tile_type in {"unseen": UNSEEN, "empty": EMPTY, "floor": EMPTY, "lava": LAVA}.items():
        table[OBJECT_TO_IDX[name]] = tile_type * 8
    colors = np.arange(8) % N_COLORS
    for name, tile_type in {"goal": GOAL, "key": KEY, "ball": BALL, "box": BOX}.items():
        table[OBJECT_TO_IDX[name]] = tile_type * 8 + colors[:, None]
    for state, tile_type in {"open": OPEN_DOOR, "closed": CLOSED_DOOR, "locked": LOCKED_DOOR}.items():
        table[OBJECT_TO_IDX["door"], :, STATE_TO_IDX[state]] = tile_type * 8 + colors
    return table


_TILES = _build_tile_table()


@jit(inline="always")
def get_view_tile(view: np.ndarray, ahead: int, right: int) -> int:
    """Return the tile of `view` at the offset (`ahead`, `right`) from the agent. (0, 0) is the carried object."""
    size = view.shape[0]
    column = size // 2 + right
    row = size - 1 - ahead
    return _TILES[view[column, row, 0] & 15, view[column, row, 1] & 7, view[column, row, 2] & 3]


@jit()
def get_tile_type(tile: int) -> int:
    return tile >> 3


@jit()
def get_tile_color(tile: int) -> int:
    return tile & 7


@jit()
def is_object(tile: int) -> bool:
    return get_tile_type(tile) >= GOAL


@jit()
def is_door(tile: int) -> bool:
    return OPEN_DOOR <= get_tile_type(tile) <= LOCKED_DOOR


@jit()
def is_movable(tile: int) -> bool:
    return get_tile_type(tile) >= KEY


@jit()
def is_walkable(tile: int) -> bool:
    tile_type = get_tile_type(tile)
    return tile_type == EMPTY or GOAL <= tile_type <= OPEN_DOOR


@jit()
def unlocks(key: int, door: int) -> bool:
    """Return whether the tile `key` is a key, and the tile `door` is a locked door of the same color."""
    return (
        get_tile_type(key) == KEY and get_tile_type(door) == LOCKED_DOOR and get_tile_color(key) == get_tile_color(door)
    )


@jit(inline="always")
def write_attributes(tile: int, out: np.ndarray, start: int) -> None:
    """Write the `N_TILE_ATTRIBUTES` features of the object `tile` into `out`, from the column `start`."""
    out[start + get_tile_type(tile) - GOAL] = 1
    out[start + _IS_DOOR_ATTRIBUTE] = is_door(tile)
    out[start + _FIRST_COLOR_ATTRIBUTE + get_tile_color(tile)] = 1
