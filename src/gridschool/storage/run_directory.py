"""The run directory, which is the source of truth about a run."""

import json
import logging
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from gridschool.storage.model_directory import MODEL_FILES
from gridschool.storage.naming import Job
from gridschool.storage.provenance import GitState, Provenance
from gridschool.storage.versioned_json import read_versioned_json, write_versioned_json
from gridschool.utils.dotted_keys import get_override_key
from gridschool.utils.errors import InputError
from gridschool.utils.files import TEMP_SUFFIX, create_directory, make_corrupt_file_error, read_bytes

LOG_FILE = "gridschool.log"
# The subdirectory of an evaluation job that has the records of the run that trained the model.
TRAINING_RECORDS = "trained_as"
MetricsRecord = dict[str, float]


@dataclass(frozen=True)
class EvaluationTarget:
    """The policy that a job of `gridschool evaluate` tests.

    Attributes:
        fingerprint: The hash of the model's weights, or `None` for a heuristic.
        part: The model's subdirectory in its run, such as `best`, or `None` for the final model.
    """

    fingerprint: str | None
    part: str | None


@dataclass(frozen=True)
class RunRequest:
    """The content of `run.json`.

    Attributes:
        settings: The config. Every interpolation is resolved, so reading it executes nothing.
        overrides: The overrides of the command.
        derived_keys: The dotted keys that were `auto`.
        setting_digest: The hash of the initial config, which is the same for all seeds.
        job: The run's position in its sweep.
        id: The run's unique id, which wandb also uses.
        first_values: The initial value of each key that resuming has changed.
        subject: The policy under test, for a job of `gridschool evaluate`.
        content_hashes: The hashes of the models and datasets that the run reads, by the key of their path.
        is_trial: Whether a search sampled the config. It is `None` up to release 0.8.0, where only the sweep
            directory records that.
        versions: The library versions at the first start.
        code: The git repositories at the first start.
        resumed_with: Each different provenance with which the run was resumed.
    """

    settings: dict[str, Any]
    overrides: list[str]
    derived_keys: list[str]
    setting_digest: str
    job: Job | None = None
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    first_values: dict[str, Any] = field(default_factory=dict)
    subject: EvaluationTarget | None = None
    content_hashes: dict[str, str] = field(default_factory=dict)
    is_trial: bool | None = False
    versions: dict[str, str] = field(default_factory=dict)
    code: list[GitState] = field(default_factory=list)
    resumed_with: list[Provenance] = field(default_factory=list)

    @property
    def provenances(self) -> list[Provenance]:
        """Every provenance of the run, in order. The first is empty if the run started before release 0.6."""
        return [Provenance(self.versions, self.code), *self.resumed_with]

    @property
    def override_keys(self) -> list[str]:
        """The keys of `overrides`."""
        return [get_override_key(override) for override in self.overrides]


_REQUEST_ADAPTER = TypeAdapter(RunRequest)


class DirectoryLockedError(InputError):
    """Another process holds the lock of the run directory."""


