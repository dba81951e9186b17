"""`train.reward=success`. Validation and tests always use the level's reward."""

import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn, VecEnvWrapper

from gridschool.utils.errors import RunError
from gridschool.worlds.custom_level_wrapper import IS_SUCCESS_HINT


class SuccessReward(VecEnvWrapper):
    """A reward of 1 for success. The level's reward decreases with the step count, which the agent does not observe."""

    def reset(self) -> np.ndarray:
        return self.venv.reset()  # type: ignore[return-value]

    def step_wait(self) -> VecEnvStepReturn:
        observations, level_rewards, dones, infos = self.venv.step_wait()
        rewards = np.zeros_like(level_rewards)
        for row in np.flatnonzero(dones).tolist():
            if "is_success" not in infos[row]:
                raise RunError(f"train.reward rewards success, which is undefined on this level. {IS_SUCCESS_HINT}")
            rewards[row] = infos[row]["is_success"]
        return observations, rewards, dones, infos
