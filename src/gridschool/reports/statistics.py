"""Estimates and tests over runs, after Agarwal et al. 2021 (arXiv 2108.13264).

The unit of every resample and permutation is a run, with its scores on all of its levels. A cost is infinite for a run
that never reached the target.
"""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from math import inf, sqrt
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.sparse.csgraph import connected_components

RESAMPLE_COUNT = 2000
SIGNIFICANCE_LEVEL = 0.05
_PERCENTILES = (2.5, 97.5)
# Maximum array elements per scipy.stats.bootstrap batch.
_MAX_BOOTSTRAP_BATCH_ELEMENTS = 2_000_000
# Substitute for infinity, which would make an interpolated percentile undefined.
_INFINITY_SENTINEL = 1e100

type Bounds = tuple[float, float]


class Estimate(NamedTuple):
    """A point estimate with its 95% confidence interval. A single seed has no interval."""

    value: float
    low: float | None = None
    high: float | None = None


class Sample(NamedTuple):
    """One group's scores over several levels.

    Attributes:
        values: (runs, levels), with NaN where a run was not tested on a level. Every level has at least one score.
        seeds: (runs,). Runs with equal seeds were tested on different levels.
    """

    values: np.ndarray
    seeds: np.ndarray


class LeaderTest(NamedTuple):
    """The result of testing the best group against the others.

    Attributes:
        rival_index: The rank of the first rival whose test is not significant, or else of the largest p-value.
        p_value: The adjusted p-value against that rival. `None` if either group has a single seed.
    """

    rival_index: int
    p_value: float | None

    @property
    def is_significant(self) -> bool:
        return self.p_value is not None and self.p_value < SIGNIFICANCE_LEVEL


def estimate_mean(values: np.ndarray, bounds: Bounds) -> Estimate:
    """Estimate the mean of `values`, which has one element per run. The interval is clipped to `bounds`."""
    return _estimate_statistic(values, np.mean, bounds)


def estimate_median(values: np.ndarray, bounds: Bounds) -> Estimate:
    """Estimate the median of `values`, which has one element per run. The interval is clipped to `bounds`."""
    return _estimate_statistic(values, np.median, bounds)


def estimate_means(rows: Sequence[Sequence[float]], bounds: Bounds) -> list[Estimate]:
    """Apply `estimate_mean` to each of `rows`. Rows of equal length are resampled in one vectorized call."""
    lengths = {len(row) for row in rows}
    if len(lengths) != 1 or min(lengths) < 2:
        return [estimate_mean(np.array(row), bounds) for row in rows]
    table = np.array(rows)
    lows, highs = estimate_band(table, bounds)
    return [Estimate(*fields) for fields in np.column_stack([table.mean(1), lows, highs]).tolist()]


def estimate_band(curves: np.ndarray, bounds: Bounds) -> np.ndarray:
    """Return the interval of the mean at each point of `curves`, within `bounds`. (points, runs) -> (2, points)"""
    return _widen_interval(curves.mean(1), _compute_bootstrap_interval(curves, np.mean), [curves.shape[1]], bounds)


def compute_interquartile_mean(sample: Sample) -> float:
    """Return the mean of the middle half of the scores in `sample`. Each level has equal weight."""
    counts = np.ones(len(sample.values))
    return _restore_infinity(_compute_weighted_iqm([sample.values], [counts]))


def estimate_interquartile_mean(sample: Sample, bounds: Bounds) -> Estimate:
    """Return `compute_interquartile_mean` of `sample` with its interval, which is clipped to `bounds`."""
    strata = [values for (values,) in _split_into_strata(sample)]
    value = compute_interquartile_mean(sample)
    sizes = [len(values) for values in strata]
    if min(sizes) < 2:
        return Estimate(value)
    rng = np.random.default_rng(0)
    resampled = _compute_weighted_iqm(strata, [_draw_resample_counts(size, rng) for size in sizes])
    return _create_estimate(value, np.percentile(resampled, _PERCENTILES), sizes, bounds)


