"""User-defined classes, named by import path.

Importing a module executes it, so a path from a stored file is imported only if the user trusts it.
"""

import re
import sys
from collections.abc import Callable, Collection, Iterable
from dataclasses import field
from inspect import signature
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any

from pydantic import BeforeValidator, Discriminator, JsonValue

from gridschool.utils.errors import InputError
from gridschool.utils.schema import schema


def get_class_path(cls: type | str) -> str:
    """Return the import path of `cls`. A string is returned unchanged."""
    return cls if isinstance(cls, str) else f"{cls.__module__}.{cls.__qualname__}"


def get_class_name(path: str) -> str:
    """Return the last component of the import `path`."""
    return re.split("[.:]", path)[-1]


def _convert_class_to_path(value: Any) -> Any:
    return get_class_path(value) if isinstance(value, type) else value


ClassPath = Annotated[str, BeforeValidator(_convert_class_to_path)]


@schema
class PluginSpec:
    """The import path of a class, and the keyword arguments of its constructor."""

    type: ClassPath
    options: dict[str, JsonValue] = field(default_factory=dict)

    def build(self, base: Any, *arguments: Any) -> Any:
        """Instantiate the class, which must be a subclass of `base`, with `arguments` followed by the options."""
        cls = import_class(self.type, base)
        try:
            signature(cls).bind(*arguments, **self.options)
        except TypeError as error:
            raise InputError(f"{self.type} cannot be built with the options {self.options}: {error}.") from error
        return cls(*arguments, **self.options)


def _wrap_class_in_dict(value: Any) -> Any:
    return {"type": value} if isinstance(value, str | type) else value


def _wrap_class_in_list(value: Any) -> Any:
    return [value] if isinstance(value, str | type) else value


# A plugin without options may be written as its class, and a single such plugin needs no list.
PluginSpecs = Annotated[
    tuple[Annotated[PluginSpec, BeforeValidator(_wrap_class_in_dict)], ...],
    BeforeValidator(_wrap_class_in_list),
]


def make_option_discriminator(get_plugin_tag: Callable[[dict[str, Any]], str]) -> Discriminator:
    """Return the discriminator for the union of a config group's options.

    Args:
        get_plugin_tag: Returns the tag of an option that has a `type`. The tag of a built-in option is its `name`.
    """

    def get_tag(config: Any) -> Any:
        values = config if isinstance(config, dict) else getattr(config, "__dict__", {})
        return get_plugin_tag(values) if "type" in values else values.get("name")

    return Discriminator(
        get_tag,
        custom_error_type="option",
        custom_error_message="it needs the name of a built-in option, or for an algorithm, sensor or bonus "
        "a `type` with the import path of a custom class",
    )


OPTION_DISCRIMINATOR = make_option_discriminator(lambda _: "custom")


def add_import_directory(directory: str | Path) -> None:
    """Append `directory` to `sys.path`, or raise `InputError` if it does not exist."""
    path = Path(directory).expanduser().absolute()
    if not path.is_dir():
        raise InputError(f"The config directory '{directory}' does not exist.")
    if str(path) not in sys.path:
        sys.path.append(str(path))


def import_class(path: str, base: type) -> Any:
    """Import the class at the dotted `path`. Raises `InputError` unless it is a subclass of `base`."""
    cls = _import_object(path)
    if not (isinstance(cls, type) and issubclass(cls, base)):
        raise InputError(f"'{path}' must be a subclass of {base.__name__}.")
    return cls


def import_trusted(trust: Iterable[str]) -> None:
    """Import every path in `trust`, which registers the levels that those modules define."""
    for path in trust:
        _import_object(path)


def _import_object(path: str) -> Any:
    try:
        return resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"'{path}' cannot be imported: {error}.") from error


def find_uninstalled_directory(path: str) -> Path | None:
    """Return the directory from which `path` was imported, or `None` if it is installed or has not been imported."""
    top_level_module = sys.modules.get(re.split("[.:]", path)[0])
    filename = getattr(top_level_module, "__file__", None)
    if filename is None or Path(filename).is_relative_to(sys.prefix):
        return None
    file = Path(filename).absolute()
    return file.parent.parent if file.stem == "__init__" else file.parent


def is_trusted(path: str, trust: Collection[str]) -> bool:
    """Return whether `trust` names the import `path`, or a module that contains it."""
    return any(f"{path.replace(':', '.')}.".startswith(f"{entry.replace(':', '.')}.") for entry in trust)


def is_sb3_path(path: str) -> bool:
    """Return whether `path` is in stable-baselines3 or sb3-contrib, whose algorithms and policies need no trust."""
    return is_trusted(path, ("stable_baselines3", "sb3_contrib"))


def require_trusted(paths: Iterable[str], trust: Collection[str], owner: str) -> None:
    """Raise `InputError` unless `trust` covers all import `paths`. `owner` is the subject of the message."""
    untrusted = [path for path in paths if not is_trusted(path, trust)]
    if untrusted:
        raise InputError(
            f"{owner} needs code that is not part of gridschool: {', '.join(map(repr, untrusted))}. If you trust it, "
            "name it yourself, or its module: trust=[NAME] as an override or in Python, --trust NAME to play or "
            "export. Unless it is installed, also give its directory with --config-dir."
        )
