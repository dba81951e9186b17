"""Explains which action masks are disabled or relaxed, and why."""

from collections.abc import Sequence

from gridschool.inference.agent_spec import MaskRules
from gridschool.levels import Level
from gridschool.worlds.level_probe import get_level_properties, resolve_level_rules

# For each `level.*` key: its effect on the masks, and the condition under which it may be set to false.
_REDUCTIONS = {
    "may_change_rules": ("All action masks are off", "every action does what it does in MiniGrid"),
    "may_end_on_done": ("The action masks allow 'done'", "the level never needs that action"),
    "may_hide_in_boxes": ("The action masks allow opening boxes", "the level never needs a box opened"),
}


def describe_mask_reductions(levels: Sequence[Level], rules: MaskRules) -> list[str]:
    """Describe each disabled or relaxed mask, with the level that causes it and the override that restores it.

    Args:
        levels: The levels of the run.
        rules: The policy's mask rules.

    Returns:
        One message for each pair of a mask and a cause. The list is empty if all masks apply.
    """
    levels = [resolve_level_rules(level) for level in levels]
    level_names = ", ".join(f"'{level.name}'" for level in levels)
    if not rules.enabled:
        return _describe_level_causes(levels, "may_change_rules") or [
            f"All action masks are off on {level_names}, because behavior.action_masks is false, or because the "
            "algorithm, model or heuristic does not use masks. Training with behavior.action_masks=true and an "
            "algorithm that supports masks restores them."
        ]
    messages = []
    for key, is_relaxed in (("may_end_on_done", rules.allow_done), ("may_hide_in_boxes", rules.allow_opening_boxes)):
        if is_relaxed:
            effect, _ = _REDUCTIONS[key]
            messages += _describe_level_causes(levels, key) or [
                f"{effect} on {level_names}, because the model was trained with those masks. Training with "
                f"level.{key}=false restores the mask."
            ]
    return messages


def _describe_level_causes(levels: Sequence[Level], key: str) -> list[str]:
    """Return a message for each of `levels` whose field `key` is true."""
    effect, condition = _REDUCTIONS[key]
    scope = " on every level" if len(levels) > 1 else ""
    restored_masks = "them" if key == "may_change_rules" else "the mask"
    messages = []
    for level in levels:
        if not getattr(level, key):
            continue
        properties = get_level_properties(level)
        detected_cause = properties.mask_causes.get(key)
        if detected_cause and properties.is_builtin:
            hint = "The level needs that, so no override restores the mask."
        else:
            hint = f"If {condition}, level.{key}=false restores {restored_masks}."
        cause = detected_cause or f"has level.{key}=true"
        messages.append(f"{effect}{scope}, because '{level.name}' {cause}. {hint}")
    return messages
