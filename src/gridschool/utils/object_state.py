"""Serializes and restores the attributes of a user's object, without pickle."""

import random
from collections import deque
from contextlib import suppress
from typing import Any, TypeIs

import numpy as np
import torch

_SEQUENCE_TYPES = {cls.__name__: cls for cls in (list, tuple, set, frozenset, deque)}
_CLASS_DEFAULT_TYPES = (bool, int, float, str, bytes, dict, np.ndarray, torch.Tensor, *_SEQUENCE_TYPES.values())


def serialize_attributes(instance: Any) -> dict[str, Any]:
    """Return the serializable attributes of `instance`, in the form that a checkpoint stores. Others are skipped.

    Serializable are numbers, strings, arrays, tensors and containers of those, random generators, and objects with
    torch's `state_dict`, such as a network or an optimizer.
    """
    attributes = {}
    for name, value in vars(instance).items():
        with suppress(TypeError, RecursionError):
            attributes[name] = _encode_value(value)
    return attributes


def restore_attributes(instance: Any, stored: dict[str, Any]) -> None:
    """Restore the output of `serialize_attributes`. Only serializable attributes are replaced, never methods."""
    replaceable = serialize_attributes(instance)
    for name, value in stored.items():
        current = getattr(instance, name, None)
        if isinstance(current, np.random.Generator):
            current.bit_generator.state = value
        elif isinstance(current, random.Random):
            current.setstate(_decode_value(value["$random"]))
        elif isinstance(current, torch.Generator):
            current.set_state(_decode_value(value["$generator"]))
        elif isinstance(value, dict) and "$state" in value:
            if not _has_state_dict(current):
                raise ValueError(f"{type(instance).__name__}.{name} must be built before training, to be restored")
            current.load_state_dict(_decode_value(value["$state"]))
        elif name not in vars(instance) and type(getattr(type(instance), name, None)) in _CLASS_DEFAULT_TYPES:
            # The saved instance shadowed a class attribute, such as `count = 0` in the class body.
            with suppress(TypeError):
                setattr(instance, name, _decode_value(value))
        elif current is None or name in replaceable:
            with suppress(TypeError):
                setattr(instance, name, _copy_into(current, _decode_value(value)))


def _has_state_dict(value: Any) -> TypeIs[torch.nn.Module]:
    return hasattr(type(value), "state_dict") and hasattr(type(value), "load_state_dict")


def _copy_into(current: Any, value: Any) -> Any:
    """Copy `value` into `current` and return it, or return `value` if the two are incompatible.

    Updating in place keeps the type of a `Counter`, and keeps a shared array shared.
    """
    if isinstance(current, np.ndarray) and current.shape == np.shape(value):
        if current.dtype != np.asarray(value).dtype:
            return value
        current[...] = value
    elif isinstance(current, torch.Tensor) and isinstance(value, torch.Tensor) and current.shape == value.shape:
        current.detach().copy_(value)
    elif isinstance(current, dict) and isinstance(value, dict):
        current.clear()
        current.update(value)
    elif isinstance(current, list | deque) and isinstance(value, list | deque):
        current.clear()
        current.extend(value)
    else:
        return value
    return current


def _encode_value(value: Any, is_nested: bool = False) -> Any:
    if not is_nested:
        if isinstance(value, np.random.Generator):
            return value.bit_generator.state
        if isinstance(value, random.Random):
            return {"$random": _encode_value(value.getstate())}
        if isinstance(value, torch.Generator):
            return {"$generator": _encode_value(value.get_state())}
        if _has_state_dict(value):
            return {"$state": _encode_value(value.state_dict())}
    if isinstance(value, torch.Tensor):
        return {"$tensor": value.detach().cpu().numpy()}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        # A container may have thousands of scalars, which are cheaper as JSON than as one array each.
        return value.item() if is_nested and isinstance(value, np.generic) else np.asarray(value)
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) is bytes:
        return {"$bytes": value.hex()}
    if isinstance(value, dict):
        pairs = [[_encode_value(item, is_nested=True) for item in pair] for pair in value.items()]
        return {"$dict": pairs}
    if type(value) in _SEQUENCE_TYPES.values():
        items = [_encode_value(item, is_nested=True) for item in value]
        return {"$sequence": type(value).__name__, "items": items}
    raise TypeError(f"{type(value).__name__} is not serializable")


def _decode_value(value: Any) -> Any:
    match value:
        case np.ndarray():
            return value[()]
        case {"$tensor": array}:
            return torch.tensor(array)
        case {"$bytes": text}:
            return bytes.fromhex(text)
        case {"$dict": pairs}:
            return {_decode_value(key): _decode_value(item) for key, item in pairs}
        case {"$sequence": type_name, "items": items}:
            return _SEQUENCE_TYPES[type_name](map(_decode_value, items))
        case dict():
            raise TypeError("the state of a generator can only be restored into an existing generator")
    return value
