"""What one run does between the steps of the training loop: validate, log, checkpoint and stop."""

import logging
import math
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from copy import deepcopy
from dataclasses import replace
from time import monotonic
from typing import Any, NoReturn, Protocol

from stable_baselines3.common.callbacks import BaseCallback

from gridschool.algorithms.learner import Learner
from gridschool.algorithms.metrics import pop_metrics
from gridschool.config.run_config import CALLBACKS_KEY, TARGET_KEY
from gridschool.config.run_spec import RunSpec
from gridschool.config.teacher_validation import compute_teacher_hash, get_teacher_kind
from gridschool.inference.metadata import TeacherKind
from gridschool.inference.torch_model import Model
from gridschool.training.budget import Budget
from gridschool.training.components import TrainingComponents
from gridschool.training.episode_statistics import EpisodeStatistics
from gridschool.training.periodic_evaluation import PeriodicEvaluator
from gridschool.utils.errors import RunError
from gridschool.worlds.seeds import get_first_training_seed

log = logging.getLogger(__name__)

_PROGRESS_INTERVAL_SECONDS = 0.25
_EPISODE_LOGS_PER_VALIDATION = 4


class RunWriter(Protocol):
    """Stores what training produces."""

    def record(self, row: Mapping[str, float | None]) -> None: ...

    def save_checkpoint(self, env_steps: int, model: Model, state: dict[str, Any]) -> None: ...

    def save_models(self, model: Model, best_weights: Mapping[str, Any]) -> None: ...


class ProgressDisplay(Protocol):
    """Displays the progress of training."""

    def show_progress(self, used_fraction: float | None, status: str) -> None: ...

    def hide_progress(self) -> None: ...


class StopSignals(Protocol):
    """The signals that ask the process to stop. Inside `defer_signals` they are only added to `received`."""

    received: list[int]

    @property
    def is_urgent(self) -> bool: ...

    def defer_signals(self) -> AbstractContextManager[None]: ...

    def allow_signals(self) -> AbstractContextManager[None]: ...


