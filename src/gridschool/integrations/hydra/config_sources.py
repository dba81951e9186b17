"""Hydra config sources for the user's YAML files, for gym ids, and for the defaults of a loaded model."""

import builtins
import json
import re
from contextlib import suppress
from copy import deepcopy
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import yaml
from hydra import initialize_config_search_path
from hydra.core.config_loader import ConfigLoader
from hydra.core.global_hydra import GlobalHydra
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import OmegaConf

from gridschool.config.played_model import BODY_KEYS
from gridschool.integrations.hydra.overrides import NAME_KEYS, PATH_KEYS
from gridschool.levels.registry import find_gym_id
from gridschool.utils.builtin_config import get_default_option, read_defaults, read_option
from gridschool.utils.dotted_keys import flatten_config
from gridschool.utils.errors import InputError, format_exception

_YAML_SUFFIXES = (".yaml", ".yml")
# In the mappings under these keys, a dot is part of the name.
_LITERAL_MAPPING_KEYS = ("params", "options", "loggers", "env_set", "aliases", "additional_parameters")


def create_config_loader(uris: list[str]) -> ConfigLoader:
    """Return a Hydra config loader with the search path `uris`, without changing Hydra's global instance."""
    for source in (UserConfigSource, PlayedModelSource, LevelSource):
        Plugins.instance().register(source)
    # The caller may be a Hydra application itself.
    previous_hydra = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with initialize_config_search_path(uris, job_name="gridschool"):
            return GlobalHydra.instance().config_loader()
    finally:
        GlobalHydra.instance().hydra = previous_hydra


class UserConfigSource(ConfigSource):
    """The user's files. It accepts `.yml`, UTF-16, a byte order mark, text before `# @package`, and dotted keys."""

    @staticmethod
    def scheme() -> str:
        return "gridschool"

    def available(self) -> bool:
        return self.is_group("")

    def is_group(self, config_path: str) -> bool:
        return Path(self.path, config_path).is_dir()

    def is_config(self, config_path: str) -> bool:
        return bool(self.find_files(config_path))

    def find_files(self, config_path: str) -> builtins.list[Path]:
        """Return the existing files for `config_path`, with either suffix."""
        stem = strip_yaml_suffix(config_path)
        candidates = (Path(self.path, stem + suffix) for suffix in _YAML_SUFFIXES)
        return [file for file in candidates if file.is_file()]

    def list(self, config_path: str, results_filter: ObjectType | None) -> builtins.list[str]:
        entries = [entry for entry in Path(self.path, config_path).iterdir() if not entry.name.startswith((".", "__"))]
        names = set()
        if results_filter != ObjectType.CONFIG:
            names |= {entry.name for entry in entries if entry.is_dir()}
        if results_filter != ObjectType.GROUP:
            names |= {entry.stem for entry in entries if entry.suffix in _YAML_SUFFIXES}
        return sorted(names)

    def load_config(self, config_path: str) -> ConfigResult:
        file, *duplicates = self.find_files(config_path)
        if duplicates:
            raise InputError(f"'{file}' and '{duplicates[0]}' are both the config '{config_path}'. Remove one.")
        try:
            content = file.read_bytes()
            # JSON's detection of UTF-8, UTF-16 and UTF-32, with or without a byte order mark, is also YAML's.
            text = content.decode(json.detect_encoding(content))
            values = _expand_dotted_keys(OmegaConf.to_container(OmegaConf.create(text)))
        except UnicodeError as error:
            raise InputError(f"'{file}' is not UTF-8 or UTF-16 text. Save it as UTF-8.") from error
        except RecursionError as error:
            raise InputError(f"Cannot read '{file}': it is nested too deeply.") from error
        except (OSError, ValueError, yaml.YAMLError) as error:
            raise InputError(f"Cannot read '{file}': {format_exception(error)}.") from error
        header = re.search(r"^#\s*@package\s+(\S+)", text, re.MULTILINE)
        package = header[1] if header else None
        if isinstance(values, dict):
            default_package = config_path.rpartition("/")[0].replace("/", ".")
            _restore_name_strings(values, text, package or default_package)
        return ConfigResult(self.provider, self.full_path(), OmegaConf.create(values), {"package": package})


