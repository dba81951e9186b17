"""Shaped rewards for completing clauses and subgoals, which the `routes` sensor tracks."""

import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvStepReturn, VecEnvWrapper

from gridschool.algorithms.collector import find_reset_rows
from gridschool.babyai.routes.sensor import RoutesSensor
from gridschool.worlds.base import TOGGLE

_KEY_REWARD = 0.3


class ClauseReward(VecEnvWrapper):
    """Treats each clause that `sensor` marks complete as a successful episode: a reward of 1, and `done`."""

    def __init__(self, venv: VecEnv, sensor: RoutesSensor) -> None:
        super().__init__(venv)
        self._sensor = sensor

    def reset(self) -> np.ndarray:
        return self.venv.reset()  # type: ignore[return-value]

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        progress = self._sensor.progress
        # If no clause is marked, the sensor has wrongly taken the mission for complete, and has restarted it.
        is_completed = (progress["just_done"] > 0) & (progress["done"] != 0)
        rewards[is_completed] = 1
        return observations, rewards, dones | is_completed, infos


class SubgoalReward(ClauseReward):
    """Also rewards picking up the key of a locked door that was seen, and unlocking that door.

    Dropping the key costs as much as picking it up gave, so repeating both gains nothing.

    Args:
        venv: The environment.
        sensor: The sensor that tracks its episodes.
        last_actions: The array in which the agent keeps the MiniGrid action that each row last took.
    """

    def __init__(self, venv: VecEnv, sensor: RoutesSensor, last_actions: np.ndarray) -> None:
        super().__init__(venv, sensor)
        self._last_actions = last_actions

    def step_wait(self) -> VecEnvStepReturn:
        had_key = self._sensor.has_needed_key()
        observations, rewards, dones, infos = super().step_wait()
        has_key = self._sensor.has_needed_key()
        has_unlocked = had_key & ~has_key & (self._last_actions == TOGGLE)
        progress = np.where(has_unlocked, 1, has_key.astype(np.int8) - had_key)
        # In these rows the sensor already shows the next episode.
        progress[find_reset_rows(dones, infos)] = 0
        rewards += _KEY_REWARD * progress
        return observations, rewards, dones, infos
