"""ML-Agents' side channels: binary messages that accompany a step, each prefixed with its channel's UUID."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from io import BytesIO
from statistics import NormalDist
from typing import Any
from uuid import UUID

import numpy as np

_PARAMETERS_CHANNEL_ID = UUID("534c891e-810f-11ea-a9d0-822485860400").bytes_le
_STATISTICS_CHANNEL_ID = UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520").bytes_le
# The type code of a constant parameter. Any other parameter is a sampler.
_CONSTANT_PARAMETER = 0
# The type codes of samplers. Code 0 is a uniform distribution on one range.
_GAUSSIAN_SAMPLER = 1
_MULTI_RANGE_SAMPLER = 2
_AVERAGE_AGGREGATION = 0


@dataclass(frozen=True)
class Ranges:
    """A uniform distribution on `intervals` of the form (low, high). A constant is an interval of length zero."""

    intervals: Sequence[tuple[float, float]]

    def compute_probabilities(self, level_count: int) -> np.ndarray:
        """Return the probability that a sample rounds down to each index from 0 to `level_count - 1`.

        Raises:
            ValueError: An interval is reversed or out of range, or there is none. The message lists the intervals.
        """
        lows, highs = np.array(self.intervals).reshape(-1, 2).T
        is_valid = (lows >= 0) & (lows < level_count) & (lows <= highs) & (highs <= level_count)
        if not len(lows) or not is_valid.all():
            texts = [f"{low:g}" if low == high else f"{low:g} to {high:g}" for low, high in self.intervals]
            raise ValueError(", ".join(texts))
        indices = np.arange(level_count)[:, None]
        # The length of each interval's overlap with [index, index + 1).
        weights = np.clip(highs - indices, 0, 1) - np.clip(lows - indices, 0, 1)
        if not weights.any():
            # All intervals are constants.
            weights = indices == np.floor(lows)
        totals = weights.sum(axis=1)
        return totals / totals.sum()


@dataclass(frozen=True)
class Gaussian:
    """A normal distribution."""

    mean: float
    standard_deviation: float

    def compute_probabilities(self, level_count: int) -> np.ndarray:
        """Return each index's probability as `Ranges` does, with the tails added to the first and the last index."""
        if not self.standard_deviation:
            return Ranges([(self.mean, self.mean)]).compute_probabilities(level_count)
        distribution = NormalDist(self.mean, abs(self.standard_deviation))
        cumulative_probabilities = [distribution.cdf(index) for index in range(1, level_count)]
        return np.diff([0, *cumulative_probabilities, 1])


def read_parameters(side_channel_data: bytes) -> Iterator[tuple[str, Ranges | Gaussian]]:
    """Yield the name and the distribution of each environment parameter, and skip the other channels.

    Raises:
        struct.error: `side_channel_data` is truncated.
    """
    stream = BytesIO(side_channel_data)
    while stream.tell() < len(side_channel_data):
        channel_id, length = _read_struct(stream, "16sI")
        (payload,) = _read_struct(stream, f"{length}s")
        if channel_id == _PARAMETERS_CHANNEL_ID:
            yield _parse_parameter(BytesIO(payload))


def encode_statistic(name: str, value: float) -> bytes:
    """Encode `value` for the statistics channel. The trainer averages all values with the same `name`."""
    key = name.encode("ascii", "replace")
    payload = struct.pack(f"<i{len(key)}sfi", len(key), key, value, _AVERAGE_AGGREGATION)
    return _STATISTICS_CHANNEL_ID + struct.pack("<i", len(payload)) + payload


def _parse_parameter(stream: BytesIO) -> tuple[str, Ranges | Gaussian]:
    (key_length,) = _read_struct(stream, "I")
    key, parameter_type = _read_struct(stream, f"{key_length}si")
    name = key.decode("ascii", "replace")
    if parameter_type == _CONSTANT_PARAMETER:
        (value,) = _read_struct(stream, "f")
        return name, Ranges([(value, value)])
    # The sampler's seed is ignored, because the run's seed determines the episodes.
    _seed, sampler_type = _read_struct(stream, "ii")
    if sampler_type == _GAUSSIAN_SAMPLER:
        mean, standard_deviation = _read_struct(stream, "ff")
        return name, Gaussian(mean, standard_deviation)
    interval_count = 1
    if sampler_type == _MULTI_RANGE_SAMPLER:
        (float_count,) = _read_struct(stream, "I")
        interval_count = float_count // 2
    return name, Ranges([_read_struct(stream, "ff") for _ in range(interval_count)])


def _read_struct(stream: BytesIO, format_string: str) -> Any:
    layout = struct.Struct(f"<{format_string}")
    return layout.unpack(stream.read(layout.size))
