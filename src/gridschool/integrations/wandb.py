"""Logs a run to wandb."""

import logging
import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

from gridschool.config.run_spec import RunSpec
from gridschool.evaluation.episode_log import COLUMNS, LoggedEpisode
from gridschool.storage.migrations.wandb_history import count_legacy_records
from gridschool.storage.naming import format_wandb_group, format_wandb_name, get_wandb_agent_run_id
from gridschool.storage.run_directory import MetricsRecord, RunRequest
from gridschool.utils.dotted_keys import flatten_config
from gridschool.utils.errors import format_exception
from gridschool.utils.files import TEMP_SUFFIX

log = logging.getLogger(__name__)

# wandb's environment variables, such as WANDB_INIT_TIMEOUT, take precedence.
_DEFAULT_TIMEOUT_SECONDS = {"init_timeout": 20, "finish_timeout": 60}


class WandbLogger:
    """One wandb run. The run directory is the source of truth, so an error in wandb is only logged as a warning.

    Attributes:
        location: The URL of an online run or the directory of an offline run, once it has started.
    """

    def __init__(self) -> None:
        self.location: str | None = None
        self._run: Any = None
        self._next_step = 0
        self._record_count = 0
        self._legacy_record_count = 0

    def start(self, run_spec: RunSpec, request: RunRequest, directory: Path) -> None:
        """Start the wandb run of the run in `directory`. It falls back to offline mode if the server is unreachable."""
        mode = run_spec.config.wandb.mode
        if get_wandb_agent_run_id() and mode != "online":
            log.warning("wandb agent started this run, and will not receive its result without wandb.mode=online.")
        if mode == "disabled":
            return
        self._run_directory = directory
        self._wandb_directory = directory / "wandb"
        self._staging_directory = self._wandb_directory / TEMP_SUFFIX
        self._run_id = re.sub(r"\W", "", request.id)
        self._previous_offline_runs = list(self._wandb_directory.glob(f"offline-run-*-{self._run_id}*"))
        if mode == "online":
            with _log_errors("wandb could not go online, so this run is kept offline for `wandb sync`"):
                self._init_online_run(run_spec, request)
        if self._run is None:
            with _log_errors():
                self._init_run(run_spec, request, "offline")

    def log(self, record: MetricsRecord) -> None:
        """Send `record` unless wandb already has it. Call this for all records in order, also after resuming."""
        if self._run is None:
            return
        # The step identifies the record. The test record has the `env_steps` of the last validation, so it adds 1.
        step = int(record["env_steps"])
        if "episodes" not in record:
            step += 1
        if self._record_count == 0:
            self._legacy_record_count = count_legacy_records(self._next_step, step)
        self._record_count += 1
        if step >= self._next_step and self._record_count > self._legacy_record_count:
            with _log_errors():
                self._run.log(dict(record), step=step, commit=True)

    def attach_model(self, model_directory: Path, names: tuple[str, ...], write_video: Callable[[Path], None]) -> None:
        """Attach a model and a video. Both are copied, so an offline run can still be uploaded after it is moved.

        Args:
            model_directory: The directory of the model.
            names: The files of `model_directory` to attach.
            write_video: Writes a GIF to the path that it receives.
        """
        if self._run is None:
            return
        import wandb  # noqa: PLC0415 (start-up cost)

        files_directory = Path(self._run.dir)
        with _log_errors():
            (files_directory / "model").mkdir(exist_ok=True)
            for name in names:
                copy = shutil.copy(model_directory / name, files_directory / "model")
                self._run.save(copy, base_path=files_directory, policy="end", glob=False)
        with _log_errors():
            video_file = files_directory / "clip.gif"
            write_video(video_file)
            self._run.summary["clip"] = wandb.Video(str(video_file), format="gif")
            video_file.unlink(missing_ok=True)

    def attach_episodes(self, episodes: Sequence[LoggedEpisode]) -> None:
        """Attach a table of the test `episodes` without their actions. Failures come first, as it may be truncated."""
        if self._run is None:
            return
        import wandb  # noqa: PLC0415 (start-up cost)

        selected = sorted(episodes, key=lambda episode: episode.success != 0)[: wandb.Table.MAX_ROWS]
        with _log_errors():
            table = wandb.Table(list(COLUMNS[:-1]), [list(episode[:-1]) for episode in selected])
            # A bound table is a file in the run directory. wandb would stage an artifact in the home directory.
            table.bind_to_run(self._run, "test_episodes", "summary")
            self._run.summary["test_episodes"] = table

    def finish(self, result: Mapping[str, Any]) -> None:
        """Finish the wandb run with `result` as its summary, and then delete the offline runs that it supersedes."""
        if self._run is None:
            return
        with _log_errors():
            self._run.summary.update(dict(result))
        sync_directory = Path(self._run.dir).parent
        sync_command = f"wandb sync --include-online {sync_directory}"
        with _log_errors(f"wandb did not finish uploading. Send the rest with `{sync_command}`"):
            self._run.finish(exit_code=0 if result["status"] == "finished" else 1)
            if sync_directory.is_relative_to(self._staging_directory):
                self._publish_staged_run(sync_directory)
            for directory in self._previous_offline_runs:
                shutil.rmtree(directory)

    def _publish_staged_run(self, sync_directory: Path) -> None:
        destination = self._wandb_directory / sync_directory.name
        # wandb names the directory after the second in which the run started, so the name may be taken.
        if destination.exists():
            destination = destination.with_name(f"{destination.name}-1")
        self.location = str(sync_directory.rename(destination))
        shutil.rmtree(self._staging_directory)
        latest_link = self._wandb_directory / "latest-run"
        latest_link.unlink(missing_ok=True)
        latest_link.symlink_to(destination.name)

    def _init_online_run(self, run_spec: RunSpec, request: RunRequest) -> None:
        try:
            self._init_run(run_spec, request, "online")
        except Exception:
            import wandb  # noqa: PLC0415 (start-up cost)

            # After a failed `init`, wandb still holds the run id. `teardown` would also finish the caller's runs.
            if self._run is None:
                wandb.setup().ensure_service().inform_finish(self._run_id)
            raise

    def _init_run(self, run_spec: RunSpec, request: RunRequest, mode: Literal["online", "offline"]) -> None:
        # Otherwise even an offline client reports its errors to wandb.
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb  # noqa: PLC0415 (start-up cost)

        # An offline run cannot be resumed, so it is written again. It is staged, so a kill keeps the previous one.
        is_staged = mode == "offline" and bool(self._previous_offline_runs)
        root = self._staging_directory if is_staged else self._run_directory
        shutil.rmtree(self._staging_directory, ignore_errors=True)
        root.mkdir(exist_ok=True)
        timeouts: dict[str, Any] = {
            name: float(os.environ.get(f"WANDB_{name.upper()}") or seconds)
            for name, seconds in _DEFAULT_TIMEOUT_SECONDS.items()
        }
        config = run_spec.config.wandb
        job = request.job
        default_label = _format_default_label(run_spec)
        run_name = config.name or (job and job.name) or f"{default_label}-seed{run_spec.config.seed}"
        group_label = (job and job.group_label) or default_label
        run = wandb.init(
            mode=mode,
            project=config.project,
            entity=config.entity,
            id=self._run_id,
            resume="allow" if mode == "online" else None,
            name=format_wandb_name(run_name),
            group=config.group or format_wandb_group(group_label, request.setting_digest),
            tags=config.tags,
            job_type=os.environ.get("WANDB_JOB_TYPE") or run_spec.policy,
            config=_build_wandb_config(run_spec, request),
            allow_val_change=True,
            dir=root,
            # wandb's callback needs `wandb.run`, which "create_new" leaves to a run of the caller.
            reinit="create_new" if wandb.run else "default",
            settings=wandb.Settings(
                silent=True, console="off", x_save_requirements=False, finish_timeout_raises=True, **timeouts
            ),
        )
        self._run = run
        self._next_step = run.step if run.resumed else 0
        run.define_metric("env_steps")
        run.define_metric("*", step_metric="env_steps")
        self.location = run.url if mode == "online" else str(Path(run.dir).parent)


