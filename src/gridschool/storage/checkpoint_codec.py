"""Encodes nested values and arrays as JSON and safetensors inside gzip, whose checksum detects corruption."""

import gzip
import json
import zlib
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch

from gridschool.storage.migrations.steps import get_newest_format
from gridschool.storage.versioned_json import parse_versioned_json
from gridschool.utils.files import make_corrupt_file_error

_JSON_TENSOR = "json"
# Adding 16 selects the gzip container.
_GZIP_WINDOW_BITS = 16 + zlib.MAX_WBITS


def encode_state(values: dict[str, Any]) -> bytes:
    """Return `values` as bytes. They are decoded with arrays for tensors, and lists for tuples."""
    arrays: dict[str, np.ndarray] = {}

    def encode_array(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        array = value.detach().cpu().numpy() if isinstance(value, torch.Tensor) else value
        # Binary observations make up most of a checkpoint, so they are packed eight to a byte.
        is_binary = array.dtype == np.uint8 and array.max(initial=0) <= 1
        name = str(len(arrays))
        arrays[name] = np.packbits(array) if is_binary else array.ravel()
        return {"$array": name, "shape": array.shape, "flags": bool(is_binary)}

    text = json.dumps({"format": get_newest_format("state"), **values}, default=encode_array)
    content = safetensors.numpy.save(arrays | {_JSON_TENSOR: np.frombuffer(text.encode(), np.uint8)})
    # Floats have no repeated strings to search for, so run-length matching is as compact, and twice as fast.
    compressor = zlib.compressobj(1, wbits=_GZIP_WINDOW_BITS, strategy=zlib.Z_RLE)
    return compressor.compress(content) + compressor.flush()


def decode_state(content: bytes, source: Path) -> dict[str, Any]:
    """Decode and migrate the `content` of the file `source`. Raises `InputError` if it is corrupt."""

    def decode_arrays(value: Any) -> Any:
        if isinstance(value, list):
            return [decode_arrays(item) for item in value]
        if not isinstance(value, dict):
            return value
        if "$array" not in value:
            return {key: decode_arrays(item) for key, item in value.items()}
        array = arrays[value["$array"]]
        shape = value["shape"]
        return (np.unpackbits(array)[: prod(shape)] if value["flags"] else array).reshape(shape)

    try:
        arrays = safetensors.numpy.load(gzip.decompress(content))
        text = arrays[_JSON_TENSOR].tobytes()
    except (OSError, EOFError, KeyError, zlib.error, safetensors.SafetensorError) as error:
        raise make_corrupt_file_error(source, "it does not match its checksum") from error
    state = parse_versioned_json(text, source, "state")
    try:
        return decode_arrays(state)
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise make_corrupt_file_error(source, "its arrays do not match its JSON") from error
