"""The jobs of `gridschool evaluate`: one run without training for each pair of a source and a level."""

import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from gridschool.agents.loading import open_model
from gridschool.config.checks import check_run_spec
from gridschool.config.played_model import AGENT_KEYS
from gridschool.config.run_config import RunConfig
from gridschool.config.run_spec import make_run_spec
from gridschool.evaluation.targets import PolicySource
from gridschool.execution.batch_plan import JobBatch
from gridschool.execution.job_isolation import execute_batch, preload_libraries
from gridschool.execution.process_pool import run_tasks
from gridschool.execution.sweep_monitor import supervise_sweep
from gridschool.inference.mlagents_onnx import MlAgentsModel, MlAgentsOnnxFile
from gridschool.integrations.hydra.composer import ConfigComposer
from gridschool.integrations.hydra.interpolation import to_run_config
from gridschool.integrations.hydra.jobs import create_request
from gridschool.integrations.hydra.overrides import check_job_limit
from gridschool.levels import Level, list_levels
from gridschool.levels.registry import TimeLimitMode
from gridschool.storage.migrations.run_files import LEGACY_CONFIG_FILES
from gridschool.storage.naming import Job, sanitize_filename
from gridschool.storage.run_directory import TRAINING_RECORDS, EvaluationTarget, RunDirectory, RunRequest
from gridschool.storage.sweep_directory import SweepDirectory
from gridschool.utils.errors import InputError
from gridschool.utils.files import create_directory

# The files that a report needs from the run that trained a model.
_TRAINING_RECORD_FILES = ("run.json", "result.json", "metrics.jsonl", *LEGACY_CONFIG_FILES)


@dataclass(frozen=True)
class EvaluationSpec:
    """The policies to test, and the levels to test them on.

    Attributes:
        sources: The models and heuristics.
        levels: Names as `level=` takes them. If it is empty, the levels of the models are used.
        episodes: The number of episodes per level.
        step_caps: With `None`, named levels get the registry's time limits, and the models' levels keep theirs.
        sensor: The `sensor` option for ML-Agents' ONNX files, which do not record theirs.
        trust: The user's classes and modules that the models may import.
        config_dirs: The directories of those modules, and of the user's level files.
    """

    sources: Sequence[PolicySource]
    levels: Sequence[str]
    episodes: int
    step_caps: TimeLimitMode | None
    sensor: str | None
    trust: Sequence[str]
    config_dirs: Sequence[str]


@dataclass(frozen=True)
class _EvaluationJob:
    directory: RunDirectory
    source: PolicySource
    config: RunConfig
    request: RunRequest
    is_mlagents_model: bool


def run_evaluation(spec: EvaluationSpec, output_directory: Path, max_workers: int) -> None:
    """Validate all jobs of `spec`, and run those that `output_directory` lacks in up to `max_workers` processes."""
    SweepDirectory(output_directory).require_unused()
    level_configs = _build_level_configs(spec)
    name_counts = Counter(sanitize_filename(config.level.name).casefold() for config in level_configs)
    for name, count in name_counts.items():
        if count > 1:
            raise InputError(f"Two levels would share the directory '{name}'. Test them with an --out for each.")
    job_count = len(spec.sources) * len(level_configs)
    check_job_limit(job_count, "evaluation", "jobs")
    jobs = [
        _validate_job(source, config, output_directory, Job(index, job_count, {}))
        for index, (source, config) in enumerate(product(spec.sources, level_configs))
    ]
    if spec.sensor and not any(job.is_mlagents_model for job in jobs):
        raise InputError("--sensor would do nothing, since no source is a file of mlagents-learn.")

    create_directory(output_directory)
    for job in jobs:
        if not job.directory.contains_run():
            _create_job_directory(job)
    tasks = [(job.directory.path,) for job in jobs if job.directory.read_result()["status"] != "finished"]
    with supervise_sweep(output_directory, [job.config for job in jobs]):
        run_tasks(_execute_job, tasks, max_workers, warm_up=preload_libraries)


def compose_inference_config(overrides: Sequence[str], config_dirs: Sequence[str]) -> RunConfig:
    """Return the config of a run with `overrides` that does not train. The caller adds the model or heuristic."""
    composer = ConfigComposer(config_dirs[0] if config_dirs else None)
    all_overrides = ["algorithm=none", "wandb.mode=disabled", *overrides]
    composed = composer.compose([composer.normalize_override(override) for override in all_overrides])
    return to_run_config(composed.config)


