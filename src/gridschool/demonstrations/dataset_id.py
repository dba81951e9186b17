"""Derives a dataset's Minari id from its path.

Below its dataset root, Minari treats each directory with a `data` entry as a dataset, and the relative path as its id.
One path that is not a valid id makes `minari.list_local_datasets` raise for the entire root.
"""

import os
import re
from pathlib import Path, PurePosixPath

from gridschool.demonstrations.dataset import DATA_DIRECTORY
from gridschool.utils.errors import InputError


def derive_dataset_id(directory: Path, stored_id: str = "") -> str:
    """Return a valid Minari id for a dataset.

    Args:
        directory: The dataset's directory.
        stored_id: The id in the dataset's metadata, if it has one.
    """
    if relative_paths := _find_paths_below_root(directory):
        return _sanitize_id(relative_paths[0])
    name = _sanitize_name(directory.resolve().name)
    # The stored namespace may be correct for a root that is not configured in this shell.
    return stored_id if stored_id.endswith(f"/{name}") else name


def require_listable_path(directory: Path) -> None:
    """Raise `InputError` if a new dataset in `directory` would make `minari.list_local_datasets` raise."""
    for relative_path in _find_paths_below_root(directory):
        dataset_id = _sanitize_id(relative_path)
        if dataset_id != str(relative_path):
            root = _get_dataset_root()
            raise InputError(
                f"'{directory}' is in Minari's dataset root '{root}', where a path that is not a valid dataset id "
                f"stops Minari from listing any dataset. Use --out {root / dataset_id}"
            )


def _get_dataset_root() -> Path:
    # Minari's own getter creates the directory, which recording elsewhere must not do.
    return Path(os.environ.get("MINARI_DATASETS_PATH", os.path.expanduser("~/.minari/datasets")))  # noqa: PTH111


def _find_paths_below_root(directory: Path) -> list[PurePosixPath]:
    """Return the literal and the resolved path of `directory` relative to the root. Minari follows symbolic links."""
    relative_paths = []
    for normalize in (os.path.abspath, os.path.realpath):
        path = Path(normalize(directory))
        root = Path(normalize(_get_dataset_root()))
        if path.is_relative_to(root):
            relative_paths.append(PurePosixPath(*path.relative_to(root).parts))
    # Minari skips hidden directories.
    return [path for path in relative_paths if not any(component.startswith(".") for component in path.parts)]


def _sanitize_id(relative_path: PurePosixPath) -> str:
    # A component named `data` would make its parent a dataset.
    components = [f"{name}_" if name == DATA_DIRECTORY else name for name in relative_path.parent.parts]
    namespace = "/".join(map(_replace_invalid_characters, components))
    name = _sanitize_name(relative_path.name)
    # Minari requires two characters in a namespace.
    return f"{namespace.ljust(2, '_')}/{name}" if namespace else name


def _sanitize_name(name: str) -> str:
    name = _replace_invalid_characters(name) or "dataset"
    return name if re.fullmatch(r".+-v\d+", name) else f"{name}-v0"


def _replace_invalid_characters(name: str) -> str:
    return re.sub(r"[^-\w]", "_", name)
