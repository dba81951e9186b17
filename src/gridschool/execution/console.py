"""The console output of a run: log messages, progress and the result table."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from time import monotonic
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
from rich.table import Column, Table

from gridschool.execution.log_routing import attach_handlers
from gridschool.storage.naming import Job, format_level_title
from gridschool.utils.profiler import Profiler

_PROGRESS_LINE_INTERVAL_SECONDS = 5
_NON_TERMINAL_WIDTH = 200


def make_console() -> Console:
    """Return a console that does not interpret markup, and does not wrap redirected output at 80 columns."""
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _NON_TERMINAL_WIDTH
    return console


def make_table(*headers: str) -> Table:
    """Return an empty table whose cells wrap instead of being truncated."""
    columns = (Column(header, overflow="fold") for header in headers)
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)


def format_heuristic_errors(error_count: int, episode_count: int) -> str:
    """Return the warning for a test in which the heuristic raised in `error_count` of `episode_count` episodes."""
    return (
        f"The heuristic raised an exception in {error_count:,} of {episode_count:,} episodes, "
        "and took no-op actions for the rest of each."
    )


def _format_optional(value: float | None, format_spec: str) -> str:
    return "unknown" if value is None else format(value, format_spec)


class ConsoleReporter(logging.Handler):
    """Shows a progress bar on a terminal, and periodic lines elsewhere. As a log handler, it prints above the bar.

    Args:
        job: The run's position in its sweep, which prefixes every line.
        has_tty: Whether the run may draw a progress bar. Parallel jobs share the terminal, so they may not.
    """

    def __init__(self, job: Job | None, has_tty: bool) -> None:
        super().__init__(logging.INFO)
        self._console = make_console()
        self._prefix = f"[job {job.number + 1} of {job.count}] " if job else ""
        self._draws_bar = has_tty and self._console.is_terminal
        self._bar = Progress(
            BarColumn(bar_width=12),
            TaskProgressColumn(),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            auto_refresh=False,
        )
        self._task_id = self._bar.add_task("", total=1)
        self._last_line_time = monotonic()

    @contextmanager
    def capture_logs(self) -> Iterator[None]:
        """Print the package's log records, and hide the progress bar on exit."""
        try:
            with attach_handlers([self]):
                yield
        finally:
            self.hide_progress()

    def emit(self, record: logging.LogRecord) -> None:
        # Tracebacks go to the log file only.
        if not record.exc_info:
            self._console.print(self._prefix + record.getMessage(), soft_wrap=True)

    def show_progress(self, fraction: float | None, status: str) -> None:
        """Show the completed `fraction`, which is `None` if the total is unknown, followed by `status`."""
        if self._draws_bar:
            self._bar.start()
            self._bar.update(self._task_id, completed=fraction, description=self._prefix + status, refresh=True)
        elif monotonic() - self._last_line_time >= _PROGRESS_LINE_INTERVAL_SECONDS:
            self._last_line_time = monotonic()
            percentage = "" if fraction is None else f"{fraction:4.0%} "
            self._console.print(f"{self._prefix}{percentage}{status}")

    def hide_progress(self) -> None:
        if self._draws_bar:
            self._bar.stop()

    def show_result(self, result: Mapping[str, Any], locations: Mapping[str, object]) -> None:
        """Print the test scores of `result`, and then each path or URL in `locations` after its label."""
        table = make_table("level", "cap", "episodes", "success", "greedy", "return", "steps", "efficiency*")
        table.padding = (0, 1, 0, 0)
        table.collapse_padding = True
        for name, scores in result["levels"].items():
            table.add_row(
                format_level_title(name, scores["gym_id"]),
                str(scores["max_steps"] or "native"),
                str(scores["episodes"]),
                _format_optional(scores["success_rate"], ".1%"),
                _format_optional(scores["greedy_success_rate"], ".1%"),
                f"{scores['mean_return']:.3f}",
                f"{scores['mean_steps']:.1f}",
                _format_optional(scores["efficiency"], ".2f"),
            )
        if result["levels"]:
            self._console.print(table)
            self._console.print("* against the level's nominal length, not its shortest solution")
        for label, location in locations.items():
            self._console.print(f"{label + ':':<11} {location}", soft_wrap=True)

    def show_profile(self, profiler: Profiler) -> None:
        """Print the spans of `profiler`, slowest first."""
        table = make_table("span", "calls", "seconds")
        for name, span in sorted(profiler.spans.items(), key=lambda item: -item[1].seconds):
            table.add_row(name, str(span.calls), f"{span.seconds:.3f}")
        self._console.print(table)
