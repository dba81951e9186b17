"""The smallest training and inference runs that a test can use, and readers of their output."""

from pathlib import Path

import torch
from helpers import read_csv

import gridschool
from gridschool.agents.loading import load_model_directory

TINY_RUN_OVERRIDES = [
    "level.max_steps=8",
    "train.n_envs=4",
    "train.total_steps=64",
    "eval.episodes=4",
    "curriculum.episodes_per_eval=2",
    "algorithm.features_dim=16",
    "algorithm.net_arch=[16]",
    "algorithm.batch_size=16",
    "wandb.mode=disabled",
]
EMPTY_ROOM_OVERRIDES = [
    "level=Empty-5x5",
    "level.max_steps=10",
    "world=envpool",
    "train.n_envs=32",
    "train.total_steps=1e4",
    "train.target_success=0.6",
    "curriculum.advance_threshold=0.6",
    "curriculum.episodes_per_eval=20",
    "eval.every_steps=512",
    "eval.confirm_episodes=20",
    "eval.episodes=20",
    "algorithm.features_dim=32",
    "algorithm.net_arch=[32]",
    "wandb.mode=disabled",
]


def run_tiny_training(algorithm, *overrides):
    """Train a built-in `algorithm` for a few updates, and return the result."""
    is_on_policy = algorithm in ("ppo", "imitation")
    schedule = "algorithm.n_steps=8" if is_on_policy else "algorithm.learning_starts=48"
    return gridschool.run([f"algorithm={algorithm}", *TINY_RUN_OVERRIDES, schedule, *overrides])


def assert_learns_empty_room(*overrides, config_dir=None):
    """Train on the cheapest level that needs credit assignment: five steps in a fixed order earn the only reward."""
    result = gridschool.run([*EMPTY_ROOM_OVERRIDES, *overrides], config_dir=config_dir)
    scores = result["levels"]["MiniGrid-Empty-5x5-v0"]
    assert scores["greedy_success_rate"] == 1
    # An untrained policy succeeds in about 5% of the episodes.
    assert scores["success_rate"] >= 0.4


def run_inference(model_path, *overrides):
    """Evaluate a run directory or an ONNX file, and return the result."""
    return gridschool.run(
        ["behavior=inference", f"behavior.model={model_path}", "eval.episodes=4", "wandb.mode=disabled", *overrides]
    )


def load_episodes(run_directory):
    """Return the rows of `episodes.csv`. They hold every action, so they distinguish policies that never succeed."""
    return read_csv(Path(run_directory, "episodes.csv"))


def assert_same_evaluation(result, expected_result):
    assert result["levels"] == expected_result["levels"]
    assert load_episodes(result["run_dir"]) == load_episodes(expected_result["run_dir"])


def load_network(model_path, trust=()):
    return load_model_directory(Path(model_path), trust=trust).network


def load_parameter_vector(model_path, trust=()):
    return torch.nn.utils.parameters_to_vector(load_network(model_path, trust).parameters()).detach()
