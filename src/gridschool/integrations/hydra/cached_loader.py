"""Composes configs with Hydra once for each selection of options, because a composition takes a tenth of a second."""

from collections.abc import Sequence
from copy import deepcopy
from functools import cache, lru_cache
from pathlib import Path

from hydra.core.override_parser.types import Override, OverrideType
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from gridschool.integrations.hydra.config_sources import create_config_loader
from gridschool.integrations.hydra.overrides import parse_override

_MAX_CACHED_SELECTIONS = 64
_DIRECTORY_KEYS = ("hydra.run.dir", "hydra.sweep.dir")


class CachedLoader:
    """Hydra's config loader for the search path `uris`. The files must not change while it is in use."""

    def __init__(self, uris: Sequence[str]) -> None:
        self.hydra_loader = create_config_loader(list(uris))
        self._directories = set(self.hydra_loader.list_groups(""))
        # The top-level config groups whose options a user can select.
        self.groups = sorted(filter(self.hydra_loader.get_group_options, self._directories - {"hydra", "shared"}))
        self._get_composition = lru_cache(_MAX_CACHED_SELECTIONS)(self.compose_with_hydra)

    def compose(self, config_name: str, overrides: Sequence[str]) -> DictConfig:
        """Return what `compose_with_hydra` does, from a cached composition if the overrides allow it."""
        parsed_overrides = [parse_override(text, self.hydra_loader) for text in overrides]
        config = self._update_cached_config(config_name, parsed_overrides)
        return self.compose_with_hydra(config_name, tuple(overrides)) if config is None else config

    def compose_with_hydra(self, config_name: str, overrides: tuple[str, ...]) -> DictConfig:
        """Compose the primary config `config_name` with `overrides`. Hydra's exceptions propagate."""
        return self.hydra_loader.load_configuration(config_name, list(overrides), RunMode.RUN, from_shell=False)

    def _update_cached_config(self, config_name: str, overrides: Sequence[Override]) -> DictConfig | None:
        """Assign the overrides' values in a copy of a cached config. Return `None` if Hydra must apply one of them."""
        if not all(map(_is_plain_assignment, overrides)):
            return None
        selections = [override for override in overrides if self._needs_composition(override.key_or_group)]
        try:
            config = deepcopy(self._get_composition(config_name, tuple(override.input_line for override in selections)))
            for override in overrides:
                if not self._needs_composition(override.key_or_group):
                    OmegaConf.update(config, override.key_or_group, override.value(), merge=True)
        except HydraException, OmegaConfBaseException:
            return None
        hydra = config.hydra
        # The first two change the meaning of a key, and the last reads the environment.
        if hydra.aliases or hydra.searchpath or hydra.job.env_copy:
            return None
        hydra.overrides.hydra = [override.input_line for override in overrides if override.is_hydra_override()]
        hydra.overrides.task = [override.input_line for override in overrides if not override.is_hydra_override()]
        hydra.runtime.cwd = str(Path.cwd())
        return config

    def _needs_composition(self, key: str) -> bool:
        if key.startswith("hydra"):
            return key not in _DIRECTORY_KEYS
        return "/" in key or key in self._directories


def _is_plain_assignment(override: Override) -> bool:
    """Return whether `override` is `key=value` with one value, which is not a mapping."""
    is_assignment = override.type == OverrideType.CHANGE and override.package is None
    return is_assignment and not override.is_sweep_override() and not isinstance(override.value(), dict)


@cache
def get_builtin_loader(uris: tuple[str, ...]) -> CachedLoader:
    """Return this process's loader for the search path `uris`, which must have no user directory."""
    return CachedLoader(uris)
