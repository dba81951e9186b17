"""Heuristics, which select actions without a model."""

from typing import Protocol

import numpy as np

from gridschool.agents.behavior import HeuristicName
from gridschool.agents.bot import BotPlanner
from gridschool.agents.controls import Controls
from gridschool.agents.keyboard import KeyboardHeuristic
from gridschool.utils.errors import InputError
from gridschool.worlds import EnvBackend
from gridschool.worlds.base import DONE
from gridschool.worlds.minigrid import MiniGridBackend


class Heuristic(Protocol):
    def suggest_actions(self, rows: np.ndarray, controls: Controls) -> None:
        """Write an action to `controls.suggested` for each of `rows`."""


class BotHeuristic:
    """MiniGrid's `BabyAIBot`. It uses privileged information, so it is a reference and not a comparable baseline."""

    def __init__(self, world: MiniGridBackend) -> None:
        self._world = world
        self._planner = BotPlanner(world)
        # For each row, whether the bot has raised an exception in the current episode.
        self.has_raised = np.zeros(world.n_agents, bool)

    def suggest_actions(self, rows: np.ndarray, controls: Controls) -> None:
        for row in rows.tolist():
            if self._world.get_unwrapped_env(row).step_count == 0:
                self._planner.reset(row)
                self.has_raised[row] = False
            action = self._planner.plan_action(row)
            if action is None:
                # The agent makes no further progress, so the episode counts as a failure.
                self.has_raised[row] = True
                action = DONE
            controls.suggested[row] = action


class RandomHeuristic:
    """Samples uniformly from the unmasked actions."""

    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)

    def suggest_actions(self, rows: np.ndarray, controls: Controls) -> None:
        is_masked = controls.forbidden[rows]
        scores = self._rng.random(is_masked.shape) - is_masked
        controls.suggested[rows] = scores.argmax(axis=1)


def make_heuristic(name: HeuristicName, world: EnvBackend, seed: int) -> Heuristic:
    """Build the heuristic `name` for the rows of `world`. Only the random heuristic uses `seed`."""
    if name == "random":
        return RandomHeuristic(seed)
    if not isinstance(world, MiniGridBackend):
        raise InputError(f"behavior.heuristic={name} needs access to the MiniGrid environment: use world=minigrid.")
    if name == "bot":
        return BotHeuristic(world)
    return KeyboardHeuristic(world)
