"""Levels that keep state between resets, or change their mission. Their ids are `stateful_levels:NAME-v0`."""

import itertools
import random

import gymnasium as gym
from minigrid.core.grid import Grid
from minigrid.core.mission import MissionSpace
from minigrid.core.world_object import Ball, Goal, Key, Wall
from minigrid.envs import EmptyEnv
from minigrid.envs.babyai import GoToObj
from minigrid.envs.babyai.core.verifier import ObjDesc, PickupInstr
from minigrid.minigrid_env import MiniGridEnv
from minigrid.wrappers import ReseedWrapper


class Corridor(MiniGridEnv):
    """Every episode ends on its second step. It succeeds if the index of its layout, modulo 5, is 0."""

    def __init__(self, max_steps=4):
        super().__init__(MissionSpace(lambda: "layout"), width=5, height=3, max_steps=max_steps)

    def choose_layout(self):
        return int(self._rand_int(0, 10))

    def _gen_grid(self, width, height):
        self.layout_index = self.choose_layout()
        self.grid = Grid(width, height)
        self.grid.wall_rect(0, 0, width, height)
        self.last_cell = Goal() if self.layout_index % 5 == 0 else Wall()
        self.put_obj(self.last_cell, 3, 1)
        self.agent_pos = (1, 1)
        self.agent_dir = 0
        self.mission = f"layout {self.layout_index}"

    def step(self, action):
        observation, *_ = super().step(action)
        terminated = self.step_count == 2
        is_success = terminated and self.last_cell.type == "goal"
        if terminated:
            self.record_outcome(is_success)
        return observation, float(is_success), terminated, False, {"is_success": is_success}

    def record_outcome(self, is_success):
        pass


class Counted(Corridor):
    reset_count = 0

    def choose_layout(self):
        self.reset_count += 1
        return self.reset_count - 1


class SlowlyCounted(Counted):
    def choose_layout(self):
        return super().choose_layout() // 20


class UnusedCount(Counted):
    def choose_layout(self):
        super().choose_layout()
        return Corridor.choose_layout(self)


class Iterated(Corridor):
    def __init__(self, **options):
        super().__init__(**options)
        self.indices = itertools.count()

    def choose_layout(self):
        return next(self.indices)


class PrivateGenerator(Corridor):
    def __init__(self, **options):
        super().__init__(**options)
        self.generator = random.Random(0)

    def choose_layout(self):
        return self.generator.randrange(100)


class SuccessCounted(Corridor):
    """Only a success changes its state, and none of the seeds that the level probe uses gives one."""

    success_count = 0

    def choose_layout(self):
        if self.np_random_seed < 1000:
            return 1
        return super().choose_layout() + 11 * self.success_count

    def record_outcome(self, is_success):
        if is_success:
            self.success_count += 1


class Adjustable(EmptyEnv):
    """Reports its `difficulty` attribute in every `info`."""

    difficulty = 1

    def step(self, action):
        *transition, info = super().step(action)
        return *transition, info | {"difficulty": self.difficulty}


class DelayedMission(MiniGridEnv):
    """The first step reveals which of two objects to pick up."""

    def __init__(self, max_steps=6):
        super().__init__(MissionSpace(lambda: "wait"), width=5, height=3, max_steps=max_steps)

    def get_first_mission(self):
        return "wait"

    def _gen_grid(self, width, height):
        self.grid = Grid(width, height)
        self.grid.wall_rect(0, 0, width, height)
        self.put_obj(Ball("green"), 1, 1)
        self.put_obj(Key("yellow"), 3, 1)
        self.agent_pos = (2, 1)
        self.agent_dir = 3
        self.target_mission = self._rand_elem(["pick up the green ball", "pick up the yellow key"])
        self.mission = self.get_first_mission()

    def step(self, action):
        self.mission = self.target_mission
        observation, _, _, truncated, _ = super().step(action)
        is_success = self.carrying is not None and self.carrying.type in self.mission
        return observation, float(is_success), self.carrying is not None, truncated, {"is_success": is_success}


class ImmediateMission(DelayedMission):
    def get_first_mission(self):
        return self.target_mission


class SecondMission(GoToObj):
    """After its mission, the agent must also pick the object up."""

    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        if terminated and not isinstance(self.instrs, PickupInstr):
            self.instrs = PickupInstr(ObjDesc(self.instrs.desc.type, self.instrs.desc.color))
            self.instrs.reset_verifier(self)
            self.mission = self.instrs.surface(self)
            return self.gen_obs(), 0.0, False, truncated, info
        return observation, reward, terminated, truncated, info


for level_class in (
    Corridor,
    Counted,
    SlowlyCounted,
    UnusedCount,
    Iterated,
    PrivateGenerator,
    SuccessCounted,
    Adjustable,
    DelayedMission,
    ImmediateMission,
    SecondMission,
):
    gym.register(f"{level_class.__name__}-v0", level_class)
gym.register(
    "ReseededCorridor-v0", lambda: ReseedWrapper(gym.make("Corridor-v0", disable_env_checker=True), seeds=range(10))
)
