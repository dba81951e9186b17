import numpy as np
import pytest

import gridschool
from gridschool.training.bonus import BonusReward
from gridschool.training.episodic_novelty import EpisodicNoveltyBonus


def make_env(level, env_count, count_carried=True, weights=(1.0, 0.0, 0.0), **options):
    base_env = gridschool.make_vec_env(level, env_count, seed=0, **options)
    env = BonusReward(base_env, base_env.agent, EpisodicNoveltyBonus(env_count, *weights, count_carried))
    env.reset()
    return env


def check_rewards_count_new_events(env, step_count, list_events):
    """Take random valid actions, which never solve these levels. Return the events of each environment."""
    rng = np.random.default_rng(0)
    levels = [env.agent.world.get_unwrapped_env(row) for row in range(env.num_envs)]
    seen_events = [list_events(level) for level in levels]
    for _ in range(step_count):
        rewards = env.step((rng.random((env.num_envs, 7)) + env.action_masks()).argmax(1))[1]
        for level, reward, events in zip(levels, rewards, seen_events, strict=True):
            new_events = list_events(level) - events
            assert reward == len(new_events)
            events |= new_events
    return seen_events


@pytest.mark.parametrize("count_carried", [True, False])
def test_each_first_visit_is_rewarded(count_carried):
    def list_visits(level):
        carried = level.carrying.encode() if count_carried and level.carrying else None
        return {(*level.agent_pos, carried)}

    env = make_env("MiniGrid-ObstructedMaze-Full", 8, count_carried, max_steps=999)
    visits = set().union(*check_rewards_count_new_events(env, 400, list_visits))
    assert any(carried for *_, carried in visits) == count_carried


def list_used_objects(level):
    open_doors = {cell for cell in level.grid.grid if getattr(cell, "is_open", False)}
    return open_doors | {level.carrying} - {None}


def list_visible_objects(level):
    return {cell for cell in level.gen_obs_grid()[0].grid if cell and cell.type in ("door", "key")}


@pytest.mark.parametrize(
    ("weights", "list_objects"), [((0.0, 1.0, 0.0), list_used_objects), ((0.0, 0.0, 1.0), list_visible_objects)]
)
def test_each_object_is_rewarded_once(weights, list_objects):
    env = make_env("MiniGrid-LockedRoom", 8, weights=weights, max_steps=999)
    assert sum(map(len, check_rewards_count_new_events(env, 900, list_objects))) > 8


def test_bonus_is_annealed_with_the_success_rate():
    env = make_env("unusual_levels:Cell-v0", 100)
    # The goal is reached by moving forward, turning right and moving forward.
    first_step_rewards = [env.step(np.full(100, action))[1].mean() for action in (2, 1, 2) * 10][::3]
    assert first_step_rewards == sorted(first_step_rewards, reverse=True)
    assert first_step_rewards[0] == 1
    assert first_step_rewards[-1] < 0.02
