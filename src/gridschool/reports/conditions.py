"""The experimental conditions of a run: sensor, action masks, reward shaping and teacher."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_MEMORY_OPTIONS = ("agenda", "odometer", "pointing")


@dataclass(frozen=True)
class RunConditions:
    """The conditions that a report states together with a score.

    Attributes:
        policy: Describes the sensor and the recurrent core, or names the heuristic.
        has_action_masks: Whether the test used action masks.
        training: Describes the reward, the bonus and the teacher.
        is_budget_extended: Whether a resume changed the training budget.
    """

    policy: str
    has_action_masks: bool
    training: str
    is_budget_extended: bool

    def __str__(self) -> str:
        fields = [self.policy, "masks on" if self.has_action_masks else "masks off", self.training]
        if self.is_budget_extended:
            fields.append("budget raised on resume")
        return ", ".join(fields)


def build_conditions(result: Mapping[str, Any], config: Mapping[str, Any], is_budget_extended: bool) -> RunConditions:
    """Build the conditions of a run from the content of its `result.json` and its flat `config`."""
    return RunConditions(
        policy=_describe_policy(result, config),
        has_action_masks=bool(result.get("action_masks")),
        training=_describe_training(result, config),
        is_budget_extended=is_budget_extended,
    )


def _describe_policy(result: Mapping[str, Any], config: Mapping[str, Any]) -> str:
    sensor = result.get("sensor")
    description = f"sensor {sensor}" if sensor else f"heuristic {config.get('behavior.heuristic')}"
    if result.get("memory", "none") != "none":
        description += f", memory {result['memory']}"
        if options := [option for option in _MEMORY_OPTIONS if config.get(f"memory.{option}")]:
            description += f" with {' and '.join(options)}"
    return description


def _describe_training(result: Mapping[str, Any], config: Mapping[str, Any]) -> str:
    reward = result.get("reward")
    bonus = result.get("bonus", "none")
    teacher = result.get("teacher")
    fields = []
    if not reward and not teacher:
        fields.append("no training")
    if reward and reward != "level":
        fields.append(f"shaped reward ({reward})")
    if bonus != "none":
        fields.append(f"bonus {bonus}")
    elif reward == "level":
        fields.append("no shaping")
    if teacher:
        description = f"teacher {Path(teacher).name}"
        if result.get("side_losses"):
            description += " with auxiliary losses"
        if reward and config.get("teaching.weight") == 0:
            description += " but no distillation loss"
        fields.append(description)
    return ", ".join(fields)