def estimate_improvement(sample: Sample, rival: Sample) -> Estimate:
    """Estimate the probability that a run of `sample` scores above a run of `rival` on a random level.

    A tie counts as 0.5. There is no interval if all resamples agree, since a width of 0 would imply certainty.
    """
    strata = _split_into_strata(sample, rival)
    sizes = [len(values) for pair in strata for values in pair]
    value = float(_compute_improvement(strata, np.ones))
    if min(sizes) < 2:
        return Estimate(value)
    rng = np.random.default_rng(0)
    resampled = _compute_improvement(strata, lambda size: _draw_resample_counts(size, rng))
    interval = np.percentile(resampled, _PERCENTILES)
    return Estimate(value) if np.isclose(*interval) else _create_estimate(value, interval, sizes, (0, 1))


def compute_p_value(sample: Sample, rival: Sample) -> float | None:
    """Return the two-sided permutation p-value of the probability that `sample` improves on `rival`.

    It is 1 if that probability is at most 0.5, and `None` if either has a single seed.
    """
    strata = _split_into_strata(sample, rival)
    if min(len(values) for pair in strata for values in pair) < 2:
        return None
    sizes = tuple((len(values), len(rival_values)) for values, rival_values in strata)
    probabilities = []
    for pair, assignments in zip(strata, _draw_assignments(sizes), strict=True):
        pooled = np.concatenate(pair)
        probabilities += _compute_level_improvements(pooled, pooled, assignments, 1 - assignments)
    effects = np.mean(probabilities, axis=0) - 0.5
    return float(np.mean(np.abs(effects) >= effects[0] - 1e-12))


def compare_leader(ranking: Sequence[Sample], metric_count: int) -> LeaderTest:
    """Test whether the first group of `ranking` is better than every other.

    The leader is selected by the same scores, so it must pass a two-sided test against each rival. Testing stops at
    the first result that is not significant.

    Args:
        ranking: Two or more groups from best to worst, with higher scores being better.
        metric_count: The number of metrics that the report ranks. Each p-value is multiplied by it (Bonferroni).
    """
    tests = []
    for index, rival in enumerate(ranking[1:], 1):
        p_value = compute_p_value(ranking[0], rival)
        tests.append(LeaderTest(index, None if p_value is None else min(1.0, p_value * metric_count)))
        if not tests[-1].is_significant:
            return tests[-1]
    return max(tests, key=lambda test: test.p_value or 0)


def _split_into_strata(*samples: Sample) -> list[list[np.ndarray]]:
    """Split the levels into strata that share no run, and return each sample's independent units in each.

    Runs are resampled within their stratum. Where a run of one sample links levels on which another sample has a run
    for each level, those runs form one unit for each seed, so that the units of both samples can be exchanged.
    """
    is_tested = np.concatenate([~np.isnan(sample.values) for sample in samples])
    stratum_count, stratum_indices = connected_components(is_tested.T @ is_tested)
    return [
        [_merge_by_seed(sample.values[:, stratum_indices == index], sample.seeds) for sample in samples]
        for index in range(stratum_count)
    ]


