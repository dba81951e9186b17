"""Compares groups of runs on each level and across levels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, isnan
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from gridschool.reports.grouping import RunGroup, group_runs, rename_groups
from gridschool.reports.metrics import COST_METRICS, RETURN, SECONDS, STEPS, SUCCESS, Metric
from gridschool.reports.run_loader import RunRecord
from gridschool.reports.statistics import (
    Estimate,
    Sample,
    estimate_improvement,
    estimate_interquartile_mean,
    estimate_means,
)

_DEFAULT_TARGET = 0.99
# Episodes are not ranked, since they correlate strongly with steps.
_RANKED_METRICS = (SUCCESS, SECONDS, STEPS)


class RunKey(NamedTuple):
    """Identifies one trained model within a group, across its final test and every job that evaluated it."""

    seed: str
    training_levels: tuple[str, ...]


class MissionResult(NamedTuple):
    """The number of test episodes per seed in one mission category, and the mean success rate over seeds."""

    episode_count: int
    success: Estimate


@dataclass(eq=False)
class GroupLevelResult:
    """The results of one group on one level. Costs are measured until the success rate reaches `target`."""

    group: RunGroup
    level: str
    target: float

    @cached_property
    def runs(self) -> list[RunRecord]:
        return [run for run in self.group.runs if self.level in run.levels]

    @cached_property
    def independent_runs(self) -> list[RunRecord]:
        """One finished run per seed. Repeating a seed, or the test of a fixed policy, adds no independent sample."""
        runs_by_seed = {_get_seed(run): run for run in self.runs if run.is_finished and self.level in run.scores}
        return list(runs_by_seed.values())

    @cached_property
    def run_counts(self) -> dict[str, int]:
        """The numbers of runs, by the name of their column in `summary.csv`."""
        failed_count = sum(run.status == "failed" for run in self.runs)
        finished_count = sum(run.is_finished for run in self.runs)
        return {
            "seeds": len(self.independent_runs),
            "reached": int(np.isfinite(self.values.get(STEPS, [])).sum()),
            "failed": failed_count,
            "unfinished": len(self.runs) - failed_count - finished_count,
            "repeats": finished_count - len(self.independent_runs),
        }

    @cached_property
    def values_by_run(self) -> dict[Metric, dict[RunKey, float]]:
        """Each run's value of each metric. A metric that is `None` or NaN for any run is omitted."""
        table: dict[Metric, dict[RunKey, Any]] = defaultdict(dict)
        for run in self.independent_runs:
            key = RunKey(_get_seed(run), tuple(run.training_levels) if run.is_trained else ())
            table[SUCCESS][key] = run.scores[self.level].success_rate
            table[RETURN][key] = run.scores[self.level].mean_return
            if cost := run.compute_time_to_threshold(self.level, self.target):
                for metric in COST_METRICS:
                    table[metric][key] = getattr(cost, metric.name)
        return {
            metric: values
            for metric, values in table.items()
            if not any(value is None or isnan(value) for value in values.values())
        }

    @cached_property
    def values(self) -> dict[Metric, np.ndarray]:
        return {metric: np.array(list(values.values()), float) for metric, values in self.values_by_run.items()}

    @cached_property
    def estimates(self) -> dict[Metric, Estimate]:
        return {metric: metric.estimator(values, metric.bounds) for metric, values in self.values.items()}

    @property
    def has_only_return(self) -> bool:
        return self.values.keys() == {RETURN}

    @cached_property
    def mission_results(self) -> dict[str, MissionResult]:
        """The result of each mission category."""
        episode_counts: dict[str, int] = {}
        success_rates = defaultdict(list)
        for run in self.independent_runs:
            for category, count in run.scores[self.level].missions.items():
                episode_counts.setdefault(category, count.episodes)
                success_rates[category].append(count.successes / count.episodes)
        estimates = estimate_means(list(success_rates.values()), SUCCESS.bounds)
        return {
            category: MissionResult(episode_counts[category], estimate)
            for category, estimate in zip(success_rates, estimates, strict=True)
        }

    @cached_property
    def gym_id(self) -> str | None:
        """The comma-separated ids of the environments that were tested under the level's name."""
        gym_ids = dict.fromkeys(run.scores[self.level].gym_id for run in self.independent_runs)
        return ", ".join(filter(None, gym_ids)) or None


@dataclass(frozen=True)
class RankedGroup:
    """A group's result for one metric, over the levels that all groups share.

    Attributes:
        group: The group.
        score: The interquartile mean.
        leader_improvement: The probability that a run of the best group beats a run of this one. `None` for the best.
        sample: The values, multiplied by the metric's sign so that higher is better.
    """

    group: RunGroup
    score: Estimate
    leader_improvement: Estimate | None
    sample: Sample


