"""A disk cache of the layouts of MiniGrid's own levels, which all of a user's processes share.

A file holds the layouts of one level for one block of consecutive seeds. It is replaced atomically, so no lock is
needed, and a concurrent write can only cause a layout to be generated again. The cache is an optimization, so a file
that cannot be read or written counts as a miss.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from tempfile import NamedTemporaryFile

import gymnasium as gym
import numpy as np
from platformdirs import user_cache_path

from gridschool.worlds.compiled.fingerprint import compute_fingerprint
from gridschool.worlds.compiled.layouts import EpisodeLayout, encode_layout
from gridschool.worlds.registration import make_level

MAX_CACHE_BYTES = 256 * 2**20
_SEEDS_PER_BLOCK = 512
# Fewer layouts are faster to generate than to write.
_MIN_LAYOUTS_PER_WRITE = 16
_WRITES_PER_EVICTION = 256
_ARRAY_NAMES = ("offsets", "episodes", "grids", "objects", "images", "directions", "missions")

_write_counter = count()

type _Block = dict[int, EpisodeLayout]


def get_cache_directory() -> Path:
    return user_cache_path("gridschool") / "layouts"


class LayoutCache:
    """Returns the layouts of the built-in level `gym_id` with `time_limit`, and keeps the current block in memory.

    Attributes:
        generator: The environment that generates the missing layouts.
        key: The level's fingerprint. If it is `None`, the cache must not be used.
    """

    def __init__(self, gym_id: str, time_limit: int | None) -> None:
        self.generator = make_level(gym_id, time_limit)
        # The id is no key, because it can be registered again with other arguments.
        self._arguments = {"kwargs": gym.registry[gym_id].kwargs, "time_limit": time_limit}
        self.key = self._compute_key()
        self._block_index: int | None = None
        self._block: _Block = {}
        self._unsaved_count = 0

    def get_layout(self, seed: int) -> EpisodeLayout:
        """Return the layout of `seed`, which must not be modified. Raises `UnsupportedLevelError`."""
        block_index, offset = divmod(seed, _SEEDS_PER_BLOCK)
        if block_index != self._block_index:
            self.save_block()
            self._block_index = block_index
            self._block = _read_block(self._get_file())
            self._unsaved_count = 0
        if offset not in self._block:
            self._block[offset] = self._generate_layout(seed)
            self._unsaved_count += 1
        return self._block[offset]

    def save_block(self) -> None:
        """Write the current block, with the layouts that other processes have added to its file."""
        # The key changes if a program has patched MiniGrid meanwhile.
        if self._unsaved_count >= _MIN_LAYOUTS_PER_WRITE and self._compute_key() == self.key:
            self._unsaved_count = 0
            file = self._get_file()
            with suppress(OSError):
                _write_block(file, _read_block(file) | self._block)
                if next(_write_counter) % _WRITES_PER_EVICTION == 0:
                    evict_files(file.parent, MAX_CACHE_BYTES)

    def _get_file(self) -> Path:
        return get_cache_directory() / f"{self.key}-{self._block_index}.npz"

    def _generate_layout(self, seed: int) -> EpisodeLayout:
        observation, _ = self.generator.reset(seed=seed)
        return encode_layout(self.generator, observation)

    def _compute_key(self) -> str | None:
        return compute_fingerprint(type(self.generator), self._arguments)


def evict_files(directory: Path, max_bytes: int) -> None:
    """Delete the least recently used files of `directory` until the rest take at most `max_bytes`."""
    files = []
    for file in directory.iterdir():
        # Another process may be evicting too.
        with suppress(FileNotFoundError):
            status = file.stat()
            files.append((status.st_mtime, status.st_size, file))
    total_bytes = 0
    for _, size, file in sorted(files, reverse=True):
        total_bytes += size
        if total_bytes > max_bytes:
            file.unlink(missing_ok=True)


def _read_block(file: Path) -> _Block:
    try:
        # The archive's checksums detect corruption, and NumPy loads no pickle by default.
        with np.load(file) as archive:
            arrays = {name: archive[name] for name in _ARRAY_NAMES}
    except Exception:  # zipfile raises many types for a corrupt header.
        return {}
    with suppress(OSError):
        os.utime(file)
    columns = zip(arrays["images"], arrays["directions"].tolist(), arrays["missions"].tolist(), strict=True)
    observations = [{"image": image, "direction": direction, "mission": text} for image, direction, text in columns]
    layouts = map(EpisodeLayout, arrays["episodes"], arrays["grids"], arrays["objects"], observations, strict=True)
    return dict(zip(arrays["offsets"].tolist(), layouts, strict=True))


def _write_block(file: Path, block: _Block) -> None:
    episodes, grids, objects, observations = zip(*block.values(), strict=True)
    file.parent.mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=file.parent, delete_on_close=False) as stream:
        np.savez_compressed(
            stream,
            offsets=list(block),
            episodes=np.array(list(episodes)),
            grids=_stack_with_padding(grids),
            objects=_stack_with_padding(objects),
            images=[observation["image"] for observation in observations],
            directions=[observation["direction"] for observation in observations],
            missions=[observation["mission"] for observation in observations],
        )
        stream.close()
        Path(stream.name).replace(file)


def _stack_with_padding(arrays: Sequence[np.ndarray]) -> np.ndarray:
    stacked = np.zeros((len(arrays), max(map(len, arrays))), arrays[0].dtype)
    for row, array in zip(stacked, arrays, strict=True):
        row[: len(array)] = array
    return stacked
