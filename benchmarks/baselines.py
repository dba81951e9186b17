"""Training time to 99% success, against baselines with the same observation and backend and no action masks."""

from dataclasses import dataclass
from time import perf_counter
from typing import Any

import torch
from gymnasium import spaces
from sb3_contrib import TQC, RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

import gridschool
from benchmarks import SEEDS
from benchmarks.formatting import format_table
from gridschool.agents.agent import Agent
from gridschool.execution.assembly import build_learner
from gridschool.integrations.hydra.composer import ConfigComposer
from gridschool.integrations.hydra.jobs import check_job
from gridschool.integrations.sb3.adapter import Sb3Learner
from gridschool.integrations.sb3.vec_env import AgentVecEnv
from gridschool.sensors.layout import N_WORD_CODES
from gridschool.worlds import make_backend
from gridschool.worlds.seeds import FIRST_TEST_SEED

# The training `seconds`, `steps` and `success` rate at the last evaluation of a run.
type Measurement = dict[str, float]

_TARGET_SUCCESS_RATE = 0.99
_TIMEOUT_SECONDS = 120
_TEST_EPISODES = 500
# The interval between evaluations is this fraction of the steps so far, but at least the minimum.
_EVAL_INTERVAL_FRACTION = 0.08
_MIN_EVAL_INTERVAL_STEPS = 4096
# The full evaluation runs only if a short one reaches the threshold.
_SCREENING_EPISODES = 50
_SCREENING_THRESHOLD = 0.9

_FEATURES_DIM = 128
_EMBEDDING_DIM = 8
# The level's mission has fewer tokens, so the baselines skip the remaining padding.
_MAX_MISSION_TOKENS = 8


@dataclass(frozen=True)
class Baseline:
    model_class: type[BaseAlgorithm]
    policy: str
    n_envs: int
    hyperparameters: dict[str, Any]
    policy_kwargs: dict[str, Any]


_PPO_HYPERPARAMETERS = {
    "learning_rate": 4e-3,
    "n_steps": 16,
    "batch_size": 512,
    "n_epochs": 2,
    "gamma": 0.9,
    "gae_lambda": 0.8,
    "ent_coef": 0.03,
    "vf_coef": 2.0,
}
_TQC_HYPERPARAMETERS = {
    "learning_rate": 1e-3,
    "buffer_size": 50_000,
    "learning_starts": 2000,
    "batch_size": 256,
    "gamma": 0.9,
    "n_steps": 3,
    "tau": 0.05,
    "ent_coef": 0.002,
}
# Each baseline has the fastest of the configurations that were tried, with a seed that is not in SEEDS.
_BASELINES = {
    "stable-baselines3's `PPO`": Baseline(
        PPO,
        "MlpPolicy",
        n_envs=256,
        hyperparameters=_PPO_HYPERPARAMETERS | {"learning_rate": 6e-3, "batch_size": 256, "n_steps": 4},
        policy_kwargs={"net_arch": [64]},
    ),
    "sb3-contrib's `TQC`": Baseline(
        TQC, "MlpPolicy", n_envs=64, hyperparameters=_TQC_HYPERPARAMETERS, policy_kwargs={"net_arch": [128]}
    ),
    "sb3-contrib's `RecurrentPPO`": Baseline(
        RecurrentPPO,
        "MlpLstmPolicy",
        n_envs=64,
        hyperparameters=_PPO_HYPERPARAMETERS,
        # An LSTM that actor and critic share reached the target sooner than the default of two.
        policy_kwargs={"net_arch": [64], "lstm_hidden_size": 128, "shared_lstm": True, "enable_critic_lstm": False},
    ),
}
_BASELINE_CONDITIONS = "sensor=bare behavior.action_masks=false world=envpool"
# gridschool's algorithms under the baselines' conditions, followed by an ablation of PPO's backend, masks and sensor.
_GRIDSCHOOL_OVERRIDES = {
    "`ppo`": f"algorithm=ppo {_BASELINE_CONDITIONS}",
    "`tqc_discrete`": f"algorithm=tqc_discrete {_BASELINE_CONDITIONS}",
    "`tqc`": f"algorithm=tqc {_BASELINE_CONDITIONS}",
    "`ppo` with `memory=gru`": f"algorithm=ppo memory=gru {_BASELINE_CONDITIONS}",
    "`ppo` on MiniGrid": "algorithm=ppo sensor=bare behavior.action_masks=false world=minigrid",
    "`ppo` with the kernel": "algorithm=ppo sensor=bare behavior.action_masks=false world=compiled",
    "`ppo` with masks": "algorithm=ppo sensor=bare world=envpool",
    "`ppo` with masks and `view`": "algorithm=ppo sensor=view world=envpool",
    "`ppo` with masks and `map`": "algorithm=ppo sensor=map world=envpool",
}


class LinearFeaturesExtractor(BaseFeaturesExtractor):
    """One ReLU layer over the concatenated token embeddings and binary features.

    The first `token_count` columns of an observation are the mission's tokens.
    """

    def __init__(self, observation_space: spaces.Box, token_count: int) -> None:
        super().__init__(observation_space, _FEATURES_DIM)
        self._token_count = token_count
        self.embedding = nn.Embedding(N_WORD_CODES, _EMBEDDING_DIM, padding_idx=0)
        binary_feature_count = observation_space.shape[0] - token_count
        self.linear = nn.Linear(_MAX_MISSION_TOKENS * _EMBEDDING_DIM + binary_feature_count, _FEATURES_DIM)

    def forward(self, observations: Tensor) -> Tensor:
        embeddings = self.embedding(observations[:, :_MAX_MISSION_TOKENS].long()).flatten(1)
        return self.linear(torch.cat([embeddings, observations[:, self._token_count :]], dim=1)).relu()


