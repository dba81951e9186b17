"""Records demonstrations into a Minari dataset, in parallel."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from itertools import batched, count
from math import ceil
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from gridschool.agents.agent import check_level_compatibility
from gridschool.demonstrations.collector import DEMONSTRATION_HEURISTICS, Demonstrator, build_behavior
from gridschool.demonstrations.dataset import (
    DATA_DIRECTORY,
    MAIN_FILE,
    Dataset,
    Demonstration,
    is_dataset,
    require_minari,
)
from gridschool.demonstrations.dataset_id import require_listable_path
from gridschool.demonstrations.writer import DatasetWriter, create_dataset
from gridschool.execution.console import ConsoleReporter
from gridschool.execution.process_pool import open_process_pool
from gridschool.execution.signals import SignalHandler
from gridschool.storage.run_directory import RunDirectory
from gridschool.utils.errors import InputError, RunError
from gridschool.utils.files import create_directory
from gridschool.worlds.level_probe import get_level_properties
from gridschool.worlds.registration import get_registered_gym_id
from gridschool.worlds.seeds import get_first_training_seed

# Each episode, with whether it failed.
type Batch = Sequence[tuple[Demonstration, bool]]

_BATCH_SIZE = 100
_MAX_CONSECUTIVE_FAILURES = 500
_LOCK_FILE = ".lock"


def record_demonstrations(
    demonstrator: Demonstrator, directory: Path, episodes: int, seed: int, keep_failures: bool, workers: int
) -> None:
    """Record until the dataset has `episodes` episodes. An existing recording with the same parameters is extended.

    Args:
        demonstrator: The teacher and the level.
        directory: The directory of the Minari dataset.
        episodes: The target episode count.
        seed: Selects a range of training seeds, as a run's `seed` does.
        keep_failures: Whether to store failed episodes too.
        workers: The number of processes for a built-in level. The dataset does not depend on it.
    """
    level = demonstrator.level
    build_behavior.cache_clear()
    _check_demonstrator(demonstrator)
    model = build_behavior(demonstrator).model
    metadata = {
        "weights": model.compute_hash()[:12] if model else None,
        "teacher": demonstrator.teacher,
        "greedy": demonstrator.greedy,
        "seed": seed,
        "gym_id": get_registered_gym_id(level),
        "max_steps": level.max_steps,
        "keep_failures": keep_failures,
    }
    directory = _resolve_dataset_directory(directory)
    create_directory(directory)
    signal_handler = SignalHandler()
    try:
        lock = FileLock(directory / _LOCK_FILE, timeout=0).acquire()
    except Timeout as error:
        raise InputError(f"Another process is recording into '{directory}'.") from error
    with lock, signal_handler.catch_signals():
        try:
            with signal_handler.defer_signals():
                if not is_dataset(directory):
                    create_dataset(directory, level, metadata)
            dataset = _open_recording(directory, metadata)
            first_seed = get_first_training_seed(seed)
            last_seed = dataset.read_last_seed()
            next_seed = first_seed if last_seed is None else last_seed + 1
            batches = _generate_batches(demonstrator, first_seed, next_seed, episodes - len(dataset), workers)
            with DatasetWriter(dataset, episodes) as writer, closing(batches):
                _write_batches(batches, writer, next_seed, keep_failures, signal_handler)
        except BrokenProcessPool as error:
            raise RunError("A worker process was killed. The same command continues the recording.") from error


def _write_batches(
    batches: Iterator[Batch], writer: DatasetWriter, next_seed: int, keep_failures: bool, signal_handler: SignalHandler
) -> None:
    """Append the episodes from `next_seed` on until `writer` has its target count, and print a summary."""
    reporter = ConsoleReporter(None, has_tty=True)
    target_count = writer.target_count
    failure_count = 0
    consecutive_failures = 0
    try:
        with reporter.capture_logs():
            while (episode_count := writer.read_episode_count()) < target_count:
                status = f"{episode_count:,} of {target_count:,} episodes"
                reporter.show_progress(episode_count / target_count, status)
                if consecutive_failures >= _MAX_CONSECUTIVE_FAILURES:
                    raise RunError(
                        f"The teacher failed {consecutive_failures} episodes in a row. --keep-failures keeps those."
                    )
                selected: list[Demonstration] = []
                for episode, has_failed in next(batches):
                    if (episode.seed or 0) < next_seed or episode_count + len(selected) == target_count:
                        continue
                    if has_failed and not keep_failures:
                        failure_count += 1
                        consecutive_failures += 1
                    else:
                        consecutive_failures = 0
                        selected.append(episode)
                with signal_handler.defer_signals():
                    writer.append_episodes(selected)
    finally:
        episode_count = writer.read_episode_count()
        summary = f"{writer.dataset.directory} holds {episode_count:,} episodes."
        if failure_count:
            summary += f" {failure_count:,} that failed were left out."
        if episode_count < target_count:
            summary += " The same command continues the recording."
        print(summary)


def _check_demonstrator(demonstrator: Demonstrator) -> None:
    require_minari("hdf5")
    level = demonstrator.level
    teacher = demonstrator.teacher
    if teacher == "bot" and not get_level_properties(level).is_babyai:
        raise InputError(f"The bot plays only BabyAI levels, not '{level.name}'.")
    if teacher in DEMONSTRATION_HEURISTICS and demonstrator.greedy:
        raise InputError("--greedy would do nothing, since only a model samples its actions.")
    if teacher == "keyboard":
        from gridschool.agents.keyboard import require_display  # noqa: PLC0415 (start-up cost)

        require_display()
    check_level_compatibility(build_behavior(demonstrator).brain, [level])


def _resolve_dataset_directory(directory: Path) -> Path:
    """Return the root of the dataset that `--out directory` names, or raise `InputError` if it cannot contain one."""
    run = RunDirectory(directory)
    if run.request_file.exists() or run.model_directory.exists():
        raise InputError(
            f"'{directory}' is a run's directory, so it would be ambiguous as train.teacher. Choose another --out."
        )
    if directory.name == DATA_DIRECTORY and is_dataset(directory) and is_dataset(directory.parent):
        return directory.parent
    if is_dataset(directory):
        return directory
    if (directory / DATA_DIRECTORY).exists(follow_symlinks=False):
        raise InputError(f"'{directory / DATA_DIRECTORY}' exists, and is not a Minari dataset. Choose another --out.")
    require_listable_path(directory)
    return directory


def _open_recording(directory: Path, metadata: dict[str, Any]) -> Dataset:
    """Open the dataset in `directory`, or raise `InputError` unless it was recorded with the same `metadata`."""
    dataset = Dataset(directory)
    if not dataset.recording_parameters or not (dataset.data_directory / MAIN_FILE).exists():
        raise InputError(f"'{directory}' holds a dataset that gridschool did not record. Choose another --out.")
    for key, value in metadata.items():
        stored_value = dataset.recording_parameters.get(key)
        if stored_value != value:
            raise InputError(
                f"'{directory}' was recorded with the {key} {stored_value}, not {value}. Choose another --out."
            )
    return dataset


def _generate_batches(
    demonstrator: Demonstrator, first_seed: int, next_seed: int, missing_count: int, workers: int
) -> Generator[Batch]:
    """Yield batches indefinitely. They start at or before `next_seed`, and match an uninterrupted recording."""
    if demonstrator.is_sequential:
        batch_size = 1 if demonstrator.teacher == "keyboard" else _BATCH_SIZE
        with closing(demonstrator.collect_sequentially(first_seed, next_seed)) as episodes:
            yield from batched(episodes, batch_size, strict=True)
        return
    # A model's samples depend on the first seed of the batch, so batches keep their boundaries.
    batch_start = next_seed - (next_seed - first_seed) % _BATCH_SIZE
    seed_ranges = (range(start, start + _BATCH_SIZE) for start in count(batch_start, _BATCH_SIZE))
    worker_count = min(workers, ceil(missing_count / _BATCH_SIZE))
    if worker_count > 1:
        yield from _collect_in_parallel(demonstrator, seed_ranges, worker_count)
    else:
        yield from map(demonstrator.collect_episodes, seed_ranges)


def _collect_in_parallel(
    demonstrator: Demonstrator, seed_ranges: Iterator[range], worker_count: int
) -> Generator[Batch]:
    """Yield the batch of each seed range, in order."""
    with open_process_pool(worker_count) as pool:
        pending: deque[Future[Batch]] = deque()
        for seeds in seed_ranges:
            pending.append(pool.submit(demonstrator.collect_episodes, seeds))
            if len(pending) > worker_count:
                yield pending.popleft().result()
