"""The sweep directory, whose `sweep.json` lists the jobs of the sweep."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from gridschool.storage.migrations.steps import get_newest_format
from gridschool.storage.run_directory import RunDirectory, RunRequest, walk_directories
from gridschool.storage.versioned_json import read_versioned_json, write_versioned_json
from gridschool.utils.errors import InputError
from gridschool.utils.files import create_directory, make_corrupt_file_error

SWEEP_FILE = "sweep.json"
HYDRA_FILE = "multirun.yaml"
_SEARCH_FILES = ("optuna.db", "optimization_results.yaml")
_SWEEP_FILES = (SWEEP_FILE, HYDRA_FILE, *_SEARCH_FILES)


@dataclass(frozen=True)
class SearchState:
    """The progress of a search.

    Attributes:
        command: The arguments of the command that last extended the search.
        requested: The number of trials that this command requested.
        total: The number of trials once this command has finished, including those of previous commands.
        is_complete: Whether this command has finished.
    """

    command: list[str]
    requested: int
    total: int
    is_complete: bool


@dataclass(frozen=True)
class SweepRecord:
    """The content of `sweep.json`.

    Attributes:
        directories: The job directories of a grid, relative to the sweep directory.
        pending: The requests of a grid's jobs by directory name, until all directories exist.
        search: The progress of a search, or `None` for a grid.
    """

    directories: list[str] = field(default_factory=list)
    pending: dict[str, RunRequest] = field(default_factory=dict)
    search: SearchState | None = None


_RECORD_ADAPTER = TypeAdapter(SweepRecord)


class SweepDirectory:
    """The operations on a sweep's record and on its job directories."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._record_file = self.path / SWEEP_FILE

    def require_unused(self) -> None:
        """Raise `InputError` if the directory belongs to a run, or contains a file that a sweep would overwrite."""
        run = RunDirectory(self.path)
        if run.contains_run():
            run.require_unused()
        for name in _SWEEP_FILES:
            if (self.path / name).exists():
                raise InputError(
                    f"'{self.path}' already holds a sweep's {name}. Choose another directory, or continue it with "
                    "gridschool resume."
                )

    def read(self) -> SweepRecord:
        """Return the record, which is empty if the directory has no `sweep.json`."""
        if not self._record_file.exists():
            return SweepRecord()
        try:
            return _RECORD_ADAPTER.validate_python(read_versioned_json(self._record_file, "sweep"))
        except ValidationError as error:
            key = error.errors()[0]["loc"][0]
            raise make_corrupt_file_error(self._record_file, f"its '{key}' is not valid") from error

    def write(self, record: SweepRecord) -> None:
        create_directory(self.path)
        write_versioned_json(self._record_file, "sweep", asdict(record) | {"run_format": get_newest_format("run")})

    def create_pending_jobs(self) -> None:
        """Create the directory of each pending job that has none. After a kill, a second call completes the first."""
        record = self.read()
        if not record.pending:
            return
        for name, request in record.pending.items():
            if Path(name).is_absolute() or ".." in Path(name).parts:
                raise make_corrupt_file_error(self._record_file, f"the job '{name}' lies outside the sweep")
            run = RunDirectory(self.path / name)
            if not run.contains_run():
                run.create(request)
        self.write(SweepRecord(record.directories))


def is_in_search(run: RunDirectory) -> bool:
    """Return whether the nearest sweep directory above `run` belongs to a search."""
    for directory in run.path.parents:
        names = {name for name in _SWEEP_FILES if (directory / name).exists()}
        if names:
            return not names.isdisjoint(_SEARCH_FILES) or SweepDirectory(directory).read().search is not None
    return False


def find_sweeps(path: Path) -> list[SweepDirectory]:
    """Return every sweep with a `sweep.json` in `path` or below it."""
    return [SweepDirectory(directory) for directory, files in walk_directories(path) if SWEEP_FILE in files]
