import threading
from copy import deepcopy

import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.logger import Logger

import gridschool
from gridschool.algorithms.ppo import Ppo
from gridschool.algorithms.teacher import ACTION_PROBS
from gridschool.worlds.base import LEFT


def build_ppo(learning_rate=1e-3, policy_kwargs=None, sensor="map", **kwargs):
    env = gridschool.make_vec_env("GoToObj", 6, sensor=sensor, max_steps=7, seed=0)
    policy_kwargs = {"layout": env.layout, "features_dim": 16} | (policy_kwargs or {})
    kwargs = {"n_steps": 12, "batch_size": 24, "n_epochs": 2} | kwargs
    return Ppo("MlpPolicy", env, learning_rate, seed=0, device="cpu", policy_kwargs=policy_kwargs, **kwargs)


@pytest.mark.parametrize("options", [{}, {"clip_range_vf": 0.01, "normalize_advantage": False}, {"target_kl": 1e-7}])
def test_update_matches_maskable_ppo(options):
    model = build_ppo(ent_coef=0.1, **options).learn(144)
    # A new rollout has a KL divergence of 0, so that at least one step precedes an early stop.
    model.collect(model._init_callback(None))
    model.set_logger(Logger(None, []))
    assert model.rollout_buffer.advantages.any()
    initial_parameters = deepcopy(model.get_parameters())

    model.set_random_seed(1)
    model.train()
    actual = deepcopy(model.policy.state_dict())
    model.set_parameters(initial_parameters)
    np.random.seed(1)
    MaskablePPO.train(model)
    torch.testing.assert_close(actual, model.policy.state_dict(), atol=1e-7, rtol=0)
    assert not actual["network.actor.head.2.weight"].equal(initial_parameters["policy"]["network.actor.head.2.weight"])


@pytest.mark.parametrize("sequence_length", [1, 4, 12])
def test_sequences_reproduce_the_collected_values_and_log_probs(sequence_length):
    recurrent = {"memory_size": 16, "memory_turns": True}
    model = build_ppo(0.0, recurrent, sensor="bare", sequence_length=sequence_length).learn(144)
    batches = list(model.rollout_buffer.get(24))
    assert sum(len(batch.actions) for batch in batches) == 72
    assert any(batch.observations.states.any() for batch in batches)
    for batch in batches:
        values, log_probs, _ = model.policy.evaluate_actions(batch.observations, batch.actions.long().flatten())
        torch.testing.assert_close(values.flatten(), batch.old_values)
        torch.testing.assert_close(log_probs, batch.old_log_prob)


def train_weights(overlap, rollout_count):
    return build_ppo(overlap=overlap).learn(72 * rollout_count).policy.state_dict()


def test_asynchronous_update_lags_by_one_rollout():
    torch.testing.assert_close(train_weights(True, 2), train_weights(False, 1), atol=0, rtol=0)


def test_asynchronous_update_is_deterministic():
    torch.testing.assert_close(train_weights(True, 4), train_weights(True, 4), atol=0, rtol=0)


def test_asynchronous_updates_share_one_thread(monkeypatch):
    threads = []
    monkeypatch.setattr(Ppo, "train", lambda _self: threads.append(threading.current_thread()))
    train_weights(True, 4)
    assert len(threads) == 3
    assert len(set(threads) - {threading.current_thread()}) == 1


def test_teacher_loss_is_added_to_the_reward_loss():
    class TurnLeftTeacher:
        def get_targets(self):
            return {ACTION_PROBS: np.eye(7, dtype=np.float32)[[LEFT] * 6]}

    model = build_ppo(teacher=TurnLeftTeacher(), teacher_coef=3.0).learn(72)
    batch = next(model.rollout_buffer.get(72))
    loss, metrics = model.compute_loss(batch)
    reward_loss, _ = model.compute_loss(batch._replace(targets={}))
    left_log_probs = model.policy.evaluate_observations(*batch.observations).log_probs[:, LEFT]
    torch.testing.assert_close(metrics["imitation_loss"], -left_log_probs.mean(0, keepdim=True))
    torch.testing.assert_close(loss, reward_loss + 3 * metrics["imitation_loss"])
