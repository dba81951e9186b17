"""The metrics on which a report compares groups of runs."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, isinf

import numpy as np

from gridschool.reports.statistics import Bounds, Estimate, estimate_mean, estimate_median


@dataclass(frozen=True)
class Metric:
    """A scalar result of one run on one level.

    Attributes:
        name: The CSV column.
        title: The name in tables and figures.
        sign: 1 if higher values are better, and -1 if lower values are.
        estimator: Aggregates the values of several seeds.
        format_spec: The argument of `format` for a value.
        bounds: The range of possible values.
    """

    name: str
    title: str
    sign: int
    estimator: Callable[[np.ndarray, Bounds], Estimate]
    format_spec: str
    bounds: Bounds = (0, inf)

    def format_value(self, value: float) -> str:
        return "never" if isinf(value) else format(value, self.format_spec)


SUCCESS = Metric("success", "success", 1, estimate_mean, ".1%", (0, 1))
# Reported where success is undefined. Returns are not comparable across levels, so groups are not ranked by them.
RETURN = Metric("return", "return", 1, estimate_mean, ".3f", (-inf, inf))
# Costs use the median, which stays finite if a minority of runs never reach the target.
SECONDS = Metric("seconds", "seconds to target", -1, estimate_median, ",.1f")
STEPS = Metric("steps", "steps to target", -1, estimate_median, ",.0f")
EPISODES = Metric("episodes", "episodes to target", -1, estimate_median, ",.0f")
COST_METRICS = (SECONDS, STEPS, EPISODES)


def format_estimate(estimate: Estimate | None, metric: Metric | None = None, separator: str = " to ") -> str:
    """Format `estimate` as `value [low to high]`, in the format of `metric` or else with two decimals."""
    if estimate is None:
        return ""
    format_value = metric.format_value if metric else "{:.2f}".format
    value = format_value(estimate.value)
    if estimate.low is None or estimate.high is None or (isinf(estimate.low) and isinf(estimate.high)):
        return value
    return f"{value} [{format_value(estimate.low)}{separator}{format_value(estimate.high)}]"
