"""The life cycle of one run, from its `run.json` to its result."""

import logging
import shlex
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import asdict, replace
from typing import Any

from gridschool.agents.behavior import BehaviorParameters
from gridschool.agents.mask_reductions import describe_mask_reductions
from gridschool.config.content_hashes import require_same_content
from gridschool.config.hardware_checks import check_machine
from gridschool.config.run_config import RunConfig
from gridschool.config.run_spec import RunSpec, make_run_spec
from gridschool.evaluation.episode_log import LoggedEpisode, write_episodes
from gridschool.evaluation.final_evaluation import make_test_evaluator, run_test
from gridschool.evaluation.video import render_episodes, write_gif
from gridschool.execution.assembly import build_components
from gridschool.execution.console import ConsoleReporter, format_heuristic_errors
from gridschool.execution.log_routing import attach_handlers
from gridschool.execution.objective import compute_objective
from gridschool.execution.resume_config import MLAGENTS_RESUME_HINT, back_up_outputs, format_resume_command
from gridschool.execution.run_logger import RunLogger
from gridschool.execution.signals import SignalHandler
from gridschool.integrations.wandb import WandbLogger
from gridschool.storage.checkpoints import load_newest_state
from gridschool.storage.migrations.steps import get_newest_format
from gridschool.storage.model_directory import MODEL_FILES
from gridschool.storage.naming import format_level_title
from gridschool.storage.provenance import collect_provenance
from gridschool.storage.run_directory import RunDirectory
from gridschool.training.training_run import TrainingRun
from gridschool.utils.dotted_keys import get_override_key
from gridschool.utils.errors import InputError, RunError
from gridschool.utils.profiler import Profiler
from gridschool.utils.validation import validate_config
from gridschool.worlds.custom_level_wrapper import IS_SUCCESS_HINT
from gridschool.worlds.registration import get_registered_gym_id

log = logging.getLogger(__name__)

_VIDEO_EPISODES = 3
_VIDEO_WIDTH = 192
# The config groups that determine which levels a model is evaluated on, and with which sensors and actuators.
_INFERENCE_GROUPS = ("level", "curriculum", "step_caps", "sensor", "behavior")

# Returns a context for the work in a run's directory, which may suppress an exception so that other runs continue.
type ErrorIsolation = Callable[[RunDirectory], AbstractContextManager[object]]


