"""Tracks the weights with the best validation scores."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn


class BestWeights:
    """They are part of each checkpoint, so a resumed run never keeps weights from after the step it resumed at."""

    def __init__(self) -> None:
        self.scores: dict[str, Any] | None = None
        self.weights: dict[str, Tensor] = {}

    def update(self, network: nn.Module, scores: dict[str, Any]) -> None:
        """Copy the weights of `network` unless earlier ones had better `scores`: success first, and then return."""
        if self.scores is None or _get_sort_key(scores) >= _get_sort_key(self.scores):
            self.scores = scores
            self.weights = deepcopy(network.state_dict())

    def state_dict(self) -> dict[str, Any]:
        return {"scores": self.scores, "weights": self.weights}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.scores = state["scores"]
        self.weights = {name: torch.tensor(array) for name, array in state["weights"].items()}


def _get_sort_key(scores: Mapping[str, Any]) -> tuple[float, float]:
    return scores["success_rate"] or 0, scores["mean_return"]
