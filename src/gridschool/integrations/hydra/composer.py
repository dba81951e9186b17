"""Composes a job's config with Hydra, and converts Hydra's errors to `InputError`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.resources import files
from pathlib import Path

import yaml
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from gridschool.config.played_model import AGENT_KEYS, SENSOR_KEY, STAGES_KEY
from gridschool.integrations.hydra.builtin_defaults import explain_unknown_key, fill_missing_keys, find_defaults
from gridschool.integrations.hydra.cached_loader import CachedLoader, get_builtin_loader
from gridschool.integrations.hydra.config_sources import (
    LevelSource,
    PlayedModelSource,
    UserConfigSource,
    strip_yaml_suffix,
)
from gridschool.integrations.hydra.job_values import get_job_values
from gridschool.integrations.hydra.overrides import (
    NAME_KEYS,
    PATH_KEYS,
    expand_choices,
    parse_override,
    quote_names,
    quote_paths,
)
from gridschool.levels.registry import find_gym_id, make_unknown_level_error
from gridschool.storage.migrations.steps import add_missing_keys
from gridschool.utils.builtin_config import CONFIG_MODULE, get_default_option, list_options, read_defaults, read_option
from gridschool.utils.dotted_keys import find_keys_under, flatten_config, get_override_key
from gridschool.utils.errors import InputError, KeyDoesNotApplyError, make_unknown_name_error, require_extra
from gridschool.utils.plugins import add_import_directory

_PLUGIN_GROUPS = ("hydra/launcher", "hydra/sweeper")
# These options need further keys, or are not learners of gridschool.
_OPTIONS_SKIPPED_BY_GLOB = {
    "algorithm": ("imitation", "mlagents", "none", "stock", "tqc_stock", "dqn", "qrdqn"),
    "bonus": ("custom",),
    "experiment": ("babyai_bare",),
    "level": ("custom",),
}
# For each launcher or sweeper option, the extra that it needs and the Hydra plugin that this extra installs.
_PLUGIN_EXTRAS = {
    "slurm": ("slurm", "hydra_submitit_launcher"),
    "submitit_slurm": ("slurm", "hydra_submitit_launcher"),
    "submitit_local": ("slurm", "hydra_submitit_launcher"),
    "optuna": ("optuna", "hydra_optuna_sweeper"),
    "tqc_search": ("optuna", "hydra_optuna_sweeper"),
}


@dataclass(frozen=True)
class ComposedConfig:
    """A composed config, including its `hydra` node.

    Attributes:
        config: The config that Hydra composed.
        find_model_keys: Returns the keys that are `auto` if a model is loaded. It composes again, so it is slow.
        filled_keys: The keys that were `auto`, and were resolved in `config` because an interpolation reads them.
    """

    config: DictConfig
    find_model_keys: Callable[[], list[str]]
    filled_keys: tuple[str, ...] = ()

    @property
    def overrides(self) -> list[str]:
        """The job's overrides without those of Hydra's settings. Interpolations are not resolved."""
        return OmegaConf.to_container(self.config.hydra.overrides.task)  # type: ignore[return-value]

    @property
    def override_keys(self) -> list[str]:
        return [get_override_key(override) for override in self.overrides]

    @property
    def requests_sweep(self) -> bool:
        return self.config.hydra.mode == RunMode.MULTIRUN


class ConfigComposer:
    """Composes configs from the built-in files and the user's. The arguments are Hydra's flags of the same names.

    Args:
        config_dir: A directory that is searched after the built-in configs.
        config_name: The name of the primary config.
        config_path: A directory that is searched before the built-in configs.
    """

    def __init__(
        self, config_dir: str | None = None, config_name: str | None = None, config_path: str | None = None
    ) -> None:
        self._config_name = strip_yaml_suffix(config_name or "config")
        self._leading_uris = [_register_user_directory(config_path)] if config_path else []
        self._trailing_uris = [f"pkg://{CONFIG_MODULE}"]
        self._config_dir_source = None
        if config_dir:
            uri = _register_user_directory(config_dir)
            self._trailing_uris.append(uri)
            self._config_dir_source = UserConfigSource("command-line", uri)
        self._trailing_uris.append(f"{LevelSource.scheme()}://registry")
        # A run's `.hydra` directory has a config without groups and without a `hydra` node.
        self._is_replay = config_path is not None and Path(config_path, "overrides.yaml").expanduser().is_file()

        self.has_user_files = bool(config_dir or config_path)
        self._cached_loader = self._create_loader()
        self.loader = self._cached_loader.hydra_loader
        self.groups = self._cached_loader.groups

    def parse(self, text: str) -> Override:
        """Parse the override `text`, or raise `InputError`."""
        return parse_override(text, self.loader)

    def normalize_override(self, text: str) -> str:
        """Rewrite the override `text` for Hydra: fix the case of options, quote paths and names, and expand globs."""
        key, separator, value = text.partition("=")
        if not separator and not key.startswith("~"):
            raise InputError(f"'{text}' is not a command or an override. Overrides look like key=value.")
        name = key.lstrip("+")
        if name in PATH_KEYS and value not in ("", "null") and value[0] not in "'\"":
            return f"{key}={quote_paths(value, allow_list=not name.startswith('hydra.'))}"
        if name in NAME_KEYS and separator:
            text = f"{key}={quote_names(value)}"
        if name in _PLUGIN_GROUPS and value.casefold() in _PLUGIN_EXTRAS:
            extra, plugin = _PLUGIN_EXTRAS[value.casefold()]
            require_extra(extra, text, "hydra_plugins", f"hydra_plugins.{plugin}")
        if name in self.groups and value.startswith("glob("):
            return self._expand_glob(name, text)
        if name in (*self.groups, *_PLUGIN_GROUPS) and re.fullmatch(r"[\w,.: -]+", value) and value != "null":
            options = ",".join(self._find_option(name, option.strip()) for option in value.split(","))
            # A built-in group is already in the defaults list, where Hydra rejects the customary `+experiment=...`.
            is_builtin_group = (files(CONFIG_MODULE) / name).is_dir()
            return f"{name if is_builtin_group else key}={quote_names(options)}"
        self.parse(text)
        return text

    def find_swept_keys(self, overrides: Sequence[str]) -> list[str]:
        """Return the keys whose last override has several values."""
        last_overrides = {get_override_key(override): override for override in overrides}
        return [key for key, override in last_overrides.items() if self.parse(override).is_sweep_override()]

    def compose(self, overrides: Sequence[str]) -> ComposedConfig:
        """Compose the config of one job from normalized `overrides`, or raise `InputError`."""
        override_keys = [get_override_key(override) for override in overrides]
        replay_overrides = self._build_replay_overrides(override_keys) if self._is_replay else []
        config = self._load_config([*replay_overrides, *overrides])
        self._reject_shadowed_files(config)
        self._remove_unused_experiment_keys(config, override_keys)
        if self.has_user_files:
            self._fill_omitted_keys(config, overrides)
        _maximize_objective(config.hydra.sweeper, override_keys)
        return ComposedConfig(config, partial(self._find_model_keys, list(overrides)))

    def compose_first_job(self, overrides: Sequence[str], is_sweep: bool) -> ComposedConfig:
        """Compose a command's first job. In a sweep, keys that this job lacks are dropped, as another may have them."""
        try:
            return self.compose(overrides)
        except KeyDoesNotApplyError as error:
            remaining = [override for override in overrides if not find_keys_under(error.key, [override])]
            if len(remaining) < len(overrides):
                composed = self.compose_first_job(remaining, is_sweep)
                if is_sweep or composed.requests_sweep:
                    return composed
            raise

    def _load_config(self, overrides: Sequence[str]) -> DictConfig:
        try:
            return self._cached_loader.compose(self._config_name, overrides)
        except InputError:
            raise
        except RecursionError as error:
            raise InputError("The config is nested too deeply, or its files include each other.") from error
        except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
            if match := re.match(r"Could not override '([^']+)'\.\s+To append", str(error)):
                group_overrides = [override for override in overrides if get_override_key(override) in self.groups]
                raise explain_unknown_key(match[1], get_job_values(self._load_config(group_overrides))) from error
            message = str(error).split("Config search path")[0]
            if error.__cause__:
                message += f" {error.__cause__}"
            raise InputError(" ".join(message.split())) from error

    def _build_replay_overrides(self, override_keys: Sequence[str]) -> list[str]:
        """Return the overrides that give a stored config the built-in `hydra` node. Group overrides are rejected."""
        for key in override_keys:
            if key in self.groups:
                raise InputError(
                    f"A run's stored config has values and no groups, so {key}= cannot be chosen. Override single "
                    "keys, or start from the overrides in its overrides.yaml, without --config-path."
                )
        primary_config = read_defaults()
        values = {key: f"'{value}'" for key, value in flatten_config(primary_config["hydra"], "hydra.").items()}
        for entry in primary_config["defaults"]:
            if isinstance(entry, dict):
                values |= {key.removeprefix("override "): value for key, value in entry.items() if "hydra/" in key}
        return [f"{key}={value}" for key, value in values.items() if key not in override_keys]

    def _fill_omitted_keys(self, config: DictConfig, overrides: Sequence[str]) -> None:
        """Give the keys that the user's files omit their defaults, or in a stored config their original meaning."""
        values = get_job_values(config)
        if self._is_replay:
            add_missing_keys(values)
            defaults = values
        else:
            defaults = find_defaults(values)
        deleted_keys = [get_override_key(override) for override in overrides if override.startswith("~")]
        fill_missing_keys(config, defaults, deleted_keys)

    def _reject_shadowed_files(self, config: DictConfig) -> None:
        if self._config_dir_source is None:
            return
        selected_paths = [f"{group}/{option}" for group, option in config.hydra.runtime.choices.items()]
        for path in (*selected_paths, self._config_name):
            user_files = self._config_dir_source.find_files(path)
            if user_files and (files(CONFIG_MODULE) / f"{path}.yaml").is_file():
                raise InputError(
                    f"'{user_files[0]}' has the name of a built-in option, so Hydra would ignore it. Rename it."
                )

    def _remove_unused_experiment_keys(self, config: DictConfig, override_keys: Sequence[str]) -> None:
        """Remove the keys that a built-in experiment sets for an option which the user has replaced."""
        choices = config.hydra.runtime.choices
        if choices.get("experiment") not in list_options("experiment"):
            return
        experiment = read_option("experiment", choices["experiment"])
        for group in experiment.keys() & self.groups & set(override_keys):
            option_values = self._load_config([f"{group}={quote_names(choices[group])}"])[group]
            with open_dict(config):
                for name in experiment[group].keys() - option_values.keys():
                    if f"{group}.{name}" not in override_keys and config[group].get(name) == experiment[group][name]:
                        config[group].pop(name)

    def _create_loader(self, *extra_uris: str) -> CachedLoader:
        uris = (*self._leading_uris, *extra_uris, *self._trailing_uris)
        return CachedLoader(uris) if self.has_user_files else get_builtin_loader(uris)

    @cached_property
    def _played_model_loader(self) -> CachedLoader:
        return self._create_loader(f"{PlayedModelSource.scheme()}://defaults")

    def _find_model_keys(self, overrides: list[str]) -> list[str]:
        """Compose over the defaults of `PlayedModelSource`, and return the keys that are still `auto`."""
        config = self._played_model_loader.compose(self._config_name, overrides)
        values = flatten_config(OmegaConf.to_container(config))
        keys = [key for key, value in values.items() if value == "auto" and key.startswith(("level.", *AGENT_KEYS))]
        if any(value != "auto" for key, value in values.items() if key.startswith("sensor.")):
            keys = [key for key in keys if key != SENSOR_KEY]
        default_stages = read_option("curriculum", get_default_option("curriculum"))["stages"]
        if "level.gym_id" in keys and values.get(STAGES_KEY) == default_stages:
            keys.append(STAGES_KEY)
        return keys

    def _expand_glob(self, group: str, text: str) -> str:
        matches = [choice.partition("=")[2] for choice in expand_choices(self.parse(text))]
        options = [option for option in matches if option not in _OPTIONS_SKIPPED_BY_GLOB.get(group, ())]
        return f"{group}=choice({','.join(options or matches)})"

    def _find_option(self, group: str, name: str) -> str:
        """Return the option of `group` that equals `name` in any letter case, or raise `InputError`."""
        options = self.loader.get_group_options(group)
        matches = [option for option in options if option.casefold() == strip_yaml_suffix(name.casefold())]
        if matches:
            return name if name in matches else matches[0]
        if group != "level":
            raise make_unknown_name_error(group, name, options)
        if find_gym_id(name) is None:
            raise make_unknown_level_error(name, options)
        return name


def _register_user_directory(directory: str) -> str:
    """Make the modules in `directory` importable, and return its URI for Hydra's search path."""
    add_import_directory(directory)
    return f"{UserConfigSource.scheme()}://{Path(directory).expanduser().absolute()}"


def _maximize_objective(sweeper: DictConfig, override_keys: Sequence[str]) -> None:
    """Set the direction of Optuna's sweeper, which minimizes by default. Higher is better for every objective."""
    if "direction" not in sweeper:
        return
    if "hydra.sweeper.direction" in override_keys and sweeper.direction != "maximize":
        raise InputError(
            f"hydra.sweeper.direction={sweeper.direction} is not valid: every eval.objective is maximized."
        )
    sweeper.direction = "maximize"
