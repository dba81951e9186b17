"""Encodes the cells around an agent as binary features. The `view` and `map` sensors differ in the cells' source."""

from itertools import product

import numpy as np

from gridschool.sensors.egocentric_map import N_LOCATIONS, NO_ACTION
from gridschool.sensors.layout import Field
from gridschool.sensors.tiles import (
    EMPTY,
    KEY,
    LAVA,
    N_TILE_ATTRIBUTES,
    N_TILE_TYPES,
    get_tile_type,
    is_movable,
    is_object,
    write_attributes,
)
from gridschool.utils.jit import jit
from gridschool.worlds import N_ACTIONS

N_ATTRIBUTES = N_TILE_ATTRIBUTES + N_LOCATIONS
# Unseen; a wall or lava; an object.
TERRAIN_CHANNELS = 3
# One-hot encodings of the last action, the type of the front tile, and the type of the carried object.
AGENT_STATE_FIELD = Field("situation", (N_ACTIONS + N_TILE_TYPES + N_TILE_TYPES - KEY,))
AGENT_STATE_SIZE = AGENT_STATE_FIELD.size
# Distances from the front cell are clipped to this.
_MAX_FRONT_DISTANCE = 3


class LocalGrid:
    """A rectangle of cells around the agent, nearest first. The first is the agent's, and holds the carried object.

    Args:
        ahead: The forward offsets of the cells.
        right: The rightward offsets of the cells.
        terrain_radius: The Manhattan distance up to which cells are included in the `terrain` field.
        n_objects: The number of slots in the `objects` field.

    Attributes:
        offsets: The forward and rightward offset of each cell.
        position_features: For each cell, the indices of the three features that encode its position: its row, its
            column, and its distance from the front cell.
        slot_width: The number of features of each object.
        n_terrain: The number of cells in the `terrain` field.
    """

    def __init__(self, ahead: range, right: range, terrain_radius: int, n_objects: int) -> None:
        offsets = sorted(product(ahead, right), key=lambda cell: (abs(cell[0]) + abs(cell[1]), -cell[0], cell[1]))
        self.offsets = np.array(offsets)
        rows, columns = self.offsets.T
        first_distance_feature = len(ahead) + len(right)
        front_distances = np.minimum(abs(rows - 1) + abs(columns), _MAX_FRONT_DISTANCE)
        self.position_features = np.column_stack(
            [rows - ahead[0], len(ahead) + columns - right[0], first_distance_feature + front_distances]
        )
        self.slot_width = N_ATTRIBUTES + first_distance_feature + _MAX_FRONT_DISTANCE + 1
        self.n_terrain = int(np.count_nonzero(abs(rows) + abs(columns) <= terrain_radius))
        self.fields = (
            AGENT_STATE_FIELD,
            Field("terrain", (self.n_terrain, TERRAIN_CHANNELS)),
            Field("objects", (n_objects, self.slot_width), "objects", N_ATTRIBUTES),
        )


@jit(inline="always")
def write_agent_state(action: int, front_tile: int, carried_tile: int, out: np.ndarray) -> None:
    """Write `AGENT_STATE_FIELD` at the start of `out`, which must be zeroed."""
    if action != NO_ACTION:
        out[action] = 1
    out[N_ACTIONS + get_tile_type(front_tile)] = 1
    if is_movable(carried_tile):
        out[N_ACTIONS + N_TILE_TYPES + get_tile_type(carried_tile) - KEY] = 1


@jit(inline="always")
def write_position(position_features: np.ndarray, index: int, out: np.ndarray, start: int) -> None:
    """Write the position features of the cell at `index` into `out`, from the column `start`."""
    for feature in range(position_features.shape[1]):
        out[start + position_features[index, feature]] = 1


@jit(inline="always")
def write_local_grid(
    tiles: np.ndarray,
    location_bits: np.ndarray,
    action: int,
    position_features: np.ndarray,
    n_terrain: int,
    slot_width: int,
    out: np.ndarray,
) -> None:
    """Write the fields of a `LocalGrid` into `out`.

    `tiles` and `location_bits` have an element for each cell, in the order of `LocalGrid.offsets`, and `action` is the
    last action. The other arguments are attributes of the `LocalGrid`.
    """
    out[:] = 0
    write_agent_state(action, tiles[1], tiles[0], out)
    for index in range(1, n_terrain):
        tile_type = get_tile_type(tiles[index])
        if tile_type != EMPTY:
            channel = (tile_type > EMPTY) + (tile_type > LAVA)
            out[AGENT_STATE_SIZE + index * TERRAIN_CHANNELS + channel] = 1
    slot_start = AGENT_STATE_SIZE + n_terrain * TERRAIN_CHANNELS
    for index in range(len(tiles)):
        if is_object(tiles[index]) and slot_start < len(out):
            write_attributes(tiles[index], out, slot_start)
            for location in range(N_LOCATIONS):
                out[slot_start + N_TILE_ATTRIBUTES + location] = location_bits[index] >> location & 1
            write_position(position_features, index, out, slot_start + N_ATTRIBUTES)
            slot_start += slot_width
