"""Upgrades the Optuna study of a search that a previous release started."""

import logging
import shutil
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

from gridschool.utils.files import write_atomic

_SQLITE_PREFIX = "sqlite:///"


def upgrade_study(url: str, study_name: str | None) -> None:
    """Upgrade the schema of the database at `url`, and the direction of its study `study_name`."""
    _upgrade_schema(url)
    _make_study_maximize(url, study_name)


def _upgrade_schema(url: str) -> None:
    """Upgrade a SQLite file that an older Optuna wrote. The original is kept, with its version as a suffix."""
    from optuna.storages import RDBStorage  # noqa: PLC0415 (optional dependency)

    file = Path(url.removeprefix(_SQLITE_PREFIX))
    if not (url.startswith(_SQLITE_PREFIX) and file.is_file()):
        return
    # Upgrade a copy, so that a kill cannot leave the database partially migrated.
    with TemporaryDirectory() as directory:
        copy = Path(shutil.copy(file, Path(directory, "study.db")))
        storage = RDBStorage(f"{_SQLITE_PREFIX}{copy}", skip_compatibility_check=True, skip_table_creation=True)
        try:
            version = storage.get_current_version()
            outdated_versions = storage.get_all_versions()[1:]
            if version not in outdated_versions:
                return
            # If the root logger has no handler, Optuna's migration disables every other logger.
            handler = logging.NullHandler()
            logging.getLogger().addHandler(handler)
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                storage.upgrade()
            logging.getLogger().removeHandler(handler)
        finally:
            storage.engine.dispose()
        write_atomic(file.with_name(f"{file.name}.{version}"), file.read_bytes())
        write_atomic(file, copy.read_bytes())


def _make_study_maximize(url: str, study_name: str | None) -> None:
    """Replace a study that release 0.8.0 created with `direction=minimize` by a maximizing one with the same trials.

    Optuna cannot change a direction. The original is kept as a copy, from which an interrupted call continues.
    """
    import optuna  # noqa: PLC0415 (optional dependency)

    backup_name = f"{study_name}-minimized"
    names = optuna.get_all_study_names(url)
    if study_name in names and optuna.load_study(study_name=study_name, storage=url).direction.name == "MINIMIZE":
        if backup_name in names:
            optuna.delete_study(study_name=backup_name, storage=url)
        optuna.copy_study(from_study_name=study_name, from_storage=url, to_storage=url, to_study_name=backup_name)
        optuna.delete_study(study_name=study_name, storage=url)
    elif backup_name not in names:
        return
    backup = optuna.load_study(study_name=backup_name, storage=url)
    study = optuna.create_study(study_name=study_name, storage=url, direction="maximize", load_if_exists=True)
    study.add_trials(backup.trials[len(study.trials) :])
