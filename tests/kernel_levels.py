"""Custom levels for `world=compiled`. Their ids are `kernel_levels:NAME-v0`."""

import gymnasium as gym
from minigrid.core.world_object import Ball, Box, Door, Floor, Goal, Key, Lava
from minigrid.envs.babyai import GoToObj
from minigrid.envs.babyai.core.roomgrid_level import RoomGridLevel
from minigrid.envs.babyai.core.verifier import (
    AfterInstr,
    AndInstr,
    BeforeInstr,
    GoToInstr,
    ObjDesc,
    OpenInstr,
    PickupInstr,
    PutNextInstr,
)
from unusual_levels import Cell, WalkableBall

COLORS = ["grey", "red"]


class RandomMissions(RoomGridLevel):
    """Two crowded rooms with every object type and mission form, in which random actions reach each rule."""

    def __init__(self, agent_view_size=7, **options):
        super().__init__(room_size=5, num_rows=1, num_cols=2, agent_view_size=agent_view_size, **options)

    def gen_mission(self):
        door, _ = self.add_door(0, 0, 0, color="red", locked=self._rand_bool())
        door.is_open = self._rand_bool()
        self.place_agent(0, 0)
        self.see_through_walls = self._rand_int(0, 8) == 0
        box = Box("red", Box("grey", Key("red")) if self._rand_bool() else Ball("red"))
        second_door = Door(self._rand_elem(COLORS), is_locked=self._rand_bool())
        for world_object in (Key(self._rand_elem(COLORS)), Ball("grey"), box, second_door, Floor()):
            self.add_to_room(0, world_object)
        for world_object in (Ball("red"), Goal(), Lava()):
            self.add_to_room(1, world_object)
        self.instrs = self.sample_group()
        if self._rand_int(0, 4) > 0:
            order = self._rand_elem([BeforeInstr, AfterInstr])
            self.instrs = order(self.instrs, self.sample_group(), strict=self._rand_bool())

    def add_to_room(self, column, world_object):
        """Unlike MiniGrid's method, this may put the object next to the agent."""
        room = self.get_room(column, 0)
        self.place_obj(world_object, room.top, room.size)

    def validate_instrs(self, instr):
        """Accept the missions that BabyAI rejects, such as one that is fulfilled from the start."""

    def sample_group(self):
        return AndInstr(self.sample_clause(), self.sample_clause()) if self._rand_bool() else self.sample_clause()

    def sample_clause(self):
        # The description "a grey object" includes the walls.
        descriptions = [ObjDesc("ball"), ObjDesc("key"), ObjDesc("box"), ObjDesc(None, "red"), ObjDesc(None, "grey")]
        target, anchor = self._rand_subset(descriptions, 2)
        is_strict = self._rand_bool()
        clauses = [
            GoToInstr(target),
            OpenInstr(ObjDesc("door", "red"), is_strict),
            PickupInstr(target, is_strict),
            PutNextInstr(target, anchor, is_strict),
        ]
        return self._rand_elem(clauses)


class Adaptive(Cell):
    """Reads the final state of its previous episode, and reuses a door."""

    def __init__(self, **options):
        super().__init__(**options)
        self.door = Door("red")
        self.step_count = 0

    def get_objects(self):
        return {(2, 1): self.door, (1, 2): Goal() if self.step_count % 2 else Lava()}


class PersistentGrid(Cell):
    is_built = False

    def _gen_grid(self, width, height):
        if not self.is_built:
            super()._gen_grid(width, height)
        self.is_built = True
        self.place_agent()


class RareCustomObject(Cell):
    def get_objects(self):
        is_rare = self.np_random_seed == 1000
        return {(2, 2): Goal(), (2, 1): WalkableBall("red") if is_rare else Ball("red")}


class PatchedObject(Cell):
    def get_objects(self):
        ball = Ball()
        ball.can_overlap = lambda: True
        return {(2, 1): ball, (2, 2): Goal()}


class RepeatedObject(Cell):
    def get_objects(self):
        return dict.fromkeys([(2, 1), (1, 2)], Door("red"))


class PatchedStep(Cell):
    def __init__(self, **options):
        super().__init__(**options)
        self.step = lambda action: Cell.step(self, action)


class CustomReward(Cell):
    def _reward(self):
        return 1


class ComputedMission(Cell):
    mission = property(lambda self: "get out" if self.step_count < 1000 else "give up", lambda _self, _text: None)


class CompletedFirstClause(GoToObj):
    def reset(self, **options):
        result = super().reset(**options)
        self.instrs = BeforeInstr(GoToInstr(self.instrs.desc), self.instrs)
        self.instrs.reset_verifier(self)
        self.instrs.a_done = "success"
        return result


for level_class in (
    RandomMissions,
    Adaptive,
    PersistentGrid,
    RareCustomObject,
    PatchedObject,
    RepeatedObject,
    PatchedStep,
    CustomReward,
    ComputedMission,
    CompletedFirstClause,
):
    gym.register(f"{level_class.__name__}-v0", level_class)
gym.register("SmallViewMissions-v0", RandomMissions, kwargs={"agent_view_size": 3})
