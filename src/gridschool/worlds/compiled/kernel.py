"""MiniGrid's step rules and view, and BabyAI's verifier, compiled with numba.

An episode's state is one `EPISODE` record, an array of `OBJECT` records, and a grid of indices into that array. A
position is `y * width + x`. The grid is MiniGrid's inside a border of walls, so the agent's neighbors always exist.
"""

import numpy as np
from minigrid.core.constants import COLOR_TO_IDX, OBJECT_TO_IDX, STATE_TO_IDX

from gridschool.utils.jit import jit
from gridschool.worlds.base import DROP, FORWARD, LEFT, PICKUP, RIGHT, TOGGLE

# The object with this index stands for an empty cell, an empty box, or carrying nothing.
NO_OBJECT = 0
NO_POSITION = -1
NO_CLAUSE, GO_TO, OPEN, PICK_UP, PUT_NEXT = range(5)
# A mission has up to two groups, in execution order, and each group joins up to two clauses with "and".
CLAUSES_PER_GROUP = 2
MAX_CLAUSES = 4

EPISODE = np.dtype(
    [
        ("max_steps", "f8"),
        ("step_count", "i4"),
        ("width", "i4"),
        ("height", "i4"),
        ("position", "i4"),
        ("direction", "i4"),
        ("carried", "i4"),
        # MiniGrid's `cur_pos` of the object that the agent carries, or has just dropped.
        ("carried_position", "i4"),
        # For each clause, the object that the agent carried when the clause was last verified.
        ("previously_carried", "i4", MAX_CLAUSES),
        ("clause_types", "u1", MAX_CLAUSES),
        # numba has no nested arrays of booleans.
        ("is_clause_strict", "u1", MAX_CLAUSES),
        ("is_clause_done", "u1", MAX_CLAUSES),
        ("is_order_strict", "?"),
        ("is_first_group_done", "?"),
        ("sees_through_walls", "?"),
    ],
    align=True,
)
OBJECT = np.dtype(
    [
        ("content", "i4"),
        ("position", "i4"),
        # The position that the verifier knows. MiniGrid refreshes it only on a drop action.
        ("tracked_position", "i4"),
        ("type", "u1"),
        ("color", "u1"),
        ("is_open", "?"),
        ("is_locked", "?"),
        # Bit i is set if clause i acts on this object.
        ("target_mask", "u1"),
        # Bit i is set if clause i asks to put its target next to this object.
        ("anchor_mask", "u1"),
    ],
    align=True,
)

_CONTINUE, _SUCCESS, _FAILURE = range(3)
_EMPTY, _WALL, _FLOOR, _DOOR, _KEY, _BALL, _BOX, _GOAL, _LAVA = (
    OBJECT_TO_IDX[name] for name in ("empty", "wall", "floor", "door", "key", "ball", "box", "goal", "lava")
)
_GREY = COLOR_TO_IDX["grey"]
_CLOSED = STATE_TO_IDX["closed"]
_LOCKED = STATE_TO_IDX["locked"]
_X_OFFSETS = (1, 0, -1, 0)
_Y_OFFSETS = (0, 1, 0, -1)

# Layouts may come from the cache's files, so no index is trusted.
_checked_jit = jit(boundscheck=True)


