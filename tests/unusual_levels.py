"""Custom levels that deviate from MiniGrid's conventions. Their ids are `unusual_levels:NAME-v0`."""

import random

import gymnasium as gym
import numpy as np
from minigrid import wrappers
from minigrid.core import constants
from minigrid.core.grid import Grid
from minigrid.core.mission import MissionSpace
from minigrid.core.world_object import Ball, Box, Door, Goal, Key, Lava, Wall, WorldObj
from minigrid.envs import EmptyEnv, UnlockEnv
from minigrid.envs.babyai import GoToLocal, GoToObj
from minigrid.envs.babyai.core.verifier import GoToInstr
from minigrid.minigrid_env import MiniGridEnv

# Users add to MiniGrid's tables on import, before gridschool has read them.
constants.COLORS["pink"] = np.array([255, 150, 200])
constants.COLOR_TO_IDX["pink"] = 6
constants.OBJECT_TO_IDX["sand"] = 11


class Cell(MiniGridEnv):
    """A 2x2 room, which a random walk covers quickly. The agent starts at the top left, facing right."""

    def __init__(self, max_steps=400, **options):
        super().__init__(MissionSpace(lambda: "get out"), 4, max_steps=max_steps, **options)

    def get_objects(self):
        return {(2, 2): Goal()}

    def _gen_grid(self, width, height):
        self.agent_pos = (1, 1)
        self.agent_dir = 0
        self.grid = Grid(width, height)
        self.grid.wall_rect(0, 0, width, height)
        for position, world_object in self.get_objects().items():
            self.put_obj(world_object, *position)


class NoGoal(Cell):
    def get_objects(self):
        return {(2, 1): Key("blue")}


class SurvivalReward(Cell):
    def get_objects(self):
        return {(2, 1): Wall(), (1, 2): Wall(), (2, 2): Goal()}

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, 0.01, *rest


class StepPenalty(Cell):
    def step(self, action):
        observation, _, terminated, *rest = super().step(action)
        return observation, terminated - 1.0, terminated, *rest


class DeclaresFailure(Cell):
    def step(self, action):
        return *super().step(action)[:4], {"is_success": False}


class EndsOnPickup(NoGoal):
    """Has a custom task, and does not declare success."""

    def step(self, action):
        observation, _, _, truncated, info = super().step(action)
        return observation, 2.0 if self.carrying else 0.0, bool(self.carrying), truncated, info


class DeclaresPickup(EndsOnPickup):
    def step(self, action):
        return *super().step(action)[:4], {"is_success": bool(self.carrying)}


class TwoGoals(StepPenalty):
    def get_objects(self):
        return {(2, 2): Goal(), (1, 2): Goal("red")}


class ConstantPenalty(Cell):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, -1.0, *rest


class ConditionalGoal(Cell):
    """The goal gives a reward only if an object is carried."""

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward if self.carrying else 0.0, *rest


class PenalizedGoal(Cell):
    def _reward(self):
        return -1


class NonTerminalGoal(Cell):
    def step(self, action):
        observation, _, _, *rest = super().step(action)
        return observation, 0, False, *rest


class Survival(SurvivalReward):
    def __init__(self):
        super().__init__(max_steps=2)

    def get_objects(self):
        return {(2, 2): Lava()}


class PenalizedMission(GoToObj):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, -1.0, *rest


class MovesOnly(Cell):
    def __init__(self, **options):
        super().__init__(**options)
        self.action_space = gym.spaces.Discrete(3)

    def step(self, action):
        assert action in self.action_space
        return super().step(action)


class RemappedToggle(Cell):
    """Its fourth action is MiniGrid's toggle, which the masks would treat as a pickup."""

    def __init__(self, **options):
        super().__init__(**options)
        self.action_space = gym.spaces.Discrete(4)

    def get_objects(self):
        return {(2, 1): Door("red"), (1, 2): Door("red"), (2, 2): Goal()}

    def step(self, action):
        return super().step(self.actions.toggle if action == 3 else action)


class IgnoresMaxSteps(NoGoal):
    def __init__(self, max_steps=None):
        super().__init__(200)


class NoMaxStepsArgument(NoGoal):
    def __init__(self):
        super().__init__(200)


class Endless(NoGoal):
    def __init__(self):
        super().__init__(2)

    def step(self, action):
        return super().step(action)[0], 0, False, False, {}


class CustomObjectType(Cell):
    def get_objects(self):
        return {(2, 1): WorldObj("sand", "yellow")}


class CustomColor(Cell):
    def get_objects(self):
        return {(2, 1): Ball("pink")}


class WalkableBall(Ball):
    def can_overlap(self):
        return True


class WalkableObjects(Cell):
    def get_objects(self):
        return {(2, 1): WalkableBall(), (1, 2): WalkableBall(), (2, 2): Goal()}


class Unseeded(Cell):
    def get_objects(self):
        return {random.choice([(2, 1), (1, 2), (2, 2)]): Goal()}

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + np.random.normal() / 100, *rest


class FourValues(Cell):
    def step(self, action):
        return *super().step(action)[:3], {}


