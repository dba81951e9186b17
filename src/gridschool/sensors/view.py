"""The `view` sensor, which is closest to the BabyAI papers: the 7x7 view and the last action, with no state."""

import numpy as np

from gridschool.sensors.base import Sensor
from gridschool.sensors.local_grid import LocalGrid, write_local_grid
from gridschool.sensors.tiles import UNSEEN, get_view_tile
from gridschool.utils.jit import jit
from gridschool.worlds import Percepts


class ViewSensor(Sensor):
    """Encodes the terrain of the current view and its nearest `n_objects` objects."""

    name = "surroundings"

    def __init__(self, n_agents: int, n_objects: int) -> None:
        self._grid = LocalGrid(ahead=range(7), right=range(-3, 4), terrain_radius=9, n_objects=n_objects)
        super().__init__(n_agents, self._grid.fields)

    def update(self, rows: np.ndarray, percepts: Percepts, actions: np.ndarray) -> None:
        grid = self._grid
        _encode_observations(
            rows,
            percepts.views,
            actions,
            grid.offsets,
            grid.position_features,
            grid.n_terrain,
            grid.slot_width,
            self.output,
        )


@jit()
def _encode_observations(
    rows: np.ndarray,
    views: np.ndarray,
    actions: np.ndarray,
    offsets: np.ndarray,
    position_features: np.ndarray,
    n_terrain: int,
    slot_width: int,
    output: np.ndarray,
) -> None:
    tiles = np.empty(len(offsets), np.uint8)
    # Locations are relative to the initial pose, which this sensor does not track.
    location_bits = np.zeros(len(offsets), np.uint8)
    view_size = views.shape[1]
    for row in rows:
        view = views[row]
        for index in range(len(offsets)):
            ahead = offsets[index, 0]
            right = offsets[index, 1]
            is_in_view = ahead < view_size and abs(right) <= view_size // 2
            tiles[index] = get_view_tile(view, ahead, right) if is_in_view else UNSEEN
        write_local_grid(tiles, location_bits, actions[row], position_features, n_terrain, slot_width, output[row])
