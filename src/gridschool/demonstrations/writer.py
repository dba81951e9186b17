"""Writes a Minari dataset that is valid whenever the process stops.

An HDF5 file that is modified in place does not survive a kill or a full disk, and Minari's writer works in place. So
every file here is built in memory and replaced atomically. To keep those files small, the episodes are stored in
shards, and `main_data.hdf5` is an index of HDF5 external links, which readers follow transparently.

An append writes the index, then the shards, then `metadata.json`. The last write is the commit, because Minari reads
only the first `total_episodes` episodes.
"""

from __future__ import annotations

import json
import string
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from gridschool.demonstrations.dataset import (
    DATA_DIRECTORY,
    MAIN_FILE,
    METADATA_FILE,
    RECORDING_KEY,
    Dataset,
    Demonstration,
)
from gridschool.demonstrations.dataset_id import derive_dataset_id
from gridschool.levels import Level
from gridschool.utils.errors import InputError, RunError, format_exception
from gridschool.utils.files import TEMP_SUFFIX, create_directory_atomic, write_atomic
from gridschool.worlds.level_probe import get_level_properties
from gridschool.worlds.registration import get_registered_gym_id

if TYPE_CHECKING:
    import h5py

_SHARD_SIZE = 100
_SHARD_PATTERN = "episodes_????????.hdf5"
_MAX_MISSION_LENGTH = 1000


class _EpisodeGroup(NamedTuple):
    """An episode's HDF5 group in Minari's format. `arrays` has a nested dictionary for each subgroup."""

    attributes: dict[str, Any]
    arrays: dict[str, Any]


def create_dataset(directory: Path, level: Level, recording_parameters: dict[str, Any]) -> None:
    """Create an empty dataset atomically.

    Args:
        directory: The dataset's directory, which must not have a `data` entry.
        level: The level whose episodes it will hold.
        recording_parameters: The parameters to store in the metadata, including `teacher`.
    """
    import minari  # noqa: PLC0415 (optional dependency)
    from minari.dataset.minari_storage import MinariStorage  # noqa: PLC0415 (optional dependency)

    properties = get_level_properties(level)
    spec = gym.spec(get_registered_gym_id(level))
    if level.max_steps is not None:
        spec = replace(spec, kwargs=spec.kwargs | {"max_steps": level.max_steps}, max_episode_steps=None)
    observation_spaces = {
        "image": spaces.Box(0, 255, (properties.view_size, properties.view_size, 3), np.uint8),
        "direction": spaces.Discrete(4),
        "mission": spaces.Text(_MAX_MISSION_LENGTH, min_length=0, charset=string.printable),
    }
    with (
        _report_write_errors(directory),
        create_directory_atomic(directory.absolute() / DATA_DIRECTORY) as staging_directory,
    ):
        storage = MinariStorage.new(
            staging_directory,
            spaces.Dict(observation_spaces),
            spaces.Discrete(properties.n_actions),
            # gymnasium cannot serialize a level that was registered by its class.
            spec if isinstance(spec.entry_point, str) else None,
            jpeg_encoding=False,
        )
        metadata = MinariStorage.read_raw_metadata(storage.data_path) | {
            "dataset_id": derive_dataset_id(directory),
            "dataset_size": 0.0,
            "minari_version": minari.__version__,
            "algorithm_name": recording_parameters["teacher"],
            RECORDING_KEY: recording_parameters,
        }
        _write_index(staging_directory, 0)
        _write_metadata(staging_directory, metadata)


