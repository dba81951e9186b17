"""Custom observable: the elapsed steps of the episode, divided by 64."""

import numpy as np

from gridschool.agents.body import Body
from gridschool.agents.observables import observable


class TimedBody(Body):
    clock = observable()

    def initialize(self) -> None:
        self.clock = np.zeros(self.n_agents)

    def on_episode_begin(self, rows: np.ndarray) -> None:
        self.clock[rows] = 0

    def on_step(self, rows: np.ndarray) -> None:
        self.clock[rows] += 1 / 64
