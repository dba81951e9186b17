"""Upgrades the "agent" entry of a checkpoint from release 0.8.0 or older."""

from typing import Any


def upgrade_agent_state(state: dict[str, Any]) -> None:
    """Convert `state` in place to the form that `agents.checkpoint` reads. A current `state` is not changed."""
    if "components" not in state:
        # On envpool, release 0.2.0 saved no component states.
        state["components"] = state.pop("own", None)
    if "custom_levels" not in state:
        state["custom_levels"] = state.pop("own_levels", [])