@_checked_jit
def step_episodes(
    rows: np.ndarray,
    actions: np.ndarray,
    state: tuple[np.ndarray, np.ndarray, np.ndarray],
    percepts: tuple[np.ndarray, np.ndarray],
    result: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """Apply `actions[row]` in each of `rows`, in place. All arrays have a first axis of rows.

    Args:
        rows: The indices of the rows to step.
        actions: MiniGrid's actions.
        state: The episodes, the grids and the objects.
        percepts: The views and the directions of `Percepts`, which are overwritten.
        result: The four arrays of a zeroed `StepResult`.
    """
    episodes, grids, objects = state
    views, directions = percepts
    rewards, ended, timed_out, success = result
    is_visible = np.empty((views.shape[1], views.shape[1]), np.bool_)
    for row in rows:
        episode = episodes[row]
        episode.step_count += 1
        status = _apply_action(episode, grids[row], objects[row], actions[row])
        if episode.clause_types[0] != NO_CLAUSE:
            mission_status = _verify_mission(episode, grids[row], objects[row], actions[row])
            if mission_status != _CONTINUE:
                status = mission_status

        if status == _SUCCESS:
            rewards[row] = 1 - 0.9 * (episode.step_count / episode.max_steps)
            success[row] = 1
        timed_out[row] = status == _CONTINUE and episode.step_count >= episode.max_steps
        ended[row] = status != _CONTINUE or timed_out[row]
        directions[row] = episode.direction
        _write_view(episode, grids[row], objects[row], views[row], is_visible)


@_checked_jit
def _get_adjacent_position(position: int, direction: int, width: int) -> int:
    return position + _X_OFFSETS[direction] + _Y_OFFSETS[direction] * width


@_checked_jit
def _apply_action(episode: np.record, grid: np.ndarray, objects: np.ndarray, action: int) -> int:
    """Apply `MiniGridEnv.step`'s rules, and return the status that a goal or lava gives."""
    front_position = _get_adjacent_position(episode.position, episode.direction, episode.width)
    front = objects[grid[front_position]]
    carried = objects[episode.carried]
    if action == LEFT:
        episode.direction = (episode.direction + 3) % 4
    elif action == RIGHT:
        episode.direction = (episode.direction + 1) % 4
    elif action == FORWARD:
        if front.type in (_EMPTY, _FLOOR, _GOAL, _LAVA) or front.is_open:
            episode.position = front_position
        if front.type == _GOAL:
            return _SUCCESS
        if front.type == _LAVA:
            return _FAILURE
    elif action == PICKUP:
        if front.type in (_KEY, _BALL, _BOX) and episode.carried == NO_OBJECT:
            episode.carried = grid[front_position]
            episode.carried_position = NO_POSITION
            front.position = NO_POSITION
            grid[front_position] = NO_OBJECT
    elif action == DROP:
        if front.type == _EMPTY and episode.carried != NO_OBJECT:
            grid[front_position] = episode.carried
            carried.position = front_position
            episode.carried_position = front_position
            episode.carried = NO_OBJECT
        for index in range(len(objects)):
            objects[index].tracked_position = objects[index].position
    elif action == TOGGLE and front.type == _DOOR:
        if not front.is_locked:
            front.is_open = not front.is_open
        elif carried.type == _KEY and carried.color == front.color:
            front.is_locked = False
            front.is_open = True
    elif action == TOGGLE and front.type == _BOX:
        grid[front_position] = front.content
        front.position = NO_POSITION
        objects[front.content].position = front_position
    return _CONTINUE


@_checked_jit
def _verify_mission(episode: np.record, grid: np.ndarray, objects: np.ndarray, action: int) -> int:
    """Apply the rules of `BeforeInstr` and `AfterInstr`, or of a single group."""
    second_group = np.int64(CLAUSES_PER_GROUP)
    if episode.is_first_group_done:
        return _verify_group(episode, grid, objects, action, second_group)
    status = _verify_group(episode, grid, objects, action, np.int64(0))
    if episode.clause_types[second_group] == NO_CLAUSE or status == _FAILURE:
        return status
    episode.is_first_group_done = status == _SUCCESS
    # The action that completes the first group may complete the second too, but cannot fail it.
    checks_second_group = episode.is_first_group_done or episode.is_order_strict
    if checks_second_group and _verify_group(episode, grid, objects, action, second_group) == _SUCCESS:
        return _SUCCESS if episode.is_first_group_done else _FAILURE
    return _CONTINUE


@_checked_jit
def _verify_group(episode: np.record, grid: np.ndarray, objects: np.ndarray, action: int, first_clause: int) -> int:
    """Apply the rules of `AndInstr`, which ignores failures, or of a single clause."""
    if episode.clause_types[first_clause + 1] == NO_CLAUSE:
        return _verify_clause(episode, grid, objects, action, first_clause)
    status = _SUCCESS
    for clause in range(first_clause, first_clause + CLAUSES_PER_GROUP):
        if not episode.is_clause_done[clause]:
            episode.is_clause_done[clause] = _verify_clause(episode, grid, objects, action, clause) == _SUCCESS
        if not episode.is_clause_done[clause]:
            status = _CONTINUE
    return status


@_checked_jit
def _verify_clause(episode: np.record, grid: np.ndarray, objects: np.ndarray, action: int, clause: int) -> int:
    clause_type = episode.clause_types[clause]
    clause_bit = 1 << clause
    is_strict = episode.is_clause_strict[clause]
    front_position = _get_adjacent_position(episode.position, episode.direction, episode.width)
    is_carrying = episode.carried != NO_OBJECT
    carries_target = objects[episode.carried].target_mask & clause_bit != 0
    previously_carried = episode.previously_carried[clause]
    carried_target = objects[previously_carried].target_mask & clause_bit != 0
    episode.previously_carried[clause] = episode.carried

    if clause_type == GO_TO:
        for index in range(len(objects)):
            if objects[index].target_mask & clause_bit and objects[index].tracked_position == front_position:
                return _SUCCESS
    elif clause_type == OPEN and action == TOGGLE:
        front = objects[grid[front_position]]
        if front.target_mask & clause_bit and front.is_open:
            return _SUCCESS
        if is_strict and front.type == _DOOR:
            return _FAILURE
    elif clause_type == PICK_UP and action == PICKUP:
        if previously_carried == NO_OBJECT and carries_target:
            return _SUCCESS
        if is_strict and is_carrying:
            return _FAILURE
    elif clause_type == PUT_NEXT and action == PICKUP:
        if is_strict and is_carrying and not carries_target:
            return _FAILURE
    elif clause_type == PUT_NEXT and action == DROP and carried_target and episode.carried_position != NO_POSITION:
        for direction in range(4):
            neighbor = objects[grid[_get_adjacent_position(episode.carried_position, direction, episode.width)]]
            if neighbor.anchor_mask & clause_bit:
                return _SUCCESS
    return _CONTINUE


@_checked_jit
def _write_view(
    episode: np.record, grid: np.ndarray, objects: np.ndarray, view: np.ndarray, is_visible: np.ndarray
) -> None:
    """Write the image of `MiniGridEnv.gen_obs` to `view`. `is_visible` is scratch space with the view's shape."""
    size = len(view)
    forward_x = _X_OFFSETS[episode.direction]
    forward_y = _Y_OFFSETS[episode.direction]
    agent_y, agent_x = divmod(episode.position, episode.width)
    for column in range(size):
        for row in range(size):
            distance = size - 1 - row
            lateral_offset = column - size // 2
            x = agent_x + forward_x * distance - forward_y * lateral_offset
            y = agent_y + forward_y * distance + forward_x * lateral_offset
            if 0 <= x < episode.width and 0 <= y < episode.height:
                _encode_object(objects[grid[y * episode.width + x]], view, column, row)
            else:
                view[column, row, 0] = _WALL
                view[column, row, 1] = _GREY
                view[column, row, 2] = 0
            is_visible[column, row] = False
    if not episode.sees_through_walls:
        _hide_occluded_cells(view, is_visible)
    _encode_object(objects[episode.carried], view, size // 2, size - 1)


@_checked_jit
def _hide_occluded_cells(view: np.ndarray, is_visible: np.ndarray) -> None:
    """Zero the cells that `Grid.process_vis` hides. It sweeps each row in both directions, from the agent's onward."""
    size = len(view)
    is_visible[size // 2, size - 1] = True
    for row in range(size - 1, -1, -1):
        for step in (1, -1):
            for index in range(size - 1):
                column = index if step == 1 else size - 1 - index
                cell_type = view[column, row, 0]
                is_opaque = cell_type == _WALL or (cell_type == _DOOR and view[column, row, 2] != 0)
                if is_visible[column, row] and not is_opaque:
                    is_visible[column + step, row] = True
                    if row > 0:
                        is_visible[column, row - 1] = True
                        is_visible[column + step, row - 1] = True
        for column in range(size):
            if not is_visible[column, row]:
                for channel in range(3):
                    view[column, row, channel] = 0


@_checked_jit
def _encode_object(world_object: np.record, view: np.ndarray, column: int, row: int) -> None:
    state = 0
    if world_object.type == _DOOR and not world_object.is_open:
        state = _LOCKED if world_object.is_locked else _CLOSED
    view[column, row, 0] = world_object.type
    view[column, row, 1] = world_object.color
    view[column, row, 2] = state
