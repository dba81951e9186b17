"""Supervises a sweep: stops its workers on a signal, prints its summary, and reports failed jobs."""

import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any

from gridschool.config.run_config import RunConfig
from gridschool.execution.console import make_console, make_table
from gridschool.execution.process_pool import stop_worker_jobs
from gridschool.execution.resume_config import format_resume_command
from gridschool.execution.signals import STOP_SIGNALS, install_signal_handlers
from gridschool.storage.run_directory import RunDirectory, find_runs
from gridschool.storage.sweep_directory import SweepDirectory, find_sweeps
from gridschool.utils.errors import InputError, Interrupted, RunError, format_exception

_MAX_LISTED_LEVELS = 2
_MAX_ERROR_LENGTH = 200


@contextmanager
def supervise_sweep(path: Path, configs: Sequence[RunConfig]) -> Iterator[None]:
    """Handle stop signals while the block runs the jobs of a sweep, and print a table of the jobs on exit.

    Args:
        path: The sweep directory.
        configs: The configs of the jobs, which determine the arguments of the printed resume command.

    Raises:
        RunError: The launcher failed, or a job did not finish.
    """
    try:
        with install_signal_handlers(STOP_SIGNALS, _handle_stop_signal):
            yield
    except InputError:
        raise
    except Exception as error:
        # Job errors are isolated, so the launcher raised this: a worker was killed, or the cluster rejected a job.
        raise RunError(f"The sweep stopped: {format_exception(error)}.") from error
    finally:
        runs = find_runs(path)
        status_counts = _print_job_table(path, runs)
        _print_next_commands(path, runs, configs, status_counts)
    require_complete_searches(path)
    unfinished_count = status_counts.total() - status_counts["finished"]
    # A search may sample configs that fail, which is an error only if all trials fail.
    if SweepDirectory(path).read().search is not None and status_counts["finished"]:
        unfinished_count -= status_counts["failed"]
    if unfinished_count:
        raise RunError(
            f"{unfinished_count} of {status_counts.total()} jobs did not finish. Each has its log in its directory."
        )


def require_complete_searches(path: Path) -> None:
    """Raise `RunError` if a search in `path` or below it lacks trials.

    Only the search's original command can sample them, because a stored config is never composed again.
    """
    for sweep in find_sweeps(path):
        search = sweep.read().search
        if search and not search.is_complete:
            raise RunError(
                f"The search in '{sweep.path}' was stopped, and has {len(find_runs(sweep.path))} of its {search.total} "
                f"trials. To finish it, repeat its command: {shlex.join(search.command)}"
            )


def _handle_stop_signal(signal_number: int, _frame: Any) -> None:
    # The workers are killed as soon as this process raises, so their jobs must save first.
    stop_worker_jobs()
    raise Interrupted(signal_number)


def _print_job_table(sweep_path: Path, runs: Sequence[RunDirectory]) -> Counter[str]:
    """Print one row for each run, and return the number of runs with each status."""
    table = make_table("job", "status", "level", "success", "steps", "seconds", "error")
    status_counts = Counter[str]()
    for run in runs:
        try:
            result = run.read_result()
        except InputError as error:
            result = {"status": "unreadable", "levels": {}, "error": str(error)}
        status_counts[result["status"]] += 1
        env_steps = result.get("env_steps")
        table.add_row(
            str(run.path.relative_to(sweep_path.absolute())),
            result["status"],
            _format_levels(result["levels"]),
            _format_mean_success(result["levels"]),
            f"{env_steps:,}" if env_steps else "",
            f"{result.get('train_seconds', 0):.1f}" if env_steps else "",
            result.get("error", "")[:_MAX_ERROR_LENGTH],
        )
    make_console().print(table)
    return status_counts


def _format_levels(scores_by_level: Mapping[str, Any]) -> str:
    if len(scores_by_level) > _MAX_LISTED_LEVELS:
        return f"mean of {len(scores_by_level)} levels"
    return ", ".join(scores.get("gym_id", name) for name, scores in scores_by_level.items())


def _format_mean_success(scores_by_level: Mapping[str, Any]) -> str:
    success_rates = [scores["success_rate"] for scores in scores_by_level.values()]
    if not success_rates:
        return ""
    return "unknown" if None in success_rates else f"{fmean(success_rates):.1%}"


def _print_next_commands(
    sweep_path: Path, runs: Sequence[RunDirectory], configs: Sequence[RunConfig], status_counts: Counter[str]
) -> None:
    """Print the commands that continue the sweep, compare its runs, and upload its offline wandb runs."""
    console = make_console()
    quoted_path = shlex.quote(str(sweep_path))
    record = SweepDirectory(sweep_path).read()
    if record.search and not record.search.is_complete:
        console.print(f"Continue: {shlex.join(record.search.command)}", soft_wrap=True)
    elif record.pending or status_counts.keys() - {"finished", "failed"}:
        console.print(f"Continue: {format_resume_command(sweep_path, *configs)}", soft_wrap=True)
    console.print(f"Compare:  gridschool report {quoted_path}", soft_wrap=True)
    offline_patterns = set()
    for run in runs:
        if any(run.path.glob("wandb/offline-run-*")):
            depth = len(run.path.relative_to(sweep_path.absolute()).parts)
            offline_patterns.add(f"{quoted_path}/{'*/' * depth}wandb/offline-run-*")
    if offline_patterns:
        console.print(f"Upload:   wandb sync {' '.join(sorted(offline_patterns))}", soft_wrap=True)
