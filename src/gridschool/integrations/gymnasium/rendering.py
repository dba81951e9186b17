"""Renders RGB frames for the video recorders of gymnasium and stable-baselines3."""

from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded

from gridschool.utils.errors import InputError
from gridschool.worlds import EnvBackend
from gridschool.worlds.minigrid import MiniGridBackend

METADATA: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 10}


def get_render_mode(world: EnvBackend) -> str | None:
    """Return gymnasium's `render_mode` for `world`, or `None` if that backend cannot render."""
    return "rgb_array" if isinstance(world, MiniGridBackend) else None


def render_frame(world: EnvBackend, row: int) -> np.ndarray:
    """Return MiniGrid's RGB frame of the grid in `row`, with the shape (height, width, 3)."""
    if not isinstance(world, MiniGridBackend):
        raise InputError('render() needs access to the MiniGrid environment: use world="minigrid".')
    env = world.get_unwrapped_env(row)
    if env.agent_dir in (None, -1):
        raise ResetNeeded("Call reset before render.")
    return env.get_frame(env.highlight, env.tile_size, env.agent_pov)
