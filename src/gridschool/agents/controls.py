"""The action state of a batch of agents: the mask over MiniGrid's seven actions, and the actions to execute."""

import numpy as np

from gridschool.inference.agent_spec import MaskRules
from gridschool.sensors.egocentric_map import NO_ACTION
from gridschool.sensors.tiles import (
    BOX,
    EMPTY,
    LOCKED_DOOR,
    get_tile_type,
    get_view_tile,
    is_door,
    is_movable,
    is_walkable,
    unlocks,
)
from gridschool.utils.jit import jit
from gridschool.worlds.base import DONE, DROP, FORWARD, LEFT, N_ACTIONS, PICKUP, TOGGLE


class Controls:
    """The action state that actuators read and write. Each array has one row for each agent.

    Attributes:
        rules: The rules from which the action mask is computed.
        forbidden: Shape (n_agents, 7), true for the masked actions.
        suggested: The heuristic's actions.
        actions: The actions to execute.
    """

    def __init__(self, n_agents: int, rules: MaskRules) -> None:
        self.rules = rules
        self.forbidden = np.zeros((n_agents, N_ACTIONS), bool)
        self.suggested = np.zeros(n_agents, np.int32)
        self.actions = np.zeros(n_agents, np.int32)
        self._action_overrides: np.ndarray | None = None
        # True for the actions outside the action space of a row's level. It is `None` while all levels have all seven.
        self._is_unavailable: np.ndarray | None = None
        self.limit_actions(np.arange(n_agents), np.full(n_agents, rules.n_actions))

    def limit_actions(self, rows: np.ndarray, action_counts: np.ndarray) -> None:
        """Restrict each of `rows` to MiniGrid's first `action_counts[i]` actions."""
        if self._is_unavailable is None and action_counts.min() < N_ACTIONS:
            self._is_unavailable = np.zeros_like(self.forbidden)
        if self._is_unavailable is not None:
            self._is_unavailable[rows] = np.arange(N_ACTIONS) >= action_counts[:, None]

    def overrule(self, where: np.ndarray, actions: np.ndarray | int) -> None:
        """Override the movement action for the next step. If several actuators do so, the last one takes precedence.

        Args:
            where: A boolean for each agent, true if its action is overridden.
            actions: A MiniGrid action for each agent, or one for all agents.
        """
        previous_overrides = NO_ACTION if self._action_overrides is None else self._action_overrides
        self._action_overrides = np.where(where, actions, previous_overrides)

    def resolve_actions(self) -> np.ndarray:
        """Apply the pending overrides, replace unavailable actions, and return `actions`."""
        if self._action_overrides is not None:
            np.copyto(self.actions, self._action_overrides, where=self._action_overrides != NO_ACTION)
            self._action_overrides = None
        if self._is_unavailable is not None:
            # A caller may ignore the mask. MiniGrid's three-action levels also map an unavailable action to LEFT.
            is_unavailable = self._is_unavailable[np.arange(len(self.actions)), self.actions]
            self.actions[is_unavailable] = LEFT
        return self.actions

    def set_noop_actions(self, views: np.ndarray) -> np.ndarray:
        """Set `actions` to actions that have no effect in `views`, and return it.

        MiniGrid has no general no-op, so this uses PICKUP for an agent that carries an object, and DROP otherwise.
        """
        _write_noop_actions(views, self.actions)
        return self.actions

    def update_action_mask(self, rows: np.ndarray, views: np.ndarray) -> None:
        """Recompute the action mask `forbidden` of `rows` from `views`."""
        if self.rules.enabled:
            _write_action_mask(rows, views, self.rules.allow_done, self.rules.allow_opening_boxes, self.forbidden)
        else:
            self.forbidden.fill(False)
        if self._is_unavailable is not None:
            self.forbidden |= self._is_unavailable


@jit()
def _write_action_mask(
    rows: np.ndarray, views: np.ndarray, allow_done: bool, allow_opening_boxes: bool, is_masked: np.ndarray
) -> None:
    for row in rows:
        front = get_view_tile(views[row], 1, 0)
        carried = get_view_tile(views[row], 0, 0)
        can_toggle_door = is_door(front) and (get_tile_type(front) != LOCKED_DOOR or unlocks(carried, front))
        can_open_box = allow_opening_boxes and get_tile_type(front) == BOX
        is_masked[row, FORWARD] = not is_walkable(front)
        is_masked[row, PICKUP] = not is_movable(front) or is_movable(carried)
        is_masked[row, DROP] = get_tile_type(front) != EMPTY or not is_movable(carried)
        is_masked[row, TOGGLE] = not (can_toggle_door or can_open_box)
        is_masked[row, DONE] = not allow_done


@jit()
def _write_noop_actions(views: np.ndarray, actions: np.ndarray) -> None:
    for row in range(len(actions)):
        carried = get_view_tile(views[row], 0, 0)
        actions[row] = PICKUP if is_movable(carried) else DROP
