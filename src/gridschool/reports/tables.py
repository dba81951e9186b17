"""Formats a comparison as text lines and tables, for both the terminal and the HTML page."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from gridschool.execution.console import format_heuristic_errors
from gridschool.reports.comparison import Comparison, GroupLevelResult, RankedGroup
from gridschool.reports.grouping import RunGroup
from gridschool.reports.metrics import STEPS, SUCCESS, Metric, format_estimate
from gridschool.reports.run_loader import RunRecord
from gridschool.reports.statistics import compare_leader
from gridschool.storage.naming import format_level_title, format_value


class Table(NamedTuple):
    title: str
    headers: list[str]
    rows: list[list[str]]


def format_summary(comparison: Comparison) -> str:
    """Format one line with the run counts, the varying keys and the target success rate."""
    status_counts = Counter(record.status for record in comparison.records)
    counts = ", ".join(f"{count} {status}" for status, count in status_counts.most_common())
    varying_keys = ", ".join(comparison.varying_keys) or "no key but the seed and the level"
    return f"Runs: {counts}. Varying: {varying_keys}. Target: {comparison.target:.1%} validation success."


def format_conditions(comparison: Comparison) -> list[str]:
    """Format lines with each group's conditions, the test environments and any errors of heuristics."""
    labels_by_conditions = defaultdict(list)
    test_environments = []
    error_lines = []
    for result in comparison.results.values():
        for run in result.independent_runs:
            labels_by_conditions[str(run.conditions)].append(result.group.label)
            scores = run.scores[result.level]
            if scores.heuristic_errors:
                errors = format_heuristic_errors(scores.heuristic_errors, scores.episodes)
                error_lines.append(f"{result.group.label} on {result.level}: {errors}")
            gym_id = scores.gym_id or result.level
            test_environments.append(
                f"{gym_id} (time limit {scores.max_steps or 'native'}, {scores.episodes} episodes)"
            )

    lines = []
    for conditions, labels in labels_by_conditions.items():
        scope = "All" if len(labels_by_conditions) == 1 else "; ".join(dict.fromkeys(labels))
        lines.append(f"{scope}: {conditions}.")
    if test_environments:
        lines.append(f"Tested on MiniGrid: {', '.join(dict.fromkeys(test_environments))}.")
    lines += error_lines
    if untested_count := sum(run.is_finished and not run.scores for run in comparison.records):
        lines.append(
            f"Runs excluded for having no test scores: {untested_count}. "
            "Test ML-Agents' models with gridschool evaluate."
        )
    return lines


def format_significance(comparison: Comparison) -> list[str]:
    """Format lines with the best trial, each ranked metric's significance test and caveats about the comparison."""
    lines = _format_best_trial(comparison)
    rankings = {metric: ranking for metric, ranking in comparison.rankings.items() if len(ranking) > 1}
    lines += [_format_leader_test(metric, ranking, len(rankings)) for metric, ranking in rankings.items()]
    if len(comparison.groups) > max(1, len(comparison.trial_objectives)) and not comparison.shared_levels:
        lines.append("No level has a success rate for every setting, so the settings are not ranked.")
    if levels := dict.fromkeys(result.level for result in comparison.results.values() if result.has_only_return):
        lines.append(f"Success is undefined on {', '.join(levels)}, so only the return is given.")
    return lines + _format_version_warnings(comparison)


def build_tables(comparison: Comparison) -> list[Table]:
    """Build all tables of `comparison` that have at least one row."""
    all_tables = [
        _build_trial_table(comparison),
        _build_level_table(comparison),
        _build_ranking_table(comparison),
        _build_derived_value_table(comparison),
        _build_mission_table(comparison),
        _build_excluded_run_table(comparison),
    ]
    return [table for table in all_tables if table.rows]


def _format_best_trial(comparison: Comparison) -> list[str]:
    trial, objective = next(iter(comparison.trial_objectives.items()), (None, None))
    if trial is None or objective is None:
        return []
    objective_name = trial.runs[0].config.get("eval.objective")
    return [f"Best trial by the validation objective ({objective_name}): {trial.label} ({objective:.3f})."]


def _format_leader_test(metric: Metric, ranking: list[RankedGroup], metric_count: int) -> str:
    title = metric.title.capitalize()
    # A heuristic is only a reference. As the leader, it would hide the comparison among the trained groups.
    trained_ranking = [entry for entry in ranking if entry.group.runs[0].is_trained]
    if 1 < len(trained_ranking) < len(ranking):
        ranking = trained_ranking
        title += " of the trained settings"
    if math.isinf(ranking[0].score.value):
        return f"{title}: no setting reaches the target often enough to rank."

    descriptions = [f"{entry.group.label} ({metric.format_value(entry.score.value)})" for entry in ranking]
    leader, runner_up = descriptions[:2]
    if ranking[0].score.value == ranking[1].score.value:
        return f"{title}: no clear winner between {leader} and {runner_up}."
    test = compare_leader([entry.sample for entry in ranking], metric_count)
    rival = descriptions[test.rival_index]
    if test.p_value is None:
        return f"{title}: {leader} is ahead of {rival}, but a significance test needs more than one seed."
    p_value = f"p = {test.p_value:.3f}" if test.p_value >= 0.001 else "p < 0.001"
    if test.is_significant:
        return f"{title}: {leader} wins; next is {runner_up}, {p_value}."
    return f"{title}: no clear winner between {leader} and {rival}, {p_value}."


