"""Loads the data of a run directory that a report needs. No resolver runs and no user module is imported."""

from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

from gridschool.config.run_config import BUDGET_KEYS
from gridschool.execution.objective import compute_objective
from gridschool.levels import get_level
from gridschool.reports.conditions import RunConditions, build_conditions
from gridschool.storage.migrations.run_metadata import read_run_metadata
from gridschool.storage.provenance import Provenance
from gridschool.storage.run_directory import TRAINING_RECORDS, EvaluationTarget, MetricsRecord, RunDirectory
from gridschool.storage.versioned_json import NewerFormatError
from gridschool.utils.errors import InputError
from gridschool.utils.files import make_corrupt_file_error

# Added to the config of an evaluation job, with the training levels of its model.
TRAINED_ON_KEY = "trained_on"
# The keys that identify an evaluated policy whose training config is unknown.
_POLICY_KEYS = ("algorithm.name", "behavior.model", "behavior.heuristic")


@dataclass(frozen=True)
class MissionCount:
    """The test episodes of one mission category."""

    episodes: Annotated[int, Field(ge=1)]
    successes: int


@dataclass(frozen=True)
class Scores:
    """The test scores on one level. The fields are keys of `result.json`."""

    success_rate: float | None
    mean_return: float | None = None
    gym_id: str | None = None
    max_steps: int | None = None
    episodes: int = 0
    greedy_success_rate: float | None = None
    mean_steps: float | None = None
    missions: dict[str, MissionCount] = field(default_factory=dict)
    heuristic_errors: int = 0


class TimeToThreshold(NamedTuple):
    """The training cost until the validation success rate first reached a threshold."""

    steps: float
    seconds: float
    episodes: float


@dataclass(frozen=True)
class LearningCurve:
    """The validation success rates on one level, with the cumulative training cost at each validation."""

    steps: np.ndarray
    seconds: np.ndarray
    episodes: np.ndarray
    success_rates: np.ndarray

    def compute_time_to_threshold(self, threshold: float) -> TimeToThreshold:
        """Return the cost at the first success rate of at least `threshold`, or infinity if there is none."""
        indices = np.flatnonzero(self.success_rates >= threshold)
        if len(indices) == 0:
            return TimeToThreshold(np.inf, np.inf, np.inf)
        index = indices[0]
        return TimeToThreshold(float(self.steps[index]), float(self.seconds[index]), float(self.episodes[index]))


@dataclass(frozen=True)
class RunRecord:
    """One run directory. An evaluation job has its test scores, and the training data of the evaluated model.

    Attributes:
        path: The run directory.
        identity: Equal for copies of one run directory.
        status: The status in `result.json`, or `unreadable` or `copied`.
        error: The error message of a failed or unreadable run.
        config: The config by dotted key. A derived value that is unknown is `None`.
        override_keys: The keys of the command-line overrides.
        derived_keys: The keys that were `auto`.
        content_hashes: The hashes of the models and datasets that the run read, by the key of their path.
        scores: The test scores by level name.
        configured_levels: The curriculum's levels, for an unfinished run without test scores.
        validations: The metrics record of each validation.
        training_totals: The final `env_steps`, `episodes` and `train_seconds`.
        is_trained: Whether the run trained a policy. `None` if the result does not say.
        conditions: `None` for an unreadable run.
        provenances: The versions and commits that the run used.
        is_evaluation: Whether the run is a job of `gridschool evaluate`.
        is_trial: Whether a hyperparameter search chose the config.
        objective: The validation objective of a finished trial.
    """

    path: Path
    identity: str
    status: str
    error: str = ""
    config: dict[str, Any] = field(default_factory=dict)
    override_keys: list[str] = field(default_factory=list)
    derived_keys: list[str] = field(default_factory=list)
    content_hashes: dict[str, str] = field(default_factory=dict)
    scores: dict[str, Scores] = field(default_factory=dict)
    configured_levels: list[str] = field(default_factory=list)
    validations: list[MetricsRecord] = field(default_factory=list)
    training_totals: dict[str, Any] = field(default_factory=dict)
    is_trained: bool | None = None
    conditions: RunConditions | None = None
    provenances: list[Provenance] = field(default_factory=list)
    is_evaluation: bool = False
    is_trial: bool = False
    objective: float | None = None

    @property
    def is_finished(self) -> bool:
        return self.status == "finished"

    @property
    def levels(self) -> list[str]:
        """The tested levels, or the configured levels if there is no test yet."""
        return list(self.scores or self.configured_levels)

    @property
    def training_levels(self) -> list[str]:
        if not self.is_evaluation:
            return self.levels
        return _list_curriculum_levels(self.config) if self.is_trained else []

    def get_learning_curve(self, level: str) -> LearningCurve:
        """Return the learning curve on `level`, which is empty if the level was never validated."""
        key = f"validation/{level}/success_rate"
        points = [
            (metrics["env_steps"], metrics["train_seconds"], metrics.get("episodes", np.nan), metrics[key])
            for metrics in self.validations
            if key in metrics
        ]
        return LearningCurve(*np.array(points, float).reshape(-1, 4).T)

    def compute_time_to_threshold(self, level: str, threshold: float) -> TimeToThreshold | None:
        """Return the cost to reach `threshold`, or `None` if `level` was not trained on or has no success signal."""
        is_success_undefined = level in self.scores and self.scores[level].success_rate is None
        if not self.is_trained or level not in self.training_levels or is_success_undefined:
            return None
        return self.get_learning_curve(level).compute_time_to_threshold(threshold)


