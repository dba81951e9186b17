"""Renders a comparison's figures, at the width of one column of a paper."""

import io
import math
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from gridschool.reports.comparison import Comparison, GroupLevelResult
from gridschool.reports.grouping import RunGroup
from gridschool.reports.metrics import STEPS, SUCCESS, Metric
from gridschool.reports.statistics import estimate_band
from gridschool.storage.naming import format_level_title, format_value, shorten_keys
from gridschool.storage.run_directory import MetricsRecord

CREATOR = "gridschool report"
FIGURE_NAMES = ("success", "curves_steps", "curves_seconds", "heat_success", "heat_seconds", "heat_steps", "curriculum")

_RC_PARAMS: Any = {
    # Labels contain users' text, which must not be parsed as mathtext.
    "text.parse_math": False,
    "font.size": 8,
    "axes.titlesize": 8,
    "legend.fontsize": 7,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.2,
    "legend.frameon": False,
    # Embed TrueType fonts, since many publishers reject the default Type 3 fonts.
    "pdf.fonttype": 42,
}
_MAX_GROUPS = 10
_MAX_LEVELS = 12
_MAX_HEAT_MAP_TICKS = 16
_MAX_TIMELINE_RUNS = 40
_MAX_LABEL_LINES = 4
_CURVE_POINT_COUNT = 60
_FIGURE_WIDTH_INCHES = 3.3
_LINE_HEIGHT_INCHES = 0.14
_LEGEND_WIDTH_CHARACTERS = 52
_LEGEND_HANDLE_CHARACTERS = 8
# Line styles and markers distinguish the groups in grayscale print.
_LINE_STYLES = ("-", "--", "-.", ":")
_MARKERS = "osD^vP<>Xp"

type _GroupStyles = dict[RunGroup, dict[str, Any]]


class RenderedFigure(NamedTuple):
    name: str
    title: str
    caption: str
    svg: bytes
    pdf: bytes


class _Selection(NamedTuple):
    """The groups and levels that fit in a figure. `note` describes any truncation, and has a leading space."""

    groups: list[RunGroup]
    levels: list[str]
    note: str


def render_figures(comparison: Comparison) -> list[RenderedFigure]:
    """Render each figure that applies to `comparison`."""
    with matplotlib.rc_context(_RC_PARAMS):
        return [
            *_render_success(comparison),
            *_render_learning_curves(comparison),
            *_render_heat_maps(comparison),
            *_render_curriculum_timeline(comparison),
        ]


def _create_figure(height_inches: float) -> Figure:
    return Figure((_FIGURE_WIDTH_INCHES, height_inches), layout="constrained")


def _export_figure(figure: Figure, name: str, title: str, caption: str) -> RenderedFigure:
    # Compute the layout once. With a layout engine, each savefig call would draw the figure twice.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": CREATOR})
    pdf = io.BytesIO()
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None, "Creator": CREATOR})
    return RenderedFigure(name, title, caption, svg.getvalue(), pdf.getvalue())


def _select_results(comparison: Comparison, metric: Metric) -> _Selection:
    results = [result for result in comparison.results.values() if metric in result.values]
    groups = list(dict.fromkeys(result.group for result in results))
    levels = list(dict.fromkeys(result.level for result in results))
    note = ""
    if len(groups) > _MAX_GROUPS:
        criterion = "validation objective" if comparison.trial_objectives else metric.title
        note += f" Shown: the {_MAX_GROUPS} of {len(groups)} settings with the best {criterion}."
        ranked_groups = [entry.group for entry in comparison.rankings.get(metric, [])]
        groups = list(dict.fromkeys(ranked_groups + groups))
    if len(levels) > _MAX_LEVELS:
        note += f" Shown: the first {_MAX_LEVELS} of {len(levels)} levels."
    return _Selection(groups[:_MAX_GROUPS], levels[:_MAX_LEVELS], note)


