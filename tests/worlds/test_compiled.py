"""The compiled backend gives MiniGrid's results on every level that it accepts."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from minigrid.core.constants import OBJECT_TO_IDX

from gridschool import InputError, get_level
from gridschool.agents.bot import BotPlanner
from gridschool.utils.errors import RunError
from gridschool.worlds import make_backend, validate_backend_support
from gridschool.worlds.base import FORWARD, N_ACTIONS, RIGHT
from gridschool.worlds.compiled.backend import CompiledBackend
from gridschool.worlds.compiled.cache import LayoutCache
from gridschool.worlds.level_probe import get_level_properties
from gridschool.worlds.minigrid import MiniGridBackend

# The probabilities of the actions, which favor an interaction if an object is in front of the agent.
PROBABILITIES_FACING_OBJECT = [0.12, 0.12, 0.06, 0.35, 0.05, 0.29, 0.01]
PROBABILITIES_ELSEWHERE = [0.22, 0.22, 0.25, 0.1, 0.15, 0.05, 0.01]
# The WFC levels need a further dependency.
GYM_IDS = [gym_id for gym_id in gym.registry if gym_id.startswith(("BabyAI-", "MiniGrid-")) and "WFC" not in gym_id]


def get_custom_level(name, max_steps=None):
    return replace(get_level(name if ":" in name else f"kernel_levels:{name}-v0"), max_steps=max_steps)


def compare_backends(levels, row_count, step_count, bot_rows=(), first_seed=0, on_step=None):
    """Step both backends with the same actions, assert equal results, and return the compiled one and its successes."""
    rng = np.random.default_rng(0)
    reference = MiniGridBackend(levels, row_count)
    compiled = CompiledBackend(levels, row_count)
    planner = BotPlanner(reference)
    rows = np.arange(row_count)
    done_rows = rows
    success_count = 0
    for backend in (reference, compiled):
        backend.seed(first_seed)
    for step in range(step_count):
        level_indices = rng.integers(len(levels), size=len(done_rows))
        for backend in (reference, compiled):
            backend.reset(done_rows, level_indices)
        for row in done_rows:
            planner.reset(row)
        assert_same_percepts(compiled, reference)
        if on_step:
            on_step(step, compiled, reference)

        actions = sample_actions(reference.percepts.views, rng)
        for row in bot_rows:
            suggestion = planner.plan_action(row)
            actions[row] = actions[row] if suggestion is None else suggestion
        expected = reference.step(rows, actions)
        actual = compiled.step(rows, actions)
        assert np.array_equal(list(actual), list(expected))
        assert actual.infos == expected.infos
        assert_same_percepts(compiled, reference)
        done_rows = np.flatnonzero(expected.ended)
        success_count += expected.success.sum()
    return compiled, success_count


def sample_actions(views, rng):
    faces_object = views[:, views.shape[1] // 2, -2, 0] >= OBJECT_TO_IDX["door"]
    return np.where(
        faces_object,
        rng.choice(N_ACTIONS, len(views), p=PROBABILITIES_FACING_OBJECT),
        rng.choice(N_ACTIONS, len(views), p=PROBABILITIES_ELSEWHERE),
    )


def assert_same_percepts(backend, reference):
    assert np.array_equal(backend.percepts.views, reference.percepts.views)
    assert np.array_equal(backend.percepts.directions, reference.percepts.directions)
    assert backend.percepts.missions == reference.percepts.missions


@pytest.mark.parametrize("gym_id", GYM_IDS)
def test_registered_level_matches_minigrid_unless_it_overrides_step(gym_id):
    level = get_level(gym_id)
    properties = get_level_properties(level)
    if properties.compilation_error:
        assert properties.compilation_error == "has its own step method"
        assert not properties.is_babyai
        return
    # The bot loops forever on a key that is inside a box.
    bot_rows = [0] if properties.is_babyai and "KeyInBox" not in gym_id else []
    compiled, _ = compare_backends([level], row_count=2, step_count=60, bot_rows=bot_rows)
    assert compiled.is_compiled.all()
    assert LayoutCache(gym_id, None).key is not None


@pytest.mark.parametrize(("name", "first_seed"), [("RandomMissions", 0), ("SmallViewMissions", 10_000)])
def test_every_mission_form_matches_minigrid(name, first_seed):
    compiled, success_count = compare_backends(
        [get_custom_level(name, max_steps=60)], row_count=64, step_count=200, first_seed=first_seed
    )
    assert compiled.is_compiled.all()
    assert success_count > 20


def test_rows_switch_between_levels_of_different_sizes():
    levels = [replace(get_level(name), max_steps=12) for name in ("BossLevel", "GoToLocal", "Empty-5x5")]
    compiled, _ = compare_backends([*levels, get_custom_level("RandomMissions", 12)], row_count=4, step_count=100)
    assert compiled.is_compiled.all()


def test_generator_reads_the_final_state_of_its_previous_episode():
    compiled, success_count = compare_backends([get_custom_level("Adaptive", 9)], row_count=4, step_count=150)
    assert compiled.is_compiled.all()
    assert success_count > 0


def test_unsupported_layout_that_the_probe_missed_runs_on_minigrid():
    level = get_custom_level("RareCustomObject", 50)
    assert get_level_properties(level).compilation_error is None
    backend = CompiledBackend([level], 2)
    backend.seed(1000)
    backend.reset(np.arange(2), np.zeros(2, int))
    assert backend.is_compiled.tolist() == [False, True]
    compare_backends([level], row_count=2, step_count=60, first_seed=1000)


@pytest.mark.parametrize("name", ["BabyAI-PickupLoc-v0", "kernel_levels:RandomMissions-v0"])
def test_requested_environment_is_up_to_date_and_can_be_changed(name):
    def change_environments(step, *backends):
        if step == 7:
            for backend in backends:
                (env,) = backend.get_envs(1)
                env.unwrapped.agent_dir = (env.unwrapped.agent_dir + env.unwrapped.step_count) % 4
                env.unwrapped.see_through_walls = True

    compiled, _ = compare_backends([get_level(name)], row_count=3, step_count=80, on_step=change_environments)
    assert not compiled.is_compiled.any()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("PatchedObject", "replaces the can_overlap method of a Ball"),
        ("RepeatedObject", "has one object in several positions"),
        ("PatchedStep", "has its own step method"),
        ("CustomReward", "has its own _reward method"),
        ("ComputedMission", "computes its mission attribute"),
        ("CompletedFirstClause", "changes the state of its verifier"),
        ("unusual_levels:StepPenalty-v0", "has its own step method"),
        ("unusual_levels:WalkableObjects-v0", "has a custom object of the class WalkableBall"),
        ("unusual_levels:CustomVerifier-v0", "has the custom verifier PlaceholderInstr"),
        ("unusual_levels:RegisteredTimeLimit-v0", "has the wrapper TimeLimit, as max_episode_steps adds one"),
        ("unusual_levels:TripledReward-v0", "has the wrapper TransformReward"),
    ],
)
def test_level_with_other_rules_is_rejected_or_left_to_minigrid(name, cause):
    levels = [get_level("GoToObj"), get_custom_level(name)]
    with pytest.raises(InputError, match=f"world=compiled cannot step .*, which {cause}"):
        validate_backend_support("compiled", levels)
    assert type(make_backend("auto", levels, 1)) is MiniGridBackend


def test_replay_detects_a_different_observation(monkeypatch):
    backend = CompiledBackend([get_level("Empty-5x5")], 2)
    backend.records_checksums = True
    rows = np.arange(2)
    backend.reset(rows, np.zeros(2, int))
    for action in (RIGHT, FORWARD):
        backend.step(rows, np.full(2, action))
    backend.replay_on_minigrid(0)
    monkeypatch.setattr("minigrid.core.world_object.Goal.encode", lambda _self: (8, 0, 0))
    with pytest.raises(RunError, match="disagree on 'MiniGrid-Empty-5x5-v0' with the episode seed 1"):
        backend.replay_on_minigrid(1)
