"""Reads demonstrations from a Minari dataset. It accesses only local files."""

import hashlib
import json
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium.envs.registration import parse_env_id

from gridschool.levels import Level
from gridschool.utils.errors import InputError, format_exception, require_extra
from gridschool.worlds.level_probe import get_level_properties
from gridschool.worlds.observation import find_observation_error, require_known_cells
from gridschool.worlds.registration import get_registered_gym_id

DATA_DIRECTORY = "data"
METADATA_FILE = "metadata.json"
MAIN_FILE = "main_data.hdf5"
# The key in a dataset's metadata under which `gridschool record` stores its parameters.
RECORDING_KEY = "gridschool"
# For each of Minari's formats, a glob pattern for the files that hold the episodes.
_EPISODE_FILE_PATTERNS = {"hdf5": "[!.]*.hdf5", "arrow": "*/[!.]*.arrow", "parquet": "*/[!.]*.parquet"}
_FIRST_EPISODE_FILES = (MAIN_FILE, "0/part-0.arrow", "0/part-0.parquet")
# The number of evenly spaced episodes that `check_compatibility` validates.
_VALIDATED_EPISODE_COUNT = 20
# A door is open (0), closed (1) or locked (2).
_MAX_CELL_STATE = 2


class Demonstration(NamedTuple):
    """One episode. `missions`, `views` and `directions` have one more element than `actions` and `rewards`."""

    seed: int | None
    missions: list[str]
    views: np.ndarray
    directions: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    timed_out: bool


def is_dataset(directory: Path) -> bool:
    """Return whether `directory` is a Minari dataset, or the `data` directory of one."""
    return _has_episode_files(directory) or _has_episode_files(directory / DATA_DIRECTORY)


def _has_episode_files(directory: Path) -> bool:
    # metadata.json does not identify a dataset: users have files of that name, and a dataset's may be corrupt.
    return any((directory / name).is_file() for name in _FIRST_EPISODE_FILES)


def has_minari_metadata(directory: Path) -> bool:
    """Return whether `directory` has a dataset's metadata, which remains when the episode files are missing."""
    try:
        metadata = json.loads((directory / DATA_DIRECTORY / METADATA_FILE).read_bytes())
    except OSError, ValueError, RecursionError:
        return False
    return isinstance(metadata, dict) and metadata.keys() >= {"dataset_id", "minari_version", "data_format"}


def require_minari(data_format: str) -> None:
    """Raise `InputError` unless the libraries for `data_format`, which is hdf5, arrow or parquet, are installed."""
    library = "h5py" if data_format == "hdf5" else "pyarrow"
    require_extra("demonstrations", f"A dataset in the {data_format} format", library, "minari")