class _GeneratedSource(ConfigSource):
    """A source that builds configs on request. It lists none, so `glob(*)` and `--help` show only files."""

    def available(self) -> bool:
        return True

    def is_group(self, config_path: str) -> bool:
        return False

    def list(self, config_path: str, results_filter: ObjectType | None) -> builtins.list[str]:
        return []


class PlayedModelSource(_GeneratedSource):
    """Replaces the built-in defaults of the level, the sensor, the body and the memory with `auto`."""

    _GROUPS = ("level", "sensor", "memory")

    @staticmethod
    def scheme() -> str:
        return "gridschool-played-model"

    def is_config(self, config_path: str) -> bool:
        auto_options = [f"{group}/auto" for group in self._GROUPS]
        return config_path.removesuffix(".yaml") in ("config", "memory/gru", *auto_options)

    def load_config(self, config_path: str) -> ConfigResult:
        group, _, option = config_path.removesuffix(".yaml").rpartition("/")
        values: dict[str, Any]
        if option == "auto":
            values = dict.fromkeys(read_option(group, get_default_option(group)), "auto")
        elif group:
            values = dict.fromkeys(read_option(group, option), "auto") | {"name": option}
        else:
            values = deepcopy(read_defaults())
            values["behavior"] |= {key.removeprefix("behavior."): "auto" for key in BODY_KEYS}
            for entry in values["defaults"]:
                if isinstance(entry, dict):
                    entry.update(dict.fromkeys(entry.keys() & self._GROUPS, "auto"))
        return ConfigResult(self.provider, self.full_path(), OmegaConf.create(values), {"package": None})


class LevelSource(_GeneratedSource):
    """Makes every gym id, and its short name, an option of the group `level`."""

    @staticmethod
    def scheme() -> str:
        return "gridschool-levels"

    def is_config(self, config_path: str) -> bool:
        return config_path.startswith("level/") and self._find_gym_id(config_path) is not None

    def load_config(self, config_path: str) -> ConfigResult:
        values = read_option("level", "custom") | {"gym_id": self._find_gym_id(config_path)}
        return ConfigResult(self.provider, self.full_path(), OmegaConf.create(values), {"package": None})

    @staticmethod
    def _find_gym_id(config_path: str) -> str | None:
        return find_gym_id(config_path.removeprefix("level/").removesuffix(".yaml"))


def strip_yaml_suffix(name: str) -> str:
    return re.sub(r"\.ya?ml$", "", name)


def _expand_dotted_keys(values: Any) -> Any:
    """Convert each key like `train.n_envs` in one file's `values` to nested mappings, as an override would."""
    if not isinstance(values, dict):
        return values
    expanded: dict[Any, Any] = {}
    for key, value in values.items():
        name, *subkeys = key.split(".") if isinstance(key, str) else [key]
        if subkeys:
            value = {".".join(subkeys): value}
        if name not in _LITERAL_MAPPING_KEYS:
            value = _expand_dotted_keys(value)
        _insert_unique(expanded, name, value, key)
    return expanded


def _insert_unique(mapping: dict[Any, Any], name: Any, value: Any, source_key: str) -> None:
    """Insert `value` under `name`, or raise `ValueError`, which names `source_key`, if a leaf already has a value."""
    if name not in mapping:
        mapping[name] = value
    elif isinstance(mapping[name], dict) and isinstance(value, dict):
        for child_name, child_value in value.items():
            _insert_unique(mapping[name], child_name, child_value, source_key)
    else:
        raise ValueError(f"it gives '{source_key}' twice")


def _restore_name_strings(values: dict[str, Any], text: str, package: str) -> None:
    """Replace each name or path that YAML parsed as a number or a boolean, such as 1.10, with its source `text`."""
    prefix = package.removeprefix("_global_").strip(".")
    for key, value in flatten_config(values).items():
        full_key = f"{prefix}.{key}".lstrip(".")
        if full_key in (*NAME_KEYS, *PATH_KEYS) and isinstance(value, int | float | list):
            *parents, name = key.split(".")
            # BaseLoader parses every scalar as a string. It ignores YAML's merge key, so `key` may be missing.
            with suppress(KeyError):
                strings = flatten_config(_expand_dotted_keys(yaml.load(text, yaml.BaseLoader)))
                reduce(getitem, parents, values)[name] = strings[key]
