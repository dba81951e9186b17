"""Custom level sampler: weights levels by absolute learning progress (Matiisen et al. 2017, arXiv 1707.00183)."""

from collections.abc import Sequence

import numpy as np

from gridschool.levels import Level, LevelChooser


class LearningProgress(LevelChooser):
    def __init__(self, levels: Sequence[Level], floor: float) -> None:
        super().__init__(levels)
        self.floor = floor
        self.last = np.zeros(len(levels))
        self.progress = np.zeros(len(levels))

    def weights(self, success_rates: np.ndarray) -> np.ndarray:
        # Exponential moving average of the change in the success rate.
        self.progress += 0.5 * (success_rates - self.last - self.progress)
        self.last = success_rates
        # The absolute value also prioritizes levels whose success rate is falling.
        return np.abs(self.progress) + self.floor
