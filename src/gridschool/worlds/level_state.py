"""Compares and copies the attributes in which a custom level stores state between resets."""

import logging
from collections import deque
from collections.abc import Collection, Iterator
from copy import copy, deepcopy
from enum import Enum
from random import Random
from types import CellType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np

from gridschool.worlds.registration import iter_wrappers

# An index into the result of `list_layers`, and the name of an attribute of that layer.
type AttributeKey = tuple[int, str]

# Their counters and flags never affect an episode.
_IGNORED_WRAPPERS = (
    gym.wrappers.OrderEnforcing,
    gym.wrappers.PassiveEnvChecker,
    gym.wrappers.RecordEpisodeStatistics,
    gym.wrappers.TimeLimit,
)
_STRUCTURAL_NAMES = frozenset({"env", "step", "spec", "_cached_spec"})
# MiniGrid's `reset` replaces these.
_EPISODE_NAMES = frozenset(
    {"grid", "room_grid", "instrs", "surface", "mission", "agent_pos", "agent_dir", "carrying", "step_count"}
    | {"_np_random", "_np_random_seed"}
)
_IMMUTABLE_TYPES = (int, float, str, bytes, frozenset, np.generic, type(None))
_CONTAINER_TYPES = (tuple, list, dict, set, deque, np.ndarray)
_MAX_DEPTH = 8


class AttributeSnapshot:
    """Detects later changes to the attributes in `keys` of the `CustomLevelWrapper` `env`."""

    def __init__(self, env: gym.Env, keys: Collection[AttributeKey]) -> None:
        self._env = env
        attributes = get_attributes(env)
        self._values = {key: attributes.get(key) for key in keys}
        self._fingerprints = {key: _compute_fingerprint(value, set(), 0) for key, value in self._values.items()}

    def find_changed_keys(self) -> list[AttributeKey]:
        """Return the keys of the attributes that have been reassigned or modified in place."""
        attributes = get_attributes(self._env)
        return [key for key in self._values if self._has_changed(key, attributes.get(key))]

    def _has_changed(self, key: AttributeKey, value: Any) -> bool:
        if value is not self._values[key]:
            return True
        fingerprint = _compute_fingerprint(value, set(), 0)
        # The fingerprint of a value that contains an iterator is different on every call.
        is_comparable = fingerprint == _compute_fingerprint(value, set(), 0)
        return is_comparable and fingerprint != self._fingerprints[key]


def list_layers(env: gym.Env) -> list[gym.Env]:
    """List the wrappers inside the `CustomLevelWrapper` `env`, outermost first, and then the unwrapped level."""
    return list(iter_wrappers(env))[1:]


def get_attributes(env: gym.Env, include_episode: bool = False) -> dict[AttributeKey, Any]:
    """Return the attributes of all layers of `env` that may hold state.

    Args:
        env: A `CustomLevelWrapper`.
        include_episode: Whether to include the grid, the agent's pose and the other attributes of one episode.
    """
    return {
        (index, name): value
        for index, layer in enumerate(list_layers(env))
        if not isinstance(layer, _IGNORED_WRAPPERS)
        for name, value in vars(layer).items()
        if name not in _STRUCTURAL_NAMES and (include_episode or name not in _EPISODE_NAMES)
    }


def find_different_attributes(env: gym.Env, other: gym.Env, include_episode: bool = False) -> list[AttributeKey]:
    """Return the keys of the attributes that differ between `env` and `other`, two instances of one level.

    An iterator always counts as different, since its position cannot be read. `include_episode` is as for
    `get_attributes`.
    """
    fingerprints = _compute_fingerprints(env, include_episode)
    other_fingerprints = _compute_fingerprints(other, include_episode)
    keys = fingerprints.keys() | other_fingerprints.keys()
    return sorted(key for key in keys if fingerprints.get(key) != other_fingerprints.get(key))


def transfer_attributes(source: gym.Env, target: gym.Env, keys: Collection[AttributeKey]) -> None:
    """Copy the attributes in `keys` from `source` to `target`, two instances of one level."""
    source_layers = list_layers(source)
    target_layers = list_layers(target)
    for index, name in keys:
        attributes = vars(source_layers[index])
        if name in attributes:
            vars(target_layers[index])[name] = _copy_value(attributes[name], source_layers, target_layers)


def copy_attributes(env: gym.Env, deep_keys: Collection[AttributeKey]) -> list[SimpleNamespace]:
    """Copy the attributes of each layer of `env`. Only `deep_keys` are deep-copied, since constants may be large."""
    layers = list_layers(env)
    copies = [SimpleNamespace() for _ in layers]
    for (index, name), value in get_attributes(env).items():
        if isinstance(value, _IMMUTABLE_TYPES):
            vars(copies[index])[name] = value
        elif (index, name) in deep_keys:
            vars(copies[index])[name] = _copy_value(value, layers, layers)
        elif isinstance(value, _CONTAINER_TYPES):
            vars(copies[index])[name] = copy(value)
    return copies


def _copy_value(value: Any, source_layers: list[gym.Env], target_layers: list[gym.Env]) -> Any:
    # A reference to the environment itself must point to the target, and not to a third environment.
    memo: dict[int, Any] = {id(source): target for source, target in zip(source_layers, target_layers, strict=True)}
    try:
        return deepcopy(value, memo)
    except TypeError:
        # Generators, most iterators and open files cannot be copied, so the instances share one.
        return value


def _compute_fingerprints(env: gym.Env, include_episode: bool) -> dict[AttributeKey, Any]:
    return {key: _compute_fingerprint(value, set(), 0) for key, value in get_attributes(env, include_episode).items()}


def _compute_fingerprint(value: Any, ancestors: set[int], depth: int) -> Any:
    """Return a nested value that is equal for two objects with equal contents."""
    if isinstance(value, int | float | str | bytes | np.generic | Enum | None):
        return repr(value)
    is_opaque = isinstance(value, gym.Env | gym.Space | type | ModuleType | logging.Logger)
    if is_opaque or id(value) in ancestors or depth > _MAX_DEPTH:
        return type(value).__name__
    if isinstance(value, Iterator):
        return object()
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.shape, value.tobytes()
    if isinstance(value, Random):
        return value.getstate()
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    ancestors.add(id(value))
    children = [_compute_fingerprint(child, ancestors, depth + 1) for child in _list_children(value)]
    ancestors.remove(id(value))
    return type(value).__name__, children


def _list_children(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, list | tuple | deque):
        return list(value)
    if isinstance(value, np.ndarray):
        return list(value.flat)
    if isinstance(value, np.random.Generator):
        return [value.bit_generator.state]
    if isinstance(value, np.random.RandomState):
        return [value.get_state()]
    if isinstance(value, FunctionType):
        # An empty cell has no `cell_contents` to read, and compares equal to another empty cell.
        return [cell.cell_contents for cell in value.__closure__ or () if cell != CellType()]
    slot_values = [getattr(value, name, None) for name in getattr(value, "__slots__", ())]
    return [*getattr(value, "__dict__", {}).values(), *slot_values]
