from math import inf

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from gridschool.reports import statistics
from gridschool.reports.statistics import Sample

LEVEL_SCORES = st.lists(st.integers(0, 9), min_size=4, max_size=4).map(np.array)
TWO_LEVEL_SCORES = st.tuples(LEVEL_SCORES, LEVEL_SCORES).map(np.column_stack)
UNBOUNDED = (-inf, inf)


def create_joint_sample(values):
    """Each row of `values` is one run, tested on every level."""
    return Sample(np.array(values, float), np.arange(len(values)))


def create_separate_sample(values):
    """Each element of `values` is a separate run on one level."""
    seed_count, level_count = np.shape(values)
    rows = np.where(np.eye(level_count, dtype=bool), np.array(values, float)[:, None], np.nan)
    return Sample(rows.reshape(-1, level_count), np.repeat(np.arange(seed_count), level_count))


SAMPLE_FACTORIES = st.sampled_from([create_joint_sample, create_separate_sample])


@given(st.lists(LEVEL_SCORES, min_size=1, max_size=3), SAMPLE_FACTORIES)
def test_interquartile_mean_matches_scipy(columns, create_sample):
    estimate = statistics.estimate_interquartile_mean(create_sample(np.transpose(columns)), UNBOUNDED)
    assert estimate.value == pytest.approx(stats.trim_mean(np.concatenate(columns), 0.25))
    assert estimate.low - 1e-9 <= estimate.value <= estimate.high + 1e-9


@given(TWO_LEVEL_SCORES, TWO_LEVEL_SCORES, SAMPLE_FACTORIES, SAMPLE_FACTORIES)
def test_probability_of_improvement_matches_mann_whitney(scores, rival_scores, create_sample, create_rival):
    expected = stats.mannwhitneyu(scores, rival_scores).statistic.mean() / (len(scores) * len(rival_scores))
    estimate = statistics.estimate_improvement(create_sample(scores), create_rival(rival_scores))
    assert estimate.value == pytest.approx(expected)


@pytest.mark.parametrize("run_count", [2, 3, 5, 30])
def test_interval_covers_the_true_mean(run_count):
    runs = np.random.default_rng(0).normal(size=(400, run_count))
    estimates = statistics.estimate_means(runs.tolist(), UNBOUNDED)
    assert 0.91 < np.mean([estimate.low < 0 < estimate.high for estimate in estimates]) < 0.98


@pytest.mark.parametrize(
    "compute_statistic",
    [
        statistics.compute_p_value,
        statistics.estimate_improvement,
        lambda sample, _: statistics.estimate_interquartile_mean(sample, UNBOUNDED),
    ],
    ids=["p_value", "improvement", "interquartile_mean"],
)
def test_statistic_is_invariant_to_duplicated_levels(compute_statistic):
    one_level = np.array([[3], [4], [5], [6], [9]])
    five_levels = np.tile(one_level, 5)
    expected = compute_statistic(create_joint_sample(one_level + 2), create_joint_sample(one_level))
    actual = compute_statistic(create_joint_sample(five_levels + 2), create_joint_sample(five_levels))
    assert actual == pytest.approx(expected)


HIGH_SCORES = np.tile([[4], [5], [inf]], 2)
LOW_SCORES = np.tile([[1], [2], [3]], 2)


@pytest.mark.parametrize("create_rival", [create_joint_sample, create_separate_sample])
def test_p_value_counts_a_run_on_two_levels_once(create_rival):
    expected = stats.mannwhitneyu(HIGH_SCORES[:, 0], LOW_SCORES[:, 0]).pvalue
    p_value = statistics.compute_p_value(create_joint_sample(HIGH_SCORES), create_rival(LOW_SCORES))
    assert p_value == pytest.approx(expected, abs=0.02)


def test_p_value_permutes_separate_runs_within_each_level():
    p_value = statistics.compute_p_value(create_separate_sample(HIGH_SCORES), create_separate_sample(LOW_SCORES))
    # Each level has 20 assignments of 6 runs to two groups of 3.
    assert p_value == pytest.approx(2 / 20**2, abs=0.005)


def test_run_with_a_missing_score_counts_on_its_other_levels():
    sample = create_joint_sample([[1, np.nan], [3, 5], [2, 7]])
    estimate = statistics.estimate_interquartile_mean(sample, UNBOUNDED)
    assert estimate.value == pytest.approx((2 / 12 + 3 / 6 + 5 / 4) * 2)
    assert estimate.low < estimate.value < estimate.high


def simulate_winner_rate(group_means, correlation, report_count, metric_count=3, seed_count=6, level_count=3):
    """Return the fraction of simulated reports with a significant leader on any metric."""
    rng = np.random.default_rng(0)
    create_sample = create_joint_sample if correlation else create_separate_sample

    def has_winner():
        seed_noise = rng.normal(size=(len(group_means), seed_count, 1))
        level_noise = rng.normal(size=(len(group_means), seed_count, level_count))
        means = np.reshape(group_means, (-1, 1, 1))
        scores = means + correlation**0.5 * seed_noise + (1 - correlation) ** 0.5 * level_noise
        ranking = sorted(map(create_sample, scores), key=statistics.compute_interquartile_mean, reverse=True)
        return statistics.compare_leader(ranking, metric_count).is_significant

    return np.mean([any(has_winner() for _ in range(metric_count)) for _ in range(report_count)])


@pytest.mark.parametrize("correlation", [0, 0.9])
@pytest.mark.parametrize(("group_count", "report_count"), [(2, 500), (3, 100), (8, 50), (20, 50)])
def test_false_positive_rate_is_calibrated_for_equal_groups(group_count, report_count, correlation):
    assert simulate_winner_rate([0] * group_count, correlation, report_count) <= 0.06


def test_false_positive_rate_is_calibrated_for_tied_leaders():
    assert simulate_winner_rate([9, 9, 9, 0, 0, 0], correlation=0.9, report_count=100) <= 0.06


@pytest.mark.parametrize("correlation", [0, 0.9])
def test_large_effect_is_significant_among_twenty_groups(correlation):
    assert simulate_winner_rate([6] + [0] * 19, correlation, report_count=5) == 1
