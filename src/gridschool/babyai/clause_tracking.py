"""Tracks the completed clauses of a mission by BabyAI's rules, from the agent's map and actions."""

from functools import lru_cache
from typing import Any

import numpy as np

from gridschool.babyai.mission_parser import COLORS, LOCATIONS, MAX_CLAUSES, VERBS, Description, parse_mission
from gridschool.sensors.egocentric_map import MapState, get_location_bits, get_neighbor, get_origin, get_relative_cell
from gridschool.sensors.tiles import (
    BALL,
    BOX,
    CLOSED_DOOR,
    GOAL,
    KEY,
    LOCKED_DOOR,
    OPEN_DOOR,
    get_tile_color,
    get_tile_type,
    is_movable,
)
from gridschool.utils.jit import jit
from gridschool.worlds.base import DROP, PICKUP, TOGGLE, Percepts

GO_TO, PICK_UP, OPEN, PUT = (VERBS.index(verb) for verb in ("go to", "pick up", "open", "put"))
# The roles of a clause's two descriptions.
TARGET, ANCHOR = range(2)
# The bit masks of a description. The location mask is 0 if the description has no location.
TYPE_BITS, COLOR_BITS, LOCATION_BITS = range(3)
_ANY_COLOR = 0xFF
_MAX_VACATED = 8
_TILE_TYPES = {
    "door": (OPEN_DOOR, CLOSED_DOOR, LOCKED_DOOR),
    "key": (KEY,),
    "ball": (BALL,),
    "box": (BOX,),
    "goal": (GOAL,),
    None: tuple(range(GOAL, BOX + 1)),
}

CLAUSE_PROGRESS_DTYPE = np.dtype(
    [
        ("n_clauses", np.int64),
        ("n_first_group", np.int64),
        ("verbs", np.int64, (MAX_CLAUSES,)),
        # By clause and role: the masks of the matching tile types, colors and locations.
        ("descriptions", np.int64, (MAX_CLAUSES, 2, 3)),
        # A bit for each completed clause, and the number of clauses that the last action completed.
        ("done", np.int64),
        ("just_done", np.int64),
        # Cell, tile and origin of the objects removed since the last drop. BabyAI's "go to" still matches those cells.
        ("n_vacated", np.int64),
        ("vacated", np.int64, (_MAX_VACATED, 3)),
    ]
)
# One record of `CLAUSE_PROGRESS_DTYPE`, in compiled code.
ClauseProgress = Any


def create_clause_progress(rows: np.ndarray, percepts: Percepts) -> np.ndarray:
    """Create a `CLAUSE_PROGRESS_DTYPE` record for the mission of each of `rows`, with no clause completed."""
    records = b"".join([_encode_clauses(percepts.missions[row]) for row in rows.tolist()])
    return np.frombuffer(records, CLAUSE_PROGRESS_DTYPE)


@lru_cache(maxsize=4096)
def _encode_clauses(text: str) -> bytes:
    groups = parse_mission(text).groups
    clauses = [clause for group in groups for clause in group]
    record = np.zeros((), CLAUSE_PROGRESS_DTYPE)
    record["n_clauses"] = len(clauses)
    record["n_first_group"] = len(groups[0])
    for index, clause in enumerate(clauses):
        record["verbs"][index] = VERBS.index(clause.verb)
        record["descriptions"][index] = (_encode_description(clause.target), _encode_description(clause.anchor))
    return record.tobytes()


def _encode_description(description: Description | None) -> tuple[int, int, int]:
    if description is None:
        return 0, 0, 0
    type_bits = sum(1 << tile_type for tile_type in _TILE_TYPES[description.object_type])
    color_bits = 1 << COLORS.index(description.color) if description.color else _ANY_COLOR
    location_bits = 1 << LOCATIONS.index(description.location) if description.location else 0
    return type_bits, color_bits, location_bits


@jit()
def matches_description(
    map_state: MapState, progress: ClauseProgress, clause: int, role: int, tile: int, origin: int
) -> bool:
    """Return whether the object `tile`, whose initial cell is `origin`, matches the `role` description of `clause`."""
    descriptions = progress.descriptions
    if not descriptions[clause, role, TYPE_BITS] >> get_tile_type(tile) & 1:
        return False
    if not descriptions[clause, role, COLOR_BITS] >> get_tile_color(tile) & 1:
        return False
    location_bits = descriptions[clause, role, LOCATION_BITS]
    return location_bits == 0 or location_bits & get_location_bits(map_state, origin) != 0


