"""The `bare` sensor: MiniGrid's raw observation and the last action, one-hot encoded, with no derived features."""

import numpy as np
from minigrid.core.constants import OBJECT_TO_IDX, STATE_TO_IDX

from gridschool.sensors.base import Sensor
from gridschool.sensors.egocentric_map import NO_ACTION
from gridschool.sensors.layout import Field
from gridschool.utils.jit import jit
from gridschool.worlds import N_ACTIONS, Percepts
from gridschool.worlds.observation import N_COLORS, N_OBJECT_TYPES

_IMAGE_SIZE = 7
_N_DIRECTIONS = 4
# A cell has a one-hot encoding of its object type, then of its color, and then of a door's state.
_FIRST_STATE = N_OBJECT_TYPES + N_COLORS
_CELL_SIZE = _FIRST_STATE + len(STATE_TO_IDX)
_UNSEEN = OBJECT_TO_IDX["unseen"]
_EMPTY = OBJECT_TO_IDX["empty"]
_DOOR = OBJECT_TO_IDX["door"]


class BareSensor(Sensor):
    """Encodes a 7x7 image. A larger view is cropped, and a smaller one is padded with unseen cells."""

    name = "surroundings"

    def __init__(self, n_agents: int) -> None:
        image = Field("image", (_IMAGE_SIZE, _IMAGE_SIZE, _CELL_SIZE), "image")
        super().__init__(n_agents, [Field("last_action", (N_ACTIONS,)), Field("compass", (_N_DIRECTIONS,)), image])

    def update(self, rows: np.ndarray, percepts: Percepts, actions: np.ndarray) -> None:
        _encode_observations(rows, percepts.views, percepts.directions, actions, self.output)


@jit()
def _encode_observations(
    rows: np.ndarray, views: np.ndarray, directions: np.ndarray, actions: np.ndarray, output: np.ndarray
) -> None:
    view_size = views.shape[1]
    for row in rows:
        out = output[row]
        out[:] = 0
        if actions[row] != NO_ACTION:
            out[actions[row]] = 1
        out[N_ACTIONS + (directions[row] & 3)] = 1
        for column in range(_IMAGE_SIZE):
            for image_row in range(_IMAGE_SIZE):
                start = N_ACTIONS + _N_DIRECTIONS + (column * _IMAGE_SIZE + image_row) * _CELL_SIZE
                # For every view size, the agent is in the middle of the last row.
                x = column + (view_size - _IMAGE_SIZE) // 2
                y = image_row + view_size - _IMAGE_SIZE
                object_code = views[row, x, y, 0] if 0 <= x < view_size and y >= 0 else _UNSEEN
                out[start + object_code] = 1
                # MiniGrid writes 0 for a missing color or state, which would be encoded as red or open.
                if object_code > _EMPTY:
                    out[start + N_OBJECT_TYPES + views[row, x, y, 1]] = 1
                if object_code == _DOOR:
                    out[start + _FIRST_STATE + min(views[row, x, y, 2], 2)] = 1