class TrainingRun:
    """The state and the hooks of one run, which the `Trainer` takes through its entire curriculum.

    Args:
        run_spec: The run's resolved config.
        components: Its environment, learner and curriculum.
        writer: Stores metrics, checkpoints and models.
        progress: Displays the progress.
        signals: Tells whether the process has been asked to stop.

    Attributes:
        model: The model that is being trained, which shares the learner's weights.
        learner: The learner.
        callback: Must get the events of the learner's rollouts.
        budget: The steps, episodes and seconds so far.
    """

    def __init__(
        self,
        run_spec: RunSpec,
        components: TrainingComponents,
        writer: RunWriter,
        progress: ProgressDisplay,
        signals: StopSignals,
    ) -> None:
        self._run_spec = run_spec
        self._config = run_spec.config
        self._components = components
        self.learner = components.learner
        self._writer = writer
        self._progress = progress
        self._signals = signals
        self.callback = _RolloutCallback(components.callbacks, self._on_step, self._update_schedules)

        teacher_kind = get_teacher_kind(run_spec)
        metadata = replace(run_spec.build_model_metadata(), teacher=teacher_kind)
        self.model = Model(metadata, self.learner.network, components.env.layout)
        self.budget = Budget(self._config.train)
        self._evaluator = PeriodicEvaluator(run_spec, self.model, components.curriculum)
        self._episode_statistics = EpisodeStatistics(components.env)
        self._teacher_hash = compute_teacher_hash(run_spec)
        # Replayed demonstrations say nothing about the learner.
        self._logs_episodes = teacher_kind != "demonstrations"

        self._stopped_by: str | None = None
        self._is_resumed = False
        self._has_started = False
        self._last_validation_step = 0
        self._last_checkpoint_step = 0
        self._last_episode_log_step = 0
        self._last_progress_time = monotonic()
        components.sync_level_probabilities()

    def start(self, checkpoint: Mapping[str, Any] | None) -> None:
        """Prepare to train from the start or from `checkpoint`."""
        if checkpoint is None:
            self._initialize_weights()
        else:
            self._restore(checkpoint)
        self._copy_finite_weights()

    def run_hooks(self) -> bool:
        """Validate, log and checkpoint where that is due, and return whether training continues.

        This runs between an update and the next rollout, so a checkpoint loses no partial rollout.
        """
        if self._stopped_by is not None:
            return False
        if not self._has_started:
            self._start_learner()
        self._check_losses()
        env_steps = self.budget.env_steps
        if _is_due(self._last_validation_step, env_steps, self._evaluator.get_interval()):
            self._validate()
            if self._evaluator.has_reached_target():
                self._stopped_by = TARGET_KEY
        if self._stopped_by is not None or self._signals.received:
            return False

        episode_log_interval = max(1, self._evaluator.get_interval() // _EPISODE_LOGS_PER_VALIDATION)
        if _is_due(self._last_episode_log_step, env_steps, episode_log_interval):
            self._log_episodes()
        checkpoint_interval = self._config.checkpoint.every_steps
        if checkpoint_interval is not None and _is_due(self._last_checkpoint_step, env_steps, checkpoint_interval):
            self._save_checkpoint()
        return True

    def end_rollout(self) -> bool:
        """Return whether an update follows the last rollout, which is so unless a limit has ended training."""
        if self._stopped_by is not None:
            self.learner.store_last_step(self.callback.locals)
        return self._stopped_by is None

    def write_outputs(self) -> None:
        """Write the last validation, the last checkpoint and the models, once `run_hooks` has returned `False`."""
        if self._has_started and self._stopped_by is not None:
            self._components.callbacks.on_training_end()
        self._progress.hide_progress()
        budget = self.budget
        if self._stopped_by is not None and self._last_validation_step < budget.env_steps:
            self._validate()
        has_new_steps = not self._is_resumed or budget.env_steps > self._last_checkpoint_step
        if has_new_steps and (self._signals.received or self._config.checkpoint.every_steps is not None):
            self._save_checkpoint()
        if self._stopped_by not in (None, TARGET_KEY) and not self.learner.update_count:
            raise RunError(
                f"{self._stopped_by} was reached after {budget.env_steps:,} steps, before the first update, "
                "so nothing was trained. Raise it, or lower train.n_envs."
            )
        self._writer.save_models(self.model, self._evaluator.best.weights)

    def log_outcome(self) -> None:
        """Log which limit has ended training, and which stage was not cleared."""
        budget = self.budget
        curriculum = self._components.curriculum
        log.info(
            f"Reached {self._stopped_by} after {budget.env_steps:,} steps and {budget.train_seconds:.1f} s of training."
        )
        if not curriculum.finished and len(curriculum.stages) > 1:
            log.warning("Stage %d was not cleared: %s.", curriculum.stage, self._evaluator.format_bottleneck_level())

    def get_summary(self) -> dict[str, Any]:
        """Return the training's keys of `result.json`."""
        curriculum = self._components.curriculum
        return self.budget.get_totals() | {
            "stages_cleared": curriculum.stages_cleared,
            "held_back_by": None if curriculum.finished else curriculum.bottleneck_level.name,
            "stopped_by": self._stopped_by,
            "best": self._evaluator.best.scores,
        }

    def _start_learner(self) -> None:
        self._has_started = True
        model = self.learner.model
        user_callbacks = self._components.callbacks
        self.learner.start()
        self.callback.init_callback(model)
        user_callbacks.init_callback(model)
        total_timesteps = self._config.train.total_steps or math.inf
        user_callbacks.on_training_start({"self": model, "total_timesteps": total_timesteps}, {})
        self._update_schedules()

    def _on_step(self, step_locals: Mapping[str, Any]) -> bool:
        """Count the environment step in `step_locals`, and return whether the rollout continues."""
        agent = self._components.env.agent
        self.budget.env_steps = agent.env_steps
        self.budget.episodes = agent.episode_count
        used_fraction, limit_key = self.budget.get_nearest_limit()
        if self._logs_episodes:
            self._episode_statistics.add(step_locals["dones"], step_locals["infos"])

        callbacks_continue = self._components.callbacks.on_step()
        if used_fraction >= 1:
            self._stopped_by = limit_key
        elif not callbacks_continue:
            self._stopped_by = CALLBACKS_KEY
        elif monotonic() - self._last_progress_time >= _PROGRESS_INTERVAL_SECONDS:
            self._show_progress(used_fraction)
        return self._stopped_by is None

    def _update_schedules(self) -> None:
        # Schedules follow whichever limit is nearest, where stable-baselines3 would count only steps.
        self.learner.set_progress(self.budget.get_progress_fraction())

    def _show_progress(self, used_fraction: float) -> None:
        self._last_progress_time = monotonic()
        curriculum = self._components.curriculum
        stage = f"stage {curriculum.stage}/{len(curriculum.stages)}"
        status = f"{stage} | {self._evaluator.format_bottleneck_level()} | {self.budget.steps_per_second:,} steps/s"
        self._progress.show_progress(used_fraction, status)

    def _log_episodes(self) -> None:
        self._last_episode_log_step = self.budget.env_steps
        means = self._episode_statistics.pop_means()
        if means:
            self._writer.record(self.budget.get_totals() | means)

    def _validate(self) -> None:
        self._check_weights()
        budget = self.budget
        self._last_validation_step = budget.env_steps
        self._last_episode_log_step = budget.env_steps
        metrics: dict[str, float | None] = {**budget.get_totals(), "steps_per_second": budget.steps_per_second}
        metrics |= self._evaluator.validate(budget.env_steps)
        metrics |= self._episode_statistics.pop_means()
        bonus_wrapper = self._components.bonus_wrapper
        if bonus_wrapper is not None:
            metrics |= {f"bonus/{key}": float(value) for key, value in bonus_wrapper.bonus.metrics().items()}
        for key, value in pop_metrics(self.learner.model.logger).items():
            metrics.setdefault(key, value)
        self._writer.record(metrics)
        self._components.sync_level_probabilities()

    def _initialize_weights(self) -> None:
        initial_model = self._run_spec.load_initial_model()
        if initial_model is not None:
            self.learner.load_network(initial_model.network)
            self._propagate_teacher_kind(initial_model.metadata.teacher)
        sb3_model = self.learner.model
        if isinstance(sb3_model, Learner):
            self.budget.start_timer()
            sb3_model.pretrain()
            self.budget.stop_timer()

    def _propagate_teacher_kind(self, teacher_kind: TeacherKind | None) -> None:
        """A model that starts from weights which a teacher trained is reported as having had that teacher."""
        metadata = self.model.metadata
        self.model = replace(self.model, metadata=replace(metadata, teacher=metadata.teacher or teacher_kind))

    def _save_checkpoint(self) -> None:
        self._check_weights()
        self._last_checkpoint_step = self.budget.env_steps
        state = self._components.state_dict() | {
            "budget": self.budget.get_totals(),
            "last_validation_step": self._last_validation_step,
            "last_episode_log_step": self._last_episode_log_step,
            "target_reached": self._config.train.target_success if self._stopped_by == TARGET_KEY else None,
            "stopped_by_callback": self._stopped_by == CALLBACKS_KEY,
            "best": self._evaluator.best.state_dict(),
            "episode_statistics": self._episode_statistics.state_dict(),
            "teacher": self.model.metadata.teacher,
            "teacher_fingerprint": self._teacher_hash,
        }
        self._writer.save_checkpoint(self.budget.env_steps, self.model, state)

    def _restore(self, state: Mapping[str, Any]) -> None:
        self._is_resumed = True
        try:
            self.budget.load_totals(state["budget"])
            self._last_validation_step = int(state["last_validation_step"])
            self._last_episode_log_step = int(state["last_episode_log_step"])
            self._last_checkpoint_step = self.budget.env_steps
            self._propagate_teacher_kind(state["teacher"])
            # Fewer episodes have started than twice the steps taken.
            fallback_seed = get_first_training_seed(self._config.seed) + 2 * self.budget.env_steps
            episodes_restored = self._components.load_state_dict(state, fallback_seed)
            self._evaluator.best.load_state_dict(state["best"])
            self._episode_statistics.load_state_dict(state["episode_statistics"], episodes_restored)
        except (KeyError, IndexError, TypeError, ValueError, AttributeError, RuntimeError) as error:
            raise RunError(f"The checkpoint does not fit the settings in run.json: {error!r}") from error
        log.info(f"Resuming after {self.budget.env_steps:,} steps{'' if episodes_restored else ', with new episodes'}.")

        used_fraction, limit_key = self.budget.get_nearest_limit()
        if state["target_reached"] is not None and state["target_reached"] == self._config.train.target_success:
            self._stopped_by = TARGET_KEY
        elif state["stopped_by_callback"]:
            self._stopped_by = CALLBACKS_KEY
        elif used_fraction >= 1:
            self._stopped_by = limit_key

    def _check_losses(self) -> None:
        for key, value in self.learner.model.logger.name_to_value.items():
            if key.startswith("train/") and "loss" in key and not math.isfinite(value):
                self._abort_diverged_run("a loss is")

    def _check_weights(self) -> None:
        if not all(parameter.isfinite().all() for parameter in self.model.network.parameters()):
            self._abort_diverged_run("the weights are")
        self._copy_finite_weights()

    def _copy_finite_weights(self) -> None:
        self._last_finite_step = self.budget.env_steps
        self._last_finite_weights = deepcopy(self.model.network.state_dict())

    def _abort_diverged_run(self, subject: str) -> NoReturn:
        self.model.network.load_state_dict(self._last_finite_weights)
        self._writer.save_models(self.model, self._evaluator.best.weights)
        raise RunError(
            f"Training diverged: {subject} no longer finite after {self.budget.env_steps:,} steps. "
            f"The last good model, from step {self._last_finite_step:,}, is kept. Try a lower algorithm.learning_rate."
        )


class _RolloutCallback(BaseCallback):
    """Passes the events of a rollout to the trainer and to `user_callbacks`."""

    def __init__(
        self,
        user_callbacks: BaseCallback,
        on_step: Callable[[Mapping[str, Any]], bool],
        on_rollout_end: Callable[[], None],
    ) -> None:
        super().__init__()
        self._user_callbacks = user_callbacks
        self._handle_step = on_step
        self._handle_rollout_end = on_rollout_end

    def update_child_locals(self, locals_: dict[str, Any]) -> None:
        self._user_callbacks.update_locals(locals_)

    def _on_rollout_start(self) -> None:
        self._user_callbacks.on_rollout_start()

    def _on_step(self) -> bool:
        return self._handle_step(self.locals)

    def _on_rollout_end(self) -> None:
        self._handle_rollout_end()
        self._user_callbacks.on_rollout_end()


def _is_due(last_step: int, step: int, interval: int) -> bool:
    return step // interval > last_step // interval
