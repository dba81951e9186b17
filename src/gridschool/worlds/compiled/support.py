"""Checks that a level keeps the parts of MiniGrid that the kernel implements.

The checks read classes and attributes, since a trial episode can match by chance.
"""

from functools import cache
from inspect import getattr_static, isdatadescriptor
from typing import Any

import gymnasium as gym
from minigrid.core.actions import Actions
from minigrid.core.grid import can_access_cells_directly
from minigrid.core.world_object import Ball, Box, Door, Floor, Goal, Key, Lava, Wall, WorldObj
from minigrid.envs.babyai.core import verifier
from minigrid.envs.babyai.core.roomgrid_level import RoomGridLevel
from minigrid.minigrid_env import MiniGridEnv

from gridschool.worlds.custom_level_wrapper import CustomLevelWrapper, is_defined_in_minigrid

# What `step` calls on an environment, and the attributes that it reads.
_ENV_METHODS = frozenset(
    ("step", "gen_obs", "gen_obs_grid", "get_view_exts", "_reward", "front_pos", "dir_vec", "update_objs_poss")
)
_ENV_ATTRIBUTES = (
    "actions",
    "agent_dir",
    "agent_pos",
    "agent_view_size",
    "carrying",
    "grid",
    "instrs",
    "max_steps",
    "mission",
    "see_through_walls",
    "step_count",
)
_OBJECT_TYPES = {cls: cls.__name__.lower() for cls in (Ball, Box, Door, Floor, Goal, Key, Lava, Wall)}
_OBJECT_METHODS = frozenset(("can_overlap", "can_pickup", "see_behind", "toggle", "encode"))
_INSTRUCTION_METHODS = frozenset(("verify", "verify_action", "update_objs_poss", "find_matching_objs"))


class UnsupportedLevelError(Exception):
    """The kernel cannot step a level. The message is a predicate, such as "has the wrapper X"."""


def require_standard_env(env: gym.Env) -> None:
    """Raise `UnsupportedLevelError` if `env`, a result of `make_level`, has a wrapper or its own step rules."""
    base_env: MiniGridEnv = env.unwrapped
    cls: type = type(base_env)
    _require_standard_env_class(cls)
    replaced_methods = _ENV_METHODS & vars(base_env).keys()
    if isinstance(env, CustomLevelWrapper):
        if env.env is not base_env:
            hint = ", as max_episode_steps adds one" if isinstance(env.env, gym.wrappers.TimeLimit) else ""
            raise UnsupportedLevelError(f"has the wrapper {type(env.env).__name__}{hint}")
        if env.intercepts_builtin_step():
            replaced_methods -= {"step"}
    if replaced_methods:
        raise UnsupportedLevelError(f"has its own {min(replaced_methods)} method")
    if base_env.actions is not Actions or not can_access_cells_directly(base_env.grid):
        raise UnsupportedLevelError("has custom actions or a custom grid")


def require_standard_object(world_object: WorldObj) -> None:
    """Raise `UnsupportedLevelError` unless `world_object` behaves as MiniGrid's objects of its type do."""
    cls: type = type(world_object)
    if _OBJECT_TYPES.get(cls) != world_object.type or not _has_builtin_methods(cls, _OBJECT_METHODS):
        raise UnsupportedLevelError(f"has a custom object of the class {cls.__name__}")
    if not _OBJECT_METHODS.isdisjoint(vars(world_object)):
        name = min(_OBJECT_METHODS.intersection(vars(world_object)))
        raise UnsupportedLevelError(f"replaces the {name} method of a {cls.__name__}")


def require_standard_instruction(instruction: Any) -> None:
    """Raise `UnsupportedLevelError` unless the `Instr` or `ObjDesc` is BabyAI's own, and has verified no step."""
    cls: type = type(instruction)
    attributes = getattr(instruction, "__dict__", {})
    is_standard = cls.__module__ == verifier.__name__ and _has_builtin_methods(cls, _INSTRUCTION_METHODS)
    if not (is_standard and _INSTRUCTION_METHODS.isdisjoint(attributes)):
        raise UnsupportedLevelError(f"has the custom verifier {cls.__name__}")
    if attributes.get("a_done") or attributes.get("b_done"):
        raise UnsupportedLevelError("changes the state of its verifier")


@cache
def _require_standard_env_class(cls: type) -> None:
    base_class = RoomGridLevel if issubclass(cls, RoomGridLevel) else MiniGridEnv
    for name in sorted(_ENV_METHODS):
        is_inherited = getattr(cls, name, None) is getattr(base_class, name, None)
        if not (is_inherited and _has_builtin_methods(cls, frozenset([name]))):
            raise UnsupportedLevelError(f"has its own {name} method")
    for name in _ENV_ATTRIBUTES:
        if isdatadescriptor(getattr_static(cls, name, None)):
            raise UnsupportedLevelError(f"computes its {name} attribute")


@cache
def _has_builtin_methods(cls: type, names: frozenset[str]) -> bool:
    """Return whether MiniGrid defines each of the methods or properties `names` that `cls` has."""
    members = [getattr(cls, name) for name in names if hasattr(cls, name)]
    return all(is_defined_in_minigrid(getattr(member, "fget", member)) for member in members)
