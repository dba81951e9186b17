"""The base class of sensors."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from gridschool.sensors.egocentric_map import NO_ACTION
from gridschool.sensors.layout import Field
from gridschool.worlds import Percepts


class Sensor(ABC):
    """Encodes each agent's views, mission and actions as one row of `output`.

    Sensors are ordered by `name`, which defaults to the class name. A checkpoint saves a sensor's NumPy arrays,
    numbers and random generators, so keep its state in those.
    """

    # Whether `output` depends only on the current mission. Such a sensor is not stacked.
    is_mission_only = False

    def __init__(self, n_agents: int, fields: Sequence[Field]) -> None:
        """Allocate `self.output`, with a row for each of `n_agents` and the columns of `fields` in order."""
        self.fields = tuple(fields)
        dtype = np.float32 if any(field.holds_numbers for field in fields) else np.uint8
        self.output: np.ndarray = np.zeros((n_agents, sum(field.size for field in fields)), dtype)
        self._no_actions = np.full(n_agents, NO_ACTION, np.int32)

    @property
    def name(self) -> str:
        return type(self).__name__

    def reset(self, rows: np.ndarray, percepts: Percepts) -> None:
        """Start an episode in `rows` from `percepts`. By default, this calls `update` with `NO_ACTION`."""
        self.update(rows, percepts, self._no_actions)

    @abstractmethod
    def update(self, rows: np.ndarray, percepts: Percepts, actions: np.ndarray) -> None:
        """Fill `self.output[rows]` after a step.

        Args:
            rows: The indices of the agents that have stepped.
            percepts: The `views`, `directions` and `missions` of all agents.
            actions: The last action of each agent, as a MiniGrid action index.
        """
