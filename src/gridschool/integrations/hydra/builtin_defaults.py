"""The built-in options as Hydra composes them, for the keys that a user's config omits or misplaces."""

from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

from omegaconf import DictConfig, OmegaConf, open_dict

from gridschool.integrations.hydra.cached_loader import get_builtin_loader
from gridschool.integrations.hydra.job_values import get_job_values
from gridschool.utils.builtin_config import CONFIG_MODULE, list_options
from gridschool.utils.validation import UnknownKeyError, get_selected_option, make_unknown_key_error

# In these groups, `name` identifies the built-in option, unless a `type` names a class.
_NAMED_GROUPS = ("algorithm", "sensor", "memory", "bonus", "world")


def find_defaults(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the nested defaults for the config `values`: those of the built-in options that it names.

    A level has the defaults of `level=custom`. A section that names a custom class has none.
    """
    overrides = ["level=custom"] if "level" in values else []
    custom_groups = []
    for group in _NAMED_GROUPS:
        if group not in values:
            continue
        section = values[group] if isinstance(values[group], dict) else {}
        name = str(section.get("name")).casefold()
        if "type" not in section and name in list_options(group):
            overrides.append(f"{group}={name}")
        else:
            custom_groups.append(group)
    defaults = _compose_builtin_config("config", *overrides)
    return {key: value for key, value in defaults.items() if key not in custom_groups}


def fill_missing_keys(config: DictConfig, defaults: Mapping[str, Any], deleted_keys: Collection[str]) -> None:
    """Add to `config`, in place, each section or key of a section that it lacks and that `defaults` has.

    Args:
        config: A composed config.
        defaults: The nested default values.
        deleted_keys: The dotted keys that a `~key` override removed, which stay missing.
    """
    values: Any = OmegaConf.to_container(config)
    with open_dict(config):
        for key, default in defaults.items():
            if key not in values:
                if key not in deleted_keys:
                    config[key] = default
            elif isinstance(default, dict) and isinstance(values[key], dict):
                for name, value in default.items():
                    if name not in values[key] and f"{key}.{name}" not in deleted_keys:
                        config[key][name] = value


def explain_unknown_key(key: str, values: Any) -> UnknownKeyError:
    """Return the error for the unknown `key` of the config `values`, naming the built-in options that have it."""
    group, _, name = key.rpartition(".")
    selected_option = get_selected_option(group, values)
    if not selected_option:
        return make_unknown_key_error(key, values)
    options = [option for option in list_options(group) if name in _compose_builtin_config(f"{group}/{option}")[group]]
    hint = None
    if options and selected_option == "mlagents":
        hint = "The learner's hyperparameters belong in the trainer's own config."
    elif options:
        hint = f"It needs {' or '.join(f'{group}={option}' for option in options)}."
    return make_unknown_key_error(key, values, hint)


@cache
def _compose_builtin_config(config_name: str, *overrides: str) -> dict[str, Any]:
    """Return the nested values of a built-in config, with its interpolations unresolved. Do not mutate them."""
    config = get_builtin_loader((f"pkg://{CONFIG_MODULE}",)).compose_with_hydra(config_name, overrides)
    return get_job_values(config)