class Dataset:
    """A Minari dataset of MiniGrid episodes.

    Attributes:
        directory: The directory that was opened.
        data_directory: The absolute path of the directory that holds the metadata and the episode files.
        recording_parameters: The parameters of the recording. It is empty unless `gridschool record` wrote the dataset.
        gym_id: The id of the recorded level, if the metadata has one.
        size_summary: The episode count and the step count, as text.
    """

    def __init__(self, directory: Path) -> None:
        """Open the dataset in `directory`, or raise `InputError`."""
        self.directory = directory
        self.data_directory = (directory if _has_episode_files(directory) else directory / DATA_DIRECTORY).absolute()
        require_minari("hdf5" if (self.data_directory / MAIN_FILE).exists() else "arrow")
        from minari.dataset.minari_storage import MinariStorage  # noqa: PLC0415 (optional dependency)

        try:
            metadata = MinariStorage.read_raw_metadata(self.data_directory)
            # Without these, Minari would import and run the environment that the file names.
            if not metadata.keys() >= {"observation_space", "action_space"}:
                raise ValueError("it does not state its observation and action spaces")
            self._storage = MinariStorage.read(self.data_directory)
            self.recording_parameters: dict[str, Any] = metadata.get(RECORDING_KEY, {})
            self.gym_id: str | None = self.recording_parameters.get("gym_id") or json.loads(
                metadata.get("env_spec", "{}")
            ).get("id")
            for key in ("total_episodes", "total_steps"):
                if not isinstance(metadata[key], int) or metadata[key] < 0:
                    raise ValueError(f"{key} must be a non-negative integer, not {metadata[key]!r}")
            self._episode_count: int = metadata["total_episodes"]
            self.size_summary = f"{self._episode_count} episodes of {metadata['total_steps']} steps"
        except Exception as error:  # Minari propagates the exceptions of its parsers and optional libraries.
            raise InputError(
                f"'{directory}' cannot be read as a Minari dataset: {format_exception(error)}. "
                f"Its {METADATA_FILE} or an episode file is missing or invalid."
            ) from error

    def __len__(self) -> int:
        return self._episode_count

    def compute_content_hash(self) -> str:
        """Return the SHA-256 hex digest of the episode count and the episode files.

        It does not depend on the dataset's path or id. A process reads the files again only after they have changed.
        """
        files = sorted(self.data_directory.glob(_EPISODE_FILE_PATTERNS[self._storage.FORMAT]))
        versions = tuple((status.st_ino, status.st_size, status.st_ctime_ns) for status in map(Path.stat, files))
        return _hash_files(self._episode_count, tuple(files), versions)

    def read_last_seed(self) -> int | None:
        """Return the seed of the last episode, or `None` if the dataset is empty or stores no seeds."""
        if not len(self):
            return None
        try:
            return next(self._storage.get_episode_metadata([len(self) - 1])).get("seed")
        except Exception as error:  # h5py raises many types for a corrupt file.
            raise InputError(
                f"The last episode in '{self.directory}' cannot be read: {format_exception(error)}."
            ) from error

    def read(self, indices: Iterable[int], level: Level) -> list[Demonstration]:
        """Read the episodes at `indices`, without their seeds. Raise `InputError` if one is invalid for `level`."""
        try:
            return [_parse_episode(episode, level) for episode in self._storage.get_episodes(indices)]
        except Exception as error:  # The file is untrusted, and h5py raises many types.
            cause = str(error).rstrip(".") if isinstance(error, InputError) else format_exception(error)
            raise InputError(f"The demonstrations in '{self.directory}' cannot be used: {cause}.") from error

    def check_compatibility(self, level: Level) -> None:
        """Raise `InputError` if the dataset is empty, is not of `level`, or lacks MiniGrid's native observations."""
        if not len(self):
            raise InputError(f"'{self.directory}' contains no demonstrations.")
        gym_id = get_registered_gym_id(level)
        # The version is ignored: MiniGrid increments it for small fixes, and public datasets have the older ids.
        if self.gym_id and parse_env_id(self.gym_id)[:2] != parse_env_id(gym_id)[:2]:
            raise InputError(
                f"The demonstrations in '{self.directory}' are of {self.gym_id}, and this run's level is {gym_id}. "
                f"Add level={self.gym_id}, in the form MODULE:ID if it is a custom level."
            )
        indices = np.unique(np.linspace(0, len(self) - 1, _VALIDATED_EPISODE_COUNT, dtype=int))
        self.read(indices.tolist(), level)


@lru_cache(maxsize=16)
def _hash_files(episode_count: int, files: tuple[Path, ...], _versions: tuple[tuple[int, int, int], ...]) -> str:
    """Hash `episode_count` and the contents of `files`. `_versions` only invalidates the cache."""
    digest = hashlib.sha256(str(episode_count).encode())
    for file in files:
        with file.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()


def _parse_episode(episode: dict[str, Any], level: Level) -> Demonstration:
    """Validate and convert one of Minari's episodes. The compiled sensors have no bounds checks, and rely on this."""
    properties = get_level_properties(level)
    observations = episode["observations"]
    first_observation = observations
    if isinstance(observations, dict):
        first_observation = {key: values[0] for key, values in observations.items()}
    if error_message := find_observation_error(first_observation):
        raise ValueError(f"an observation does not have MiniGrid's native format, since {error_message}")

    views = np.asarray(observations["image"])
    directions = np.asarray(observations["direction"])
    missions = list(observations["mission"])
    actions = np.asarray(episode["actions"])
    label = f"episode {episode['id']}"
    if views.shape[1] != properties.view_size:
        raise ValueError(f"its views are {views.shape[1]} cells wide, and the level's are {properties.view_size}")
    if not all(isinstance(mission, str) for mission in missions):
        raise ValueError(f"{label} has a mission that is not a string")
    step_count = len(actions)
    observation_counts = {len(views), len(directions), len(missions)}
    if step_count == 0 or len(episode["rewards"]) != step_count or observation_counts != {step_count + 1}:
        raise ValueError(f"{label} does not have one more observation than actions")
    if actions.ndim != 1 or not np.isin(actions, range(properties.n_actions)).all():
        raise ValueError(f"{label} has an action that is not one of the level's {properties.n_actions}")
    if views.min() < 0 or views[..., 2].max() > _MAX_CELL_STATE or not np.isin(directions, range(4)).all():
        raise ValueError(f"{label} has a cell or a direction outside MiniGrid's range")
    require_known_cells(views, label)
    return Demonstration(
        seed=None,
        missions=missions,
        views=views.astype(np.uint8),
        directions=directions.astype(np.uint8),
        actions=actions.astype(np.uint8),
        rewards=np.asarray(episode["rewards"], np.float32),
        timed_out=not episode["terminations"][-1],
    )