def _build_level_configs(spec: EvaluationSpec) -> list[RunConfig]:
    """Return one config for each level, without a model or heuristic."""
    values = {"eval.episodes": spec.episodes, "step_caps": spec.step_caps, "sensor": spec.sensor}
    overrides = [f"{key}={value}" for key, value in values.items() if value]

    def compose_config(*level_overrides: str) -> RunConfig:
        config = compose_inference_config([*overrides, *level_overrides], spec.config_dirs)
        return replace(config, trust=tuple(spec.trust))

    if spec.levels:
        configs = [compose_config(f"level={name}") for name in spec.levels]
        return list({config.level.name: config for config in configs}.values())
    base_config = compose_config()
    return [
        replace(base_config, level=level, curriculum=replace(base_config.curriculum, stages=((level.name,),)))
        for level in _collect_model_levels(spec)
    ]


def _collect_model_levels(spec: EvaluationSpec) -> list[Level]:
    """Return the distinct levels that the models of `spec` were trained on."""
    levels: dict[str, Level] = {}
    registry_time_limits = {level.gym_id: level.max_steps for level in list_levels()}
    for path in filter(None, (source.model for source in spec.sources)):
        model = open_model(path, trust=spec.trust)
        if isinstance(model, MlAgentsOnnxFile):
            raise InputError(f"'{path}' is from mlagents-learn, and records no levels. Name some with --levels.")
        for level in model.metadata.levels:
            if spec.step_caps:
                level = replace(level, max_steps=registry_time_limits.get(level.gym_id, level.max_steps))
            first = levels.setdefault(level.name, level)
            if first.gym_id != level.gym_id or first.max_steps != level.max_steps:
                raise InputError(
                    f"The models differ in the gym_id or max_steps of {level.name}. Name levels with --levels."
                )
    if not levels:
        raise InputError("A heuristic has no default levels. Name some with --levels.")
    return list(levels.values())


def _validate_job(source: PolicySource, level_config: RunConfig, output_directory: Path, job: Job) -> _EvaluationJob:
    policy: dict[str, Any] = {"model": str(source.model)} if source.model else {"heuristic": source.heuristic}
    behavior = replace(level_config.behavior, **policy)
    level_name = level_config.level.name
    try:
        run_spec = make_run_spec(replace(level_config, behavior=behavior), AGENT_KEYS if source.model else ())
        check_run_spec(run_spec)
    except InputError as error:
        source_name = source.run or source.model or source.heuristic
        raise InputError(f"Nothing was tested. For '{source_name}' on {level_name}: {error}") from error
    request = create_request(run_spec, [], job)
    request = replace(
        request, subject=EvaluationTarget(request.content_hashes.get("behavior.model"), source.relative_model_path)
    )
    directory = RunDirectory(output_directory / source.directory_name / sanitize_filename(level_name))
    if directory.contains_run():
        _require_same_test(directory, request)
    else:
        directory.require_unused()
    is_mlagents_model = isinstance(run_spec.behavior.model, MlAgentsModel)
    return _EvaluationJob(directory, source, run_spec.config, request, is_mlagents_model)


def _require_same_test(directory: RunDirectory, request: RunRequest) -> None:
    stored_parameters = _get_test_parameters(directory.read_request())
    for difference, value in _get_test_parameters(request).items():
        if stored_parameters[difference] != value:
            raise InputError(f"'{directory.path}' holds a test with {difference}. Choose another --out.")


def _get_test_parameters(request: RunRequest) -> dict[str, object]:
    """Return the values that identify a test. Each key is the phrase that describes a mismatch."""
    config = request.settings
    level = config.get("level", {})
    has_model = request.subject and request.subject.fingerprint
    return {
        "other weights": request.subject,
        "another number of episodes": config.get("eval", {}).get("episodes"),
        "another sensor": config.get("sensor", {}).get("name") if has_model else None,
        "another level": (level.get("name"), level.get("gym_id")),
        "another step cap": None if config.get("step_caps") == "native" else level.get("max_steps"),
    }


def _create_job_directory(job: _EvaluationJob) -> None:
    """Create the directory with a copy of the training records, so that a report does not need the original run."""
    if job.source.run:
        for name in _TRAINING_RECORD_FILES:
            if (job.source.run / name).exists():
                destination = job.directory.path / TRAINING_RECORDS / name
                create_directory(destination.parent)
                shutil.copyfile(job.source.run / name, destination)
    job.directory.create(job.request)


def _execute_job(path: Path, has_tty: bool = False) -> None:
    execute_batch(JobBatch((path,)), has_tty)
