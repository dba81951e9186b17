"""The keyboard heuristic, which reads actions from a pygame window."""

import warnings

import numpy as np
import pygame

from gridschool.agents.controls import Controls
from gridschool.utils.errors import InputError
from gridschool.worlds.base import DONE, DROP, FORWARD, LEFT, PICKUP, RIGHT, TOGGLE
from gridschool.worlds.minigrid import MiniGridBackend

_KEY_BINDINGS = {
    pygame.K_LEFT: LEFT,
    pygame.K_RIGHT: RIGHT,
    pygame.K_UP: FORWARD,
    pygame.K_p: PICKUP,
    pygame.K_d: DROP,
    pygame.K_SPACE: TOGGLE,
    pygame.K_RETURN: DONE,
}
_WINDOW_TITLE = "gridschool: arrows move, P picks up, D drops, space toggles, enter is done, escape quits"
# Python handles Ctrl-C only after `pygame.event.wait` returns.
_EVENT_TIMEOUT_MILLISECONDS = 200


def require_display() -> None:
    """Raise `InputError` unless pygame can open a window."""
    try:
        pygame.display.init()
    except pygame.error as error:
        raise InputError(f"behavior.heuristic=keyboard needs a display for its window: {error}.") from error
    if pygame.display.get_driver() == "offscreen":
        pygame.display.quit()
        raise InputError("behavior.heuristic=keyboard needs a display for its window, and there is none.")


class KeyboardHeuristic:
    """Renders the full grid and waits for a key press. The user therefore observes more than the agent does."""

    def __init__(self, world: MiniGridBackend) -> None:
        require_display()
        self._world = world

    def suggest_actions(self, rows: np.ndarray, controls: Controls) -> None:
        for row in rows.tolist():
            env = self._world.get_unwrapped_env(row)
            env.render_mode = "human"
            # MiniGrid requests pygame's default font by a name that causes a warning.
            with warnings.catch_warnings(action="ignore"):
                env.render()
            env.render_mode = None
            pygame.display.set_caption(_WINDOW_TITLE)
            controls.suggested[row] = _wait_for_action()


def _wait_for_action() -> int:
    while True:
        event = pygame.event.wait(_EVENT_TIMEOUT_MILLISECONDS)
        key = event.key if event.type == pygame.KEYDOWN else None
        if event.type == pygame.QUIT or key == pygame.K_ESCAPE:
            raise KeyboardInterrupt
        if key in _KEY_BINDINGS:
            return _KEY_BINDINGS[key]
        pygame.display.flip()
