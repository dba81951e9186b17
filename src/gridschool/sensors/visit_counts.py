"""Features for how often an agent has visited its current pose and the poses that its actions lead to.

A feedforward policy acts identically on identical observations, so it can loop forever. With these features it can
learn to leave a loop.
"""

import numpy as np

from gridschool.sensors.egocentric_map import NO_ACTION, SIDE, MapState, get_relative_cell
from gridschool.sensors.layout import Field
from gridschool.sensors.tiles import is_movable
from gridschool.utils.jit import jit

# A feature for each of at least 1, 2 and 4 visits.
_N_THRESHOLDS = 3
# The five poses: the current one, and those after a left turn, a right turn, a step forward, and a pickup or drop.
VISIT_COUNTS_FIELD = Field("trail", (5, _N_THRESHOLDS))
# Like the map, the counts wrap around at the edges. Half the map's side length covers BabyAI's largest levels.
_COUNTS_SIDE = SIDE // 2
_MAX_COUNT = 255


def create_visit_counts(n_agents: int) -> np.ndarray:
    """Create a counter for each agent and pose. A pose is a cell, a heading, and whether an object is carried."""
    return np.zeros((n_agents, _COUNTS_SIDE * _COUNTS_SIDE, 4, 2), np.uint8)


@jit()
def write_visit_counts(map_state: MapState, visits: np.ndarray, action: int, out: np.ndarray) -> None:
    """Write `VISIT_COUNTS_FIELD` into `out` from one agent's `visits`, and then count its current pose.

    An `action` of `NO_ACTION` first clears `visits`.
    """
    if action == NO_ACTION:
        visits[:] = 0
    cell = _wrap_cell(map_state.position)
    front_cell = _wrap_cell(get_relative_cell(map_state, 1, 0))
    heading = map_state.heading
    is_carrying = int(is_movable(map_state.carried))
    counts = (
        visits[cell, heading, is_carrying],
        visits[cell, (heading - 1) & 3, is_carrying],
        visits[cell, (heading + 1) & 3, is_carrying],
        visits[front_cell, heading, is_carrying],
        visits[cell, heading, 1 - is_carrying],
    )
    for pose, count in enumerate(counts):
        for exponent in range(_N_THRESHOLDS):
            out[_N_THRESHOLDS * pose + exponent] = count >= 1 << exponent
    visits[cell, heading, is_carrying] = min(counts[0] + 1, _MAX_COUNT)


@jit()
def _wrap_cell(cell: int) -> int:
    return cell // SIDE % _COUNTS_SIDE * _COUNTS_SIDE + cell % _COUNTS_SIDE