class ProgressCallback(BaseCallback):
    """Advances the schedules of `learner` toward `total_steps`, as the trainer does."""

    def __init__(self, learner: Sb3Learner, total_steps: int) -> None:
        super().__init__()
        self._learner = learner
        self._total_steps = total_steps

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        self._learner.set_progress(min(1.0, self.model.num_timesteps / self._total_steps))


def run_benchmark() -> dict[str, list[Measurement]]:
    """Return the measurement of each seed, for each baseline and gridschool configuration."""
    # Load the compiled sensors first, so that the first seed's time does not include it.
    for overrides in _GRIDSCHOOL_OVERRIDES.values():
        _measure_gridschool(overrides, seed=0, timeout_seconds=0)
    results: dict[str, list[Measurement]] = {name: [] for name in (*_BASELINES, *_GRIDSCHOOL_OVERRIDES)}
    for seed in SEEDS:
        for name, measurements in results.items():
            if name in _BASELINES:
                measurement = _measure_baseline(_BASELINES[name], seed, _TIMEOUT_SECONDS)
            else:
                measurement = _measure_gridschool(_GRIDSCHOOL_OVERRIDES[name], seed, _TIMEOUT_SECONDS)
            measurements.append(measurement)
            print(name, seed, measurement, flush=True)
    return results


def format_results(results: dict[str, list[Measurement]]) -> str:
    rows = []
    for name, measurements in results.items():
        median_run = sorted(measurements, key=lambda measurement: measurement["seconds"])[len(measurements) // 2]
        seconds_by_seed = ", ".join(map(_format_seconds, measurements))
        rows.append([name, _format_seconds(median_run), f"{median_run['steps']:,}", seconds_by_seed])
    return format_table(["Algorithm", "Median seconds", "Steps of that run", "Seconds, by seed"], rows)


def _format_seconds(measurement: Measurement) -> str:
    prefix = "over " if measurement["success"] < _TARGET_SUCCESS_RATE else ""
    return f"{prefix}{measurement['seconds']:.1f}"


def _measure_gridschool(overrides: str, seed: int, timeout_seconds: float) -> Measurement:
    """Build the model that `gridschool <overrides>` trains, and measure it in the same way as a baseline."""
    composed_config = ConfigComposer(None).compose([*overrides.split(), "step_caps=native", f"seed={seed}"])
    run_spec = check_job(composed_config).run_spec
    train_config = run_spec.config.train
    backend = make_backend(run_spec.config.world.name, run_spec.levels, train_config.n_envs)
    env = AgentVecEnv(backend, run_spec.behavior)
    learner = build_learner(run_spec, env, env.layout)
    callback = ProgressCallback(learner, train_config.total_steps)
    return _train_to_target(learner.model, timeout_seconds, callback)


def _measure_baseline(baseline: Baseline, seed: int, timeout_seconds: float) -> Measurement:
    env = gridschool.make_vec_env(
        "GoToRedBall",
        baseline.n_envs,
        world="envpool",
        actions="continuous" if baseline.model_class is TQC else "discrete",
        sensor="bare",
        action_masks=False,
        step_caps="native",
    )
    policy_kwargs = baseline.policy_kwargs | {
        "activation_fn": nn.ReLU,
        "features_extractor_class": LinearFeaturesExtractor,
        "features_extractor_kwargs": {"token_count": env.layout.columns["words"].stop},
    }
    model = baseline.model_class(
        baseline.policy, env, policy_kwargs=policy_kwargs, seed=seed, device="cpu", **baseline.hyperparameters
    )
    return _train_to_target(model, timeout_seconds)


def _train_to_target(model: BaseAlgorithm, timeout_seconds: float, callback: BaseCallback | None = None) -> Measurement:
    """Alternate training and evaluation until the target or the timeout is reached. Evaluation is not timed."""
    screening_agent = _make_test_agent(model.env.agent, _SCREENING_EPISODES)
    test_agent = _make_test_agent(model.env.agent, _TEST_EPISODES)
    seconds = 0.0
    while True:
        step_count = max(_MIN_EVAL_INTERVAL_STEPS, int(_EVAL_INTERVAL_FRACTION * model.num_timesteps))
        start_time = perf_counter()
        model.learn(step_count, callback, reset_num_timesteps=False)
        seconds += perf_counter() - start_time

        is_timed_out = seconds >= timeout_seconds
        if _evaluate_policy(model, screening_agent) >= _SCREENING_THRESHOLD or is_timed_out:
            success_rate = _evaluate_policy(model, test_agent)
            if success_rate >= _TARGET_SUCCESS_RATE or is_timed_out:
                return {"seconds": seconds, "steps": model.num_timesteps, "success": success_rate}


def _make_test_agent(training_agent: Agent, episode_count: int) -> Agent:
    backend = make_backend("minigrid", training_agent.world.levels, episode_count)
    return Agent(backend, training_agent.behavior, trainer_connected=True, restart=False)


def _evaluate_policy(model: BaseAlgorithm, agent: Agent) -> float:
    """Return the success rate over one episode in each of the agent's environments, on the test seeds."""
    agent.seed(FIRST_TEST_SEED)
    agent.reset()
    hidden_states = None
    success_count = 0
    while len(agent.active_rows):
        actions, hidden_states = model.predict(agent.observations, hidden_states)
        agent.policy.set_actions(actions)
        success_count += int(agent.step().outcome.success.sum())
    return success_count / agent.world.n_agents