class RandomReward(NoGoal):
    """The third step ends the episode for any actions, with a reward of 1 with probability 0.25."""

    def step(self, action):
        observation, *_ = super().step(action)
        is_success = self.step_count == 3 and self.np_random.random() < 0.25
        return observation, float(is_success), self.step_count == 3, False, {"is_success": is_success}


class Respawning(Cell):
    """The goal gives a reward, and moves the agent back to the start."""

    def get_objects(self):
        return {(2, 1): Goal()}

    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        if terminated:
            self.agent_pos = (1, 1)
            observation = self.gen_obs()
        return observation, reward, False, truncated, info


class CarryingReward(NoGoal):
    """Each step with the key gives a reward, until the time limit."""

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, float(self.carrying is not None), *rest


class IrrelevantGoal(EndsOnPickup):
    def get_objects(self):
        return {(2, 1): Key("blue"), (1, 2): Wall(), (2, 2): Goal()}


class PlaceholderInstr(GoToInstr):
    status = None

    def verify(self, action):
        return self.status


class UnusedVerifier(GoToObj):
    """Its `step` determines success, and its verifier is a placeholder."""

    status = None

    def __init__(self, max_steps=400):
        super().__init__(room_size=4, max_steps=max_steps)

    def gen_mission(self):
        super().gen_mission()
        self.instrs = PlaceholderInstr(self.instrs.desc)
        self.instrs.status = self.status

    def step(self, action):
        observation, _, _, truncated, info = super().step(action)
        return observation, float(self.carrying is not None), self.carrying is not None, truncated, info


class UnsatisfiedVerifier(UnusedVerifier):
    status = "continue"


class EndlessMissions(GoToObj):
    """Each success reissues the mission, until the time limit."""

    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        if terminated:
            self.instrs = GoToInstr(self.instrs.desc)
            self.instrs.reset_verifier(self)
        return observation, reward, False, truncated, info


class ImmediateFailure(GoToObj):
    """Its verifier works, and its `step` adds a failure condition."""

    def step(self, action):
        observation, _, _, truncated, info = super().step(self.actions.done)
        return observation, 0.0, True, truncated, info


class FilteredMissions(GoToLocal):
    def gen_mission(self):
        super().gen_mission()
        if self.instrs.desc.color == "red":
            raise RecursionError("rejected mission")


class CustomVerifier(GoToObj):
    def gen_mission(self):
        super().gen_mission()
        self.instrs = PlaceholderInstr(self.instrs.desc)


class FilledBox(Cell):
    def get_objects(self):
        return {(2, 1): Box("red", Key("red")), (2, 2): Goal()}


class RareFilledBox(FilledBox):
    def get_objects(self):
        return super().get_objects() if self.np_random_seed == 1000 else Cell.get_objects(self)


class UnlistedObject(Ball):
    def encode(self):
        return 14, 0, 0


class UnlistedCode(Cell):
    def get_objects(self):
        return {(2, 1): UnlistedObject(), (2, 2): Goal()}


class FlatObservation(Cell):
    def gen_obs(self):
        return super().gen_obs()["image"]


for level_class in (
    Cell,
    SurvivalReward,
    StepPenalty,
    DeclaresFailure,
    EndsOnPickup,
    DeclaresPickup,
    TwoGoals,
    ConstantPenalty,
    ConditionalGoal,
    PenalizedGoal,
    NonTerminalGoal,
    Survival,
    PenalizedMission,
    MovesOnly,
    RemappedToggle,
    IgnoresMaxSteps,
    NoMaxStepsArgument,
    Endless,
    CustomObjectType,
    CustomColor,
    WalkableObjects,
    Unseeded,
    FourValues,
    RandomReward,
    Respawning,
    CarryingReward,
    IrrelevantGoal,
    UnusedVerifier,
    UnsatisfiedVerifier,
    EndlessMissions,
    ImmediateFailure,
    FilteredMissions,
    CustomVerifier,
    FilledBox,
    RareFilledBox,
    UnlistedCode,
    FlatObservation,
):
    gym.register(f"{level_class.__name__}-v0", level_class)
for name, entry_point in {
    "TripledReward": lambda: gym.wrappers.TransformReward(Cell(), lambda reward: 3 * reward),
    "PositionBonus": lambda: wrappers.PositionBonus(UnlockEnv(max_steps=20)),
    "StochasticActions": lambda: wrappers.StochasticActionWrapper(Cell()),
    "AbsoluteMoves": lambda: wrappers.MoveActionWrapper(MovesOnly()),
    "FullyObservable": lambda: wrappers.FullyObsWrapper(EmptyEnv(size=7)),
    "SmallView": lambda: wrappers.ViewSizeWrapper(Cell(), 3),
    "EvenView": lambda: Cell(agent_view_size=4),
    "Pixels": lambda: wrappers.RGBImgPartialObsWrapper(Cell(), tile_size=3),
}.items():
    gym.register(f"{name}-v0", entry_point)
gym.register("RegisteredTimeLimit-v0", NoGoal, max_episode_steps=7)
