"""Frame stacking for sensors."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gridschool.sensors.base import Sensor
from gridschool.worlds import Percepts


class StackedSensor(Sensor):
    """Concatenates the last `depth` outputs of `sensor`, oldest first.

    Steps before the start of the episode are zeros. Previous fields have their age as a suffix, as in `terrain-1`.
    """

    def __init__(self, sensor: Sensor, depth: int) -> None:
        previous_fields = [
            replace(field, name=f"{field.name}-{age}") for age in range(depth - 1, 0, -1) for field in sensor.fields
        ]
        super().__init__(len(sensor.output), [*previous_fields, *sensor.fields])
        self.inner = sensor
        self._frame_width = sensor.output.shape[1]

    @property
    def name(self) -> str:
        return self.inner.name

    def reset(self, rows: np.ndarray, percepts: Percepts) -> None:
        self.inner.reset(rows, percepts)
        self.output[rows] = 0
        self._append_frame(rows)

    def update(self, rows: np.ndarray, percepts: Percepts, actions: np.ndarray) -> None:
        self.inner.update(rows, percepts, actions)
        self._append_frame(rows)

    def state_dict(self) -> dict[str, Any]:
        """Return the stacked frames. The state of `inner` is saved separately."""
        return {"output": self.output}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore the stacked frames from `state`, and ignore its other keys."""
        self.output[...] = state["output"]

    def _append_frame(self, rows: np.ndarray) -> None:
        self.output[rows] = np.hstack([self.output[rows, self._frame_width :], self.inner.output[rows]])


def stack_sensor(sensor: Sensor, depth: int) -> Sensor:
    """Wrap `sensor` in a `StackedSensor`, unless `depth` is 1 or the sensor encodes only the mission."""
    return StackedSensor(sensor, depth) if depth > 1 and not sensor.is_mission_only else sensor
