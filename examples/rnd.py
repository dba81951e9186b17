"""Custom exploration bonus: Random Network Distillation (Burda et al. 2018, arXiv 1810.12894)."""

import numpy as np
import torch
from torch import nn

from gridschool.training.bonus import Bonus
from gridschool.worlds import Percepts


def build_network() -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(7 * 7 * 3, 64), nn.ReLU(), nn.Linear(64, 16))


class Rnd(Bonus):
    """Rewards the predictor's error against a frozen random network, divided by its moving average."""

    def __init__(self, n_agents: int, weight: float = 0.005) -> None:
        super().__init__(n_agents)
        self.target = build_network().requires_grad_(False)
        self.predictor = build_network()
        self.optimizer = torch.optim.Adam(self.predictor.parameters(), lr=1e-3)
        self.weight = weight
        self.usual_error = 0.0

    def reward(self, rows: np.ndarray, percepts: Percepts, actions: np.ndarray) -> np.ndarray:
        images = torch.from_numpy(percepts.views[rows]).float()
        errors = (self.predictor(images) - self.target(images)).square().mean(dim=1)
        loss = errors.mean()
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        self.usual_error = 0.9 * (self.usual_error or loss.item()) + 0.1 * loss.item()
        return self.weight * errors.detach().numpy() / self.usual_error

    def metrics(self) -> dict[str, float]:
        return {"error": self.usual_error}
