"""Custom levels for the tests of recording and replay."""

import gymnasium as gym
from minigrid.envs import EmptyEnv
from minigrid.envs.babyai.goto import GoToObj


class ChangingMission(GoToObj):
    """The mission text ends with the step count."""

    def gen_obs(self):
        return super().gen_obs() | {"mission": f"{self.mission} {self.step_count}"}


class ResetCounter:
    """The mission text is the number of earlier resets."""

    reset_count = -1

    def reset(self, **kwargs):
        self.reset_count += 1
        return super().reset(**kwargs)

    def gen_obs(self):
        return super().gen_obs() | {"mission": str(self.reset_count)}


class CountingGoTo(ResetCounter, GoToObj):
    pass


class CountingEmpty(ResetCounter, EmptyEnv):
    pass


gym.register("ChangingMission-v0", ChangingMission)
gym.register("CountingGoTo-v0", CountingGoTo, kwargs={"room_size": 4})
gym.register("CountingEmpty-v0", CountingEmpty, kwargs={"size": 4})
