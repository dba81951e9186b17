"""Validates primitive values against a schema, and turns pydantic's errors into messages that name the key."""

from collections.abc import Callable
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from gridschool.utils.dotted_keys import flatten_config
from gridschool.utils.errors import InputError, KeyDoesNotApplyError, suggest_name

_NAMED_GROUPS = ("algorithm", "sensor", "memory", "bonus")

# Building an adapter takes up to a tenth of a second.
get_type_adapter: Callable[[Any], TypeAdapter] = cache(TypeAdapter)


class UnknownKeyError(KeyDoesNotApplyError):
    """The schema has no field for `key`."""


def validate_config(schema: Any, values: Any) -> Any:
    """Build an instance of `schema`, which is any type that pydantic supports, from `values`.

    Raises:
        InputError: `values` is invalid. The message describes the first error.
    """
    try:
        return get_type_adapter(schema).validate_python(values)
    except ValidationError as error:
        raise _convert_validation_error(error, values) from error


def get_selected_option(group: str, values: Any) -> str | None:
    """Return the name of the option of `group` in the nested config `values`, if its keys depend on the option."""
    return values.get(group, {}).get("name") if group in _NAMED_GROUPS else None


def make_unknown_key_error(key: str, values: Any, hint: str | None = None) -> UnknownKeyError:
    """Return the error for a dotted `key` that the nested config `values` should not have.

    Args:
        key: The unknown key.
        values: The config, whose other keys are the candidates for a suggestion.
        hint: A sentence that replaces the suggestion of a similar key.
    """
    known_keys = [known for known in flatten_config(values) if not f"{known}.".startswith(f"{key}.")]
    group, _, name = key.rpartition(".")
    if f"{group}.options.{name}" in known_keys:
        suffix = f" Did you mean '{group}.options.{name}'?"
    elif hint:
        suffix = f" {hint}"
    else:
        same_name_keys = [known for known in known_keys if known.rpartition(".")[2] == name]
        suffix = suggest_name(key, same_name_keys or [*known_keys, *(values.keys() - {key})])
    option = get_selected_option(group, values)
    context = f" for {group}={option}" if option else ""
    return UnknownKeyError(key, f"Unknown key '{key}'{context}.{suffix}")


def _convert_validation_error(error: ValidationError, values: Any) -> InputError:
    details = error.errors()[0]
    # pydantic's location also contains the tags of union members, which are not config keys.
    path = []
    node = values
    for component in details["loc"]:
        if isinstance(node, dict) and component in node:
            path.append(str(component))
            node = node[component]
    key = ".".join(path)
    if key == "experiment":
        return InputError("An experiment's file must begin with the line '# @package _global_'.")
    if details["type"] == "unexpected_keyword_argument":
        return make_unknown_key_error(key, values)
    if details["type"] == "missing":
        missing_key = ".".join([*path, str(details["loc"][-1])])
        return InputError(f"{missing_key} needs a value. Add the key. To disable an optional key, set it to null.")
    reason = details["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if isinstance(node, dict):
        return InputError(f"{key}: {reason}.")
    hint = ""
    if details["type"] == "literal_error":
        hint = suggest_name(str(node), details["ctx"]["expected"].split("'")[1::2])
    return InputError(f"{key}={'null' if node is None else node} is not valid: {reason}.{hint}")
