"""Resolves the interpolations of a composed config, and converts between `DictConfig` and `RunConfig`."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from gridschool.config.run_config import RunConfig
from gridschool.integrations.hydra.builtin_defaults import explain_unknown_key
from gridschool.integrations.hydra.job_values import get_job_values
from gridschool.utils.dotted_keys import flatten_config
from gridschool.utils.errors import InputError
from gridschool.utils.validation import UnknownKeyError, validate_config

_TOP_LEVEL_KEYS = {field.name for field in fields(RunConfig)}


@contextmanager
def set_hydra_config(config: DictConfig) -> Iterator[None]:
    """Make `config` Hydra's current config inside the block, so that `${hydra:...}` resolves before the job starts."""
    previous_config = HydraConfig.instance().cfg
    HydraConfig.instance().set_config(config)
    try:
        yield
    finally:
        HydraConfig.instance().cfg = previous_config
        OmegaConf.set_readonly(config.hydra, False)


def get_job_config(config: DictConfig) -> DictConfig:
    """Return a copy of `config` without its `hydra` node."""
    return OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])


def find_references(config: DictConfig) -> set[str]:
    """Return the dotted keys that the interpolations of `config` read."""
    return set(re.findall(r"\$\{(?:[\w.]+:)?([\w.]+)", repr(OmegaConf.to_container(config))))


def escape_interpolations(value: Any) -> Any:
    """Escape every `${` in the nested `value`, so that omegaconf reads it as text."""
    if isinstance(value, dict):
        return {key: escape_interpolations(item) for key, item in value.items()}
    if isinstance(value, list):
        return [escape_interpolations(item) for item in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def to_dict_config(run_config: RunConfig) -> DictConfig:
    """Return a config that composes to `run_config` again."""
    return OmegaConf.create(escape_interpolations(json.loads(json.dumps(asdict(run_config)))))


def to_run_config(config: DictConfig) -> RunConfig:
    """Resolve and validate the composed `config`, or raise `InputError`."""
    unresolved_values = flatten_config(get_job_values(config))
    missing_keys = sorted(key for key, value in unresolved_values.items() if value == "???")
    if missing_keys:
        raise InputError(f"{missing_keys[0]} needs a value: add {missing_keys[0]}=...")
    try:
        with set_hydra_config(config):
            values: Any = OmegaConf.to_container(get_job_config(config), resolve=True, throw_on_missing=True)
    except MissingMandatoryValue as error:
        raise InputError(f"{error.full_key} needs a value.") from error
    except OmegaConfBaseException as error:
        raise InputError(f"{error.full_key}: {str(error).splitlines()[0]}") from error
    # The user may define further top-level keys as variables for interpolations.
    variables = {key.partition(".")[0] for key in find_references(config)} - _TOP_LEVEL_KEYS
    values = {key: value for key, value in values.items() if key not in variables}
    try:
        return validate_config(RunConfig, values)
    except UnknownKeyError as error:
        raise explain_unknown_key(error.key, values) from error


def resolve_directory(config: DictConfig, key: str) -> Path:
    """Return the path at the dotted `key` of `config`, or raise `InputError` if it cannot be resolved yet."""
    try:
        with set_hydra_config(config):
            return Path(str(OmegaConf.select(config, key, throw_on_missing=True))).expanduser()
    except OmegaConfBaseException as error:
        raise InputError(f"{key} must be known before the run starts: {str(error).splitlines()[0]}") from error
