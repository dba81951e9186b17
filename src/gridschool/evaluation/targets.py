"""Resolves the arguments of `gridschool evaluate` to models and heuristics."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gridschool.storage.model_directory import METADATA_FILE, read_weights
from gridschool.storage.naming import compute_short_hash, sanitize_filename
from gridschool.storage.run_directory import RunDirectory, find_runs
from gridschool.storage.versioned_json import NewerFormatError
from gridschool.utils.errors import InputError

EVALUATION_HEURISTICS = ("bot", "random")


@dataclass(frozen=True)
class PolicySource:
    """The policy to evaluate: either a heuristic or a model.

    Attributes:
        heuristic: One of `EVALUATION_HEURISTICS`.
        model: The path of a model directory or an ONNX file.
        run: The directory of the run that trained `model`, if it is known.
    """

    heuristic: str | None = None
    model: Path | None = None
    run: Path | None = None

    @property
    def relative_model_path(self) -> str | None:
        """The path of `model` relative to `run`, or `None` if it is the run's final model or has no run."""
        if self.model is None or self.run is None:
            return None
        relative_path = self.model.relative_to(self.run).as_posix()
        return None if relative_path == "model" else relative_path

    @property
    def directory_name(self) -> str:
        """The name of the output directory. It ends in a hash of the path, since jobs of two sweeps can share names."""
        if self.model is None:
            return str(self.heuristic)
        name = (self.run or self.model).name
        if self.relative_model_path:
            name = f"{name}_{self.relative_model_path}"
        return f"{sanitize_filename(name)}-{compute_short_hash(str(self.model))}"


def find_policy_sources(arguments: Sequence[str], best: bool) -> list[PolicySource]:
    """Resolve `arguments` to a list of sources without duplicates.

    Args:
        arguments: Names of heuristics, and paths of models, runs or directories that contain runs.
        best: Whether to select each run's best validated model instead of its final model.
    """
    sources: list[PolicySource] = []
    for argument in arguments:
        path = Path(argument).expanduser()
        if argument.casefold() in EVALUATION_HEURISTICS:
            sources.append(PolicySource(heuristic=argument.casefold()))
        elif not path.exists():
            raise InputError(f"'{argument}' does not exist. Name a run, a sweep, an .onnx file, bot or random.")
        elif path.is_file() or (path / METADATA_FILE).exists():
            sources.append(_make_model_source(path.resolve()))
        else:
            sources += _find_run_sources(path, best)
    return list(dict.fromkeys(sources))


def _make_model_source(path: Path) -> PolicySource:
    run = RunDirectory(path.parent.parent if path.parent.name == "checkpoints" else path.parent)
    # Any other model in a run's directory may have been trained with a different config.
    belongs_to_run = run.contains_run() and path in (run.model_directory, run.best_directory, *run.list_checkpoints())
    return PolicySource(model=path, run=run.path if belongs_to_run else None)


def _find_run_sources(directory: Path, best: bool) -> list[PolicySource]:
    """Return the models of the finished training runs below `directory`, and report the skipped runs on stderr."""
    sources = []
    skip_reasons = []
    for found_run in find_runs(directory):
        run = RunDirectory(found_run.path.resolve())
        model_directory = run.best_directory if best else run.model_directory
        has_model = (model_directory / METADATA_FILE).exists()
        try:
            # The output of a previous evaluation has no model.
            if run.request_file.exists() and run.read_request().subject:
                continue
            status = run.read_result()["status"]
            if has_model:
                read_weights(model_directory)
        except NewerFormatError:
            raise
        except InputError as error:
            skip_reasons.append(str(error))
            continue
        if status != "finished":
            skip_reasons.append(f"'{run.path}' is not finished: its status is {status}.")
        elif not has_model:
            skip_reasons.append(f"'{run.path}' has no {model_directory.name}/ directory.")
        else:
            sources.append(PolicySource(model=model_directory, run=run.path))
    if not sources:
        raise InputError(skip_reasons[0] if skip_reasons else f"There is no trained run in '{directory}'.")
    for reason in skip_reasons:
        print(f"Skipping a run. {reason}", file=sys.stderr)
    return sources
