"""The format steps of `model.json`. Each changes the parsed JSON in place."""

from collections.abc import Callable
from typing import Any


def _upgrade_1_to_2(model: dict[str, Any]) -> None:
    """Add the body's keys, since format 1 had only the default body."""
    model["brain"] |= {
        "body": None,
        "actuators": "single",
        "observables": "ignore",
        "stack": 1,
        "child_sensors": [],
        "child_actuators": [],
        "use_child_sensors": True,
        "use_child_actuators": True,
        "decision_period": 1,
        "take_actions_between_decisions": True,
    }


def _upgrade_2_to_3(model: dict[str, Any]) -> None:
    """State that every level has MiniGrid's dynamics and its seven actions, as format 2 assumed."""
    model["brain"]["masks"]["n_actions"] = 7
    for level in model["levels"]:
        level["may_change_rules"] = False


def _upgrade_3_to_4(model: dict[str, Any]) -> None:
    """State that the policy has no recurrent core and no teacher."""
    model["network"] |= {"memory_size": 0, "memory_turns": False, "memory_points": False}
    model["teacher"] = None


def _upgrade_4_to_5(model: dict[str, Any]) -> None:
    """State that the policy has no subgoal tracker and no path integrator."""
    model["network"] |= {"memory_agenda": False, "memory_odometer": False}


def _upgrade_5_to_6(model: dict[str, Any]) -> None:
    """State that the critics do not scale their action input."""
    if model["critic"] != "stock":
        model["network"]["choice_gain"] = 1.0


def _upgrade_6_to_7(model: dict[str, Any]) -> None:
    """Keep the BabyAI recipe's keys only in a network that has it. `tensor_keys` renames this format's weights."""
    if model["critic"] == "stock":
        return
    network = model["network"]
    recipe = {
        "clause_attention": network.pop("memory_points", False),
        "subgoal_tracker": network.pop("memory_agenda", False),
        "path_integration": network.pop("memory_odometer", False),
    }
    if any(recipe.values()):
        network |= recipe


def _upgrade_7_to_8(model: dict[str, Any]) -> None:
    """State that images and words have the full encoder."""
    if model["critic"] != "stock":
        model["network"]["encoder"] = "full"


# The step at index n leads from format n + 1 to the next.
MODEL_STEPS: list[Callable[[dict[str, Any]], None]] = [
    _upgrade_1_to_2,
    _upgrade_2_to_3,
    _upgrade_3_to_4,
    _upgrade_4_to_5,
    _upgrade_5_to_6,
    _upgrade_6_to_7,
    _upgrade_7_to_8,
]