class Comparison:
    """All results of a report.

    Attributes:
        records: All runs. A duplicate of another run has the status `copied`.
        varying_keys: The config keys that differ between groups.
        trial_objectives: The validation objective of each group that is a search trial, from best to worst.
        groups: All groups, with the trials last.
        target: The validation success rate to which costs are measured.
        levels: The names of all levels.
        results: The result for each group and level.
        shared_levels: The levels with a success rate for every group that has any.
    """

    def __init__(
        self, records: Sequence[RunRecord], target: float | None = None, renames: Sequence[Sequence[str]] = ()
    ) -> None:
        """Group and compare `records`.

        Args:
            records: The runs.
            target: Defaults to 0.99, or to the lowest `train.target_success` if that is lower.
            renames: `(old, new)` text replacements for the groups' labels.
        """
        self.records = _mark_copies(records)
        unique_records = [record for record in self.records if record.status != "copied"]
        self.varying_keys, groups = group_runs([record for record in unique_records if record.levels])
        groups = rename_groups(groups, renames)
        self.trial_objectives = _rank_trials(groups)
        self.groups = [group for group in groups if group not in self.trial_objectives] + list(self.trial_objectives)
        self.target = target or _get_default_target(unique_records)
        self.levels = _list_levels(unique_records)
        self.results = {
            (group, level): GroupLevelResult(group, level, self.target)
            for group in self.groups
            for level in _list_levels(group.runs)
        }
        self.shared_levels = self._find_shared_levels()

    @cached_property
    def metrics(self) -> list[Metric]:
        """The metrics that tables show. The return is included if success is undefined on a level."""
        results = self.results.values()
        metrics = [metric for metric in (SUCCESS, *COST_METRICS) if any(metric in result.values for result in results)]
        if any(result.has_only_return for result in results):
            metrics.append(RETURN)
        return metrics

    @cached_property
    def rankings(self) -> dict[Metric, list[RankedGroup]]:
        """For each ranked metric, the groups from best to worst."""
        if not self.shared_levels:
            return {}
        return {metric: self._rank_groups(metric) for metric in _RANKED_METRICS}

    def get_ranked_levels(self, metric: Metric) -> list[str]:
        """Return the shared levels that have values of `metric`. A held-out level has no costs."""
        return [
            level
            for level in self.shared_levels
            if any(self._has_values(group, level, metric) for group in self.groups)
        ]

    def _has_values(self, group: RunGroup, level: str, metric: Metric) -> bool:
        result = self.results.get((group, level))
        return result is not None and metric in result.values

    def _find_shared_levels(self) -> list[str]:
        level_sets = []
        for group in self.groups:
            if levels := {level for level in self.levels if self._has_values(group, level, SUCCESS)}:
                level_sets.append(levels)
        shared_levels = set.intersection(*level_sets) if level_sets else set()
        return [level for level in self.levels if level in shared_levels]

    def _rank_groups(self, metric: Metric) -> list[RankedGroup]:
        levels = self.get_ranked_levels(metric)
        if not levels:
            return []
        # Trials other than the best are ranked only if they were repeated outside the search.
        other_trials = list(self.trial_objectives)[1:]
        excluded_groups = {group for group in other_trials if all(run.is_trial for run in group.runs)}
        scores = {}
        signed_samples = {}
        for group in self.groups:
            if group not in excluded_groups and all(self._has_values(group, level, metric) for level in levels):
                sample = self._collect_sample(group, levels, metric)
                scores[group] = estimate_interquartile_mean(sample, metric.bounds)
                signed_samples[group] = Sample(metric.sign * sample.values, sample.seeds)

        ranking: list[RankedGroup] = []
        for group in sorted(scores, key=lambda group: -metric.sign * scores[group].value):
            improvement = estimate_improvement(ranking[0].sample, signed_samples[group]) if ranking else None
            ranking.append(RankedGroup(group, scores[group], improvement, signed_samples[group]))
        return ranking

    def _collect_sample(self, group: RunGroup, levels: Sequence[str], metric: Metric) -> Sample:
        columns = [self.results[group, level].values_by_run[metric] for level in levels]
        run_keys = dict.fromkeys(key for column in columns for key in column)
        values = [[column.get(key, np.nan) for column in columns] for key in run_keys]
        return Sample(np.array(values, float), np.array([key.seed for key in run_keys]))


def _get_seed(run: RunRecord) -> str:
    """Return the training seed as text. It is empty without training, since the test does not depend on it."""
    return str(run.config.get("seed", run.path)) if run.is_trained else ""


def _list_levels(records: Sequence[RunRecord]) -> list[str]:
    return list(dict.fromkeys(level for record in records for level in record.levels))


def _mark_copies(records: Sequence[RunRecord]) -> list[RunRecord]:
    """Give the status `copied` to all but the most complete of the records with equal `identity`."""
    originals: dict[str, RunRecord] = {}
    for record in sorted(records, key=lambda record: (not record.is_finished, -len(record.validations))):
        originals.setdefault(record.identity, record)
    return [record if record is originals[record.identity] else replace(record, status="copied") for record in records]


def _rank_trials(groups: Sequence[RunGroup]) -> dict[RunGroup, float | None]:
    """Sort the trials by their mean validation objective, so that test scores do not select among them."""
    objectives = {}
    for group in groups:
        if any(run.is_trial for run in group.runs):
            values = [run.objective for run in group.runs if run.objective is not None]
            objectives[group] = fmean(values) if values else None
    return dict(sorted(objectives.items(), key=lambda item: inf if item[1] is None else -item[1]))


def _get_default_target(records: Sequence[RunRecord]) -> float:
    # A run stops at its `train.target_success`, so it would never reach a higher target.
    run_targets = [record.config.get("train.target_success") for record in records]
    return min([_DEFAULT_TARGET, *(target for target in run_targets if isinstance(target, float))])
