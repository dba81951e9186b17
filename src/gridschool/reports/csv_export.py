"""Exports a comparison as CSV files, with one observation per row."""

from collections.abc import Iterator, Sequence
from typing import Any

from gridschool.reports.comparison import Comparison, GroupLevelResult
from gridschool.reports.metrics import EPISODES, RETURN, SECONDS, STEPS, SUCCESS, Metric
from gridschool.reports.run_loader import RunRecord, TimeToThreshold
from gridschool.storage.naming import format_value
from gridschool.utils.csv_io import format_csv

_COUNT_COLUMNS = ("seeds", "reached", "failed", "unfinished", "repeats")
# Maps each column of runs.csv to its field of `Scores`.
_SCORE_COLUMNS = {
    "gym_id": "gym_id",
    "max_steps": "max_steps",
    "test_episodes": "episodes",
    "success": "success_rate",
    "greedy_success": "greedy_success_rate",
    "return": "mean_return",
    "mean_steps": "mean_steps",
}
# Maps each column of runs.csv to its key in `RunRecord.training_totals`.
_TOTAL_COLUMNS = {"train_steps": "env_steps", "train_episodes": "episodes", "train_seconds": "train_seconds"}


def render_summary_csv(comparison: Comparison) -> bytes:
    """Render a row for each group and level. One seed has an empty interval, and an unreached target costs `inf`."""
    primary_metrics = (SUCCESS, SECONDS, STEPS)
    secondary_metrics = (RETURN, EPISODES)
    header = [
        "setting",
        *comparison.varying_keys,
        "level",
        *_COUNT_COLUMNS,
        "target",
        *_list_estimate_columns(primary_metrics),
        "conditions",
        "gym_id",
        *_list_estimate_columns(secondary_metrics),
        "objective",
    ]
    rows = [
        [
            *_get_group_fields(comparison, result),
            result.level,
            *(result.run_counts[column] for column in _COUNT_COLUMNS),
            comparison.target,
            *_get_estimate_fields(result, primary_metrics),
            "; ".join(dict.fromkeys(str(run.conditions) for run in result.independent_runs)),
            result.gym_id,
            *_get_estimate_fields(result, secondary_metrics),
            comparison.trial_objectives.get(result.group),
        ]
        for result in comparison.results.values()
    ]
    # Spreadsheet programs detect UTF-8 by the byte order mark.
    return format_csv([header, *rows]).encode("utf-8-sig")


def render_runs_csv(comparison: Comparison) -> bytes:
    """Render a row for each run and level. `counted` is 1 if the row is included in the estimates."""
    header = [
        *_list_run_id_columns(comparison),
        "status",
        "counted",
        *_SCORE_COLUMNS,
        *_TOTAL_COLUMNS,
        "target",
        *(f"{unit}_to_target" for unit in TimeToThreshold._fields),
        "conditions",
        "gridschool",
        "commits",
        "derived_values",
    ]
    rows = [_build_run_row(comparison, result, run) for result in comparison.results.values() for run in result.runs]
    return format_csv([header, *rows]).encode()


def render_curves_csv(comparison: Comparison) -> bytes:
    """Render a row for each validation and level of the runs that are included in the estimates."""
    rows = [[*_list_run_id_columns(comparison), "steps", "episodes", "seconds", "success", "return"]]
    for result in comparison.results.values():
        for run in result.independent_runs:
            rows.extend(_iter_curve_rows(comparison, result, run))
    return format_csv(rows).encode()


def _build_run_row(comparison: Comparison, result: GroupLevelResult, run: RunRecord) -> list[Any]:
    scores = run.scores.get(result.level)
    cost = run.compute_time_to_threshold(result.level, comparison.target) if run.is_finished else None
    is_counted = any(run is independent_run for independent_run in result.independent_runs)
    return [
        *_get_run_id_fields(comparison, result, run),
        run.status,
        int(is_counted),
        *(getattr(scores, name, None) for name in _SCORE_COLUMNS.values()),
        *(run.training_totals[key] for key in _TOTAL_COLUMNS.values()),
        comparison.target,
        *(getattr(cost, unit, None) for unit in TimeToThreshold._fields),
        str(run.conditions),
        _format_versions(run),
        _format_commits(run),
        _format_derived_values(run),
    ]


def _iter_curve_rows(comparison: Comparison, result: GroupLevelResult, run: RunRecord) -> Iterator[list[Any]]:
    id_fields = _get_run_id_fields(comparison, result, run)
    success_key = f"validation/{result.level}/success_rate"
    return_key = f"validation/{result.level}/mean_return"
    for metrics in run.validations:
        if success_key in metrics or return_key in metrics:
            yield [
                *id_fields,
                int(metrics["env_steps"]),
                int(metrics["episodes"]) if "episodes" in metrics else None,
                metrics["train_seconds"],
                metrics.get(success_key),
                metrics.get(return_key),
            ]


def _list_estimate_columns(metrics: Sequence[Metric]) -> list[str]:
    return [f"{metric.name}{suffix}" for metric in metrics for suffix in ("", "_low", "_high")]


def _get_estimate_fields(result: GroupLevelResult, metrics: Sequence[Metric]) -> list[float | None]:
    return [value for metric in metrics for value in result.estimates.get(metric, (None, None, None))]


def _get_group_fields(comparison: Comparison, result: GroupLevelResult) -> list[Any]:
    return [result.group.label, *map(result.group.values.get, comparison.varying_keys)]


def _list_run_id_columns(comparison: Comparison) -> list[str]:
    return ["run", "setting", *comparison.varying_keys, "seed", "level"]


def _get_run_id_fields(comparison: Comparison, result: GroupLevelResult, run: RunRecord) -> list[Any]:
    return [str(run.path), *_get_group_fields(comparison, result), run.config.get("seed"), result.level]


def _format_derived_values(run: RunRecord) -> str:
    if not run.is_trained:
        return ""
    values = {key: run.config.get(key) for key in run.derived_keys}
    return " ".join(f"{key}={format_value(value, digits=12)}" for key, value in values.items() if value is not None)


def _format_versions(run: RunRecord) -> str:
    return " ".join(dict.fromkeys(provenance.versions.get("gridschool", "unknown") for provenance in run.provenances))


def _format_commits(run: RunRecord) -> str:
    """Format each distinct commit as `repository@commit`, with the `-dirty` suffix of `git describe`."""
    commits = []
    for provenance in run.provenances:
        for git_state in provenance.code:
            suffix = "-dirty" if git_state.dirty else ""
            commits.append(f"{git_state.name}@{git_state.commit}{suffix}")
    return " ".join(dict.fromkeys(commits))
