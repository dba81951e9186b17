"""Custom reward shaping: a reward of 1 on success regardless of episode length, and -cost on every other step."""

import numpy as np

from gridschool.training.bonus import Bonus


class StepCost(Bonus):
    def __init__(self, n_agents: int, cost: float) -> None:
        super().__init__(n_agents)
        self.cost = cost

    def shape(self, rewards: np.ndarray, ended: np.ndarray) -> np.ndarray:
        return np.where(ended & (rewards > 0), 1, -self.cost)
