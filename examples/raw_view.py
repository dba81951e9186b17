"""Custom sensor: a one-hot encoding of the object type in each cell of the agent's view."""

import numpy as np

from gridschool.sensors.base import Sensor
from gridschool.sensors.layout import Field
from gridschool.worlds import Percepts
from gridschool.worlds.observation import N_OBJECT_TYPES


class RawView(Sensor):
    def __init__(self, n_agents: int, view_size: int = 7) -> None:
        super().__init__(n_agents, [Field("kinds", (view_size, view_size, N_OBJECT_TYPES))])

    def update(self, rows: np.ndarray, percepts: Percepts, actions: np.ndarray) -> None:
        one_hot = percepts.views[rows, :, :, :1] == np.arange(N_OBJECT_TYPES)
        self.output[rows] = one_hot.reshape(len(rows), -1)
