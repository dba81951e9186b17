"""The task functions that Hydra's launchers call. Each executes a run directory that already exists."""

from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from gridschool.execution.batch_plan import JobBatch
from gridschool.execution.job_isolation import execute_batch, isolate_job_errors
from gridschool.execution.objective import compute_objective
from gridschool.execution.process_pool import is_worker_process, track_worker_job
from gridschool.integrations.hydra.config_sources import UserConfigSource
from gridschool.storage.run_directory import RunDirectory
from gridschool.utils.plugins import add_import_directory

# The key of a launched config that holds its `JobBatch`, unless that is the one run on its own device.
BATCH_KEY = "job_batch"
_LOCAL_LAUNCHERS = ("BasicLauncher", "JoblibLauncher")


def has_local_launcher(hydra_config: Any) -> bool:
    """Return whether the launcher in a config's `hydra` node runs its jobs on this machine."""
    return hydra_config.launcher._target_.endswith(_LOCAL_LAUNCHERS)


def execute_single_run(_config: DictConfig) -> None:
    """Execute the run in Hydra's output directory."""
    from gridschool.execution.runner import execute_run  # noqa: PLC0415 (start-up cost)

    execute_run(RunDirectory(HydraConfig.get().runtime.output_dir))


def execute_sweep_job(config: DictConfig) -> float | None:
    """Execute the run in Hydra's output directory, or the batch in `config`. Return that run's objective, if any."""
    hydra_config = HydraConfig.get()
    directory = RunDirectory(hydra_config.runtime.output_dir)
    batch = JobBatch.from_text(config[BATCH_KEY]) if BATCH_KEY in config else JobBatch((directory.path,))
    with track_worker_job():
        for source in hydra_config.runtime.config_sources:
            if source.schema == UserConfigSource.scheme():
                add_import_directory(source.path)
        execute_batch(batch, has_tty=not is_worker_process() and has_local_launcher(hydra_config))
    with isolate_job_errors(directory):
        if directory.read_result()["status"] == "finished":
            return compute_objective(directory)
    return None