def _format_default_label(run_spec: RunSpec) -> str:
    """Return the label of a run outside a sweep, such as `ppo-GoToLocal`."""
    policy_name = run_spec.config.algorithm.name if run_spec.policy == "remote" else run_spec.policy
    levels = run_spec.levels
    level_name = levels[0].name if len(levels) == 1 else f"{len(levels)}-levels"
    return f"{policy_name}-{level_name}"


def _build_wandb_config(run_spec: RunSpec, request: RunRequest) -> dict[str, Any]:
    config = asdict(run_spec.config)
    if request.is_trial and request.job is None:
        # `wandb agent` overwrites a swept group with the option's name. Dotted keys survive, and give the same columns.
        for group in config.keys() & request.override_keys:
            if isinstance(config[group], dict):
                config |= flatten_config({group: config.pop(group)})
    if request.content_hashes:
        config["content_hashes"] = {key.rpartition(".")[2]: value for key, value in request.content_hashes.items()}
    if request.job:
        config["sweep"] = request.job.columns
    return config


@contextmanager
def _log_errors(message: str = "wandb failed, and the run continues without it") -> Iterator[None]:
    """Suppress any exception, and log it as a warning after `message`."""
    try:
        yield
    except Exception as error:
        log.warning("%s: %s.", message, format_exception(error))
