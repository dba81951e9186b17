"""Validates the jobs of a sweep, and names their directories."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf, open_dict

from gridschool.integrations.hydra.composer import ComposedConfig, ConfigComposer
from gridschool.integrations.hydra.interpolation import resolve_directory
from gridschool.integrations.hydra.jobs import ValidatedJob, check_job, fill_referenced_keys, set_output_directory
from gridschool.integrations.hydra.overrides import parse_override
from gridschool.integrations.hydra.worker import has_local_launcher
from gridschool.storage.naming import Job
from gridschool.utils.dotted_keys import find_keys_under, get_override_key
from gridschool.utils.errors import InputError, KeyDoesNotApplyError


@dataclass(frozen=True)
class SweepJob:
    """A validated job of a sweep.

    Attributes:
        validated: The job's config and spec.
        directory_name: The path of its run directory, relative to the sweep directory.
        swept_values: Its value of each swept key.
        dropped_keys: The override keys that do not apply to this job, each with the error that it raised.
    """

    validated: ValidatedJob
    directory_name: str
    swept_values: dict[str, Any]
    dropped_keys: dict[str, InputError]


@dataclass(frozen=True)
class SweepValidator:
    """Validates the jobs of one sweep.

    Attributes:
        composer: Composes each job.
        master_config: The config of the first job.
        sweep_path: The sweep directory.
        swept_keys: The keys that the sweep varies.
        job_count: An upper bound of the number of jobs, which sets the zero padding of directory names.
    """

    composer: ConfigComposer
    master_config: DictConfig
    sweep_path: Path
    swept_keys: list[str]
    job_count: int

    def validate_job(self, overrides: Sequence[str], index: int) -> SweepJob:
        """Validate the job at `index`, without the `overrides` that do not apply to it, or raise `InputError`."""
        is_local = has_local_launcher(self.master_config.hydra)
        dropped_keys: dict[str, InputError] = {}
        while True:
            remaining = [override for override in overrides if get_override_key(override) not in dropped_keys]
            try:
                composed = fill_referenced_keys(self._compose_job(remaining, index), is_local)
                name = self._resolve_directory_name(composed, remaining, index)
                set_output_directory(composed, self.sweep_path / name)
                return SweepJob(check_job(composed, is_local), name, self.get_swept_values(remaining), dropped_keys)
            except KeyDoesNotApplyError as error:
                keys = find_keys_under(error.key, remaining)
                if not keys:
                    raise
                dropped_keys |= dict.fromkeys(keys, error)

    def get_swept_values(self, overrides: Sequence[str]) -> dict[str, Any]:
        """Return the value that one job's `overrides` give to each swept key."""
        by_key = {get_override_key(override): override for override in overrides}
        return {key: _parse_swept_value(by_key[key]) for key in self.swept_keys if key in by_key}

    def _resolve_directory_name(self, composed: ComposedConfig, overrides: Sequence[str], index: int) -> str:
        path = resolve_directory(composed.config, "hydra.sweep.subdir")
        if path == Path("auto"):
            return Job(index, self.job_count, self.get_swept_values(overrides)).directory_name
        if path.is_absolute() or ".." in path.parts or not path.parts:
            raise InputError(f"hydra.sweep.subdir is '{path}', which is not a directory inside hydra.sweep.dir.")
        return str(path)

    def _compose_job(self, overrides: Sequence[str], index: int) -> ComposedConfig:
        composed = self.composer.compose(overrides)
        hydra = composed.config.hydra
        expected_values = _get_sweep_wide_values(self.master_config.hydra)
        for key, value in _get_sweep_wide_values(hydra).items():
            if value != expected_values[key]:
                raise InputError(f"its hydra.{key} is not the first job's, and a sweep has only one.")
        # The resolver cache gives every job the same `${now:...}`.
        OmegaConf.copy_cache(self.master_config, composed.config)
        with open_dict(hydra):
            hydra.job.num = index
            hydra.job.id = str(index)
        return composed


def make_sweep_error(overrides: Sequence[str], error: InputError) -> InputError:
    """Return the error that rejects a sweep because its job with `overrides` raised `error`."""
    job_label = " ".join(override for override in overrides if not override.startswith("hydra"))
    return InputError(f"No job was started. In the job {job_label}: {error}")


def _get_sweep_wide_values(hydra: DictConfig) -> dict[str, Any]:
    """Return the unresolved values of the `hydra` node that must be the same for all jobs."""
    sweep: Any = OmegaConf.to_container(hydra.sweep)
    return {"launcher": OmegaConf.to_container(hydra.launcher), "sweep.dir": sweep["dir"]}


def _parse_swept_value(override: str) -> Any:
    """Return the value of `override` as a scalar. A list or a mapping is returned as its source text."""
    value = parse_override(override).value()
    if isinstance(value, int | float | str | None):
        return value
    return getattr(value, "text", override.partition("=")[2])
