"""Stores the metrics, checkpoints and models of a run."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gridschool.inference.torch_model import Model
from gridschool.integrations.wandb import WandbLogger
from gridschool.storage.checkpoints import save_checkpoint
from gridschool.storage.run_directory import MetricsRecord, RunDirectory
from gridschool.utils.files import write_atomic

_COUNTER_KEYS = ("env_steps", "episodes", "train_seconds")


class RunLogger:
    """Writes to the run directory, and forwards metrics to wandb.

    Args:
        directory: The run directory.
        wandb_logger: A started logger.
        records: The metrics in the checkpoint that is being resumed. The metrics files are reset to them, because the
            run will produce every later record again.
    """

    def __init__(self, directory: RunDirectory, wandb_logger: WandbLogger, records: list[MetricsRecord]) -> None:
        self._directory = directory
        self._wandb_logger = wandb_logger
        self._records = records
        record_lines = [self._format_lines(record) for record in records]
        for file in (directory.metrics_file, directory.rollouts_file):
            write_atomic(file, "".join(lines.get(file, "") for lines in record_lines).encode())
        for record in records:
            wandb_logger.log(record)

    def record(self, metrics: Mapping[str, float | None]) -> None:
        """Append `metrics` to the metrics files and to wandb, without the values that are `None` or not finite."""
        record = {key: value for key, value in metrics.items() if value is not None and math.isfinite(value)}
        self._records.append(record)
        for file, line in self._format_lines(record).items():
            with file.open("a", encoding="utf-8") as stream:
                stream.write(line)
        self._wandb_logger.log(record)

    def save_checkpoint(self, env_steps: int, model: Model, state: dict[str, Any]) -> None:
        """Write a checkpoint with `model`, the trainer's `state` and all metrics so far."""
        save_checkpoint(self._directory, env_steps, model.write_files, state | {"rows": self._records})

    def save_models(self, model: Model, best_weights: Mapping[str, Any]) -> None:
        """Write `model` to `model/`, and with `best_weights` to `best/` unless those are empty."""
        model.save(self._directory.model_directory)
        if best_weights:
            model.save(self._directory.best_directory, best_weights)

    def _format_lines(self, record: MetricsRecord) -> dict[Path, str]:
        """Return the line that `record` adds to each file. Between validations, a record has only rollout metrics."""
        rollout_record = {
            key: value for key, value in record.items() if key in _COUNTER_KEYS or key.startswith("rollout/")
        }
        lines = {}
        if rollout_record != record:
            lines[self._directory.metrics_file] = json.dumps(record) + "\n"
        if rollout_record.keys() - _COUNTER_KEYS:
            lines[self._directory.rollouts_file] = json.dumps(rollout_record) + "\n"
        return lines