class RunDirectory:
    """The paths of a run's files, and the operations on its request, result, metrics and log."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).absolute()
        self.request_file = self.path / "run.json"
        self.result_file = self.path / "result.json"
        self.metrics_file = self.path / "metrics.jsonl"
        self.rollouts_file = self.path / "rollouts.jsonl"
        self.episodes_file = self.path / "episodes.csv"
        self.log_file = self.path / LOG_FILE
        self.lock_file = self.path / ".lock"
        self.model_directory = self.path / "model"
        self.best_directory = self.path / "best"
        self.checkpoints = self.path / "checkpoints"
        self.backup_directory = self.path / "earlier"

    @property
    def outputs(self) -> list[Path]:
        """The files that training and the final test write, except the result and the checkpoints."""
        model_directories = (self.model_directory, self.best_directory)
        model_files = [directory / name for directory in model_directories for name in MODEL_FILES]
        return [self.metrics_file, self.rollouts_file, self.episodes_file, *model_files]

    def contains_run(self) -> bool:
        return self.request_file.exists() or self.result_file.exists()

    def require_unused(self, *extra_files: str) -> None:
        """Raise `InputError` if the directory contains a run, or a file that a run would overwrite.

        Args:
            *extra_files: Further files that the run will write, relative to the directory.
        """
        if self.contains_run():
            raise InputError(
                f"'{self.path}' already holds a run. Choose another directory, or continue it with gridschool resume."
            )
        files = [*self.outputs, *self.list_checkpoints(), *(self.path / name for name in extra_files)]
        conflicts = [file for file in files if file.exists()]
        for path in (self.model_directory, self.best_directory):
            if path.is_file() or path.is_symlink():
                conflicts.append(path)
        if self.checkpoints.is_file():
            conflicts.append(self.checkpoints)
        if conflicts:
            raise InputError(f"A run in '{self.path}' would replace '{conflicts[0]}'. Choose another directory.")

    def list_checkpoints(self) -> list[Path]:
        """Return the checkpoint directories, newest first. One that contains only the user's files is excluded."""
        checkpoints = [
            path
            for path in self.checkpoints.glob("[0-9]" * 12)
            if any(path.glob("*.safetensors*")) or any(path.glob("model.json"))
        ]
        return sorted(checkpoints, reverse=True)

    def create(self, request: RunRequest) -> None:
        """Create the directory and write `request`. If two processes do so concurrently, one gets `InputError`."""
        create_directory(self.path)
        with self.acquire_lock():
            self.require_unused()
            create_directory(self.checkpoints)
            self.write_request(request)

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Hold the directory's lock, or raise `DirectoryLockedError`. The OS releases it if the process dies."""
        try:
            lock = FileLock(self.lock_file).acquire(blocking=False)
        except Timeout:
            raise DirectoryLockedError(f"Another process is working in '{self.path}'.") from None
        except OSError as error:
            raise InputError(f"Cannot write in '{self.path}': {error.strerror}.") from error
        with lock:
            yield

    def write_request(self, request: RunRequest) -> None:
        write_versioned_json(self.request_file, "run", asdict(request))

    def read_request(self) -> RunRequest:
        try:
            return _REQUEST_ADAPTER.validate_python(read_versioned_json(self.request_file, "run"))
        except ValidationError as error:
            key = error.errors()[0]["loc"][0]
            raise make_corrupt_file_error(self.request_file, f"its '{key}' is not valid") from error

    def update_config(self, config: dict[str, Any]) -> None:
        """Store `config` if it differs from the stored one, because this machine resolved an `auto` differently."""
        request = self.read_request()
        if json.dumps(config, sort_keys=True) != json.dumps(request.settings, sort_keys=True):
            self.write_request(replace(request, settings=config))

    def record_provenance(self, provenance: Provenance) -> None:
        """Add `provenance` to the request. On the first start, call this before writing a result."""
        request = self.read_request()
        # A job that failed before it started has a result without `env_steps`.
        if not request.versions and "env_steps" not in self.read_result():
            self.write_request(replace(request, versions=provenance.versions, code=provenance.code))
        elif provenance not in request.provenances:
            self.write_request(replace(request, resumed_with=[*request.resumed_with, provenance]))

    def write_result(self, result: Mapping[str, Any]) -> None:
        write_versioned_json(self.result_file, "result", result)

    def read_result(self) -> dict[str, Any]:
        """Return the content of `result.json`. A job that has not started has the status `waiting`."""
        if not self.result_file.exists():
            return {"status": "waiting", "levels": {}}
        result = read_versioned_json(self.result_file, "result")
        if not (isinstance(result.get("status"), str) and isinstance(result.get("levels"), dict)):
            raise make_corrupt_file_error(self.result_file, "it has no status or no levels")
        return result

    def read_metrics(self) -> list[MetricsRecord]:
        """Return the records of `metrics.jsonl`. The last line is skipped if a kill truncated it."""
        lines = read_bytes(self.metrics_file).splitlines() if self.metrics_file.exists() else []
        try:
            records = [json.loads(line) for line in lines[:-1]]
        except ValueError as error:
            raise make_corrupt_file_error(self.metrics_file, "a line is not JSON") from error
        with suppress(ValueError, IndexError):
            records.append(json.loads(lines[-1]))
        return records

    @contextmanager
    def open_log(self) -> Iterator[logging.Handler]:
        """Yield a handler that appends to `log_file`."""
        # In an untrusted directory, a symlink could redirect the log into any file.
        if self.log_file.is_symlink():
            self.log_file.unlink()
        handler = logging.FileHandler(self.log_file, encoding="utf-8")
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        try:
            yield handler
        finally:
            with suppress(OSError):
                handler.close()


def walk_directories(path: Path) -> Iterator[tuple[Path, list[str]]]:
    """Yield `path` and each of its descendant directories once, with its file names. Copies of runs are skipped."""
    if not path.is_dir():
        raise InputError(f"There is no directory '{path}'.")
    visited = set()
    for parent, subdirectories, files in os.walk(path, followlinks=True):
        real_path = Path(parent).resolve()
        if real_path in visited:
            subdirectories.clear()
            continue
        visited.add(real_path)
        skipped = {TRAINING_RECORDS}
        if "run.json" in files:
            skipped |= {"earlier", "wandb"}
        subdirectories[:] = sorted(
            name for name in subdirectories if name not in skipped and not name.endswith(TEMP_SUFFIX)
        )
        yield Path(parent), files


def find_runs(path: Path) -> list[RunDirectory]:
    """Return every run in `path` or below it, including runs inside the directory of another run."""
    return [
        RunDirectory(directory)
        for directory, files in walk_directories(path)
        if "run.json" in files or "result.json" in files
    ]
