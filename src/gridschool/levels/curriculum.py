"""Advances through stages of levels, and distributes the training steps over the active levels."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gridschool.levels.registry import Level
from gridschool.utils.errors import RunError

# Added to each failure rate, so that a solved level is still sampled and is not forgotten.
_FAILURE_RATE_OFFSET = 0.002
# The weight of the newest validation in the moving averages of a level's failure rate and episode length.
_SMOOTHING_FACTOR = 0.5


def flatten_stages(stages: Sequence[Sequence[Level]]) -> tuple[Level, ...]:
    """Return the distinct levels of `stages`, in order of first occurrence."""
    return tuple(dict.fromkeys(level for stage in stages for level in stage))


class LevelChooser(ABC):
    """Subclass this to decide which levels the agent trains on, and name the class in `curriculum.type`."""

    def __init__(self, levels: Sequence[Level]) -> None:
        """Store all `levels` of the curriculum. A subclass receives its options as keyword arguments."""
        self.levels = levels

    @abstractmethod
    def weights(self, success_rates: np.ndarray) -> np.ndarray:
        """Compute the sampling weights after a validation. Each active level gets a proportional number of steps.

        Args:
            success_rates: The success rate of each of `levels` in that validation, or 0 if it is not yet active.

        Returns:
            A non-negative weight for each of `levels`. If all active levels have 0, they are weighted equally.
        """


class Curriculum:
    """Stages of levels. The active levels are those of the current stage and of all previous stages.

    Args:
        stages: The levels of each stage, in training order.
        advance_threshold: The success rate that every level of a stage must reach to complete the stage.
        chooser: Computes the levels' sampling weights. By default they are derived from the failure rates.
    """

    def __init__(
        self, stages: Sequence[Sequence[Level]], advance_threshold: float, chooser: LevelChooser | None = None
    ) -> None:
        self.chooser = chooser
        self.stages = [tuple(stage) for stage in stages]
        self.levels = flatten_stages(stages)
        self.advance_threshold = advance_threshold
        self.stages_cleared = 0
        self.validations_in_stage = 0
        self.success: dict[str, float] = {}
        self._failure_rates = np.ones(len(self.levels))
        self._custom_weights = np.ones(len(self.levels))
        self._episode_lengths = np.array([level.expected_optimal_steps for level in self.levels], float)

    @property
    def finished(self) -> bool:
        return self.stages_cleared == len(self.stages)

    @property
    def stage(self) -> int:
        """The current stage, counted from 1. The last stage remains current after it is completed."""
        return min(self.stages_cleared + 1, len(self.stages))

    @property
    def active_levels(self) -> tuple[Level, ...]:
        return flatten_stages(self.stages[: self.stage])

    @property
    def bottleneck_level(self) -> Level:
        """The level with the lowest success rate in the current stage, or in all stages once they are completed."""
        candidates = self.levels if self.finished else self.stages[self.stage - 1]
        return min(candidates, key=lambda level: self.success.get(level.name, 0.0))

    def record(self, success_rates: Mapping[str, float], mean_steps: Mapping[str, float]) -> bool:
        """Record a validation of the active levels, and return whether it completed the current stage.

        Args:
            success_rates: The success rate of each active level, by name.
            mean_steps: The mean episode length of each active level, by name.
        """
        self.success.update(success_rates)
        for index, level in enumerate(self.active_levels):
            failure_rate = 1 - success_rates[level.name]
            self._failure_rates[index] += _SMOOTHING_FACTOR * (failure_rate - self._failure_rates[index])
            self._episode_lengths[index] += _SMOOTHING_FACTOR * (mean_steps[level.name] - self._episode_lengths[index])
        if self.chooser:
            self._update_custom_weights(self.chooser)
        self.validations_in_stage += 1
        if self.finished or self.success[self.bottleneck_level.name] < self.advance_threshold:
            return False
        self.stages_cleared += 1
        self.validations_in_stage = 0
        return True

    def state_dict(self) -> dict[str, Any]:
        """Return the state to save in a checkpoint."""
        return {
            "stages_cleared": self.stages_cleared,
            "validations_in_stage": self.validations_in_stage,
            "success": self.success,
            "failure_rates": self._failure_rates,
            "episode_lengths": self._episode_lengths,
            "chosen_weights": self._custom_weights,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Load a `state` from a checkpoint."""
        self.stages_cleared = state["stages_cleared"]
        self.validations_in_stage = state["validations_in_stage"]
        self.success = dict(state["success"])
        self._failure_rates[:] = state["failure_rates"]
        self._episode_lengths[:] = state["episode_lengths"]
        self._custom_weights[:] = state.get("chosen_weights", 1)

    def compute_step_fractions(self) -> np.ndarray:
        """Compute the target fraction of the training steps for each of `levels`."""
        is_active = np.arange(len(self.levels)) < len(self.active_levels)
        weights = self._custom_weights if self.chooser else np.sqrt(self._failure_rates + _FAILURE_RATE_OFFSET)
        weights = np.where(is_active, weights, 0.0)
        if not weights.any():
            weights = is_active.astype(float)
        return weights / weights.sum()

    def compute_episode_probabilities(self) -> np.ndarray:
        """Compute the probability of each of `levels` for a new episode, so that the step fractions are met."""
        episode_rates = self.compute_step_fractions() / self._episode_lengths
        return episode_rates / episode_rates.sum()

    def _update_custom_weights(self, chooser: LevelChooser) -> None:
        success_rates = np.array([self.success.get(level.name, 0.0) for level in self.levels])
        weights = np.array(chooser.weights(success_rates), float)
        if weights.shape != (len(self.levels),) or not (np.isfinite(weights) & (weights >= 0)).all():
            raise RunError(
                f"{type(chooser).__name__}.weights returned {weights}. It must return a finite number of at least 0 "
                f"for each of the {len(self.levels)} levels."
            )
        self._custom_weights = weights
