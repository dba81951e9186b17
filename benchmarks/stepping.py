"""Step throughput of each backend, raw and with sensors and actuators."""

import io
from collections.abc import Callable
from contextlib import ExitStack, closing, redirect_stdout
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import envpool
import gymnasium as gym
import numpy as np

import gridschool
from benchmarks.formatting import format_table
from gridschool.cli import export

_SENSORS = ("view", "map", "routes")
_LEVELS = ("GoToLocal", "BossLevel")
_ENV_COUNTS = {"make_env": 1, "make_vec_env": 64}
_ROUND_COUNT = 5
_ENV_STEPS_PER_ROUND = {"minigrid": 2048, "envpool": 16384}
_MAX_CALLS_PER_ROUND = 1024
_POLICY_CALLS_PER_ROUND = 512
# An almost untrained network has the same inference cost as a trained one.
_MINIMAL_RUN_OVERRIDES = (
    "algorithm=ppo",
    "train.total_steps=512",
    "eval.episodes=1",
    "curriculum.episodes_per_eval=1",
    "wandb.mode=disabled",
)

# Advances each environment by one step, given an action for each.
type StepFunction = Callable[[np.ndarray], object]


def run_benchmark() -> list[dict[str, Any]]:
    """Return a row for each level, backend and interface, with the steps per second of `raw` and of each sensor."""
    rows = []
    for level in _LEVELS:
        for backend, env_steps in _ENV_STEPS_PER_ROUND.items():
            for interface, n_envs in _ENV_COUNTS.items():
                functions = {sensor: _make_adapter_step(interface, level, backend, sensor) for sensor in _SENSORS}
                functions["raw"] = _make_raw_step(level, backend, n_envs)
                rates = _measure_step_rates(functions, n_envs, min(env_steps // n_envs, _MAX_CALLS_PER_ROUND))
                rows.append({"level": level, "backend": backend, "interface": interface, "n_envs": n_envs} | rates)
        # The second measurement repeats the first one's episodes, so it finds their layouts in the cache.
        for backend in ("compiled", "compiled, cached"):
            row = {"level": level, "backend": backend, "interface": "make_vec_env"}
            rows.append(row | {"n_envs": _ENV_COUNTS["make_vec_env"]} | _measure_compiled_rates(level))
        for interface, use_onnx in (("load", False), ("load (ONNX)", True)):
            functions = {sensor: _make_policy_step(level, sensor, use_onnx) for sensor in _SENSORS}
            functions["raw"] = _make_raw_step(level, "minigrid", n_envs=1)
            rates = _measure_step_rates(functions, 1, _POLICY_CALLS_PER_ROUND)
            rows.append({"level": level, "backend": "minigrid", "interface": interface, "n_envs": 1} | rates)
    return rows


def format_results(results: list[dict[str, Any]]) -> str:
    rows = []
    for result in results:
        rates = [f"{round(result[name], -2):,.0f}" if name in result else "" for name in ("raw", *_SENSORS)]
        interface = f"`{result['interface']}`"
        rows.append([result["level"], result["backend"], interface, result["n_envs"], *rates])
    sensor_headers = [f"`{sensor}`" for sensor in _SENSORS]
    return format_table(["Level", "Backend", "Interface", "Environments", "Raw", *sensor_headers], rows)


def _measure_step_rates(functions: dict[str, StepFunction], n_envs: int, call_count: int) -> dict[str, float]:
    """Return each function's median steps per second on random movement actions, including resets.

    The functions are interleaved, so that variation in the machine's speed affects all of them equally.
    """
    rng = np.random.default_rng(0)
    rates: dict[str, list[float]] = {name: [] for name in functions}
    for _ in range(_ROUND_COUNT):
        action_batches = rng.integers(3, size=(call_count, n_envs), dtype=np.int32)
        for name, step in functions.items():
            start_time = perf_counter()
            for actions in action_batches:
                step(actions)
            rates[name].append(action_batches.size / (perf_counter() - start_time))
    return {name: median(values) for name, values in rates.items()}


def _measure_compiled_rates(level_name: str) -> dict[str, float]:
    n_envs = _ENV_COUNTS["make_vec_env"]
    with ExitStack() as stack:
        functions: dict[str, StepFunction] = {}
        # With different seeds, the sensors share no layouts.
        for seed, sensor in enumerate(_SENSORS):
            env = gridschool.make_vec_env(level_name, n_envs, world="compiled", sensor=sensor, seed=seed)
            stack.enter_context(closing(env)).reset()
            functions[sensor] = env.step
        return _measure_step_rates(functions, n_envs, _ENV_STEPS_PER_ROUND["envpool"] // n_envs)


def _make_unwrapped_env(level_name: str) -> gym.Env:
    level = gridschool.get_level(level_name)
    return gym.make(level.gym_id, max_steps=level.max_steps).unwrapped


def _make_serial_step(envs: list[gym.Env]) -> StepFunction:
    for seed, env in enumerate(envs):
        env.reset(seed=seed)

    def step(actions: np.ndarray) -> None:
        for env, action in zip(envs, actions.tolist(), strict=True):
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return step


def _make_raw_step(level_name: str, backend: str, n_envs: int) -> StepFunction:
    if backend == "minigrid":
        return _make_serial_step([_make_unwrapped_env(level_name) for _ in range(n_envs)])
    level = gridschool.get_level(level_name)
    pool = envpool.make_gymnasium(level.gym_id, num_envs=n_envs, num_threads=1, max_episode_steps=level.max_steps)
    pool.reset()
    return pool.step


def _make_adapter_step(interface: str, level_name: str, backend: str, sensor: str) -> StepFunction:
    if interface == "make_env":
        return _make_serial_step([gridschool.make_env(level_name, world=backend, sensor=sensor)])
    env = gridschool.make_vec_env(level_name, _ENV_COUNTS[interface], world=backend, sensor=sensor, seed=0)
    env.reset()
    return env.step


def _make_policy_step(level_name: str, sensor: str, use_onnx: bool) -> StepFunction:
    """Return a function that ignores its argument, and takes the action of a PPO policy from `gridschool.load`."""
    with TemporaryDirectory() as directory, redirect_stdout(io.StringIO()):
        gridschool.run([*_MINIMAL_RUN_OVERRIDES, f"sensor={sensor}", f"hydra.run.dir={directory}"])
        model_path = directory
        if use_onnx:
            model_path = f"{directory}/agent.onnx"
            export.main([directory, "--out", model_path])
        policy = gridschool.load(model_path)
    env = _make_unwrapped_env(level_name)
    observation, _ = env.reset(seed=0)

    def step(_actions: np.ndarray) -> None:
        nonlocal observation
        observation, _, terminated, truncated, _ = env.step(policy.act(observation))
        if terminated or truncated:
            observation, _ = env.reset()
            policy.reset()

    return step
