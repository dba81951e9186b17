"""Checkpoints: each is a model directory with the state that training needs to resume."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from gridschool.storage.checkpoint_codec import decode_state, encode_state
from gridschool.storage.model_directory import MODEL_FILES
from gridschool.storage.run_directory import RunDirectory
from gridschool.storage.versioned_json import NewerFormatError
from gridschool.utils.errors import InputError
from gridschool.utils.files import create_directory_atomic, read_bytes, write_atomic

log = logging.getLogger(__name__)

STATE_FILE = "state.safetensors.gz"


def save_checkpoint(
    directory: RunDirectory, env_steps: int, write_model: Callable[[Path], None], state: dict[str, Any]
) -> None:
    """Write a checkpoint, and delete all others but the previous one, which is the fallback if this one gets corrupt.

    Args:
        directory: The run.
        env_steps: The steps so far, which name the checkpoint.
        write_model: Writes the model's files into a directory.
        state: All else that training needs to resume.
    """
    checkpoint = directory.checkpoints / f"{env_steps:012d}"
    with create_directory_atomic(checkpoint) as temporary_directory:
        write_model(temporary_directory)
        write_atomic(temporary_directory / STATE_FILE, encode_state(state))
    older_checkpoints = [path for path in directory.list_checkpoints() if path < checkpoint]
    for path in set(directory.list_checkpoints()) - {checkpoint, *older_checkpoints[:1]}:
        _delete_checkpoint(path)


def load_newest_state(directory: RunDirectory) -> dict[str, Any] | None:
    """Return the state of the newest valid checkpoint in `directory`, or `None` if the run has written none."""
    errors = []
    for path in directory.list_checkpoints():
        try:
            state = decode_state(read_bytes(path / STATE_FILE), path / STATE_FILE)
        except NewerFormatError:
            raise
        except InputError as error:
            errors.append(error)
            continue
        for skipped_error in errors:
            log.warning("A checkpoint is skipped. %s", skipped_error)
        return state
    if errors:
        raise InputError(
            f"{errors[0]} The run has no valid checkpoint, and nothing was changed. Start a new run from its model "
            f"with train.init_from, or move '{directory.checkpoints}' away to train it again from the start."
        )
    return None


def _delete_checkpoint(checkpoint: Path) -> None:
    """The user's other files in the directory are preserved, and so is a checkpoint that is only linked here."""
    if not checkpoint.is_symlink():
        for name in (STATE_FILE, *MODEL_FILES):
            (checkpoint / name).unlink(missing_ok=True)
        with suppress(OSError):
            checkpoint.rmdir()
