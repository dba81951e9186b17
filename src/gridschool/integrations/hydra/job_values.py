"""Reads a composed config without resolving it."""

from typing import Any

from omegaconf import DictConfig, OmegaConf


def get_job_values(config: DictConfig) -> dict[str, Any]:
    """Return the unresolved values of `config` without its `hydra` node."""
    values: Any = OmegaConf.to_container(config)
    del values["hydra"]
    return values
