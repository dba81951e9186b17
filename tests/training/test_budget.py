import time
from dataclasses import replace

import pytest
from helpers import build_run_spec

from gridschool.training.budget import Budget


@pytest.fixture(scope="module")
def train_config():
    return replace(build_run_spec().config.train, total_steps=1000, max_episodes=10, max_seconds=1e6)


@pytest.mark.parametrize(
    ("totals", "expected"),
    [
        ({"env_steps": 500, "episodes": 2, "train_seconds": 1}, (0.5, "train.total_steps")),
        ({"env_steps": 500, "episodes": 8, "train_seconds": 1}, (0.8, "train.max_episodes")),
        ({"env_steps": 500, "episodes": 8, "train_seconds": 2e6}, (2.0, "train.max_seconds")),
    ],
)
def test_progress_follows_the_nearest_limit(train_config, totals, expected):
    budget = Budget(train_config)
    budget.load_totals(totals)
    assert budget.get_totals() == totals
    assert budget.get_nearest_limit() == expected
    assert budget.get_progress_fraction() == min(1, expected[0])


def test_progress_stays_zero_without_limits(train_config):
    budget = Budget(replace(train_config, total_steps=None, max_episodes=None, max_seconds=None))
    budget.env_steps = 10**9
    assert budget.get_progress_fraction() == 0


def test_timer_advances_only_while_it_runs(train_config):
    budget = Budget(train_config)
    assert budget.train_seconds == 0
    budget.start_timer()
    time.sleep(0.001)
    budget.stop_timer()
    stopped_seconds = budget.train_seconds
    time.sleep(0.001)
    assert budget.train_seconds == stopped_seconds > 0


def test_run_of_a_batch_counts_its_fraction_of_the_time(train_config, monkeypatch):
    clock = iter([10.0, 18.0])
    monkeypatch.setattr("gridschool.training.budget.perf_counter", lambda: next(clock))
    budget = Budget(train_config)
    budget.start_timer(fraction=0.25)
    budget.stop_timer()
    assert budget.train_seconds == 2
