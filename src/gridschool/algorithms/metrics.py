"""Collects the metrics that a learner and its callbacks give to stable-baselines3's logger."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import KVWriter, Logger
from torch import Tensor


class UpdateMetrics:
    """The metrics of an update's minibatches. They stay on the device until `record` copies them all at once."""

    def __init__(self) -> None:
        self._keys: list[tuple[Logger, str]] = []
        self._values: list[Tensor] = []

    def add(self, learners: Iterable[BaseAlgorithm], metrics: Mapping[str, Tensor]) -> None:
        """Add one minibatch's `metrics`, each of which has one element for each of `learners`."""
        loggers = [learner.logger for learner in learners]
        for name, values in metrics.items():
            self._keys += [(logger, f"train/{name}") for logger in loggers]
            self._values.append(values.detach().flatten())

    def record(self) -> None:
        """Add each value to its running mean in its learner's logger."""
        values = torch.cat(self._values).tolist() if self._values else []
        for (logger, key), value in zip(self._keys, values, strict=True):
            logger.record_mean(key, value)


class InMemoryWriter(KVWriter):
    """A logger output that keeps the last dumped scalar of each key, since a callback may dump at any time."""

    def __init__(self) -> None:
        self.values: dict[str, float] = {}

    def write(self, key_values: dict[str, Any], key_excluded: dict[str, tuple[str, ...]], step: int = 0) -> None:
        # An asynchronous update may add keys meanwhile.
        self.values |= select_scalars(key_values.copy())

    def close(self) -> None:
        pass


def select_scalars(values: Mapping[str, Any]) -> dict[str, float]:
    """Return those of a logger's `values` that are scalars. It may also hold text and images."""
    return {
        key: float(value.detach() if isinstance(value, Tensor) else value)
        for key, value in values.items()
        if isinstance(value, Real | np.bool_) or (isinstance(value, Tensor | np.ndarray) and value.ndim == 0)
    }


def get_dumped_values(logger: Logger) -> dict[str, float]:
    """Return the values of the `InMemoryWriter` of `logger`."""
    return next(output.values for output in logger.output_formats if isinstance(output, InMemoryWriter))


def pop_metrics(logger: Logger) -> dict[str, float]:
    """Return and clear all scalars that were recorded in `logger` since the last call."""
    logger.dump()
    dumped_values = get_dumped_values(logger)
    metrics = dumped_values.copy()
    dumped_values.clear()
    return metrics
