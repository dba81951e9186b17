"""Shortest paths on the agent's map, from its pose to a pose that faces each cell."""

from typing import Any

import numpy as np

from gridschool.sensors.egocentric_map import N_CELLS, MapState, get_neighbor
from gridschool.sensors.tiles import CLOSED_DOOR, get_tile_type, is_movable, is_walkable, unlocks
from gridschool.utils.jit import jit

# The first move of a route. The last two are a step forward that requires opening a door or moving an object.
ARRIVED, TURN_LEFT, TURN_RIGHT, STEP_AHEAD, DOOR_AHEAD, OBJECT_AHEAD = range(6)
N_MOVES = 6
# The edge types, in the order of the three forward moves. A turn is a free edge.
_FREE_EDGE, _DOOR_EDGE, _OBJECT_EDGE = range(3)
_NO_EDGE = -1
# The cost of each edge type. Moving an object costs enough to be a last resort.
_EDGE_COSTS = (1, 2, 30)
_N_QUEUES = len(_EDGE_COSTS)
_N_POSES = 4 * N_CELLS
_UNREACHED = 2**15 - 1

ROUTES_DTYPE = np.dtype(
    [
        # The cells that the agent can come to face, nearest first, and the pose (cell * 4 + heading) that faces each.
        ("n_cells", np.int64),
        ("cells", np.int16, (N_CELLS,)),
        ("facing_poses", np.int16, (N_CELLS,)),
        # By cell: its index in `cells` plus 1, or 0 if it is unreachable.
        ("ranks", np.int16, (N_CELLS,)),
        # By pose. An obstacle is the cell of the first movable object on the route, or 0.
        ("lengths", np.int16, (_N_POSES,)),
        ("first_moves", np.uint8, (_N_POSES,)),
        ("obstacles", np.int16, (_N_POSES,)),
        # With one FIFO queue for each edge cost, each queue stays sorted, so Dijkstra's algorithm needs no heap.
        # An entry has a route's length in the high 16 bits and its pose in the low 16.
        ("queues", np.int32, (_N_QUEUES, 2 * _N_POSES)),
        ("heads", np.int64, (_N_QUEUES,)),
        ("tails", np.int64, (_N_QUEUES,)),
    ]
)
# One record of `ROUTES_DTYPE`, in compiled code.
Routes = Any


def create_routes() -> np.ndarray:
    """Create an array with one empty record for `find_routes`."""
    routes = np.zeros(1, ROUTES_DTYPE)
    routes["lengths"] = _UNREACHED
    return routes


@jit()
def find_routes(map_state: MapState, routes: Routes) -> None:
    """Overwrite `routes` with the shortest paths from the agent's pose in `map_state`."""
    _reset_search(routes)
    _relax_edge(routes, _FREE_EDGE, map_state.position * 4 + map_state.heading, 0, ARRIVED, 0)
    while True:
        min_queue = -1
        min_entry = 2**31 - 1
        for queue in range(_N_QUEUES):
            if routes.heads[queue] < routes.tails[queue] and routes.queues[queue, routes.heads[queue]] < min_entry:
                min_queue = queue
                min_entry = routes.queues[queue, routes.heads[queue]]
        if min_queue < 0:
            return
        routes.heads[min_queue] += 1
        length = min_entry >> 16
        pose = min_entry & 0xFFFF
        if length > routes.lengths[pose]:
            continue

        heading = pose & 3
        front_cell = get_neighbor(pose >> 2, heading)
        if not routes.ranks[front_cell]:
            routes.cells[routes.n_cells] = front_cell
            routes.facing_poses[routes.n_cells] = pose
            routes.n_cells += 1
            routes.ranks[front_cell] = routes.n_cells

        # Only the initial pose has `ARRIVED`, which is 0.
        first_move = routes.first_moves[pose]
        obstacle = routes.obstacles[pose]
        edge = _get_edge_type(map_state.tiles[front_cell], map_state.carried)
        if edge != _NO_EDGE:
            move = first_move if first_move else STEP_AHEAD + edge
            first_obstacle = front_cell if edge == _OBJECT_EDGE and not obstacle else obstacle
            _relax_edge(routes, edge, front_cell * 4 + heading, length + _EDGE_COSTS[edge], move, first_obstacle)
        left_pose = pose - heading + ((heading - 1) & 3)
        right_pose = pose - heading + ((heading + 1) & 3)
        _relax_edge(routes, _FREE_EDGE, left_pose, length + 1, first_move if first_move else TURN_LEFT, obstacle)
        _relax_edge(routes, _FREE_EDGE, right_pose, length + 1, first_move if first_move else TURN_RIGHT, obstacle)


@jit(inline="always")
def _get_edge_type(tile: int, carried_tile: int) -> int:
    if is_walkable(tile):
        return _FREE_EDGE
    if get_tile_type(tile) == CLOSED_DOOR or unlocks(carried_tile, tile):
        return _DOOR_EDGE
    if is_movable(tile):
        return _OBJECT_EDGE
    return _NO_EDGE


@jit(inline="always")
def _relax_edge(routes: Routes, queue: int, pose: int, length: int, first_move: int, obstacle: int) -> None:
    if length < routes.lengths[pose]:
        routes.lengths[pose] = length
        routes.first_moves[pose] = first_move
        routes.obstacles[pose] = obstacle
        routes.queues[queue, routes.tails[queue]] = length << 16 | pose
        routes.tails[queue] += 1


@jit()
def _reset_search(routes: Routes) -> None:
    """Reset only the entries that the previous search wrote, which are far fewer than the map's cells."""
    for queue in range(_N_QUEUES):
        for index in range(routes.tails[queue]):
            routes.lengths[routes.queues[queue, index] & 0xFFFF] = _UNREACHED
        routes.heads[queue] = 0
        routes.tails[queue] = 0
    for index in range(routes.n_cells):
        routes.ranks[routes.cells[index]] = 0
    routes.n_cells = 0
