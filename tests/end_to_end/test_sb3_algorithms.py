"""The unmodified algorithms of stable-baselines3 and sb3-contrib."""

import numpy as np
import pytest
import torch
from helpers import (
    SHORT_RUN_OVERRIDES,
    build_run_spec,
    have_equal_weights,
    load_metrics,
    load_result,
    resume_run,
    run_short_training,
    simulate_killed_run,
    write_config,
)
from stable_baselines3 import PPO
from tiny_runs import load_network

import gridschool
from gridschool.agents.loading import load_model_directory
from gridschool.inference.torch_model import bind_to_device
from gridschool.integrations.sb3.policies import wrap_sb3_policy

BASE_OVERRIDES = [
    "algorithm.net_arch=[8]",
    "level=GoToObj",
    "level.max_steps=8",
    "train.n_envs=8",
    "train.total_steps=160",
    "eval.every_steps=64",
    "checkpoint.every_steps=96",
]
OFF_POLICY_OPTIONS = (
    "++algorithm.options.learning_starts=64 ++algorithm.options.batch_size=16 ++algorithm.options.buffer_size=1e3"
)
ON_POLICY_OPTIONS = "+algorithm.options.n_steps=4"
PPO_OPTIONS = f"{ON_POLICY_OPTIONS} +algorithm.options.batch_size=32 +algorithm.options.n_epochs=1"
# The overrides that select each algorithm, by the name that its model stores.
ALGORITHM_OVERRIDES = {
    "tqc_stock": f"algorithm=tqc_stock {OFF_POLICY_OPTIONS}",
    "dqn": f"algorithm=dqn {OFF_POLICY_OPTIONS}",
    "qrdqn": f"algorithm=qrdqn {OFF_POLICY_OPTIONS}",
    "a2c_stock": f"algorithm=stock algorithm.type=stable_baselines3.A2C {ON_POLICY_OPTIONS}",
    "ppo_stock": f"algorithm=stock algorithm.type=stable_baselines3.PPO {PPO_OPTIONS}",
    "maskableppo_stock": f"algorithm=stock algorithm.type=sb3_contrib.MaskablePPO {PPO_OPTIONS}",
    "trpo_stock": (
        f"algorithm=stock algorithm.type=sb3_contrib.TRPO {ON_POLICY_OPTIONS} +algorithm.options.batch_size=32"
    ),
    "sac_stock": f"algorithm=stock algorithm.type=stable_baselines3.SAC {OFF_POLICY_OPTIONS}",
    "ddpg_stock": (
        "algorithm=stock algorithm.type=stable_baselines3.DDPG +algorithm.options.action_noise=0.2 "
        f"{OFF_POLICY_OPTIONS}"
    ),
    "crossq_stock": f"algorithm=stock algorithm.type=sb3_contrib.CrossQ {OFF_POLICY_OPTIONS}",
}
CUSTOM_DQN_CONFIG = """\
# @package _global_
defaults: [/shared/network, _self_]
algorithm:
  name: custom_dqn
  critic: value
  actions: discrete
  type: stable_baselines3.DQN
"""


def run_sb3_training(algorithm, *overrides):
    return run_short_training(*BASE_OVERRIDES, *ALGORITHM_OVERRIDES[algorithm].split(), *overrides)


def select_actions(model, observations, greedy):
    hidden_states = np.zeros((len(observations), 0), np.float32)
    actions, _ = model.make_policy_function("burst", 0, greedy)(observations, hidden_states)
    return actions


@pytest.fixture(scope="module", params=ALGORITHM_OVERRIDES)
def algorithm(request):
    return request.param


@pytest.fixture(scope="module")
def run_directory(algorithm, tmp_path_factory):
    directory = tmp_path_factory.mktemp(algorithm) / "run"
    run_sb3_training(algorithm, f"hydra.run.dir={directory}")
    return directory


def test_resumed_run_matches_uninterrupted_run(run_directory):
    resumed_directory = simulate_killed_run(run_directory)
    resume_run(resumed_directory)
    assert have_equal_weights(run_directory, resumed_directory)
    assert load_result(resumed_directory)["levels"] == load_result(run_directory)["levels"]


def test_run_stores_no_pickle(run_directory):
    assert [file for file in run_directory.rglob("*") if file.suffix in (".zip", ".pkl", ".pth")] == []


