"""Compares the clause progress of the routes sensor with BabyAI's verifier, after every step."""

import numpy as np
import pytest
from helpers import LEVEL_NAMES, get_clauses, get_instruction_groups, make_minigrid_env, observe_episode
from minigrid.envs.babyai import BossLevel
from minigrid.utils.baby_ai_bot import BabyAIBot

from gridschool import get_level
from gridschool.babyai.routes.sensor import RoutesSensor

# Weighted toward moving forward and interacting, so that random episodes complete clauses.
ACTION_PROBABILITIES = [0.12, 0.12, 0.35, 0.15, 0.1, 0.14, 0.02]
DEFAULT_EPISODE_COUNT = 25
# An episode in a maze of nine rooms costs ten times as much as one in a single room.
EPISODE_COUNTS = {"GoTo": 8, "Synth": 10, "BossLevel": 10, "CompactBossLevel": 100}


class BotPolicy:
    def __init__(self):
        self._bot = None

    def __call__(self, env):
        # The bot reads the mission when it is constructed, which must be after the reset.
        if self._bot is None:
            self._bot = BabyAIBot(env)
        return int(self._bot.replan())


def make_random_policy(seed):
    rng = np.random.default_rng(seed)
    return lambda env: int(rng.choice(7, p=ACTION_PROBABILITIES))


def get_completed_clause_mask(env):
    """Return the verifier's completed clauses as a bit mask."""
    statuses = [status for group in get_instruction_groups(env.instrs) for _, status in get_clauses(*group)]
    return sum(1 << index for index, status in enumerate(statuses) if status == "success")


def check_episode(env, sensor, seed, policy):
    """Assert that `sensor` agrees with the verifier throughout one episode, and return whether it succeeded."""
    progress = sensor.progress[0]
    completed_count = 0
    for is_success in observe_episode(env, sensor, seed, policy):
        completed_count += progress["just_done"]
        assert (completed_count == progress["n_clauses"]) == is_success, (seed, env.mission)
        if not is_success:
            assert progress["done"] == get_completed_clause_mask(env), (seed, env.mission)
    return is_success


@pytest.fixture(params=[*LEVEL_NAMES, "CompactBossLevel"])
def level_name(request):
    return request.param


@pytest.fixture
def env(level_name):
    if level_name == "CompactBossLevel":
        # All of BossLevel's grammar in two small rooms, where episodes are short and random actions complete clauses.
        return BossLevel(num_rows=1, num_cols=2, room_size=6, num_dists=4, locked_room_prob=0, max_steps=100)
    return make_minigrid_env(get_level(level_name))


def test_tracker_matches_verifier_on_bot_episodes(level_name, env):
    sensor = RoutesSensor(1, 1)
    seeds = range(EPISODE_COUNTS.get(level_name, DEFAULT_EPISODE_COUNT))
    success_count = sum(check_episode(env, sensor, seed, BotPolicy()) for seed in seeds)
    assert success_count >= 0.5 * len(seeds)


def test_tracker_matches_verifier_on_random_episodes(level_name, env):
    sensor = RoutesSensor(1, 1)
    for seed in range(EPISODE_COUNTS.get(level_name, DEFAULT_EPISODE_COUNT)):
        check_episode(env, sensor, seed, make_random_policy(seed))
