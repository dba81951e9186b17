"""The files of a stored model."""

import hashlib
from pathlib import Path

from gridschool.storage.versioned_json import read_versioned_json
from gridschool.utils.files import make_corrupt_file_error, read_bytes

WEIGHTS_FILE = "weights.safetensors"
METADATA_FILE = "model.json"
MODEL_FILES = (WEIGHTS_FILE, METADATA_FILE)


def read_weights(directory: Path) -> bytes:
    """Return the weights file of the model in `directory`. Raises `InputError` if either of its files is corrupt."""
    checksum = read_versioned_json(directory / METADATA_FILE, "model").get("weights_sha256")
    weights = read_bytes(directory / WEIGHTS_FILE)
    if hashlib.sha256(weights).hexdigest() != checksum:
        raise make_corrupt_file_error(directory / WEIGHTS_FILE, "it does not match its checksum")
    return weights