@dataclass(frozen=True)
class _InlineLevel:
    """An entry of `curriculum.stages` that is a complete level config. Only its name is needed."""

    name: str


_RUN_DATA_ADAPTER = TypeAdapter(tuple[dict[str, Scores], list[MetricsRecord], list[list[str | _InlineLevel]]])


def read_record(directory: RunDirectory) -> RunRecord:
    """Read a run directory. A corrupt one gets the status `unreadable`, so that the other runs are still reported.

    Raises:
        NewerFormatError: A newer release wrote the directory.
    """
    try:
        return _parse_record(directory)
    except NewerFormatError:
        raise
    except InputError as error:
        return RunRecord(directory.path, identity=str(directory.path), status="unreadable", error=str(error))


def _parse_record(directory: RunDirectory) -> RunRecord:
    result = directory.read_result()
    metadata = read_run_metadata(directory, result)
    # The learning rate schedule depends on the budget, so an extended run differs from one that started with it.
    initial_budget = {f"{key}_at_first": value for key, value in metadata.initial_values.items() if key in BUDGET_KEYS}
    config = metadata.config | initial_budget
    try:
        run_data = (result["levels"], directory.read_metrics(), config.get("curriculum.stages", []))
        scores, metrics_records, stages = _RUN_DATA_ADAPTER.validate_python(run_data)
    except ValidationError as error:
        reason = "its test scores, metrics or curriculum.stages do not match the schema"
        raise make_corrupt_file_error(directory.path, reason) from error
    if stages:
        config["curriculum.stages"] = [[getattr(level, "name", level) for level in stage] for stage in stages]

    is_finished = result["status"] == "finished"
    record = RunRecord(
        path=directory.path,
        identity=metadata.identity,
        status=result["status"],
        error=str(result.get("error", "")),
        config=config,
        override_keys=metadata.override_keys,
        derived_keys=metadata.derived_keys,
        content_hashes=metadata.content_hashes,
        scores=scores,
        # A run with algorithm=mlagents finishes without a test.
        configured_levels=[] if scores or is_finished else _list_curriculum_levels(config),
        validations=[metrics for metrics in metrics_records if metrics.keys() >= {"env_steps", "train_seconds"}],
        training_totals={key: result.get(key) for key in ("env_steps", "episodes", "train_seconds")},
        is_trained=result["policy"] == "remote" if "policy" in result else None,
        conditions=build_conditions(result, config, is_budget_extended=bool(initial_budget)),
        provenances=metadata.provenances,
        is_trial=metadata.is_trial,
        objective=compute_objective(directory) if metadata.is_trial and is_finished else None,
    )
    if metadata.evaluation_target:
        return _merge_training_record(record, metadata.evaluation_target)
    return record


def _merge_training_record(evaluation: RunRecord, target: EvaluationTarget) -> RunRecord:
    """Replace the config of an evaluation job, which is equal for all models, by the model's training config."""
    training_directory = RunDirectory(evaluation.path / TRAINING_RECORDS)
    if not training_directory.contains_run():
        config = {key: evaluation.config.get(key) for key in _POLICY_KEYS}
        return replace(evaluation, config=config, is_trained=False, is_evaluation=True)

    training = _parse_record(training_directory)
    config = training.config | {TRAINED_ON_KEY: ",".join(training.levels)}
    if target.part:
        config["model"] = target.part
    assert training.conditions is not None and evaluation.conditions is not None
    return replace(
        training,
        path=evaluation.path,
        identity=evaluation.identity,
        status=evaluation.status,
        error=evaluation.error,
        config=config,
        scores=evaluation.scores,
        configured_levels=evaluation.configured_levels,
        # A level with non-standard dynamics is tested without action masks, even if the model was trained with them.
        conditions=replace(training.conditions, has_action_masks=evaluation.conditions.has_action_masks),
        provenances=[*training.provenances, *evaluation.provenances],
        is_evaluation=True,
        is_trial=False,
    )


def _list_curriculum_levels(config: dict[str, Any]) -> list[str]:
    """Return the levels of `curriculum.stages`, named as in `result.json`."""
    names = dict.fromkeys(name for stage in config.get("curriculum.stages") or () for name in stage)
    level_name = str(config.get("level.name"))
    return [level_name if name.casefold() == level_name.casefold() else _get_canonical_name(name) for name in names]


@cache
def _get_canonical_name(level_name: str) -> str:
    try:
        return get_level(level_name).name
    except InputError:
        return level_name
