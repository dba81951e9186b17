"""Custom exploration bonus: weight / sqrt(count), with counts of each image over all environments."""

import zlib
from collections import Counter

import numpy as np

from gridschool.training.bonus import Bonus
from gridschool.worlds import Percepts


class NovelViews(Bonus):
    def __init__(self, n_agents: int, weight: float) -> None:
        super().__init__(n_agents)
        self.weight = weight
        self.counts = Counter()

    def reward(self, rows: np.ndarray, percepts: Percepts, actions: np.ndarray) -> np.ndarray:
        image_hashes = [zlib.crc32(percepts.views[row]) for row in rows]
        self.counts.update(image_hashes)
        return self.weight / np.sqrt([self.counts[image_hash] for image_hash in image_hashes])
