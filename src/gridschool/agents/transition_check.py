"""Checks that two consecutive observations are consistent with MiniGrid's dynamics."""

import numpy as np

from gridschool.sensors.tiles import BALL, EMPTY, UNSEEN, get_tile_type, get_view_tile, is_walkable
from gridschool.utils.jit import jit
from gridschool.worlds.base import FORWARD, LEFT, RIGHT


@jit()
def is_valid_transition(
    view: np.ndarray, direction: int, action: int, next_view: np.ndarray, next_direction: int
) -> bool:
    """Return whether `action` can lead from `view` and `direction` to `next_view` and `next_direction`."""
    turn = 0
    if action == LEFT:
        turn = -1
    elif action == RIGHT:
        turn = 1
    if (direction + turn) % 4 != next_direction:
        return False
    if action != FORWARD:
        return _are_views_consistent(view, next_view, 0, turn)
    # A ball may be a dynamic obstacle, which can enter or leave the cell in front of the agent.
    front = get_view_tile(view, 1, 0)
    may_move = is_walkable(front) or get_tile_type(front) == BALL
    may_stay = not is_walkable(front) or get_tile_type(get_view_tile(next_view, 1, 0)) == BALL
    if may_move and _are_views_consistent(view, next_view, 1, 0):
        return True
    return may_stay and _are_views_consistent(view, next_view, 0, 0)


@jit()
def _are_views_consistent(view: np.ndarray, next_view: np.ndarray, forward_steps: int, turn: int) -> bool:
    """Compare the cells visible in both views, after `forward_steps` or a `turn` of -1 (left) or 1 (right)."""
    size = view.shape[0]
    half_width = size // 2
    for ahead in range(size):
        for right in range(-half_width, half_width + 1):
            if turn:
                previous_ahead = -turn * right
                previous_right = turn * ahead
            else:
                previous_ahead = ahead + forward_steps
                previous_right = right
            if not 0 <= previous_ahead < size or abs(previous_right) > half_width:
                continue
            # The agent's cell shows the carried object, and the action may change the cell in front.
            if previous_right == 0 and previous_ahead <= 1:
                continue
            before = get_view_tile(view, previous_ahead, previous_right)
            after = get_view_tile(next_view, ahead, right)
            may_be_moving_ball = get_tile_type(before) in (EMPTY, BALL) and get_tile_type(after) in (EMPTY, BALL)
            if before != after and before != UNSEEN and after != UNSEEN and not may_be_moving_ball:
                return False
    return True
