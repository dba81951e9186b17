"""Passes existing run directories to Hydra's launchers and callbacks. No job is composed a second time."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from io import StringIO
from math import inf
from pathlib import Path
from typing import Any

from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus, run_job
from hydra.errors import HydraException
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext
from hydra.utils import instantiate
from joblib import effective_n_jobs
from omegaconf import DictConfig, OmegaConf, open_dict

from gridschool.config.resources import combine_requirements, compute_max_parallel_jobs
from gridschool.execution.batch_plan import JobBatch, PlannedJob, group_jobs, plan_local_batches, sum_requirements
from gridschool.integrations.hydra.interpolation import escape_interpolations, set_hydra_config
from gridschool.integrations.hydra.slurm import request_resources
from gridschool.integrations.hydra.worker import BATCH_KEY, execute_single_run, execute_sweep_job, has_local_launcher
from gridschool.storage.run_directory import RunDirectory
from gridschool.utils.errors import InputError, format_exception

log = logging.getLogger(__name__)

# The last override of a launched job carries its batch. Launchers neither parse nor print it.
_BATCH_OVERRIDE_PREFIX = "hydra.sweep.subdir="


def _load_job_config(master_config: DictConfig, directory: RunDirectory) -> DictConfig:
    """Return the config that Hydra and its callbacks see: the stored one, with the `hydra` node of `master_config`."""
    request = directory.read_request()
    config = deepcopy(OmegaConf.masked_copy(master_config, "hydra"))
    OmegaConf.set_readonly(config.hydra, False)
    with open_dict(config):
        config.update(escape_interpolations(request.settings))
    hydra = config.hydra
    escaped_path = escape_interpolations(str(directory.path))
    hydra.run.dir = escaped_path
    hydra.sweep.subdir = escaped_path
    hydra.overrides.task = request.overrides
    # Hydra's output files already exist.
    hydra.output_subdir = None
    # Relative paths must keep the meaning that they had during validation.
    hydra.job.chdir = False
    return config


class _StoredConfigLoader:
    """Replaces Hydra's config loader, of which a launcher calls only this method."""

    def load_sweep_config(self, master_config: DictConfig, sweep_overrides: list[str]) -> DictConfig:
        text = sweep_overrides[-1].removeprefix(_BATCH_OVERRIDE_PREFIX)
        batch = JobBatch.from_text(text)
        config = _load_job_config(master_config, RunDirectory(batch.paths[0]))
        if batch != JobBatch(batch.paths[:1]):
            with open_dict(config):
                config[BATCH_KEY] = escape_interpolations(text)
        return config


class HydraCallbacks:
    """Calls the user's `hydra.callbacks` as Hydra does: `*_end` events in reverse order, and errors as warnings."""

    def __init__(self, config: DictConfig) -> None:
        try:
            with set_hydra_config(config):
                self._callbacks = [
                    instantiate(node, _execution_whitelist_=node._target_) for node in config.hydra.callbacks.values()
                ]
        except HydraException as error:
            raise InputError(f"hydra.callbacks cannot be built: {format_exception(error)}.") from error

    def __getattr__(self, event: str) -> Callable[..., None]:
        if not event.startswith("on_"):
            raise AttributeError(event)
        return partial(self._dispatch_event, event)

    def _dispatch_event(self, event: str, **arguments: Any) -> None:
        callbacks = reversed(self._callbacks) if event.endswith("_end") else self._callbacks
        for callback in callbacks:
            try:
                getattr(callback, event)(**arguments)
            except Exception as error:
                log.warning("%s.%s raised %s.", type(callback).__name__, event, format_exception(error))


def launch_single_run(config: DictConfig, directory: RunDirectory, callbacks: HydraCallbacks) -> None:
    """Execute the run in `directory` in this process, with the logging and environment of `config.hydra`."""
    job_config = _load_job_config(config, directory)
    config_name = config.hydra.job.config_name
    context = HydraContext(_StoredConfigLoader(), callbacks)  # type: ignore[arg-type]
    job_return = JobReturn(status=JobStatus.FAILED)
    callbacks.on_run_start(config=job_config, config_name=config_name)
    try:
        job_return = run_job(execute_single_run, job_config, "hydra.run.dir", None, context)
    finally:
        callbacks.on_run_end(config=job_config, config_name=config_name, job_return=job_return)
    # Reading the value raises the job's exception. It also prints the overrides, which is redundant here.
    with redirect_stderr(StringIO()):
        _ = job_return.return_value


