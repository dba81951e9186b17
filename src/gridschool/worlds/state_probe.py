"""Finds the attributes with which a custom level iterates over a sequence of layouts, one for each reset."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

import gymnasium as gym
import numpy as np

from gridschool.worlds.level_state import AttributeKey, find_different_attributes, get_attributes, transfer_attributes

# A level may keep one layout for many resets.
_MAX_RESETS = 256
# The number of resets after the first layout change that the shared attributes must also reproduce.
_VERIFICATION_RESETS = 16


def find_shared_attributes(build_env: Callable[[], gym.Env]) -> tuple[AttributeKey, ...]:
    """Find the attributes that several instances must share to generate the layouts of a single instance.

    There are none if repeated resets with one seed give the same layout, or if copying attributes does not reproduce
    the sequence. State that depends on the agent's actions, such as a success count, is never shared.

    Args:
        build_env: Returns a new instance of the level, as a `CustomLevelWrapper`.
    """
    with closing(build_env()) as env, closing(build_env()) as reference:
        _reset_layout(reference)
        layouts = [_reset_layout(env), _reset_layout(env)]
        if not find_different_attributes(env, reference):
            return ()
        while layouts[-1] == layouts[0]:
            if len(layouts) == _MAX_RESETS:
                return ()
            layouts.append(_reset_layout(env))
        candidates: set[AttributeKey] = set()
        for _ in range(_VERIFICATION_RESETS):
            candidates.update(find_different_attributes(env, reference))
            layouts.append(_reset_layout(env))
        values = get_attributes(env)
    keys = sorted(candidates)
    if not _reproduces_layouts(build_env, keys, layouts):
        return ()
    # Objects that only describe the current layout, such as its target, are costly to copy and cannot be checkpointed.
    for key in sorted(candidates):
        other_keys = [other for other in keys if other != key]
        if not np.isscalar(values.get(key)) and _reproduces_layouts(build_env, other_keys, layouts):
            keys = other_keys
    return tuple(keys)


def _reproduces_layouts(
    build_env: Callable[[], gym.Env], keys: Sequence[AttributeKey], layouts: Sequence[tuple]
) -> bool:
    with ExitStack() as stack:
        holder, *envs = (stack.enter_context(closing(build_env())) for _ in range(4))
        for index, expected in enumerate(layouts):
            env = envs[index % len(envs)]
            transfer_attributes(holder, env, keys)
            try:
                if _reset_layout(env) != expected:
                    return False
            except Exception:  # With partial state, a custom level may raise anything.
                return False
            transfer_attributes(env, holder, keys)
    return True


def _reset_layout(env: gym.Env) -> tuple:
    """Reset `env` with a fixed seed, and return a value that identifies the layout."""
    observation, _ = env.reset(seed=0)
    base_env = env.unwrapped
    cells = [cell and cell.encode() for cell in base_env.grid.grid]  # type: ignore[attr-defined]
    pose = (*base_env.agent_pos, base_env.agent_dir)  # type: ignore[attr-defined]
    return cells, pose, observation["mission"], np.asarray(observation["image"]).tobytes()
