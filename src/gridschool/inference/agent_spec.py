"""The specification of an agent's observations and actions, which a trained model must match."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from typing import Annotated, Any, Literal

from pydantic import Field

from gridschool.actuators import ActionKind
from gridschool.inference.sensor_config import CustomSensorConfig, SensorConfig, StackDepth
from gridschool.levels import Level
from gridschool.utils.dotted_keys import flatten_config
from gridschool.utils.errors import InputError
from gridschool.utils.plugins import ClassPath, PluginSpec, PluginSpecs
from gridschool.utils.schema import CaseInsensitive, Integer, schema

Actuators = Literal["single", "split", "hybrid"]
ObservableHandling = Literal["ignore", "exclude_inherited", "examine_all"]
# The fields that may differ between a model and the agent that runs it.
_RUNTIME_KEYS = ("masks", "decision_period", "take_actions_between_decisions")


@schema
class MaskRules:
    """The rules from which action masks are computed.

    Attributes:
        enabled: Whether actions without an effect are masked.
        allow_done: Whether DONE is unmasked, which only some levels need.
        allow_opening_boxes: Whether TOGGLE is unmasked in front of a box, which only some levels need.
        n_actions: The levels have MiniGrid's first `n_actions` actions. The rest are masked regardless of `enabled`.
    """

    enabled: bool
    allow_done: bool
    allow_opening_boxes: bool
    n_actions: Annotated[Integer, Field(ge=3, le=7)]

    @classmethod
    def from_levels(cls, levels: Sequence[Level], enabled: bool = True) -> MaskRules:
        """Derive the strictest rules that mask no action that any of `levels` may need."""
        from gridschool.worlds.level_probe import get_level_properties  # noqa: PLC0415 (start-up cost)

        return cls(
            enabled=enabled and all(level.may_change_rules is False for level in levels),
            allow_done=any(level.may_end_on_done is not False for level in levels),
            allow_opening_boxes=any(level.may_hide_in_boxes is not False for level in levels),
            n_actions=max(get_level_properties(level).n_actions for level in levels),
        )

    def merge_permissions(self, other: MaskRules) -> MaskRules:
        """Return rules that mask an action only if both `self` and `other` mask it."""
        return MaskRules(
            enabled=self.enabled and other.enabled,
            allow_done=self.allow_done or other.allow_done,
            allow_opening_boxes=self.allow_opening_boxes or other.allow_opening_boxes,
            n_actions=max(self.n_actions, other.n_actions),
        )


@schema
class BodyConfig:
    """The `behavior.*` keys that configure an agent's `Body`."""

    body: ClassPath | None
    actuators: Annotated[Actuators, CaseInsensitive]
    child_sensors: PluginSpecs
    child_actuators: PluginSpecs
    use_child_sensors: bool
    use_child_actuators: bool
    observables: Annotated[ObservableHandling, CaseInsensitive]
    stack: StackDepth
    decision_period: Annotated[Integer, Field(ge=1, le=100)]
    take_actions_between_decisions: bool

    @property
    def attached_sensors(self) -> tuple[PluginSpec, ...]:
        return self.child_sensors if self.use_child_sensors else ()

    @property
    def attached_actuators(self) -> tuple[PluginSpec, ...]:
        return self.child_actuators if self.use_child_actuators else ()

    def get_body_values(self) -> dict[str, Any]:
        """Return the values of the fields of `BodyConfig`, without those of a subclass."""
        return {field.name: getattr(self, field.name) for field in fields(BodyConfig)}

    def get_import_paths(self) -> list[str]:
        """Return the import paths of the agent's custom classes."""
        paths = [self.body] if self.body else []
        return paths + [spec.type for spec in (*self.attached_sensors, *self.attached_actuators)]


@schema
class BrainParameters(BodyConfig):
    """All parameters that determine an agent's observations and actions. The name is from ML-Agents."""

    sensor: SensorConfig
    actions: ActionKind
    masks: MaskRules

    def get_import_paths(self) -> list[str]:
        paths = super().get_import_paths()
        if isinstance(self.sensor, CustomSensorConfig):
            paths.append(self.sensor.type)
        return paths

    @property
    def may_observe_images(self) -> bool:
        """Whether a sensor may give an image or words, which of the built-in ones only `bare` does."""
        return not self.has_built_in_sensor or self.sensor.name == "bare" or bool(self.attached_sensors)

    @property
    def has_built_in_sensor(self) -> bool:
        return not isinstance(self.sensor, CustomSensorConfig)

    def get_signature(self) -> dict[str, Any]:
        """Return the values that a model and an agent must have in common, by dotted config key."""
        values = {key: value for key, value in asdict(self).items() if key not in _RUNTIME_KEYS}
        sensor = values.pop("sensor")
        actions = values.pop("actions")
        return flatten_config({"sensor": sensor, "actions": actions, "behavior": values})


def check_compatibility(
    model_values: Mapping[str, Any], agent_values: Mapping[str, Any], model_label: str = "The model"
) -> None:
    """Raise `InputError` unless `model_values` has each of `agent_values`. The message starts with `model_label`."""
    mismatched_keys = [key for key, value in agent_values.items() if value != model_values.get(key)]
    if not mismatched_keys:
        return
    first_key, *other_keys = mismatched_keys
    message = (
        f"{model_label} does not fit: its {first_key} is {model_values.get(first_key)}, "
        f"and this agent's is {agent_values[first_key]}."
    )
    overrides = [f"{key}={_format_override_value(model_values[key])}" for key in other_keys if key in model_values]
    if overrides:
        message += f" It also has {' '.join(overrides)}."
    raise InputError(message)


def _format_override_value(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
