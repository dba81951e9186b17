"""Reinforcement learning experiments on MiniGrid's BabyAI levels.

Names are imported on first use, so that `gridschool --help` does not import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gridschool.api import load, make_agent, make_env, make_vec_env, run
    from gridschool.levels import get_level, get_levels_by_difficulty
    from gridschool.utils.errors import InputError

__version__ = "0.10.0"
__all__ = [
    "InputError",
    "get_level",
    "get_levels_by_difficulty",
    "load",
    "make_agent",
    "make_env",
    "make_vec_env",
    "run",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'gridschool' has no attribute '{name}'")
    if name == "InputError":
        module_name = "gridschool.utils.errors"
    elif name in ("get_level", "get_levels_by_difficulty"):
        module_name = "gridschool.levels"
    else:
        module_name = "gridschool.api"
    return getattr(import_module(module_name), name)
