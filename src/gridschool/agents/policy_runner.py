"""Runs a trained model in any unwrapped MiniGrid environment."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gridschool.agents.body import build_body
from gridschool.agents.policies import InferencePolicy
from gridschool.agents.transition_check import is_valid_transition
from gridschool.inference.protocols import InferenceModel
from gridschool.utils.errors import InputError
from gridschool.worlds import Percepts
from gridschool.worlds.observation import find_observation_error, require_known_cells


class PolicyRunner:
    """Maps MiniGrid's observations to a model's actions. `gridschool.load` builds one, and documents the arguments."""

    def __init__(self, model: InferenceModel, seed: int = 0, greedy: bool = False, strict: bool = True) -> None:
        self.model = model
        self._body = build_body(model.metadata.brain, n_agents=1)
        self._policy = InferencePolicy(model, self._body, "burst", seed, greedy)
        # Transitions cannot be checked if the model was trained on a level with non-standard dynamics.
        self._checks_transitions = strict and not any(level.may_change_rules for level in model.metadata.levels)
        self._rows = np.arange(1)
        self.reset()

    def reset(self) -> None:
        """Discard the state of the previous episode. Call this after each `env.reset()`."""
        self._percepts: Percepts | None = None
        # The remaining actions of the current decision period.
        self._action_iterator: Iterator[np.ndarray] = iter(())

    def act(self, observation: dict[str, Any]) -> int:
        """Return a MiniGrid action, which the caller must then execute.

        Args:
            observation: The observation from MiniGrid's `reset` or `step`, without observation wrappers.

        Raises:
            InputError: `observation` does not have MiniGrid's format, or cannot result from the previous action.
        """
        if self._percepts is None:
            self._start_episode(observation)
        else:
            self._update_observation(self._percepts, observation)
        actions = next(self._action_iterator, None)
        if actions is None:
            self._policy.request_decision(self._body.observe(), self._rows)
            self._action_iterator = self._body.act_until_next_decision(self._policy.decide_action())
            actions = next(self._action_iterator)
        return actions.item()

    def _start_episode(self, observation: dict[str, Any]) -> None:
        if error_message := find_observation_error(observation):
            raise InputError(
                f"act() takes MiniGrid's native observation, but {error_message}. Remove the observation wrapper."
            )
        self._percepts = Percepts.create_empty(1, len(observation["image"]))
        self._store_observation(self._percepts, observation)
        self._body.reset(self._rows, self._percepts)

    def _update_observation(self, percepts: Percepts, observation: dict[str, Any]) -> None:
        previous_view = percepts.views[0].copy()
        previous_direction = percepts.directions[0]
        try:
            self._store_observation(percepts, observation)
        except InputError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            raise InputError("The observation's format differs from that of the episode's first one.") from error
        action = self._body.controls.actions[0]
        if self._checks_transitions and not is_valid_transition(
            previous_view, previous_direction, action, percepts.views[0], percepts.directions[0]
        ):
            raise InputError(
                "The observation cannot result from the previous action. Call player.reset() after each "
                "env.reset(), and execute every action that player.act() returns. For a level with non-standard "
                "dynamics, use gridschool.load(..., strict=False)."
            )
        self._body.update(self._rows, percepts)

    def _store_observation(self, percepts: Percepts, observation: dict[str, Any]) -> None:
        percepts.put(0, observation)
        if self._body.brain.has_built_in_sensor:
            require_known_cells(percepts.views, "The observation")
