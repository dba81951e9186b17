"""The episodes that a single instance of a level generates over successive resets."""

from collections.abc import Sequence

import numpy as np

from gridschool.levels import Level
from gridschool.worlds.minigrid import MiniGridBackend

_ROW = np.arange(1)


class EpisodeSequence:
    """Stores the actions of past episodes, and replays them only when the environment is needed.

    Args:
        level: The level, which may keep state between resets.
        first_seed: The seed of the first episode. Each subsequent episode takes the next seed.

    Attributes:
        histories: The actions of each past episode. The caller appends to it.
        has_diverged: Whether `reproduces` has ever returned false.
    """

    def __init__(self, level: Level, first_seed: int) -> None:
        self.histories: list[bytes] = []
        self.has_diverged = False
        self._level = level
        self._first_seed = first_seed
        self._backend: MiniGridBackend | None = None

    @property
    def next_seed(self) -> int:
        return self._first_seed + len(self.histories)

    def prepare_backend(self) -> MiniGridBackend:
        """Return a one-row backend that has replayed `histories`, so that its next reset starts the next episode."""
        if self._backend is None or self._backend.next_seed > self.next_seed:
            self.close()
            self._backend = MiniGridBackend([self._level], 1)
            self._backend.records_checksums = True
            self._backend.seed(self._first_seed)
        for actions in self.histories[self._backend.next_seed - self._first_seed :]:
            _replay_episode(self._backend, actions)
        return self._backend

    def reproduces_episodes(self, histories: Sequence[bytes], checksums: Sequence[int]) -> bool:
        """Return whether the next episodes, with the actions in `histories`, give the backend's `checksums`."""
        backend = self.prepare_backend()
        for actions, checksum in zip(histories, checksums, strict=True):
            _replay_episode(backend, actions)
            if backend.checksums[0] != checksum:
                self.has_diverged = True
                return False
        return True

    def close(self) -> None:
        if self._backend is not None:
            self._backend.close()
            self._backend = None


def _replay_episode(backend: MiniGridBackend, actions: bytes) -> None:
    backend.reset(_ROW, _ROW)
    for action in actions:
        if backend.step(_ROW, np.array([action])).ended[0]:
            return
