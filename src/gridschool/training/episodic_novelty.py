"""`bonus=explore`: an episodic novelty bonus, computed from the agent's own observations and actions."""

import numpy as np

from gridschool.sensors.egocentric_map import MAP_DTYPE, N_CELLS, NO_ACTION, MapState, get_relative_cell, update_map
from gridschool.sensors.tiles import (
    KEY,
    N_COLORS,
    UNSEEN,
    get_tile_color,
    get_tile_type,
    get_view_tile,
    is_movable,
    is_object,
)
from gridschool.training.bonus import Bonus
from gridschool.utils.jit import jit
from gridschool.worlds import Percepts
from gridschool.worlds.base import TOGGLE

# The highest bits of a cell's event mask. The lower bits mark visits: with no object, and with each type and color.
_SEEN = 1 << 29
_OPENED = 1 << 30
_PICKED_UP = 1 << 31


class EpisodicNoveltyBonus(Bonus):
    """Rewards the first occurrence of each event in an episode. `conf/bonus/explore.yaml` documents the options."""

    is_episodic = True

    def __init__(
        self,
        n_agents: int,
        weight: float,
        interaction_weight: float,
        sighting_weight: float,
        count_carried: bool,
        fade: bool = True,
    ) -> None:
        super().__init__(n_agents)
        self._options = (weight, interaction_weight, sighting_weight, count_carried)
        self._anneals = fade
        self._maps = np.zeros(n_agents, MAP_DTYPE)
        self._events = np.zeros((n_agents, N_CELLS), np.uint32)
        self._no_actions = np.full(n_agents, NO_ACTION, np.int32)

    def reset(self, rows: np.ndarray, percepts: Percepts) -> None:
        self._events[rows] = 0
        self.reward(rows, percepts, self._no_actions)

    def reward(self, rows: np.ndarray, percepts: Percepts, actions: np.ndarray) -> np.ndarray:
        return _compute_rewards(
            rows, percepts.views, percepts.directions, actions, self._maps, self._events, *self._options
        )

    def scale(self, success_rates: np.ndarray) -> np.ndarray:
        return super().scale(success_rates) if self._anneals else np.ones_like(success_rates)


@jit()
def _compute_rewards(
    rows: np.ndarray,
    views: np.ndarray,
    directions: np.ndarray,
    actions: np.ndarray,
    maps: np.ndarray,
    event_masks: np.ndarray,
    visit_weight: float,
    interaction_weight: float,
    discovery_weight: float,
    count_carried: bool,
) -> np.ndarray:
    rewards = np.zeros(len(rows), np.float32)
    for index, row in enumerate(rows):
        map_state = maps[row]
        events = event_masks[row]
        front = get_relative_cell(map_state, 1, 0)
        has_opened = actions[row] == TOGGLE and map_state.tiles[front] != get_view_tile(views[row], 1, 0)
        update_map(map_state, views[row], directions[row], actions[row])

        visit_bit = 1
        carried = map_state.carried
        if is_movable(carried):
            # An object is identified by its initial cell, so dropping it and picking it up again gives no reward.
            rewards[index] += interaction_weight * _mark_event(events, map_state.carried_origin, _PICKED_UP)
            if count_carried:
                visit_bit = 2 << ((get_tile_type(carried) - KEY) * N_COLORS + get_tile_color(carried))
        if has_opened:
            rewards[index] += interaction_weight * _mark_event(events, front, _OPENED)
        rewards[index] += visit_weight * _mark_event(events, map_state.position, visit_bit)
        rewards[index] += discovery_weight * _count_discoveries(map_state, views[row], events)
    return rewards


@jit()
def _count_discoveries(map_state: MapState, view: np.ndarray, events: np.ndarray) -> int:
    """Count the objects and doors in newly seen cells, which excludes those that the agent has moved."""
    count = 0
    half_width = view.shape[0] // 2
    for right in range(-half_width, half_width + 1):
        for ahead in range(view.shape[0]):
            tile = get_view_tile(view, ahead, right)
            if tile != UNSEEN and _mark_event(events, get_relative_cell(map_state, ahead, right), _SEEN):
                count += is_object(tile)
    return count


@jit()
def _mark_event(events: np.ndarray, cell: int, bit: int) -> bool:
    """Set `bit` for `cell`, and return whether it was clear."""
    is_new = not events[cell] & bit
    events[cell] |= bit
    return is_new