def _merge_by_seed(values: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    has_scores = ~np.isnan(values).all(1)
    distinct_seeds, unit_indices = np.unique(seeds[has_scores], return_inverse=True)
    units = np.full((len(distinct_seeds), values.shape[1]), np.nan)
    np.fmax.at(units, unit_indices, values[has_scores])
    return units


def _draw_resample_counts(size: int, rng: np.random.Generator) -> np.ndarray:
    """Draw how often each of `size` runs occurs in each bootstrap resample. Returns (resamples, size)."""
    return rng.multinomial(size, np.full(size, 1 / size), RESAMPLE_COUNT).astype(float)


@lru_cache(maxsize=8)
def _draw_assignments(sizes: tuple[tuple[int, int], ...]) -> list[np.ndarray]:
    """Draw random assignments of each stratum's pooled runs to the sample (1) or the rival (0).

    Args:
        sizes: For each stratum, the run counts of the sample and of the rival.

    Returns:
        For each stratum, a (1 + resamples, runs) array whose first row is the observed assignment.
    """
    rng = np.random.default_rng(0)
    assignments = []
    for size, rival_size in sizes:
        observed = np.concatenate([np.ones(size), np.zeros(rival_size)])
        permuted = rng.permuted(np.tile(observed, (RESAMPLE_COUNT, 1)), axis=1)
        assignments.append(np.vstack([observed, permuted]))
    return assignments


def _compute_weighted_iqm(strata: Sequence[np.ndarray], counts: Sequence[np.ndarray]) -> np.ndarray:
    """Compute the weighted interquartile mean. Each stratum has the shape (runs, levels), its counts (..., runs)."""
    scores = []
    weights = []
    for values, run_counts in zip(strata, counts, strict=True):
        for column in values.T:
            level_counts = run_counts[..., ~np.isnan(column)]
            scores.append(column[~np.isnan(column)].clip(max=_INFINITY_SENTINEL))
            weights.append(level_counts / level_counts.sum(-1, keepdims=True).clip(min=1))
    pooled = np.concatenate(scores)
    order = pooled.argsort()
    cumulative = np.concatenate(weights, -1)[..., order].cumsum(-1)
    covered = (cumulative / cumulative[..., -1:]).round(12).clip(0.25, 0.75)
    return 2 * np.diff(covered, prepend=0.25, axis=-1) @ pooled[order]


def _compute_improvement(
    strata: Sequence[Sequence[np.ndarray]], draw_counts: Callable[[int], np.ndarray]
) -> np.ndarray:
    probabilities = []
    for values, rival_values in strata:
        counts = draw_counts(len(values))
        probabilities += _compute_level_improvements(values, rival_values, counts, draw_counts(len(rival_values)))
    return np.mean(probabilities, axis=0)


def _compute_level_improvements(
    values: np.ndarray, rival_values: np.ndarray, counts: np.ndarray, rival_counts: np.ndarray
) -> list[np.ndarray]:
    """Compute each level's Mann-Whitney U as a probability, with runs weighted by counts of shape (..., runs)."""
    probabilities = []
    for column, rival_column in zip(values.T, rival_values.T, strict=True):
        # Both comparisons are false for NaN.
        signs = (column[:, None] > rival_column).astype(float) - (column[:, None] < rival_column)
        pair_count = (counts @ ~np.isnan(column)) * (rival_counts @ ~np.isnan(rival_column))
        probabilities.append(0.5 + (counts @ signs * rival_counts).sum(-1) / (2 * np.maximum(pair_count, 1)))
    return probabilities


def _estimate_statistic(values: np.ndarray, statistic: Callable[..., np.ndarray], bounds: Bounds) -> Estimate:
    finite_values = values.clip(max=_INFINITY_SENTINEL)
    value = _restore_infinity(statistic(finite_values))
    if len(values) < 2:
        return Estimate(value)
    return _create_estimate(value, _compute_bootstrap_interval(finite_values, statistic), [len(values)], bounds)


def _compute_bootstrap_interval(values: np.ndarray, statistic: Callable[..., np.ndarray]) -> np.ndarray:
    result = stats.bootstrap(
        [values],
        statistic,
        n_resamples=RESAMPLE_COUNT,
        batch=max(1, _MAX_BOOTSTRAP_BATCH_ELEMENTS // values.size),
        vectorized=True,
        axis=-1,
        method="percentile",
        rng=np.random.default_rng(0),
    )
    return np.array(result.confidence_interval)


def _create_estimate(value: float, interval: np.ndarray, sizes: Sequence[int], bounds: Bounds) -> Estimate:
    if value < inf:
        interval = _widen_interval(value, interval, sizes, bounds)
    return Estimate(value, *map(_restore_infinity, interval))


def _widen_interval(
    value: float | np.ndarray, interval: np.ndarray, sizes: Sequence[int], bounds: Bounds
) -> np.ndarray:
    """Scale `interval` about `value` by Student's t factor, since a percentile interval of few runs is too narrow."""
    factor = _compute_small_sample_factor(min(sizes), sum(sizes) - len(sizes))
    return np.clip(value + factor * (interval - value), *bounds)


@cache
def _compute_small_sample_factor(size: int, degrees_of_freedom: int) -> float:
    quantile = _PERCENTILES[1] / 100
    return float(stats.t.ppf(quantile, degrees_of_freedom) / stats.norm.ppf(quantile) * sqrt(size / (size - 1)))


def _restore_infinity(value: float | np.ndarray) -> float:
    return float(value) if value < sqrt(_INFINITY_SENTINEL) else inf