class SweepLauncher:
    """The launcher that a sweep's config selects, configured to execute run directories.

    Args:
        master_config: The config of the first job. It is copied.
        sweep_path: The sweep directory.
        jobs: The jobs, or examples of them. They determine joblib's `n_jobs` and the Slurm request.
        job_count: The number of jobs.

    Attributes:
        batches: `jobs`, grouped for this launcher.
    """

    def __init__(self, master_config: DictConfig, sweep_path: Path, jobs: Sequence[PlannedJob], job_count: int) -> None:
        self.master_config = deepcopy(master_config)
        self.callbacks = HydraCallbacks(master_config)
        launcher_config = self.master_config.hydra.launcher
        if master_config.hydra.callbacks:
            # Their `on_job_start` and `on_job_end` are called once for each launched task.
            jobs = [replace(job, batch_key=None) for job in jobs]
        if launcher_config._target_.endswith("JoblibLauncher"):
            if launcher_config.n_jobs == 0:
                raise InputError("hydra.launcher.n_jobs=0 would run no job. Omit it to use all available resources.")
            if launcher_config.n_jobs == -1:
                launcher_config.n_jobs = min(job_count, compute_max_parallel_jobs([job.requirements for job in jobs]))
            # The plugin would log all of joblib's arguments and every job, but each job logs its own start.
            logging.getLogger("hydra_plugins.hydra_joblib_launcher").setLevel(logging.WARNING)
        if has_local_launcher(master_config.hydra):
            self.batches = plan_local_batches(jobs, effective_n_jobs(launcher_config.get("n_jobs", 1)))
        else:
            self.batches = _plan_remote_batches(jobs, launcher_config)
        self.master_config.hydra.sweep.dir = escape_interpolations(str(sweep_path))
        context = HydraContext(_StoredConfigLoader(), self.callbacks)  # type: ignore[arg-type]
        try:
            with set_hydra_config(self.master_config):
                self._launcher = Plugins.instance().instantiate_launcher(context, execute_sweep_job, self.master_config)
        except (HydraException, RuntimeError) as error:
            raise InputError(f"hydra.launcher cannot be built: {format_exception(error)}.") from error

    @contextmanager
    def open_sweep(self) -> Iterator[None]:
        """Call the multirun callbacks around the block."""
        config = self.master_config
        config_name = config.hydra.job.config_name
        with set_hydra_config(config):
            worker_count = config.hydra.launcher.get("n_jobs", 0)
            if worker_count > 1:
                print(f"Up to {worker_count} processes run at a time.", flush=True)
            if (batch_size := max(len(batch.paths) for batch in self.batches)) > 1:
                print(f"Each process trains up to {batch_size} jobs together.", flush=True)
            self.callbacks.on_multirun_start(config=config, config_name=config_name)
            try:
                yield
            finally:
                self.callbacks.on_multirun_end(config=config, config_name=config_name)

    def launch(self, batches: Sequence[JobBatch], first_index: int) -> Sequence[JobReturn]:
        """Execute `batches`, which Hydra numbers from `first_index`, and return the result of each one's first run."""
        if not batches:
            return []
        job_overrides = [
            [*RunDirectory(batch.paths[0]).read_request().overrides, _BATCH_OVERRIDE_PREFIX + batch.to_text()]
            for batch in batches
        ]
        return self._launcher.launch(job_overrides, first_index)


def _plan_remote_batches(jobs: Sequence[PlannedJob], launcher_config: DictConfig) -> list[JobBatch]:
    """Group `jobs` into a cluster's tasks, and request the resources of the largest from Slurm.

    A core for each job is fastest, so jobs on CPUs share a task only if more are waiting than may run in parallel, or
    if `max_batched_runs` is set.
    """
    fills_batches = any(job.requirements.gpus or job.has_explicit_limit for job in jobs)
    groups = group_jobs(jobs, 1 if fills_batches else launcher_config.get("array_parallelism") or len(jobs), inf)
    if launcher_config._target_.endswith("SlurmLauncher"):
        request_resources(launcher_config, combine_requirements([sum_requirements(group) for group in groups]))
    return [JobBatch(tuple(job.path for job in group)) for group in groups]


@dataclass
class TrialContext(HydraContext):
    """Passes to `TrialLauncher` the function that validates, stores and executes the trials of a search."""

    launch_trials: Any = None


class TrialLauncher(Launcher):
    """The launcher that a search's sweeper gets, so that trials are validated and stored like other jobs."""

    def setup(self, *, hydra_context: HydraContext, task_function: Any, config: DictConfig) -> None:
        assert isinstance(hydra_context, TrialContext)
        self._launch_trials = hydra_context.launch_trials

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        return self._launch_trials(job_overrides)
