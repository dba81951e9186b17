"""Atomic writes, and file operations that raise `InputError`."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gridschool.utils.errors import InputError

# No user file has this suffix, so any path that has it may be deleted.
TEMP_SUFFIX = ".gridschool-unfinished"


def write_atomic(file: Path, content: bytes) -> None:
    """Write `file` so that it has either its old or its new content after a kill, a power loss or a full disk."""
    temp_file = file.with_name(f".{file.name}{TEMP_SUFFIX}")
    temp_file.unlink(missing_ok=True)
    try:
        with temp_file.open("xb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        temp_file.replace(file)
    finally:
        temp_file.unlink(missing_ok=True)


@contextmanager
def create_directory_atomic(directory: Path) -> Iterator[Path]:
    """Yield an empty temporary directory, whose files move to `directory` on success. Other files there are kept."""
    temp_directory = directory.with_name(f".{directory.name}{TEMP_SUFFIX}")
    shutil.rmtree(temp_directory, ignore_errors=True)
    temp_directory.mkdir(parents=True)
    try:
        yield temp_directory
        if directory.is_symlink():
            # The link may point to another run's model, which must not be overwritten.
            directory.unlink()
        if directory.exists():
            for file in temp_directory.iterdir():
                file.replace(directory / file.name)
        else:
            temp_directory.rename(directory)
    finally:
        shutil.rmtree(temp_directory, ignore_errors=True)


def read_bytes(file: Path) -> bytes:
    """Return the content of `file`, or raise `InputError`."""
    try:
        return file.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read '{file}': {error.strerror}.") from error


def make_corrupt_file_error(source: Path, cause: str) -> InputError:
    return InputError(f"'{source}' is corrupt: {cause}.")


def require_writable(file: Path, suffix: str) -> None:
    """Check that the output `file` has `suffix`, and create its parent directory. Call it before the slow work."""
    if file.suffix.casefold() != suffix or file.is_dir():
        raise InputError(f"'{file}' must be the name of a {suffix} file.")
    create_directory(file.parent)


def create_directory(directory: Path) -> None:
    """Create `directory` and its parents if they are missing, or raise `InputError`."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create the directory '{directory}': {error.strerror}.") from error
