"""The `map` sensor: the agent's map, cropped around the agent and rotated to its heading."""

import numpy as np

from gridschool.babyai.clause_tracking import (
    ANCHOR,
    CLAUSE_PROGRESS_DTYPE,
    TARGET,
    create_clause_progress,
    matches_description,
)
from gridschool.sensors.base import Sensor
from gridschool.sensors.egocentric_map import MAP_DTYPE, get_location_bits, get_origin, get_relative_cell, update_map
from gridschool.sensors.layout import Field
from gridschool.sensors.local_grid import N_ATTRIBUTES, LocalGrid, write_local_grid, write_position
from gridschool.sensors.mission_changes import MissionChangeDetector
from gridschool.sensors.tiles import is_object
from gridschool.sensors.visit_counts import VISIT_COUNTS_FIELD, create_visit_counts, write_visit_counts
from gridschool.utils.jit import jit
from gridschool.worlds import Percepts


class MapSensor(Sensor):
    """Encodes the nearby terrain and objects of the map, each object with its location relative to the initial pose.

    Args:
        n_agents: The number of rows.
        n_objects: The maximum number of objects, which are listed nearest first.
        radius: The distance along each axis up to which objects are included.
        terrain_reach: The Manhattan distance up to which terrain is included.
        locate_named: Whether to add the positions of the nearest objects that match the first clause's target and
            anchor.
        trail: Whether to add the visit counts of the poses that the agent's actions lead to.
    """

    name = "surroundings"

    def __init__(
        self, n_agents: int, n_objects: int, radius: int, terrain_reach: int, locate_named: bool, trail: bool = False
    ) -> None:
        offsets = range(-radius, radius + 1)
        self._grid = LocalGrid(offsets, offsets, terrain_reach, n_objects)
        fields = list(self._grid.fields)
        if locate_named:
            fields.insert(0, Field("named", (2, self._grid.slot_width - N_ATTRIBUTES)))
        self._visit_counts_start = sum(field.size for field in fields)
        if trail:
            fields.append(VISIT_COUNTS_FIELD)
        super().__init__(n_agents, fields)
        self.map_states = np.zeros(n_agents, MAP_DTYPE)
        self._clauses = np.zeros(n_agents, CLAUSE_PROGRESS_DTYPE)
        self._change_detector = MissionChangeDetector(n_agents)
        self._locate_named = locate_named
        self._visits = create_visit_counts(n_agents if trail else 0)

    def reset(self, rows: np.ndarray, percepts: Percepts) -> None:
        self._parse_missions(rows, percepts)
        super().reset(rows, percepts)

    def update(self, rows: np.ndarray, percepts: Percepts, actions: np.ndarray) -> None:
        changed_rows = self._change_detector.find_changed_rows(rows, percepts)
        if len(changed_rows):
            self._parse_missions(changed_rows, percepts)
        grid = self._grid
        _encode_observations(
            rows,
            percepts.views,
            percepts.directions,
            actions,
            self.map_states,
            self._clauses,
            self._locate_named,
            self._visits,
            self._visit_counts_start,
            grid.offsets,
            grid.position_features,
            grid.n_terrain,
            grid.slot_width,
            self.output,
        )

    def _parse_missions(self, rows: np.ndarray, percepts: Percepts) -> None:
        self._clauses[rows] = create_clause_progress(rows, percepts)
        self._change_detector.record_missions(rows, percepts)


@jit()
def _encode_observations(
    rows: np.ndarray,
    views: np.ndarray,
    directions: np.ndarray,
    actions: np.ndarray,
    map_states: np.ndarray,
    clauses: np.ndarray,
    locate_named: bool,
    visits: np.ndarray,
    visit_counts_start: int,
    offsets: np.ndarray,
    position_features: np.ndarray,
    n_terrain: int,
    slot_width: int,
    output: np.ndarray,
) -> None:
    tiles = np.empty(len(offsets), np.uint8)
    location_bits = np.zeros(len(offsets), np.uint8)
    position_width = slot_width - N_ATTRIBUTES if locate_named else 0
    grid_start = 2 * position_width
    for row in rows:
        map_state = map_states[row]
        out = output[row]
        update_map(map_state, views[row], directions[row], actions[row])
        out[:grid_start] = 0
        # A bit for each role whose nearest matching object has not been found yet.
        pending_roles = (1 << TARGET | 1 << ANCHOR) if locate_named else 0
        for index in range(len(offsets)):
            cell = get_relative_cell(map_state, offsets[index, 0], offsets[index, 1])
            tile = map_state.tiles[cell] if index else map_state.carried
            tiles[index] = tile
            if is_object(tile):
                origin = get_origin(map_state, cell) if index else map_state.carried_origin
                location_bits[index] = get_location_bits(map_state, origin)
                for role in (TARGET, ANCHOR):
                    is_pending = pending_roles >> role & 1
                    if is_pending and matches_description(map_state, clauses[row], 0, role, tile, origin):
                        pending_roles ^= 1 << role
                        write_position(position_features, index, out, role * position_width)
        grid_out = out[grid_start:visit_counts_start]
        write_local_grid(tiles, location_bits, actions[row], position_features, n_terrain, slot_width, grid_out)
        if len(visits):
            write_visit_counts(map_state, visits[row], actions[row], out[visit_counts_start:])