def _get_group_styles(comparison: Comparison, groups: Sequence[RunGroup]) -> _GroupStyles:
    """Return styles that are equal in every figure. After ten groups, colors repeat with different markers."""
    return {
        group: {
            "color": f"C{index % 10}",
            "linestyle": _LINE_STYLES[index % len(_LINE_STYLES)],
            "marker": _MARKERS[(index + index // 10) % len(_MARKERS)],
        }
        for index, group in enumerate(comparison.groups)
        if group in groups
    }


def _add_legend(figure: Figure, styles: _GroupStyles, note: str, **style_overrides: Any) -> None:
    """Add a legend with `note` as its title, and increase the height of `figure` to fit it."""
    title = textwrap.fill(note.strip(), _LEGEND_WIDTH_CHARACTERS)
    labels = [textwrap.fill(group.label, _LEGEND_WIDTH_CHARACTERS) for group in styles]
    column_width = max(map(len, labels)) + _LEGEND_HANDLE_CHARACTERS
    column_count = max(1, (_LEGEND_WIDTH_CHARACTERS + _LEGEND_HANDLE_CHARACTERS) // column_width)
    label_line_count = sum(label.count("\n") + 1 for label in labels)
    line_count = math.ceil(label_line_count / column_count) + len(title.splitlines())
    figure.set_figheight(figure.get_figheight() + line_count * _LINE_HEIGHT_INCHES)
    handles = [Line2D([], [], markersize=3, **style | style_overrides) for style in styles.values()]
    figure.legend(
        handles,
        labels,
        loc="outside upper center",
        title=title or None,
        title_fontsize=7,
        ncols=column_count,
        columnspacing=1,
        labelspacing=0.3,
    )


def _wrap_label(text: str, width: int) -> str:
    """Wrap `text` to `width` characters. Excess lines are removed from the middle, as labels differ at either end."""
    lines = textwrap.wrap(text, width)
    if len(lines) > _MAX_LABEL_LINES:
        half = _MAX_LABEL_LINES // 2
        lines = [*lines[: half - 1], f"{lines[half - 1]}…", *lines[-half:]]
    return "\n".join(lines)


def _get_max_line_count(labels: Iterable[str]) -> int:
    return max(label.count("\n") + 1 for label in labels)


def _set_cost_formatter(axes: Axes, unit: str) -> None:
    axes.xaxis.set_major_formatter(EngFormatter(sep="") if unit == "steps" else "{x:g}")


def _render_success(comparison: Comparison) -> Iterator[RenderedFigure]:
    groups, levels, note = _select_results(comparison, SUCCESS)
    if not groups:
        return
    styles = _get_group_styles(comparison, groups)
    labels = [_wrap_label(level, 18) for level in levels]
    row_height = max(0.3, 0.08 * (len(groups) + 1), _LINE_HEIGHT_INCHES * _get_max_line_count(labels))
    figure = _create_figure(0.65 + len(levels) * row_height)
    axes = figure.subplots()
    for group_index, (group, style) in enumerate(styles.items()):
        for level_index, level in enumerate(levels):
            result = comparison.results.get((group, level))
            if result is None or SUCCESS not in result.estimates:
                continue
            estimate = result.estimates[SUCCESS]
            y = level_index + (group_index + 1) / (len(styles) + 1) - 0.5
            axes.plot([estimate.value], [y], markersize=3.5, **style)
            if estimate.low is not None:
                axes.plot(np.array([estimate.low, estimate.high]), [y, y], color=style["color"])
    axes.set_yticks(range(len(levels)), labels)
    axes.set(xlabel="test success", xlim=(-0.02, 1.02), ylim=(len(levels) - 0.5, -0.5))
    axes.hlines(np.arange(1, len(levels)) - 0.5, -0.02, 1.02, "lightgray", linewidth=0.5)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    _add_legend(figure, styles, note, linestyle="")
    yield _export_figure(figure, "success", "Test success", f"The mean over seeds, with its 95% interval.{note}")


def _render_learning_curves(comparison: Comparison) -> Iterator[RenderedFigure]:
    groups, levels, note = _select_results(comparison, STEPS)
    if not groups:
        return
    styles = _get_group_styles(comparison, groups)
    column_count = 1 if len(levels) <= 3 else 2
    row_count = math.ceil(len(levels) / column_count)
    row_height = 1.6 if column_count == 1 else 1.15
    # Only a full-width panel has space for the gym id.
    titles = {
        result.level: format_level_title(result.level, result.gym_id)
        for result in comparison.results.values()
        if result.gym_id and column_count == 1
    }
    caption = f"The mean over seeds, with its 95% interval. A run that stopped early keeps its last value.{note}"
    for unit in ("steps", "seconds"):
        figure = _create_figure(0.4 + row_count * row_height)
        for panel_number, level in enumerate(levels, 1):
            axes = figure.add_subplot(row_count, column_count, panel_number)
            for group, style in styles.items():
                result = comparison.results.get((group, level))
                if result is not None and STEPS in result.values:
                    _draw_learning_curve(axes, result, unit, style)
            axes.axhline(comparison.target, color="gray", linestyle=":", linewidth=0.6)
            title = _wrap_label(titles.get(level, level), 38 // column_count)
            axes.set(title=title, ylim=(0, 1.03), xlim=(0, None), yticks=[0, 0.5, 1])
            axes.xaxis.set_major_locator(MaxNLocator(6 // column_count))
            _set_cost_formatter(axes, unit)
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        figure.supxlabel(f"training {unit}", fontsize=8)
        figure.supylabel("validation success", fontsize=8)
        _add_legend(figure, styles, note)
        yield _export_figure(figure, f"curves_{unit}", f"Learning curves by {unit}", caption)


def _draw_learning_curve(axes: Axes, result: GroupLevelResult, unit: str, style: dict[str, Any]) -> None:
    curves = [run.get_learning_curve(result.level) for run in result.independent_runs]
    curves = [curve for curve in curves if len(curve.steps)]
    if not curves:
        return
    # Start where every run has had its first validation, so that no curve is extrapolated backward.
    start = max(getattr(curve, unit)[0] for curve in curves)
    end = max(getattr(curve, unit)[-1] for curve in curves)
    costs = np.linspace(start, end, _CURVE_POINT_COUNT)
    success_rates = np.stack([np.interp(costs, getattr(curve, unit), curve.success_rates) for curve in curves], axis=1)
    axes.plot(costs, success_rates.mean(1), markersize=3, markevery=[-1], **style)
    if len(curves) > 1:
        lows, highs = estimate_band(success_rates, SUCCESS.bounds)
        axes.fill_between(costs, lows, highs, color=style["color"], alpha=0.18, linewidth=0)


class _HeatMapAxis:
    """The distinct values of the config key `key` among `results`, sorted if they are numeric."""

    def __init__(self, key: str, title: str, results: Sequence[GroupLevelResult]) -> None:
        self.key = key
        self.title = title
        values: list[Any] = [result.group.values.get(key) for result in results]
        # Values may be lists, which are not hashable.
        self.values = list({repr(value): value for value in values}.values())
        if all(isinstance(value, int | float) for value in self.values):
            self.values.sort()
        self.labels = ["-" if value is None else _wrap_label(format_value(value), 14) for value in self.values]

    def get_index(self, group: RunGroup) -> int:
        return self.values.index(group.values.get(self.key))


def _render_heat_maps(comparison: Comparison) -> Iterator[RenderedFigure]:
    results = [result for result in comparison.results.values() if result.independent_runs]
    if len(comparison.varying_keys) != 2 or not results:
        return
    y_axis, x_axis = (_HeatMapAxis(key, title, results) for key, title in shorten_keys(comparison.varying_keys).items())
    if max(len(y_axis.values), len(x_axis.values)) > _MAX_HEAT_MAP_TICKS:
        return
    caption = "Darker is better. Each panel has a separate color scale. The intervals are in the table."
    for metric in comparison.metrics:
        name = f"heat_{metric.name}"
        if name in FIGURE_NAMES:
            figure = _create_heat_map_figure(results, metric, x_axis, y_axis)
            yield _export_figure(figure, name, f"Heat map of {metric.title}", caption)


def _create_heat_map_figure(
    results: Sequence[GroupLevelResult], metric: Metric, x_axis: _HeatMapAxis, y_axis: _HeatMapAxis
) -> Figure:
    results = [result for result in results if metric in result.values]
    levels = list(dict.fromkeys(result.level for result in results))[:_MAX_LEVELS]
    titles = {level: _wrap_label(f"{level}: {metric.title}", 32) for level in levels}
    extra_line_count = _get_max_line_count(titles.values()) + _get_max_line_count(x_axis.labels) - 2
    row_height = max(0.22, _LINE_HEIGHT_INCHES * _get_max_line_count(y_axis.labels))
    panel_height = 0.8 + _LINE_HEIGHT_INCHES * extra_line_count + row_height * len(y_axis.values)
    figure = _create_figure(len(levels) * panel_height)
    for level, axes in zip(levels, figure.subplots(len(levels), squeeze=False)[:, 0], strict=True):
        grid = np.full((len(y_axis.values), len(x_axis.values)), np.nan)
        for result in results:
            if result.level == level:
                grid[y_axis.get_index(result.group), x_axis.get_index(result.group)] = result.estimates[metric].value
        _draw_heat_map(axes, grid, metric)
        axes.set(title=titles[level], xlabel=x_axis.title, ylabel=y_axis.title)
        axes.set_xticks(range(len(x_axis.labels)), x_axis.labels)
        axes.set_yticks(range(len(y_axis.labels)), y_axis.labels)
    return figure


def _draw_heat_map(axes: Axes, grid: np.ndarray, metric: Metric) -> None:
    finite_values = grid[np.isfinite(grid)]
    # The color scale spans at least 10 percentage points, or starts at zero cost, so that noise is not amplified.
    if metric.sign > 0:
        worst = min(finite_values.min(initial=1), 0.9)
        best = 1
    else:
        worst = finite_values.max(initial=1e-9)
        best = 0
    normalized = (grid - worst) / (best - worst)
    axes.imshow(normalized, cmap="Blues", vmin=-0.1, vmax=1.2, aspect="auto")
    font_size = min(7, 40 / grid.shape[1])
    for (row, column), value in np.ndenumerate(grid):
        if not np.isnan(value):
            color = "white" if normalized[row, column] > 0.65 else "black"
            text = metric.format_value(value)
            axes.text(column, row, text, ha="center", va="center", color=color, fontsize=font_size, in_layout=False)


def _render_curriculum_timeline(comparison: Comparison) -> Iterator[RenderedFigure]:
    # The evaluation jobs of one model share its training run, which the key deduplicates.
    validations_by_run = {
        (group, run.config.get("seed"), str(run.training_totals)): run.validations
        for group in comparison.groups
        for run in group.runs
        if len(run.config.get("curriculum.stages", ())) > 1 and run.validations
    }
    if not validations_by_run:
        return
    run_keys = list(validations_by_run)[:_MAX_TIMELINE_RUNS]
    labels = [_wrap_label(f"{group.label} seed={seed}", 28) for group, seed, _ in run_keys]
    panel_height = 0.55 + _LINE_HEIGHT_INCHES * _get_max_line_count(labels) * len(run_keys)
    figure = _create_figure(2 * panel_height + 0.4)
    cost_keys = {"steps": "env_steps", "seconds": "train_seconds"}
    stages: set[int] = set()
    for axes, (unit, cost_key) in zip(figure.subplots(2), cost_keys.items(), strict=True):
        for row, run_key in enumerate(run_keys):
            start = 0.0
            for stage, end in _get_stage_ends(validations_by_run[run_key], cost_key).items():
                axes.barh(row, end - start, left=start, color=_get_stage_color(stage))
                stages.add(stage)
                start = end
        axes.set(xlabel=f"training {unit}", ylim=(len(run_keys) - 0.5, -0.5))
        axes.set_yticks(range(len(run_keys)), labels)
        _set_cost_formatter(axes, unit)
    handles = [Patch(color=_get_stage_color(stage), label=f"stage {stage}") for stage in sorted(stages)]
    figure.legend(handles=handles, loc="outside upper center", ncols=4, handlelength=1, columnspacing=1)
    caption = f"The curriculum stage of each run. Shown: {len(run_keys)} of {len(validations_by_run)} runs."
    yield _export_figure(figure, "curriculum", "Curriculum", caption)


def _get_stage_ends(validations: Sequence[MetricsRecord], cost_key: str) -> dict[int, float]:
    """Return the value of `cost_key` at the last validation of each stage."""
    return {int(metrics.get("curriculum/stage", 1)): metrics[cost_key] for metrics in validations}


def _get_stage_color(stage: int) -> str:
    return f"C{(stage - 1) % 10}"
