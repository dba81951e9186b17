"""Finds a level in gymnasium's registry, and builds it with `gym.make`."""

import os
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from minigrid.minigrid_env import MiniGridEnv

from gridschool.levels import Level
from gridschool.utils.errors import InputError, format_exception, suggest_name
from gridschool.worlds.custom_level_wrapper import (
    CustomLevelWrapper,
    is_defined_in_minigrid,
    preserve_global_rng,
    seed_global_generators,
)


def get_registered_gym_id(level: Level) -> str:
    """Import the modules of `level`, and return the first of its candidate ids that is registered, ignoring case."""
    for module in level.modules:
        try:
            import_module(module)
        except Exception as error:  # A user's module may raise anything.
            raise InputError(f"The module '{module}' cannot be imported: {format_exception(error)}.") from error
    ids_by_casefold = {gym_id.casefold(): gym_id for gym_id in gym.registry}
    for gym_id in level.strip_modules().candidate_gym_ids:
        if gym_id in gym.registry:
            return gym_id
        if gym_id.casefold() in ids_by_casefold:
            return ids_by_casefold[gym_id.casefold()]
    if level.modules:
        hint = suggest_name(level.gym_id, (f"{level.modules[0]}:{name}" for name in gym.registry))
        raise InputError(f"Unknown gym id '{level.gym_id}'.{hint}")
    hint = suggest_name(level.gym_id, (name for name in gym.registry if name.startswith(("BabyAI-", "MiniGrid-"))))
    raise InputError(
        f"Unknown gym id '{level.gym_id}'.{hint} The id of a custom level has the form MODULE:ID. If it comes from a "
        "stored model, name its module with trust=[MODULE] or --trust MODULE, and its directory with --config-dir."
    )


def make_level(gym_id: str, time_limit: int | None) -> gym.Env:
    """Build the environment of a level.

    Args:
        gym_id: A registered id, without a module prefix.
        time_limit: The maximum episode length, or `None` for the level's default.

    Returns:
        A built-in level unwrapped, or any other level with its registered wrappers inside a `CustomLevelWrapper`.
    """
    if os.environ.get("BABYAI_DONE_ACTIONS"):
        raise InputError("BABYAI_DONE_ACTIONS is set, which changes the rules of every BabyAI level. Unset it.")
    spec = replace(gym.registry[gym_id], order_enforce=False, disable_env_checker=True)
    if time_limit is not None:
        spec = replace(spec, max_episode_steps=None)
    try:
        env = _build_env(spec, time_limit)
    except Exception as error:  # A custom level's constructor may raise anything.
        raise InputError(f"'{gym_id}' cannot be built: {format_exception(error)}.") from error
    base_env = env.unwrapped
    if not isinstance(base_env, MiniGridEnv):
        raise InputError(f"'{gym_id}' is not a MiniGrid environment.")
    base_env.render_mode = None
    if time_limit:
        _check_time_limit_wrappers(env, gym_id, time_limit)
    is_builtin = (
        time_limit in (None, base_env.max_steps)
        and env is base_env
        and is_defined_in_minigrid(type(base_env))
        and _has_minigrid_entry_point(spec)
    )
    return env if is_builtin else CustomLevelWrapper(env, time_limit)


def iter_wrappers(env: gym.Env) -> Iterator[gym.Env]:
    """Yield the wrappers of `env`, outermost first, and then the unwrapped environment."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env
    yield env


def _check_time_limit_wrappers(env: gym.Env, gym_id: str, time_limit: int) -> None:
    for layer in iter_wrappers(env):
        if isinstance(layer, gym.wrappers.TimeLimit) and layer.spec:
            wrapper_limit = layer.spec.max_episode_steps
            if wrapper_limit and wrapper_limit < time_limit:
                raise InputError(
                    f"'{gym_id}' has a TimeLimit of {wrapper_limit} steps, so max_steps={time_limit} cannot apply."
                )


def _has_minigrid_entry_point(spec: EnvSpec) -> bool:
    return str(spec.entry_point).startswith("minigrid.") or is_defined_in_minigrid(spec.entry_point)


def _build_env(spec: EnvSpec, time_limit: int | None) -> gym.Env:
    # The time limit is passed to the constructor, because `max_steps` also scales the reward.
    options = {} if time_limit is None else {"max_steps": time_limit}
    if _has_minigrid_entry_point(spec):
        return gym.make(spec, **options)  # type: ignore[arg-type]
    with preserve_global_rng():
        seed_global_generators(0)
        try:
            return gym.make(spec, **options)  # type: ignore[arg-type]
        except TypeError:
            # A constructor need not accept `max_steps`, since `CustomLevelWrapper` also sets it.
            return gym.make(spec)