@jit()
def cell_matches_description(map_state: MapState, progress: ClauseProgress, clause: int, role: int, cell: int) -> bool:
    """Return whether the object in `cell` matches the `role` description of `clause`."""
    return matches_description(map_state, progress, clause, role, map_state.tiles[cell], get_origin(map_state, cell))


@jit()
def is_adjacent_to_anchor(map_state: MapState, progress: ClauseProgress, clause: int, cell: int) -> bool:
    """Return whether a neighbor of `cell` matches the anchor of `clause`."""
    is_adjacent = False
    for heading in range(4):
        is_adjacent |= cell_matches_description(map_state, progress, clause, ANCHOR, get_neighbor(cell, heading))
    return is_adjacent


@jit()
def get_active_clause(progress: ClauseProgress) -> int:
    """Return the index of the first incomplete clause."""
    clause = 0
    while progress.done >> clause & 1:
        clause += 1
    return clause


@jit()
def update_clause_progress(
    map_state: MapState, progress: ClauseProgress, action: int, previous_front_tile: int, previous_carried_tile: int
) -> None:
    """Mark the clauses that `action` completed in `progress`.

    `map_state` is the map after the action. The two tiles are those from before it.
    """
    _update_vacated_cells(map_state, progress, action, previous_front_tile)
    first_group_mask = (1 << progress.n_first_group) - 1
    was_first_group_done = progress.done & first_group_mask == first_group_mask
    progress.just_done = 0
    for clause in range(progress.n_clauses):
        is_in_second_group = clause >= progress.n_first_group
        is_blocked = is_in_second_group and progress.done & first_group_mask != first_group_mask
        if progress.done >> clause & 1 or is_blocked:
            continue
        # The verifier of a clause that becomes active on this step has not recorded the previously carried object.
        was_carrying = is_movable(previous_carried_tile) and (was_first_group_done or not is_in_second_group)
        if _is_clause_satisfied(map_state, progress, clause, action, was_carrying):
            progress.done |= 1 << clause
            progress.just_done += 1
    if progress.done == (1 << progress.n_clauses) - 1:
        # If the episode continues, some clause was marked wrongly, and the agent recovers by repeating the mission.
        progress.done = 0


@jit()
def _update_vacated_cells(map_state: MapState, progress: ClauseProgress, action: int, previous_front_tile: int) -> None:
    front_cell = get_relative_cell(map_state, 1, 0)
    is_removed = is_movable(previous_front_tile) and map_state.tiles[front_cell] != previous_front_tile
    if action == DROP:
        progress.n_vacated = 0
    elif PICKUP <= action <= TOGGLE and is_removed:
        entry = progress.vacated[min(progress.n_vacated, _MAX_VACATED - 1)]
        entry[0] = front_cell
        entry[1] = previous_front_tile
        entry[2] = map_state.carried_origin if action == PICKUP else get_origin(map_state, front_cell)
        progress.n_vacated = min(progress.n_vacated + 1, _MAX_VACATED)


@jit()
def _is_clause_satisfied(
    map_state: MapState, progress: ClauseProgress, clause: int, action: int, was_carrying: bool
) -> bool:
    verb = progress.verbs[clause]
    front_cell = get_relative_cell(map_state, 1, 0)
    is_facing_target = cell_matches_description(map_state, progress, clause, TARGET, front_cell)
    if verb == GO_TO:
        for index in range(progress.n_vacated):
            entry = progress.vacated[index]
            if entry[0] == front_cell:
                is_facing_target |= matches_description(map_state, progress, clause, TARGET, entry[1], entry[2])
        return is_facing_target
    if verb == PICK_UP:
        return (
            action == PICKUP
            and not was_carrying
            and matches_description(map_state, progress, clause, TARGET, map_state.carried, map_state.carried_origin)
        )
    if verb == OPEN:
        return action == TOGGLE and is_facing_target and get_tile_type(map_state.tiles[front_cell]) == OPEN_DOOR
    if verb == PUT:
        has_dropped = action == DROP and was_carrying and not is_movable(map_state.carried)
        return has_dropped and is_facing_target and is_adjacent_to_anchor(map_state, progress, clause, front_cell)
    return False
