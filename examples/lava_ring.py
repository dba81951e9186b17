"""Custom level: the goal is enclosed by a ring of lava with one gap."""

import gymnasium as gym
from minigrid.core.grid import Grid
from minigrid.core.mission import MissionSpace
from minigrid.core.world_object import Goal, Lava
from minigrid.minigrid_env import MiniGridEnv

MISSION = "tiptoe to the green goal"


class LavaRing(MiniGridEnv):
    def __init__(self, max_steps: int = 64, agent_view_size: int = 5) -> None:
        mission_space = MissionSpace(lambda: MISSION)
        super().__init__(mission_space, grid_size=9, max_steps=max_steps, agent_view_size=agent_view_size)

    def _gen_grid(self, width: int, height: int) -> None:
        self.grid = Grid(width, height)
        self.grid.wall_rect(0, 0, width, height)
        ring = [(x, y) for x in (3, 4, 5) for y in (3, 4, 5) if (x, y) != (4, 4)]
        gap = self._rand_elem([(3, 4), (5, 4), (4, 3), (4, 5)])
        for x, y in ring:
            if (x, y) != gap:
                self.put_obj(Lava(), x, y)
        self.put_obj(Goal(), 4, 4)
        self.place_agent()


gym.register("LavaRing-v0", LavaRing)
