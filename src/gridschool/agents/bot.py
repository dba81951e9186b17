"""MiniGrid's `BabyAIBot` for the rows of a backend."""

import logging
from typing import Any

from minigrid.utils.baby_ai_bot import BabyAIBot

from gridschool.worlds.minigrid import MiniGridBackend

log = logging.getLogger(__name__)


class BotPlanner:
    """One `BabyAIBot` for each row. The bot reads the full environment state, which is privileged information."""

    def __init__(self, world: MiniGridBackend) -> None:
        self._world = world
        # A row has no entry after its bot has raised an exception.
        self._bots: dict[int, BabyAIBot] = {}
        # The instruction that each row's bot was built for.
        self._instructions: dict[int, Any] = {}

    def reset(self, row: int) -> None:
        """Discard the bot of `row`. Call this at the start of each episode."""
        self._bots.pop(row, None)
        self._instructions.pop(row, None)

    def plan_action(self, row: int, previous_action: int | None = None) -> int | None:
        """Return the bot's next action for `row`.

        Args:
            row: The index of the environment.
            previous_action: The action that was executed last. `None` means that it was the bot's suggestion.

        Returns:
            The action, or `None` if the bot has raised an exception since the episode or the instruction changed.
        """
        env = self._world.get_unwrapped_env(row)
        try:
            if row not in self._instructions or env.instrs is not self._instructions[row]:
                self._instructions[row] = env.instrs
                self._bots[row] = BabyAIBot(env)
                previous_action = None
            if row not in self._bots:
                return None
            return self._bots[row].replan(previous_action)
        except Exception as error:  # The bot raises many types, for example after a box is opened.
            log.debug("BabyAIBot failed on the mission %r: %r", env.mission, error)
            self._bots.pop(row, None)
            return None
