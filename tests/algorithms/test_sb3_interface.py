"""The learners are stable-baselines3 models."""

import numpy as np
import pytest
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.evaluation import evaluate_policy

import gridschool
from gridschool.algorithms.ppo import Ppo
from gridschool.algorithms.sac import Sac
from gridschool.algorithms.tqc import Tqc
from gridschool.algorithms.tqc_discrete import DiscreteTqc

OFF_POLICY_KWARGS = {"learning_starts": 16, "batch_size": 16, "buffer_size": 200, "train_freq": 4, "n_steps": 2}
LEARNER_CLASSES = [Ppo, Tqc, Sac, DiscreteTqc]


def make_env(learner_class, n_envs=4):
    actions = "continuous" if learner_class in (Tqc, Sac) else "discrete"
    return gridschool.make_vec_env("GoToObj", n_envs, seed=0, max_steps=6, actions=actions)


def build_model(learner_class, memory_size=0):
    env = make_env(learner_class)
    kwargs = {"n_steps": 8, "batch_size": 16, "n_epochs": 1} if learner_class is Ppo else OFF_POLICY_KWARGS
    policy_kwargs = {"layout": env.layout, "features_dim": 16, "net_arch": [8], "memory_size": memory_size}
    return learner_class(
        "MlpPolicy", env, seed=0, sequence_length=4 if memory_size else 1, policy_kwargs=policy_kwargs, **kwargs
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("memory_size", [0, 8])
@pytest.mark.parametrize("learner_class", LEARNER_CLASSES)
def test_loaded_model_predicts_and_trains(learner_class, memory_size):
    model = build_model(learner_class, memory_size).learn(64)
    model.save("model")
    observations = model.env.reset()
    expected_actions, expected_state = model.predict(observations, deterministic=True)

    actions, state = learner_class.load("model").predict(observations, deterministic=True)
    np.testing.assert_equal(actions, expected_actions)
    np.testing.assert_equal(state, expected_state)

    loaded = learner_class.load("model", make_env(learner_class, n_envs=2))
    torch.testing.assert_close(loaded.policy.state_dict(), model.policy.state_dict())
    loaded.learn(64, reset_num_timesteps=False)
    assert loaded.num_timesteps == 128
    assert loaded._n_updates > model._n_updates


@pytest.mark.parametrize("learner_class", [Ppo, Tqc])
def test_policy_saves_and_loads_by_itself(learner_class):
    policy = build_model(learner_class, memory_size=8).policy
    policy.save("policy")
    torch.testing.assert_close(type(policy).load("policy").state_dict(), policy.state_dict())


@pytest.mark.parametrize("learner_class", [Ppo, Tqc])
def test_predict_carries_and_resets_the_hidden_state(learner_class):
    model = build_model(learner_class, memory_size=8)
    observations = model.env.reset()
    _, first_state = model.predict(observations)
    _, second_state = model.predict(observations, first_state, np.array([True, False, False, False]))
    np.testing.assert_allclose(second_state[0][0], first_state[0][0])
    assert not np.allclose(second_state[0][1:], first_state[0][1:])

    action, single_state = model.predict(observations[0])
    assert model.action_space.contains(action)
    np.testing.assert_allclose(single_state[0][0], first_state[0][0], atol=1e-6)


@pytest.mark.filterwarnings("error")
def test_evaluate_policy_gets_entire_episodes():
    model = build_model(Ppo, memory_size=8)
    returns, lengths = evaluate_policy(model, make_env(Ppo), 8, return_episode_rewards=True)
    assert len(returns) == 8
    assert max(lengths) == 6


class DrawsGlobalNumbers(BaseCallback):
    def _on_step(self):
        np.random.random()
        torch.rand(1)
        return True


@pytest.mark.parametrize("learner_class", LEARNER_CLASSES)
def test_global_generators_do_not_affect_training(learner_class):
    expected = build_model(learner_class).learn(64).policy.state_dict()
    actual = build_model(learner_class).learn(64, DrawsGlobalNumbers()).policy.state_dict()
    torch.testing.assert_close(actual, expected, atol=0, rtol=0)
