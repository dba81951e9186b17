import sys
from dataclasses import replace

import numpy as np
import pytest
from helpers import LEVEL_NAMES

from gridschool import InputError, get_level
from gridschool.worlds import BACKENDS, make_backend, seeds
from gridschool.worlds.base import DONE, LEFT, RIGHT

for_each_backend = pytest.mark.parametrize("backend_name", BACKENDS)


def start_backend(backend_name, levels, n_agents, seed=0):
    """Create a backend, and reset its rows to `levels` in rotation. Return the backend and all row indices."""
    backend = make_backend(backend_name, levels, n_agents)
    rows = np.arange(n_agents)
    backend.seed(seed)
    backend.reset(rows, rows % len(levels))
    return backend, rows


@for_each_backend
def test_mixed_levels_are_truncated_at_their_time_limits(backend_name):
    levels = [get_level(name) for name in LEVEL_NAMES]
    n_agents = 2 * len(levels)
    backend, rows = start_backend(backend_name, levels, n_agents)
    lengths = np.zeros(n_agents, int)
    while len(rows):
        result = backend.step(rows, np.full(n_agents, DONE, np.int32))
        lengths[rows] += 1
        assert np.array_equal(result.timed_out, result.ended & (result.rewards == 0))
        rows = rows[~result.ended[rows]]
    # A no-op succeeds immediately if the agent starts in front of its target.
    assert lengths.reshape(-1, len(levels)).max(0).tolist() == [level.max_steps for level in levels]


@for_each_backend
def test_success_up_to_the_last_step_is_scaled_by_the_time_limit(backend_name):
    time_limit = 4
    n_agents = 200
    rng = np.random.default_rng(0)
    backend, rows = start_backend(backend_name, [replace(get_level("GoToObj"), max_steps=time_limit)], n_agents)
    for step in range(1, time_limit + 1):
        result = backend.step(rows, rng.integers(3, size=n_agents, dtype=np.int32))
        is_success = result.rewards > 0
        assert result.rewards[is_success] == pytest.approx(1 - 0.9 * step / time_limit)
        assert result.ended[is_success].all()
        assert not result.timed_out[is_success].any()
        rows = rows[~result.ended[rows]]
    assert is_success.any()
    assert len(rows) == 0


@for_each_backend
def test_step_affects_only_selected_rows(backend_name):
    backend, _ = start_backend(backend_name, [get_level("GoToRedBall"), get_level("UnlockLocal")], 6)
    directions = backend.percepts.directions.copy()
    backend.step(np.array([1, 2, 5]), np.array([LEFT, RIGHT, LEFT, LEFT, LEFT, RIGHT], np.int32))
    assert ((backend.percepts.directions - directions) % 4).tolist() == [0, 1, 3, 0, 0, 1]


@for_each_backend
def test_reset_affects_only_selected_rows(backend_name):
    backend, rows = start_backend(backend_name, [get_level("GoToRedBall"), get_level("UnlockLocal")], 6)
    views = backend.percepts.views.copy()
    backend.reset(rows[:2], np.array([1, 0]))
    assert [mission.split()[0] for mission in backend.percepts.missions] == ["open", "go", "go", "open", "go", "open"]
    assert np.array_equal(views[2:], backend.percepts.views[2:])


@for_each_backend
def test_run_seeds_give_reproducible_and_disjoint_episodes(backend_name):
    def collect_first_observations(run_seed):
        first_seed = seeds.get_first_training_seed(run_seed)
        backend, rows = start_backend(backend_name, [get_level("BossLevel")], 8, first_seed)
        observations = []
        for _ in range(3):
            views = [view.tobytes() for view in backend.percepts.views]
            observations += zip(views, backend.percepts.missions, strict=True)
            backend.reset(rows, np.zeros_like(rows))
        return observations

    observations = collect_first_observations(0)
    assert collect_first_observations(0) == observations
    assert len({*observations, *collect_first_observations(1)}) == 2 * len(observations)


def test_seed_ranges_are_disjoint():
    first_seeds = [
        seeds.FIRST_VALIDATION_SEED,
        seeds.FIRST_CALIBRATION_SEED,
        seeds.FIRST_CONFIRMATION_SEED,
        seeds.FIRST_TEST_SEED,
        seeds.get_first_training_seed(0),
        seeds.get_first_training_seed(1),
    ]
    assert min(np.diff(first_seeds)) > 1000 * seeds.MAX_EVALUATION_EPISODES


def test_missing_envpool_error_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "envpool", None)
    with pytest.raises(InputError, match=r"pip install '.\[fast\]'"):
        make_backend("envpool", [get_level("GoTo")], 1)


def test_get_envs_lists_the_current_level_first():
    backend, _ = start_backend("minigrid", [get_level("GoToObj"), get_level("OpenDoor")], 2)
    assert [type(env).__name__ for env in backend.get_envs(0)] == ["GoToObj", "OpenDoor"]
    assert [type(env).__name__ for env in backend.get_envs(1)] == ["OpenDoor", "GoToObj"]


def test_envpool_has_no_python_environments():
    assert len(make_backend("envpool", [get_level("GoToObj")], 1).get_envs(0)) == 0


def test_change_before_the_first_reset_persists():
    backend = make_backend("minigrid", [get_level("stateful_levels:Adjustable-v0")], 2)
    rows = np.arange(2)
    (env,) = backend.get_envs(1)
    env.unwrapped.difficulty = 5
    for _ in range(2):
        backend.reset(rows, np.zeros_like(rows))
        assert backend.step(rows, np.zeros_like(rows)).infos == {0: {"difficulty": 1}, 1: {"difficulty": 5}}


def test_change_to_a_shared_attribute_persists():
    backend, rows = start_backend("minigrid", [get_level("stateful_levels:Counted-v0")], 3)
    backend.get_envs(0)[0].unwrapped.reset_count = 50
    backend.reset(rows, np.zeros_like(rows))
    assert backend.percepts.missions == ["layout 50", "layout 51", "layout 52"]


@pytest.mark.parametrize("name", ["Counted", "Iterated", "PrivateGenerator"])
def test_get_envs_does_not_change_the_layout_sequence(name):
    levels = [get_level(f"stateful_levels:{name}-v0")]
    reference, _ = start_backend("minigrid", levels, 3)
    backend, rows = start_backend("minigrid", levels, 3)
    backend.get_envs(0)
    reference.reset(rows, np.zeros_like(rows))
    backend.reset(rows, np.zeros_like(rows))
    assert backend.percepts.missions == reference.percepts.missions


@for_each_backend
def test_builtin_levels_have_no_infos(backend_name):
    backend, rows = start_backend(backend_name, [replace(get_level("GoToObj"), max_steps=1)], 2)
    assert backend.step(rows, np.zeros(2, np.int32)).infos == {}


def test_infos_omit_undefined_success():
    backend, rows = start_backend("minigrid", [get_level("unusual_levels:Survival-v0")], 1)
    backend.step(rows, np.array([LEFT]))
    result = backend.step(rows, np.array([LEFT]))
    assert np.isnan(result.success[0])
    assert result.infos == {}
