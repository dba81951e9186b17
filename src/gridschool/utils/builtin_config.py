"""Reads single files of the built-in YAML, for code that runs without Hydra. Only Hydra follows defaults lists."""

from functools import cache
from importlib.resources import files
from typing import Any

import yaml

from gridschool.utils.errors import make_unknown_name_error

CONFIG_MODULE = "gridschool.conf"


def list_options(group: str) -> list[str]:
    """Return the sorted names of the built-in options of the config `group`."""
    filenames = (path.name for path in (files(CONFIG_MODULE) / group).iterdir())
    return sorted(name.removesuffix(".yaml") for name in filenames if name.endswith(".yaml"))


@cache
def read_defaults() -> dict[str, Any]:
    """Return the content of the primary config file. It is cached, so do not mutate it."""
    return _read_yaml("config")


def get_default_option(group: str) -> str:
    """Return the option of `group` in the defaults list of the primary config."""
    return next(entry[group] for entry in read_defaults()["defaults"] if isinstance(entry, dict) and group in entry)


def read_option(group: str, name: str) -> dict[str, Any]:
    """Return the values in the file of one built-in option, without those that its defaults list would add.

    Args:
        group: The config group.
        name: The option's name, in any letter case.
    """
    options = list_options(group)
    for option in options:
        if option.casefold() == name.casefold():
            values = _read_yaml(f"{group}/{option}")
            values.pop("defaults", None)
            return values
    raise make_unknown_name_error(group, name, options)


def _read_yaml(config_path: str) -> dict[str, Any]:
    return yaml.safe_load((files(CONFIG_MODULE) / f"{config_path}.yaml").read_text("utf-8"))
