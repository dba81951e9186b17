"""Time of one TQC update: 128 inputs, 7 actions, 256x256 networks, 2 critics of 25 quantiles and a batch of 256."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from statistics import median
from time import perf_counter
from timeit import repeat
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from benchmarks.formatting import format_table

_ROUND_COUNT = 30
_UPDATES_PER_ROUND = 8
_OBSERVATION_SIZE = 128
_ACTION_SIZE = 7
_HIDDEN_SIZE = 256
_BATCH_SIZE = 256
_LEARNING_STARTS = 2000
# The defaults of every implementation.
_CRITIC_COUNT = 2
_QUANTILE_COUNT = 25
_TITLES = {
    "sb3_contrib": "sb3-contrib",
    "sbx": "SBX (JAX)",
    "float32": "gridschool, float32",
    "bfloat16": "gridschool, bfloat16",
    "matmul": "Lower bound: the float32 matrix multiplications",
}


class RandomEnv(gym.Env):
    """Generates random transitions to fill the replay buffer."""

    observation_space = gym.spaces.Box(-1, 1, (_OBSERVATION_SIZE,), np.float32)
    action_space = gym.spaces.Box(-1, 1, (_ACTION_SIZE,), np.float32)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        return self.observation_space.sample(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        return self.observation_space.sample(), float(action.mean()), bool(action[0] > 0.8), False, {}


def run_benchmark() -> dict[str, float]:
    """Return the milliseconds per update of each implementation, each measured in a separate process.

    SBX is included if the environment variable `SBX_PYTHON` is the path of an interpreter that has it.
    """
    interpreters = dict.fromkeys(("sb3_contrib", "float32"), sys.executable)
    if torch.cpu.get_capabilities().get("avx512_bf16"):
        interpreters["bfloat16"] = sys.executable
    if "SBX_PYTHON" in os.environ:
        interpreters["sbx"] = os.environ["SBX_PYTHON"]
    milliseconds = {
        implementation: json.loads(subprocess.check_output([interpreter, "-m", __name__, implementation]))
        for implementation, interpreter in interpreters.items()
    }
    return milliseconds | {"matmul": _estimate_matmul_milliseconds()}


def format_results(results: dict[str, float]) -> str:
    rows = [[_TITLES[implementation], f"{milliseconds:.1f}"] for implementation, milliseconds in results.items()]
    return format_table(["Implementation", "Milliseconds"], rows)


def _estimate_matmul_milliseconds() -> float:
    """Estimate the time of one update's float32 matrix multiplications, at the throughput of a single large one."""
    actor_input_weights = _OBSERVATION_SIZE * _HIDDEN_SIZE
    critic_input_weights = (_OBSERVATION_SIZE + _ACTION_SIZE) * _HIDDEN_SIZE
    actor_weights = actor_input_weights + _HIDDEN_SIZE * (_HIDDEN_SIZE + 2 * _ACTION_SIZE)
    critic_weights = critic_input_weights + _HIDDEN_SIZE * (_HIDDEN_SIZE + _QUANTILE_COUNT)
    # A forward pass, a weight gradient and an input gradient each cost one multiplication per weight and sample.
    # Gradients with respect to the observations, and to the replayed actions, are not needed.
    actor_cost = 4 * actor_weights - actor_input_weights
    critic_cost = 6 * critic_weights - critic_input_weights - _OBSERVATION_SIZE * _HIDDEN_SIZE
    multiplication_count = _BATCH_SIZE * (actor_cost + _CRITIC_COUNT * critic_cost)

    matrix = torch.rand(512, 512)
    seconds = min(repeat(lambda: matrix @ matrix, number=1, repeat=100))
    return seconds * 1e3 * multiplication_count / len(matrix) ** 3


def _import_model_class(implementation: str) -> Callable[..., Any]:
    # The import is dynamic, since SBX's interpreter need not have the other libraries.
    if implementation in ("float32", "bfloat16"):
        return partial(import_module("gridschool.algorithms.tqc").Tqc, bfloat16=implementation == "bfloat16")
    return import_module(implementation).TQC


def _measure_update_milliseconds(implementation: str) -> float:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    model = _import_model_class(implementation)(
        "MlpPolicy",
        RandomEnv(),
        learning_starts=_LEARNING_STARTS,
        buffer_size=5000,
        policy_kwargs={"net_arch": [_HIDDEN_SIZE, _HIDDEN_SIZE]},
    )
    model.learn(_LEARNING_STARTS + 1)
    round_seconds = []
    for _ in range(_ROUND_COUNT):
        start_time = perf_counter()
        model.train(gradient_steps=_UPDATES_PER_ROUND, batch_size=_BATCH_SIZE)
        round_seconds.append(perf_counter() - start_time)
    return median(round_seconds) / _UPDATES_PER_ROUND * 1e3


if __name__ == "__main__":
    print(_measure_update_milliseconds(sys.argv[1]))
