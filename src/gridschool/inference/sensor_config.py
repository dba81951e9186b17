"""The config of each option of the `sensor` group.

Each `build` method returns the option's sensors for `n_agents`. The sensors import numba, so they are imported there.
"""

from __future__ import annotations

from dataclasses import field
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field, JsonValue, Tag

from gridschool.utils.plugins import OPTION_DISCRIMINATOR, ClassPath, PluginSpec
from gridschool.utils.schema import Integer, schema

if TYPE_CHECKING:
    from gridschool.sensors.base import Sensor

ObjectCount = Annotated[Integer, Field(ge=1, le=64)]
StackDepth = Annotated[Integer, Field(ge=1, le=16)]


@schema
class ViewSensorConfig:
    name: Literal["view"]
    n_objects: ObjectCount
    stack: StackDepth

    def build(self, n_agents: int) -> list[Sensor]:
        from gridschool.babyai.mission_sensor import MissionSensor  # noqa: PLC0415 (start-up cost)
        from gridschool.sensors.stack import stack_sensor  # noqa: PLC0415 (start-up cost)
        from gridschool.sensors.view import ViewSensor  # noqa: PLC0415 (start-up cost)

        return [MissionSensor(n_agents), stack_sensor(ViewSensor(n_agents, self.n_objects), self.stack)]


@schema
class MapSensorConfig:
    name: Literal["map"]
    n_objects: ObjectCount
    radius: Annotated[Integer, Field(ge=1, le=31)]
    terrain_reach: Annotated[Integer, Field(ge=1, le=62)]
    locate_named: bool
    trail: bool

    def build(self, n_agents: int) -> list[Sensor]:
        from gridschool.babyai.map_sensor import MapSensor  # noqa: PLC0415 (start-up cost)
        from gridschool.babyai.mission_sensor import MissionSensor  # noqa: PLC0415 (start-up cost)

        return [
            MissionSensor(n_agents),
            MapSensor(n_agents, self.n_objects, self.radius, self.terrain_reach, self.locate_named, self.trail),
        ]


@schema
class RoutesSensorConfig:
    name: Literal["routes"]
    n_objects: ObjectCount

    def build(self, n_agents: int) -> list[Sensor]:
        from gridschool.babyai.routes.sensor import RoutesSensor  # noqa: PLC0415 (start-up cost)

        return [RoutesSensor(n_agents, self.n_objects)]


@schema
class BareSensorConfig:
    name: Literal["bare"]
    max_words: Annotated[Integer, Field(ge=1, le=1024)]

    def build(self, n_agents: int) -> list[Sensor]:
        from gridschool.sensors.bare import BareSensor  # noqa: PLC0415 (start-up cost)
        from gridschool.sensors.tokenizer import WordSensor  # noqa: PLC0415 (start-up cost)

        return [WordSensor(n_agents, self.max_words), BareSensor(n_agents)]


@schema
class CustomSensorConfig:
    """A custom sensor, which replaces all built-in sensors except `MissionSensor`."""

    name: str
    type: ClassPath
    options: dict[str, JsonValue] = field(default_factory=dict)

    def build(self, n_agents: int) -> list[Sensor]:
        from gridschool.babyai.mission_sensor import MissionSensor  # noqa: PLC0415 (start-up cost)
        from gridschool.sensors.base import Sensor  # noqa: PLC0415 (start-up cost)

        return [MissionSensor(n_agents), PluginSpec(self.type, self.options).build(Sensor, n_agents)]


SensorConfig = Annotated[
    Annotated[ViewSensorConfig, Tag("view")]
    | Annotated[MapSensorConfig, Tag("map")]
    | Annotated[RoutesSensorConfig, Tag("routes")]
    | Annotated[BareSensorConfig, Tag("bare")]
    | Annotated[CustomSensorConfig, Tag("custom")],
    OPTION_DISCRIMINATOR,
]