def _format_version_warnings(comparison: Comparison) -> list[str]:
    """Warn if the finished runs differ in versions or commits, or had uncommitted changes."""
    runs = [run for run in comparison.records if run.is_finished]
    version_counts: dict[str, Counter[str]] = defaultdict(Counter)
    for run in runs:
        for name, version in sorted(_collect_versions(run)):
            version_counts[name][version] += 1
    differences = []
    for name, counts in version_counts.items():
        if len(counts) > 1:
            versions = ", ".join(f"{version} ({count} of {len(runs)})" for version, count in counts.items())
            differences.append(f"{name} {versions}")

    warnings = []
    if differences:
        warnings.append(f"These runs were made with different versions: {'; '.join(differences)}.")
    if dirty_count := sum(map(_has_uncommitted_changes, runs)):
        warnings.append(f"{dirty_count} of {len(runs)} runs were made with code that was not committed.")
    return warnings


def _collect_versions(run: RunRecord) -> set[tuple[str, str]]:
    """Return the `(package, version)` and `(repository, commit)` pairs that `run` used."""
    versions: set[tuple[str, str]] = set()
    for provenance in run.provenances:
        versions.update(provenance.versions.items())
        versions.update((f"the code in {git_state.name}", git_state.commit[:10]) for git_state in provenance.code)
    return versions


def _has_uncommitted_changes(run: RunRecord) -> bool:
    return any(git_state.dirty for provenance in run.provenances for git_state in provenance.code)


def _sort_results_by_level(comparison: Comparison) -> list[GroupLevelResult]:
    return sorted(comparison.results.values(), key=lambda result: comparison.levels.index(result.level))


def _build_trial_table(comparison: Comparison) -> Table:
    rows = []
    for rank, (trial, objective) in enumerate(comparison.trial_objectives.items(), 1):
        if objective is not None:
            directory_name = next(run.path.name for run in trial.runs if run.is_trial)
            rows.append([str(rank), trial.label, f"{objective:.3f}", directory_name])
    return Table("Search trials, by validation objective", ["rank", "setting", "objective", "run"], rows)


def _build_level_table(comparison: Comparison) -> Table:
    results = _sort_results_by_level(comparison)
    count_columns = ["seeds"]
    if STEPS in comparison.metrics:
        count_columns.append("reached")
    for column in ("failed", "unfinished", "repeats"):
        if any(result.run_counts[column] for result in results):
            count_columns.append(column)

    rows = []
    for result in results:
        counts = [_format_run_count(result, column) for column in count_columns]
        estimates = [format_estimate(result.estimates.get(metric), metric) for metric in comparison.metrics]
        rows.append([format_level_title(result.level, result.gym_id), result.group.label, *counts, *estimates])
    headers = ["level", "setting", *count_columns, *(metric.title for metric in comparison.metrics)]
    return Table("On each level: mean test success and median cost, with 95% intervals", headers, rows)


def _format_run_count(result: GroupLevelResult, column: str) -> str:
    if column == "reached" and STEPS not in result.values:
        return ""
    return str(result.run_counts[column])


def _build_ranking_table(comparison: Comparison) -> Table:
    rankings = {metric: ranking for metric, ranking in comparison.rankings.items() if ranking}
    headers = ["setting"]
    for metric in rankings:
        headers += [metric.title, "P"]
    rows = []
    for entry in rankings.get(SUCCESS, []):
        row = [entry.group.label]
        for metric, ranking in rankings.items():
            row += _format_ranking_cells(entry.group, metric, ranking)
        rows.append(row)

    levels = comparison.get_ranked_levels(SUCCESS)
    cost_levels = comparison.get_ranked_levels(STEPS)
    scope = ", ".join(levels)
    if cost_levels and cost_levels != levels:
        scope += f" (costs over {', '.join(cost_levels)})"
    title = (
        f"Over {scope}: interquartile means, and P, "
        "the probability that a run of the best setting improves on a run of this one"
    )
    return Table(title, headers, rows)


def _format_ranking_cells(group: RunGroup, metric: Metric, ranking: Sequence[RankedGroup]) -> list[str]:
    """Format the interquartile mean of `group`, and the leader's probability of improvement over it."""
    entry = next((entry for entry in ranking if entry.group is group), None)
    if entry is None:
        return ["", ""]
    if not math.isfinite(ranking[0].score.value):
        return ["never", ""]
    return [format_estimate(entry.score, metric), format_estimate(entry.leader_improvement) or "best"]


def _build_derived_value_table(comparison: Comparison) -> Table:
    keys: list[str] = []
    rows = []
    for group in comparison.groups:
        for levels, values_by_key in group.derived_values.items():
            keys = list(values_by_key)
            training_levels = levels[0] if len(levels) == 1 else f"{len(levels)} levels"
            cells = [" or ".join(map(format_value, values)) for values in values_by_key.values()]
            rows.append([group.label, training_levels, *cells])
    return Table("Derived values that differ", ["setting", "trained on", *keys], rows)


def _build_mission_table(comparison: Comparison) -> Table:
    results = [result for result in _sort_results_by_level(comparison) if len(result.mission_results) > 1]
    rows = []
    for level, level_results in groupby(results, key=lambda result: result.level):
        level_rows = [
            [level, category, str(episode_count), result.group.label, format_estimate(success, SUCCESS)]
            for result in level_results
            for category, (episode_count, success) in result.mission_results.items()
        ]
        rows += sorted(level_rows, key=lambda row: row[1])
    headers = ["level", "mission", "episodes", "setting", "success"]
    return Table("By mission category: mean test success, with 95% intervals", headers, rows)


def _build_excluded_run_table(comparison: Comparison) -> Table:
    rows = [[str(run.path), run.status, run.error] for run in comparison.records if not run.is_finished]
    return Table("Runs excluded from all estimates", ["directory", "status", "error"], rows)