class RunJob:
    """Trains the run in `directory` if it has a learner, and then tests it on MiniGrid.

    The jobs of a batch take turns, so each phase is a method that is called inside `activate`.

    Args:
        directory: A run whose request has been validated.
        signal_handler: That of the process.
        isolate: Decides whether an error propagates after it has been recorded.
        has_tty: Whether the run may draw a progress bar.

    Attributes:
        is_open: Whether it has work left, and has not failed.
        run_spec: Its resolved config, once it is open.
        result: The content of `result.json`.
        training: Its training, once a run that has a learner has started.
    """

    training: TrainingRun
    result: dict[str, Any]

    def __init__(
        self, directory: RunDirectory, signal_handler: SignalHandler, isolate: ErrorIsolation, has_tty: bool
    ) -> None:
        self.is_open = True
        self._directory = directory
        self._signal_handler = signal_handler
        self._isolate = isolate
        self._has_tty = has_tty
        self._resources = ExitStack()
        self._log_handlers: list[logging.Handler] = []
        self._profiler = Profiler()
        self._wandb_logger = WandbLogger()

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Send log records to this run. An exception closes the run, which records it and releases its resources."""
        with self._isolate(self._directory), attach_handlers(self._log_handlers):
            try:
                yield
            except BaseException:
                self.is_open = False
                with self._resources:
                    raise

    def open(self) -> None:
        """Validate the run on this machine and lock its directory. A finished run is closed again, unchanged."""
        directory = self._directory
        self._request = request = directory.read_request()
        self.run_spec = make_run_spec(validate_config(RunConfig, request.settings), request.derived_keys)
        check_machine(self.run_spec)
        self._resources.enter_context(directory.acquire_lock())
        self.result = directory.read_result()
        if self.result["status"] == "finished":
            self._close()
            return
        self._console = ConsoleReporter(request.job, self._has_tty)
        self._resources.callback(self._console.hide_progress)
        self._log_handlers = [self._resources.enter_context(directory.open_log()), self._console]

    def start(self) -> None:
        """Prepare the training, from the checkpoint if there is one. A run without a learner is executed entirely."""
        run_spec = self.run_spec
        checkpoint = self._prepare_directory(self.result)
        self.result = _create_initial_result(run_spec)
        self._resources.enter_context(self._record_status())
        for message in self.result["mask_reductions"]:
            log.warning(message)
        self._wandb_logger.start(run_spec, self._request, self._directory.path)
        self._run_logger = RunLogger(self._directory, self._wandb_logger, checkpoint["rows"] if checkpoint else [])
        if run_spec.trains:
            self._start_training(checkpoint)
            return
        if run_spec.remote_trainer:
            self._serve_mlagents_trainer()
        else:
            self._test(run_spec.behavior)
        self._close()

    def finish(self) -> None:
        """Test the trained model, and close the run."""
        run_spec = self.run_spec
        model = self.training.model
        self.training.log_outcome()
        self._training_resources.close()
        model.network.cpu().eval()
        behavior = replace(run_spec.behavior, behavior_type="inference_only", model=model)
        frames = render_episodes(behavior, run_spec.levels, _VIDEO_EPISODES, _VIDEO_WIDTH)
        self._wandb_logger.attach_model(
            self._directory.model_directory, MODEL_FILES, lambda file: write_gif(file, frames)
        )
        self._test(behavior)
        self._close()

    def show_result(self) -> None:
        """Print the scores and the locations of a run that this job has executed."""
        if not self._log_handlers:
            return
        paths = {
            "Run directory": self._directory.path,
            "Model": self._directory.model_directory if self.run_spec.trains else None,
            "wandb": self._wandb_logger.location,
        }
        self._console.show_result(self.result, {label: path for label, path in paths.items() if path})

    def _close(self) -> None:
        self.is_open = False
        self._resources.close()
        if self._log_handlers and self.run_spec.config.profile:
            self._console.show_profile(self._profiler)

    def _prepare_directory(self, previous_result: dict[str, Any]) -> dict[str, Any] | None:
        """Record what is about to run, and return the state of the checkpoint to resume from."""
        run_spec = self.run_spec
        checkpoint = load_newest_state(self._directory)
        require_same_content(run_spec.drop_initial_model() if checkpoint else run_spec, self._request.content_hashes)
        self._directory.update_config(asdict(run_spec.config))
        self._directory.record_provenance(collect_provenance(run_spec.config.get_import_paths()))
        self._back_up_newer_outputs(checkpoint, previous_result)
        return checkpoint

    def _back_up_newer_outputs(self, checkpoint: dict[str, Any] | None, previous_result: dict[str, Any]) -> None:
        """Copy the outputs, which are about to be overwritten, to `earlier/` if they are newer than `checkpoint`."""
        records = [previous_result]
        with suppress(InputError):
            records += self._directory.read_metrics()
        output_steps = max(record.get("env_steps", 0) for record in records)
        checkpoint_steps = checkpoint["budget"]["env_steps"] if checkpoint else 0
        has_model = any((self._directory.model_directory / name).exists() for name in MODEL_FILES)
        if output_steps > checkpoint_steps and (has_model or checkpoint is None):
            back_up_outputs(self._directory, int(output_steps))

    @contextmanager
    def _record_status(self) -> Iterator[None]:
        """Write `result.json` and close the wandb run, however the block ends."""
        directory = self._directory
        result = self.result
        try:
            directory.write_result(result)
            yield
            directory.write_result(result | {"status": "finished"})
            result["status"] = "finished"
        except KeyboardInterrupt:
            result["status"] = "interrupted"
            hint = MLAGENTS_RESUME_HINT if self.run_spec.remote_trainer else self._format_resume_hint()
            log.warning("Interrupted. %s", hint)
            raise
        except (Exception, SystemExit) as error:
            result.update(status="failed", error=f"{type(error).__name__}: {error}")
            log.exception("The run failed.")
            if isinstance(error, OSError):
                raise RunError(f"{error}. The checkpoints are intact. {self._format_resume_hint()}") from error
            if isinstance(error, SystemExit):
                raise RunError(f"The run's own code called sys.exit({error.code!r}).") from error
            raise
        finally:
            # On a full disk this fails too, and must not hide the first error.
            with suppress(OSError):
                directory.write_result(result)
            summary = dict(result)
            if self.run_spec.trains and result["status"] == "finished":
                summary["objective"] = compute_objective(directory)
            self._wandb_logger.finish(summary)

    def _format_resume_hint(self) -> str:
        return f"To resume: {format_resume_command(self._directory.path, self.run_spec.config)}"

    def _start_training(self, checkpoint: dict[str, Any] | None) -> None:
        self._log_training_conditions()
        resources = self._training_resources = self._resources.enter_context(ExitStack())
        components = resources.enter_context(closing(build_components(self.run_spec, self._profiler)))
        self.training = TrainingRun(self.run_spec, components, self._run_logger, self._console, self._signal_handler)
        resources.callback(lambda: self.result.update(self.training.get_summary()))
        self.training.start(checkpoint)

    def _log_training_conditions(self) -> None:
        run_spec = self.run_spec
        shaping = []
        if self.result["reward"] not in ("level", None):
            shaping.append(f"the reward {self.result['reward']}")
        if self.result["bonus"] != "none":
            shaping.append(f"the bonus {self.result['bonus']}")
        subject = run_spec.learner.name
        if shaping:
            subject += f" with {' and '.join(shaping)}"
        if run_spec.config.train.teacher:
            subject += f" from the teacher {run_spec.config.train.teacher}"
        levels = ", ".join(format_level_title(level.name, get_registered_gym_id(level)) for level in run_spec.levels)
        log.info(f"Training {subject} on {levels}, in {self._directory.path}.")

    def _serve_mlagents_trainer(self) -> None:
        from gridschool.integrations.mlagents.session import MlAgentsSession  # noqa: PLC0415 (optional dependency)

        with closing(MlAgentsSession(self.run_spec, self._run_logger, self._console, self._profiler)) as session:
            try:
                session.run()
            finally:
                self.result.update(session.get_summary())
        overrides = [
            override
            for override in self._request.overrides
            if get_override_key(override).partition(".")[0] in _INFERENCE_GROUPS
        ]
        model_override = f"behavior.model=results/RUN_ID/{self.run_spec.behavior.name}.onnx"
        command = shlex.join(["gridschool", *overrides, "behavior=inference", model_override])
        log.info(f"To test the trainer's model, with its --run-id for RUN_ID: {command}")

    def _test(self, behavior: BehaviorParameters) -> None:
        run_spec = self.run_spec
        result = self.result
        episode_count = run_spec.config.eval.episodes
        result["teacher"] = result["teacher"] or (behavior.model and behavior.model.metadata.teacher)
        self._log_test_conditions(behavior)

        metrics: dict[str, float | None] = {"env_steps": result["env_steps"]}
        episodes: list[LoggedEpisode] = []
        with closing(make_test_evaluator(run_spec.config.world.name, behavior, self._profiler)) as evaluator:
            for index, level in enumerate(run_spec.levels):
                self._console.show_progress(index / len(run_spec.levels), f"testing {level.name}")
                test = run_test(evaluator, level, episode_count, include_greedy=run_spec.policy != "heuristic")
                result["levels"][level.name] = test.entry
                metrics |= {f"test/{level.name}/{key}": value for key, value in test.scores.items()}
                episodes += test.episodes
        write_episodes(self._directory.episodes_file, episodes)
        self._wandb_logger.attach_episodes(episodes)
        self._console.hide_progress()
        self._run_logger.record(metrics)

        for name, scores in result["levels"].items():
            if scores.get("heuristic_errors"):
                log.warning("%s: %s", name, format_heuristic_errors(scores["heuristic_errors"], episode_count))
            if scores["success_rate"] is None:
                log.warning(f"Success is undefined on '{name}', so only its return is given. {IS_SUCCESS_HINT}")

    def _log_test_conditions(self, behavior: BehaviorParameters) -> None:
        result = self.result
        conditions = [f"sensor {result['sensor']}" if result["sensor"] else f"heuristic {behavior.heuristic}"]
        if result["memory"] != "none":
            conditions.append(f"memory {result['memory']}")
        conditions.append("masks on" if result["action_masks"] else "masks off")
        episode_count = self.run_spec.config.eval.episodes
        log.info("Testing on MiniGrid: %d episodes a level, %s.", episode_count, ", ".join(conditions))


def _create_initial_result(run_spec: RunSpec) -> dict[str, Any]:
    """Return `result.json` before any work: the conditions of the run, and empty totals."""
    config = run_spec.config
    behavior = run_spec.behavior
    teacher = config.train.teacher if run_spec.trains else None
    reward = "level" if run_spec.remote_trainer else None
    gamma = None
    if run_spec.trains and run_spec.learner.uses_reward:
        reward = config.train.reward
        gamma = run_spec.learner.gamma
    return {
        "format": get_newest_format("result"),
        "status": "running",
        "policy": run_spec.policy,
        "behavior": behavior.fully_qualified_name,
        "sensor": None if run_spec.policy == "heuristic" else behavior.brain.sensor.name,
        "action_masks": behavior.get_mask_rules(run_spec.policy).enabled,
        "mask_reductions": _list_mask_reductions(run_spec),
        "reward": reward,
        "memory": behavior.model.metadata.network.memory_name if behavior.model else config.memory.name,
        "bonus": config.bonus.name,
        "teacher": teacher,
        "side_losses": bool(teacher and config.teaching.side_weight),
        "gamma": gamma,
        "step_caps": "native" if all(level.max_steps is None for level in run_spec.levels) else "registry",
        "env_steps": 0,
        "episodes": 0,
        "train_seconds": 0.0,
        "stages_cleared": 0,
        "levels": {},
    }


def _list_mask_reductions(run_spec: RunSpec) -> list[str]:
    """Masks that the user has disabled, or that the policy has never had, need no explanation."""
    is_disabled = not run_spec.config.behavior.action_masks and "behavior.action_masks" not in run_spec.derived_keys
    model = run_spec.behavior.model
    is_unmasked_model = model is not None and not model.metadata.brain.masks.enabled
    is_unmasked_heuristic = run_spec.policy == "heuristic" and run_spec.behavior.heuristic != "random"
    if is_disabled or is_unmasked_model or is_unmasked_heuristic:
        return []
    return describe_mask_reductions(run_spec.levels, run_spec.behavior.get_mask_rules(run_spec.policy))
