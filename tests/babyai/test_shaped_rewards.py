import numpy as np
import pytest
from minigrid.utils.baby_ai_bot import BabyAIBot

import gridschool
from gridschool.execution.assembly import wrap_reward


def run_random_policy(level, reward, env_count, step_count, **options):
    """Yield the rewards, dones and infos of each step of a policy that takes random valid actions."""
    base_env = gridschool.make_vec_env(level, env_count, sensor="routes", seed=0, **options)
    env = wrap_reward(base_env, reward)
    rng = np.random.default_rng(0)
    env.reset()
    for _ in range(step_count):
        yield env.step((rng.random((env_count, 7)) + base_env.action_masks()).argmax(1))[1:]


def test_each_success_or_clause_gives_a_reward_of_one():
    positive_rewards = {"level": [], "success": [], "clause": []}
    for reward, values in positive_rewards.items():
        for rewards, dones, _ in run_random_policy("BossLevel", reward, 64, 600, world="envpool"):
            assert dones[rewards > 0].all()
            values += rewards[rewards > 0].tolist()
    assert set(positive_rewards["level"]) != {1}
    assert positive_rewards["success"] == [1] * len(positive_rewards["level"])
    assert set(positive_rewards["clause"]) == {1}
    assert len(positive_rewards["clause"]) > len(positive_rewards["success"])


def test_repeated_key_pickups_are_rewarded_once():
    returns = np.zeros(32)
    failed_returns = set()
    for rewards, dones, infos in run_random_policy("UnlockLocal", "subgoal", 32, 400, world="envpool"):
        returns += rewards
        for row in np.flatnonzero(dones):
            if not infos[row]["is_success"]:
                failed_returns.add(round(returns[row], 3))
            returns[row] = 0
    assert failed_returns == {0, 0.3}


def test_unlocking_is_rewarded_before_the_mission_ends():
    base_env = gridschool.make_vec_env("BabyAI-UnlockPickup-v0", 1, sensor="routes", seed=0)
    env = wrap_reward(base_env, "subgoal")
    env.reset()
    bot = BabyAIBot(base_env.agent.world.get_unwrapped_env(0))
    nonzero_rewards = []
    dones = [False]
    while not dones[0]:
        _, rewards, dones, _ = env.step(np.array([bot.replan()]))
        nonzero_rewards += rewards[rewards != 0].tolist()
    assert nonzero_rewards == pytest.approx([0.3, 0.3, 1])
