"""JSON files that state their format version, and are migrated when they are read."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gridschool.storage.migrations.steps import Kind, get_newest_format, upgrade
from gridschool.utils.errors import InputError
from gridschool.utils.files import make_corrupt_file_error, read_bytes, write_atomic


class NewerFormatError(InputError):
    """A file is from a later release. Unlike a corrupt checkpoint, it must not be skipped."""


def write_versioned_json(file: Path, kind: Kind, content: Mapping[str, Any]) -> None:
    """Write `content` to `file` atomically, as JSON in the newest format of this `kind`."""
    write_atomic(file, (json.dumps({"format": get_newest_format(kind), **content}, indent=2) + "\n").encode())


def parse_versioned_json(text: str | bytes, source: Path, kind: Kind) -> dict[str, Any]:
    """Parse the `text` of the file `source`, and migrate it to the newest format of its `kind`."""
    try:
        stored = json.loads(text)
        newest = get_newest_format(kind)
        if stored["format"] <= newest:
            return upgrade(kind, stored)
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise make_corrupt_file_error(source, "it is not the JSON that gridschool writes") from error
    raise NewerFormatError(f"'{source}' has format {stored['format']}, newer than {newest}. Upgrade gridschool.")


def read_versioned_json(file: Path, kind: Kind) -> dict[str, Any]:
    return parse_versioned_json(read_bytes(file), file, kind)