def test_stored_model_acts_like_the_sb3_policy(algorithm, run_directory):
    model = load_model_directory(run_directory)
    assert model.metadata.algorithm == algorithm
    action_type = model.metadata.brain.actions
    supports_masks = action_type == "continuous" or "maskable" in algorithm
    assert load_result(run_directory)["action_masks"] == supports_masks

    observations = gridschool.make_vec_env("GoToObj", 16, seed=0, actions=action_type, action_masks=False).reset()
    expected_actions, _ = model.network.actor.policy.predict(observations, deterministic=True)
    assert select_actions(model, observations, greedy=True) == pytest.approx(expected_actions, abs=1e-5)


def test_dqn_exploration_rate_follows_the_budget():
    run_sb3_training(
        "dqn",
        "algorithm.options.exploration_fraction=1",
        "train.total_steps=320",
        "eval.every_steps=128",
        "hydra.run.dir=run",
    )
    rates = [row["rollout/exploration_rate"] for row in load_metrics("run")[:-1]]
    assert rates == pytest.approx([1 - 0.9 * steps / 320 for steps in (128, 256, 320)], abs=0.05)


def test_exported_dqn_samples_the_same_actions(cli):
    run_sb3_training("dqn", "hydra.run.dir=run")
    cli("export", "run", "--out", "dqn.onnx")
    observations = gridschool.make_vec_env("GoToObj", 64, seed=0, action_masks=False).reset()
    actions = select_actions(gridschool.load("dqn.onnx").model, observations, greedy=False)
    expected_actions = select_actions(gridschool.load("run").model, observations, greedy=False)
    np.testing.assert_array_equal(actions, expected_actions)


def test_init_from_loads_the_weights_of_an_sb3_run():
    run_sb3_training("tqc_stock", "hydra.run.dir=first")
    run_sb3_training(
        "tqc_stock", "seed=1", "train.init_from=first", "algorithm.learning_rate=1e-12", "hydra.run.dir=second"
    )
    expected_weight = load_network("first").actor.policy.actor.mu.weight
    torch.testing.assert_close(load_network("second").actor.policy.actor.mu.weight, expected_weight)


def test_config_with_network_keys_can_name_an_sb3_class():
    write_config("algorithm/custom_dqn.yaml", CUSTOM_DQN_CONFIG)
    run_spec = build_run_spec("algorithm=custom_dqn", config_dir="mine")
    assert run_spec.network.policy == "stable_baselines3.dqn.policies.DQNPolicy"
    with pytest.raises(gridschool.InputError, match="has a policy of its own"):
        build_run_spec("algorithm=custom_dqn", "algorithm.features_dim=8", config_dir="mine")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("algorithm=stock algorithm.type=sb3_contrib.RecurrentPPO", "use algorithm=ppo with memory=gru"),
        ("algorithm=stock algorithm.type=sb3_contrib.ARS", "no MlpPolicy that gridschool can play"),
        ("algorithm=stock algorithm.type=gridschool.algorithms.ppo.Ppo", "/shared/network"),
        ("algorithm=dqn memory=gru", "one of gridschool's learners"),
        ("algorithm=dqn behavior.action_masks=true", "knows no masks"),
        ("algorithm=dqn algorithm.batch_size=8", "algorithm.options.batch_size"),
        ("algorithm=dqn +algorithm.options.policy_kwargs.depth=3", "depth"),
        ("algorithm=dqn algorithm.options.buffer_size=1e12", "GB"),
        ("algorithm=tqc_stock +algorithm.options.use_sde=true", "use_sde"),
    ],
)
def test_unsupported_sb3_configuration_is_rejected(rejection, overrides, message):
    assert message in rejection(*SHORT_RUN_OVERRIDES, *overrides.split())


def test_binding_an_sb3_policy_to_another_device_leaves_the_original_on_the_cpu():
    env = gridschool.make_vec_env("GoToObj", 2, action_masks=False)
    learner = PPO("MlpPolicy", env, n_steps=8, batch_size=16, n_epochs=1, device="cpu").learn(16)
    network = wrap_sb3_policy(learner.policy, env.layout)
    observations = torch.from_numpy(env.reset())
    hidden_states = torch.zeros(2, 0)
    devices = ["meta", "cuda"] if torch.cuda.is_available() else ["meta"]
    for device in devices:
        forward = bind_to_device(network, torch.device(device))
        actions, _ = forward(observations.to(device), hidden_states.to(device), greedy=True)
        assert actions.device.type == device
        assert len(actions) == 2
    assert next(network.parameters()).device.type == "cpu"