class DatasetWriter:
    """A context manager that appends episodes. The caller must exclude other writers.

    It reads all state from the files, so an exception at any point cannot make it disagree with them.
    """

    def __init__(self, dataset: Dataset, target_count: int) -> None:
        """Prepare to extend `dataset`, which has the HDF5 format, to at most `target_count` episodes."""
        self.dataset = dataset
        self.target_count = target_count
        self._directory = dataset.data_directory

    def __enter__(self) -> Self:
        episode_count = self.read_episode_count()
        if episode_count < self.target_count or episode_count != self._count_index_entries():
            for file in self._directory.glob(f".*{TEMP_SUFFIX}"):
                file.unlink()
            self._move_episodes_to_shards(episode_count)
        return self

    def __exit__(self, *_exception: object) -> None:
        metadata = self._read_metadata()
        # Minari's own writer appends after the index's last entry, so the index must end with the last episode.
        if self._count_index_entries() != metadata["total_episodes"]:
            self._discard_uncommitted_episodes(metadata["total_episodes"])
        byte_count = sum(file.stat().st_size for file in self._directory.iterdir())
        updates = {
            "dataset_id": derive_dataset_id(self.dataset.directory, str(metadata.get("dataset_id"))),
            "dataset_size": round(byte_count / 1e6, 1),
        }
        if metadata | updates != metadata:
            _write_metadata(self._directory, metadata | updates)

    def read_episode_count(self) -> int:
        """Return the number of committed episodes."""
        return self._read_metadata()["total_episodes"]

    def append_episodes(self, episodes: Sequence[Demonstration]) -> None:
        """Commit all of `episodes` or none of them."""
        if not episodes:
            return
        metadata = self._read_metadata()
        old_count = metadata["total_episodes"]
        new_count = old_count + len(episodes)
        if self._count_index_entries() < new_count:
            # Doubling the number of links keeps the total cost of rewriting the index linear.
            _write_index(self._directory, min(2 * new_count, self.target_count))
        shard_start = old_count - old_count % _SHARD_SIZE
        groups = self._read_groups(range(shard_start, old_count))
        groups += [_encode_episode(episode, index) for index, episode in enumerate(episodes, old_count)]
        _write_shards(self._directory, shard_start, groups)
        metadata["total_episodes"] = new_count
        metadata["total_steps"] += sum(len(episode.actions) for episode in episodes)
        _write_metadata(self._directory, metadata)

    def _move_episodes_to_shards(self, episode_count: int) -> None:
        """Move the episodes that are embedded in the main file, as Minari writes them, to shards."""
        import h5py  # noqa: PLC0415 (optional dependency)

        with self._open_index() as file:
            embedded_ranges = [
                range(indices[0], indices[-1] + 1)
                for indices in batched(range(episode_count), _SHARD_SIZE, strict=False)
                if any(file.get(f"episode_{i}", getclass=True, getlink=True) is not h5py.ExternalLink for i in indices)
            ]
        for embedded_range in embedded_ranges:
            _write_shards(self._directory, embedded_range.start, self._read_groups(embedded_range))
        if embedded_ranges:
            _write_index(self._directory, episode_count)

    def _discard_uncommitted_episodes(self, episode_count: int) -> None:
        shard_start = episode_count - episode_count % _SHARD_SIZE
        last_shard_name = _format_shard_name(episode_count - 1)
        for file in self._directory.glob(_SHARD_PATTERN):
            if episode_count == 0 or file.name > last_shard_name:
                file.unlink()
        _write_shards(self._directory, shard_start, self._read_groups(range(shard_start, episode_count)))
        _write_index(self._directory, episode_count)

    def _read_metadata(self) -> dict[str, Any]:
        return json.loads((self._directory / METADATA_FILE).read_bytes())

    def _count_index_entries(self) -> int:
        with self._open_index() as file:
            return len(file)

    def _read_groups(self, indices: range) -> list[_EpisodeGroup]:
        with self._open_index() as file:
            groups = [file[f"episode_{index}"] for index in indices]
            return [_EpisodeGroup(dict(group.attrs), _read_arrays(group)) for group in groups]

    @contextmanager
    def _open_index(self) -> Iterator[h5py.File]:
        import h5py  # noqa: PLC0415 (optional dependency)

        try:
            with h5py.File(self._directory / MAIN_FILE) as file:
                yield file
        except Exception as error:  # h5py raises many types for a corrupt file.
            raise InputError(
                f"The episodes in '{self.dataset.directory}' cannot be read: {format_exception(error)}."
            ) from error


def _encode_episode(episode: Demonstration, index: int) -> _EpisodeGroup:
    import h5py  # noqa: PLC0415 (optional dependency)

    step_count = len(episode.actions)
    is_last = np.arange(step_count) == step_count - 1
    arrays = {
        "observations": {
            "image": episode.views,
            "direction": episode.directions,
            "mission": np.array(episode.missions, h5py.string_dtype()),
        },
        "actions": episode.actions,
        "rewards": episode.rewards,
        "terminations": is_last & (not episode.timed_out),
        "truncations": is_last & episode.timed_out,
    }
    return _EpisodeGroup({"id": index, "seed": episode.seed, "total_steps": step_count}, arrays)


def _read_arrays(group: h5py.Group) -> dict[str, Any]:
    import h5py  # noqa: PLC0415 (optional dependency)

    return {name: _read_arrays(item) if isinstance(item, h5py.Group) else item[...] for name, item in group.items()}


def _write_arrays(group: h5py.Group, arrays: dict[str, Any]) -> None:
    # A fixed order gives equal episodes equal bytes, and so an equal content hash.
    for name, value in sorted(arrays.items()):
        if isinstance(value, dict):
            _write_arrays(group.create_group(name), value)
        else:
            group.create_dataset(name, data=value)


def _format_shard_name(episode_index: int) -> str:
    return f"episodes_{episode_index - episode_index % _SHARD_SIZE:08d}.hdf5"


def _write_shards(directory: Path, first_index: int, groups: Sequence[_EpisodeGroup]) -> None:
    """Write `groups` as the episodes from `first_index`, which must be the first index of a shard."""
    for shard in batched(enumerate(groups, first_index), _SHARD_SIZE, strict=False):
        with _replace_hdf5_file(directory / _format_shard_name(shard[0][0])) as file:
            for index, (attributes, arrays) in shard:
                group = file.create_group(f"episode_{index}")
                group.attrs.update(sorted(attributes.items()))
                _write_arrays(group, arrays)


def _write_index(directory: Path, link_count: int) -> None:
    import h5py  # noqa: PLC0415 (optional dependency)

    with _replace_hdf5_file(directory / MAIN_FILE) as file:
        for index in range(link_count):
            file[f"episode_{index}"] = h5py.ExternalLink(_format_shard_name(index), f"episode_{index}")


def _write_metadata(directory: Path, metadata: dict[str, Any]) -> None:
    with _report_write_errors(directory):
        write_atomic(directory / METADATA_FILE, json.dumps(metadata).encode())


@contextmanager
def _replace_hdf5_file(path: Path) -> Iterator[h5py.File]:
    """Yield an empty in-memory file, which then replaces `path`. The HDF5 library can crash when a write fails."""
    import h5py  # noqa: PLC0415 (optional dependency)

    with h5py.File.in_memory(track_order=True) as file:
        yield file
        file.flush()
        image = file.id.get_file_image()
    with _report_write_errors(path.parent):
        write_atomic(path, image)


@contextmanager
def _report_write_errors(directory: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(
            f"Cannot write to '{directory}': {error.strerror}. The episodes written so far are intact, and the same "
            "command continues the recording."
        ) from error
