"""Dotted config keys, such as `train.n_envs`."""

from collections.abc import Iterable
from typing import Any


def flatten_config(values: Any, prefix: str = "") -> dict[str, Any]:
    """Return the leaves of the nested dict `values` by dotted key. Each key starts with `prefix`."""
    if not isinstance(values, dict):
        return {prefix.rstrip("."): values}
    leaves = {}
    for name, value in values.items():
        leaves.update(flatten_config(value, f"{prefix}{name}."))
    return leaves


def get_override_key(override: str) -> str:
    """Return the key of `override`, without a leading `+` or `~`."""
    return override.lstrip("+~").partition("=")[0]


def find_keys_under(key: str, overrides: Iterable[str]) -> list[str]:
    """Return the keys of `overrides` that equal `key` or, if `key` is a plugin's `options`, are nested in it."""
    includes_nested = key.endswith(".options")
    return [
        override_key
        for override_key in map(get_override_key, overrides)
        if override_key == key or (includes_nested and override_key.startswith(f"{key}."))
    ]
