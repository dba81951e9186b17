"""Validates the model during training, and advances the curriculum."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from itertools import batched

import numpy as np

from gridschool.config.run_spec import RunSpec
from gridschool.evaluation.evaluator import Episodes, Evaluator
from gridschool.evaluation.return_calibration import CriticRecorder
from gridschool.inference.torch_model import Model
from gridschool.levels import Curriculum, Level
from gridschool.training.best_model import BestWeights
from gridschool.training.diagnostics import compute_critic_diagnostics
from gridschool.utils.errors import RunError
from gridschool.worlds.custom_level_wrapper import IS_SUCCESS_HINT
from gridschool.worlds.level_probe import select_default_backend
from gridschool.worlds.seeds import FIRST_CONFIRMATION_SEED, FIRST_VALIDATION_SEED

log = logging.getLogger(__name__)

# A greedy policy can loop where a sampling one does not, so its success rate must be within this of the target too.
_GREEDY_MARGIN = 0.005
_CONFIRMATION_BATCH_SIZE = 500


class PeriodicEvaluator:
    """Evaluates the current weights of `model` on the validation seeds of the active levels of `curriculum`.

    Attributes:
        best: The weights with the best validation so far.
    """

    def __init__(self, run_spec: RunSpec, model: Model, curriculum: Curriculum) -> None:
        self.best = BestWeights()
        self._run_spec = run_spec
        self._config = run_spec.config
        self._model = model
        self._curriculum = curriculum
        behavior = replace(run_spec.behavior, behavior_type="inference_only", model=model, inference_device="cpu")
        self._evaluator = Evaluator(_select_backend(run_spec), behavior)
        self._levels_without_success: list[str] = []

    def get_interval(self) -> int:
        """Return the number of steps between two validations in the current stage."""
        intervals = self._config.eval.every_steps
        return intervals[self._curriculum.stage - 1] if isinstance(intervals, tuple) else intervals

    def validate(self, env_steps: int) -> dict[str, float | None]:
        """Evaluate the active levels after `env_steps`, advance the curriculum, and return the metrics."""
        curriculum = self._curriculum
        episode_count = self._config.curriculum.episodes_per_eval
        recorder = CriticRecorder(self._model, n_steps=1) if self._model.has_return_distribution else None
        results = self._evaluator.run_episodes(
            curriculum.active_levels, episode_count, FIRST_VALIDATION_SEED, step_callback=recorder
        )
        self._check_success_signals(results)

        has_success = not self._levels_without_success
        success_rates = {name: episodes.success_rate or 0.0 for name, episodes in results.items()}
        # A level that is not yet active counts as 0.
        level_count = len(curriculum.levels)
        scores = {
            "env_steps": env_steps,
            "success_rate": sum(success_rates.values()) / level_count if has_success else None,
            "mean_return": sum(float(episodes.returns.mean()) for episodes in results.values()) / level_count,
        }
        self.best.update(self._model.network, scores)

        metrics: dict[str, float | None] = {
            "curriculum/stage": curriculum.stage,
            "validation/success_rate": float(np.mean(list(success_rates.values()))) if has_success else None,
        }
        for name, episodes in results.items():
            metrics |= {f"validation/{name}/{key}": value for key, value in episodes.compute_scores().items()}
        if recorder is not None:
            calibration_data = recorder.get_data_by_level(len(results), episode_count, self._run_spec.learner.gamma)
            metrics |= compute_critic_diagnostics(calibration_data)
        mean_steps = {name: float(episodes.steps.mean()) for name, episodes in results.items()}
        return metrics | self._advance_curriculum(success_rates, mean_steps, env_steps)

    def has_reached_target(self) -> bool:
        """Return whether `train.target_success` is reached, and confirmed on `eval.confirm_episodes` other episodes."""
        target = self._config.train.target_success
        if target is None or not self._curriculum.finished or min(self._curriculum.success.values()) < target:
            return False
        return all(
            self._confirm_success_rate(level, greedy, threshold)
            for level in reversed(self._curriculum.levels)
            for greedy, threshold in ((True, target - _GREEDY_MARGIN), (False, target))
        )

    def format_bottleneck_level(self) -> str:
        """Return the name and the last success rate of the level that keeps the current stage from completing."""
        name = self._curriculum.bottleneck_level.name
        if name in self._levels_without_success:
            return f"{name}, where success is undefined"
        if name in self._curriculum.success:
            return f"{name} at {self._curriculum.success[name]:.0%} success"
        return f"{name}, not yet validated"

    def _check_success_signals(self, results: Mapping[str, Episodes]) -> None:
        self._levels_without_success = [name for name, episodes in results.items() if episodes.success_rate is None]
        dependency = self._run_spec.find_success_dependency()
        if self._levels_without_success and dependency:
            name = self._levels_without_success[0]
            raise RunError(f"Success is undefined on '{name}', and {dependency} needs it. {IS_SUCCESS_HINT}")

    def _advance_curriculum(
        self, success_rates: Mapping[str, float], mean_steps: Mapping[str, float], env_steps: int
    ) -> dict[str, float]:
        curriculum = self._curriculum
        stage_count = len(curriculum.stages)
        stall_evaluations = self._config.curriculum.patience
        if curriculum.record(success_rates, mean_steps) and stage_count > 1:
            log.info(f"Cleared stage {curriculum.stages_cleared} of {stage_count} after {env_steps:,} steps.")
        elif not curriculum.finished and curriculum.validations_in_stage == stall_evaluations:
            bottleneck = self.format_bottleneck_level()
            log.warning(f"Stage {curriculum.stage} has stalled for {stall_evaluations} validations: {bottleneck}.")

        metrics: dict[str, float] = {}
        if len(curriculum.levels) > 1:
            for level, fraction in zip(curriculum.levels, curriculum.compute_step_fractions().tolist(), strict=True):
                metrics[f"curriculum/{level.name}/share"] = fraction
        return metrics | {"curriculum/stages_cleared": curriculum.stages_cleared}

    def _confirm_success_rate(self, level: Level, greedy: bool, threshold: float) -> bool:
        """Evaluate in batches, and stop once the remaining episodes cannot reach `threshold`."""
        episode_count = self._config.eval.confirm_episodes
        failure_count = 0
        for batch in batched(range(episode_count), _CONFIRMATION_BATCH_SIZE, strict=False):
            results = self._evaluator.run_episodes([level], len(batch), FIRST_CONFIRMATION_SEED + batch[0], greedy)
            failure_count += int((results[level.name].success != 1).sum())
            if (episode_count - failure_count) / episode_count < threshold:
                return False
        return True


def _select_backend(run_spec: RunSpec) -> str:
    """Validation repeats its seeds, so the kernel with its cached layouts is faster than envpool where it applies."""
    name = run_spec.config.world.name
    return "compiled" if name == "envpool" and select_default_backend(run_spec.training_levels) == "compiled" else name
