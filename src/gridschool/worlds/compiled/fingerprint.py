"""Identifies everything that determines the layouts of one of MiniGrid's own levels, apart from the seed."""

import hashlib
import sys
from functools import cache
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any

import gymnasium as gym
import minigrid
import numpy as np

# A generator uses these packages, and the modules that define its class and its bases.
_SHARED_PACKAGES = ("minigrid.core.", "minigrid.envs.babyai.core.")
_KNOWN_PACKAGES = sys.stdlib_module_names | {"minigrid", "gymnasium", "numpy"}
# Rendering fills this attribute of `Grid`.
_IGNORED_NAMES = ("tile_cache",)


class _ForeignCodeError(Exception):
    """A value is a program's own function or class, whose behavior may depend on anything."""


def compute_fingerprint(level_class: type, arguments: dict[str, Any]) -> str | None:
    """Return a hash of `level_class` with `arguments`, of MiniGrid's files, and of its modules as they are in memory.

    Returns:
        `None` if a program has patched its own code into those modules, or passes it as an argument.
    """
    module_names = {name for name in list(sys.modules) if name.startswith(_SHARED_PACKAGES)}
    module_names |= {cls.__module__ for cls in level_class.__mro__ if cls.__module__.startswith("minigrid.")}
    try:
        values = [_describe_value(level_class), _describe_value(arguments)]
        values += [_describe_namespace(sys.modules[name], name) for name in sorted(module_names)]
    except _ForeignCodeError:
        return None
    text = repr((values, np.__version__, gym.__version__))
    return hashlib.sha256(_hash_sources() + text.encode()).hexdigest()[:32]


def _describe_namespace(owner: Any, module_name: str) -> dict[str, Any]:
    """Describe the attributes of a module or a class, including those of the classes that `module_name` defines."""
    descriptions = {}
    for name, value in vars(owner).items():
        # Python creates some special attributes on first use.
        is_special = name.startswith("__") and (name.startswith("__annotate") or not isinstance(value, FunctionType))
        if is_special or name in _IGNORED_NAMES:
            continue
        is_defined_here = isinstance(value, type) and value.__module__ == module_name and not isinstance(owner, type)
        descriptions[name] = _describe_namespace(value, module_name) if is_defined_here else _describe_value(value)
    return descriptions


def _describe_value(value: Any) -> Any:
    match value:
        case None | int() | float() | str():
            return value
        case np.ndarray() | np.generic():
            return value.tolist()
        case list() | tuple():
            return [_describe_value(item) for item in value]
        case dict():
            return _describe_value(list(value.items()))
        case property():
            return _describe_value(value.fget)
        case classmethod() | staticmethod() | MethodType():
            return _describe_value(value.__func__)
        case FunctionType():
            # `functools.wraps` copies the name and the module of a function, but not its code or its globals.
            name = _qualify_name(value.__globals__.get("__name__", ""), value.__code__.co_qualname)
            return name, _describe_value(value.__defaults__)
        case type():
            return _qualify_name(value.__module__, value.__qualname__)
    # A callable object, such as a partial or a mock, may wrap anything. C functions and type annotations do not.
    if callable(value) and type(value).__module__ not in ("builtins", "typing", "types"):
        raise _ForeignCodeError
    return _describe_value(type(value))


def _qualify_name(module_name: str, name: str) -> str:
    if module_name.partition(".")[0] not in _KNOWN_PACKAGES:
        raise _ForeignCodeError
    return f"{module_name}.{name}"


@cache
def _hash_sources() -> bytes:
    """Hash MiniGrid's code and the encoder's. An edited checkout keeps its version number."""
    digest = hashlib.sha256()
    for directory in (Path(minigrid.__file__).parent, Path(__file__).parent):
        for file in sorted(directory.rglob("*.py")):
            digest.update(file.read_bytes())
    return digest.digest()
