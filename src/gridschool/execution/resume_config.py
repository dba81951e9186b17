"""What may change when a stored run is resumed, and what the user must trust again."""

import json
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import reduce
from itertools import count
from math import inf
from operator import getitem
from pathlib import Path
from typing import Any

from gridschool.config.derived import HARDWARE_KEYS, find_auto_keys
from gridschool.config.run_config import BUDGET_KEYS, RunConfig
from gridschool.config.run_spec import reset_hardware_keys
from gridschool.storage.run_directory import RunDirectory, RunRequest
from gridschool.utils.dotted_keys import flatten_config
from gridschool.utils.errors import InputError
from gridschool.utils.files import create_directory_atomic
from gridschool.utils.plugins import find_uninstalled_directory, is_sb3_path, require_trusted
from gridschool.utils.schema import schema
from gridschool.utils.validation import make_unknown_key_error, validate_config

_RESUMABLE_KEYS = (
    *BUDGET_KEYS,
    "trust",
    "threads",
    "device",
    "max_batched_runs",
    "profile",
    "wandb.mode",
    "checkpoint.every_steps",
    "eval.episodes",
)
MLAGENTS_RESUME_HINT = "To resume, start mlagents-learn with --resume, and a new run with another seed."


@schema
class _TrustOverride:
    trust: tuple[str, ...]


def format_resume_command(path: Path, *configs: RunConfig) -> str:
    """Return the command that resumes `path`, with the trust and directories that `configs` need."""
    arguments = ["gridschool", "resume", str(path)]
    trusted_paths = list(dict.fromkeys(name for config in configs for name in config.get_trusted_paths()))
    if trusted_paths:
        arguments.append(f"trust=[{','.join(trusted_paths)}]")
    if any(config.wandb.mode == "online" for config in configs):
        arguments.append("wandb.mode=online")
    for directory in dict.fromkeys(filter(None, map(find_uninstalled_directory, trusted_paths))):
        arguments += ["--config-dir", str(directory)]
    return shlex.join(arguments)


def build_resumed_config(request: RunRequest, changes: Mapping[str, Any]) -> RunConfig:
    """Return the config of the stored `request` with `changes`, which are values by dotted key.

    The files may be someone else's, so their `trust` and their `wandb.mode=online` are not inherited.
    """
    _check_algorithm_trust(request, changes)
    stored_config: RunConfig = validate_config(RunConfig, request.settings)
    values: Any = json.loads(json.dumps(asdict(reset_hardware_keys(stored_config, request.derived_keys))))
    values["trust"] = []
    if stored_config.wandb.mode == "online":
        values["wandb"]["mode"] = "offline"
    known_keys = flatten_config(values)
    for key, value in changes.items():
        if key not in known_keys:
            raise _make_fixed_key_error(key) if key in values else make_unknown_key_error(key, values)
        *parents, name = key.split(".")
        reduce(getitem, parents, values)[name] = value
    if changes.get("algorithm.type", known_keys.get("algorithm.type")) != known_keys.get("algorithm.type"):
        raise _make_fixed_key_error("algorithm.type")
    config: RunConfig = validate_config(RunConfig, values)

    old_values = flatten_config(asdict(stored_config))
    new_values = flatten_config(asdict(config))
    for key in changes:
        old_value = old_values[key]
        if key in BUDGET_KEYS and _to_limit(new_values[key]) < _to_limit(old_value):
            raise InputError(f"{key} is {'null' if old_value is None else old_value}, and resume can only raise it.")
        if key not in _RESUMABLE_KEYS and new_values[key] != old_value:
            raise _make_fixed_key_error(key)
    import_paths = config.get_import_paths()
    require_trusted(import_paths, _list_trusted_paths(import_paths, changes), "The run")
    return config


def get_derived_keys(request: RunRequest, config: RunConfig) -> list[str]:
    """Return the derived keys of the stored `request` once it resumes with `config`, which may name a device."""
    keys = [key for key in request.derived_keys if key not in HARDWARE_KEYS]
    return list(dict.fromkeys([*keys, *find_auto_keys(config)]))


def is_budget_extended(request: RunRequest, config: RunConfig, result: Mapping[str, Any]) -> bool:
    """Return whether `config` raises the limit of `request` that stopped the run with this `result`."""
    key = result.get("stopped_by")
    return key in BUDGET_KEYS and flatten_config(asdict(config))[key] != flatten_config(request.settings)[key]


def reopen_run(directory: RunDirectory, config: RunConfig) -> None:
    """Store the new `config` in `directory`. The outputs of a finished run are first copied to `earlier/`."""
    with directory.acquire_lock():
        request = directory.read_request()
        result = directory.read_result()
        if result["status"] == "finished":
            if not is_budget_extended(request, config, result):
                return
            back_up_outputs(directory, int(result["env_steps"]))
            directory.write_result(result | {"status": "interrupted", "levels": {}})
            directory.episodes_file.unlink(missing_ok=True)

        old_values = flatten_config(request.settings)
        new_values = flatten_config(asdict(config))
        changed_keys = [key for key in _RESUMABLE_KEYS if key != "trust" and old_values[key] != new_values[key]]
        first_values = {key: old_values[key] for key in changed_keys} | request.first_values
        derived_keys = get_derived_keys(request, config)
        directory.write_request(
            replace(request, settings=asdict(config), derived_keys=derived_keys, first_values=first_values)
        )


def back_up_outputs(directory: RunDirectory, env_steps: int) -> None:
    """Copy the models, result, metrics and episodes in `directory` to `earlier/`, under the name of `env_steps`."""
    backup = directory.backup_directory / f"{env_steps:012d}"
    suffixes = count(2)
    while backup.exists():
        backup = directory.backup_directory / f"{env_steps:012d}-{next(suffixes)}"
    with create_directory_atomic(backup) as temporary_directory:
        for file in (directory.request_file, directory.result_file, *directory.outputs):
            if file.exists():
                destination = temporary_directory / file.relative_to(directory.path)
                destination.parent.mkdir(exist_ok=True)
                shutil.copy(file, destination, follow_symlinks=False)


def _check_algorithm_trust(request: RunRequest, changes: Mapping[str, Any]) -> None:
    """Validating a config imports `algorithm.type`, so its trust is checked first."""
    path = flatten_config(request.settings).get("algorithm.type")
    if path is not None and not is_sb3_path(str(path)):
        require_trusted([str(path)], _list_trusted_paths([str(path)], changes), "The run")


def _list_trusted_paths(import_paths: Sequence[str], changes: Mapping[str, Any]) -> list[str]:
    """An override that repeats one of the stored `import_paths` trusts it too."""
    trust = validate_config(_TrustOverride, {"trust": changes.get("trust", ())}).trust
    return [*trust, *(value for value in changes.values() if value in import_paths)]


def _to_limit(value: float | None) -> float:
    return inf if value is None else value


def _make_fixed_key_error(key: str) -> InputError:
    return InputError(
        f"{key} cannot change when a run is resumed. These can: {', '.join(_RESUMABLE_KEYS)}. "
        "For other settings, start a new run with train.init_from."
    )
