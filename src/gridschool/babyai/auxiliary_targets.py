"""The targets that a teacher with the `routes` sensor adds to its action probabilities."""

import numpy as np

from gridschool.algorithms.teacher import ACTION_PROBS, FEATURES, TeacherTargets
from gridschool.babyai.routes.landmarks import DROP_CELL
from gridschool.babyai.routes.sensor import RoutesSensor
from gridschool.sensors.egocentric_map import N_LOCATIONS, get_location_bits, get_relative_cell, is_in_starting_room
from gridschool.utils.jit import jit
from gridschool.worlds.base import PICKUP, TOGGLE
from gridschool.worlds.observation import N_COLORS

# The index of the first clause that is not complete.
ACTIVE_CLAUSE = "active_clause"
# Whether a forward move would succeed.
IS_FRONT_FREE = "is_front_free"

_N_HEADINGS = 4
# The few location features decide what "on your left" refers to, so they are repeated to weigh more in the loss.
_LOCATION_REPEATS = 3


class RoutesAnnotator:
    """Completes a teacher's targets from its `sensor`.

    Args:
        sensor: The teacher's sensor.
        distant_goal_weight: The weight of a navigation target while the teacher's goal is distant or unseen.
        replaces_features: Whether `FEATURES` becomes those features of the sensor that need memory to predict.
    """

    def __init__(self, sensor: RoutesSensor, distant_goal_weight: float, replaces_features: bool) -> None:
        self._sensor = sensor
        self._distant_goal_weight = distant_goal_weight
        self._replaces_features = replaces_features

    def __call__(self, targets: TeacherTargets) -> None:
        """Add to `targets` in place."""
        sensor = self._sensor
        action_probs = targets[ACTION_PROBS]
        # The reason for a pickup, drop or toggle is visible to the student, however distant the goal is.
        interacts = action_probs[:, PICKUP : TOGGLE + 1].sum(1) > 0.5
        action_probs[~(interacts | sensor.is_near_goal())] *= self._distant_goal_weight
        targets[ACTIVE_CLAUSE] = sensor.get_active_clauses()
        targets[IS_FRONT_FREE] = sensor.is_clear_ahead()
        if self._replaces_features:
            targets[FEATURES] = compute_route_features(sensor)


def compute_route_features(sensor: RoutesSensor) -> np.ndarray:
    """Return binary features for each row of `sensor`: routes to landmarks, the carried object, locks and the pose."""
    row_count = len(sensor.map_states)
    locations = np.zeros((row_count, 1 + N_LOCATIONS), np.bool_)
    _write_front_locations(sensor.map_states, locations)
    features = [
        # The landmarks from DROP_CELL on serve only to move obstacles.
        sensor.get_first_moves()[:, :DROP_CELL],
        sensor.get_near_landmarks()[:, :DROP_CELL],
        sensor.get_carried_roles(),
        sensor.locked_colors[:, None] >> np.arange(N_COLORS) & 1,
        sensor.locked_colors > 0,
        np.tile(locations, _LOCATION_REPEATS),
        sensor.map_states["heading"][:, None] == np.arange(_N_HEADINGS),
    ]
    return np.concatenate([array.reshape(row_count, -1) for array in features], 1, dtype=np.uint8, casting="unsafe")


@jit()
def _write_front_locations(maps: np.ndarray, locations: np.ndarray) -> None:
    """Write whether the cell in front is in the starting room, and which of BabyAI's locations describe it."""
    for row in range(len(maps)):
        map_state = maps[row]
        front = get_relative_cell(map_state, 1, 0)
        locations[row, 0] = is_in_starting_room(map_state, front)
        for index in range(locations.shape[1] - 1):
            locations[row, 1 + index] = get_location_bits(map_state, front) >> index & 1
