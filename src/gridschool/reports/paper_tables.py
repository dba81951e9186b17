"""Renders a comparison's tables for a paper, as Markdown and as LaTeX."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import batched, product

from gridschool.reports.comparison import Comparison, GroupLevelResult
from gridschool.reports.metrics import EPISODES, RETURN, STEPS, SUCCESS, Metric, format_estimate
from gridschool.reports.tables import Table, format_conditions

# The writer recognizes generated files by this text, so it must not change.
GENERATED_NOTICE = "Written by gridschool report, which replaces this file when it is run again."
# Seconds are omitted, since they depend on the machine.
_PAPER_METRICS = (SUCCESS, RETURN, EPISODES, STEPS)

# Widths are in characters. A table that exceeds a page is split, and a wider row label wraps.
_PAGE_WIDTH = 100
_MAX_TABLE_LINES = 36
_MAX_LABEL_WIDTH = 40
_COLUMN_PADDING = 3

_LATEX_ESCAPES = {character: f"\\{character}" for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
}
# The characters that pdfLaTeX supports without a package: ASCII, most accented Latin-1 letters, and the ellipsis.
_LATEX_PRINTABLE = re.compile(r"[ -~À-ÏÑ-Ýß-ïñ-ýÿ…]")
_LATEX_PREAMBLE = r"""% Compile this file directly, or include it with \input{table}. booktabs is recommended.
\expandafter\ifx\csname @nodocument\endcsname\relax
  \def\gridschoolend{}
\else
  \documentclass{article}
  \usepackage[margin=2cm]{geometry}
  \usepackage{booktabs}
  \def\gridschoolend{\end{document}}
  \begin{document}
\fi
\providecommand{\toprule}{\hline}\providecommand{\midrule}{\hline}\providecommand{\bottomrule}{\hline}"""


def render_markdown(comparison: Comparison) -> bytes:
    """Render the content of `table.md`."""
    lines = [f"<!-- {GENERATED_NOTICE} -->"]
    for table in _build_tables(comparison):
        alignments = "|---" + "|--:" * (len(table.headers) - 1) + "|"
        lines += ["", _escape_markdown(table.title), "", _format_markdown_row(table.headers), alignments]
        lines += map(_format_markdown_row, table.rows)
    return "\n".join([*lines, ""]).encode()


def render_latex(comparison: Comparison) -> bytes:
    """Render the content of `table.tex`."""
    lines = [f"% {GENERATED_NOTICE}", _LATEX_PREAMBLE]
    for table in _build_tables(comparison):
        label_width = _get_column_width([table.headers[0], *(row[0] for row in table.rows)])
        for chunk in _split_table(table, label_width):
            lines += _format_latex_float(chunk, wrap_labels=label_width > _MAX_LABEL_WIDTH)
    return "\n".join([*lines, r"\gridschoolend", ""]).encode()


def _build_tables(comparison: Comparison) -> list[Table]:
    """Build a table for each metric, with its caption as the title."""
    tables = []
    note = " ".join(format_conditions(comparison))
    for metric in _PAPER_METRICS:
        if metric in comparison.metrics:
            tables.append(_build_table(comparison, metric, note))
            note = "The conditions are those of the first table."
    return tables


def _build_table(comparison: Comparison, metric: Metric, note: str) -> Table:
    results = [result for result in comparison.results.values() if metric in result.values]
    labels = list(dict.fromkeys(result.group.label for result in results))
    levels = list(dict.fromkeys(result.level for result in results))
    # The caption states the unit.
    cells = {
        (result.group.label, result.level): format_estimate(result.estimates[metric], metric, ", ").replace("%", "")
        for result in results
    }
    # A page fits more rows than columns.
    if len(levels) > len(labels) and _get_column_width(labels) <= _MAX_LABEL_WIDTH:
        headers = ["Level", *labels]
        rows = [[level, *(cells.get((label, level), "-") for label in labels)] for level in levels]
    else:
        headers = ["Setting", *levels]
        rows = [[label, *(cells.get((label, level), "-") for level in levels)] for label in labels]
    caption = f"{_describe_metric(metric, comparison.target)}: {_describe_estimator(metric, results)}. {note}"
    return Table(caption, headers, rows)


def _describe_metric(metric: Metric, target: float) -> str:
    if metric is SUCCESS:
        return "Test success in percent, with sampled actions"
    if metric is RETURN:
        return "Test return"
    return f"Training {metric.name} to {target * 100:g}% validation success"


def _describe_estimator(metric: Metric, results: Sequence[GroupLevelResult]) -> str:
    seed_counts = {len(result.independent_runs) for result in results if result.independent_runs[0].is_trained}
    if max(seed_counts, default=1) == 1:
        return "one run each"
    seed_range = f"{min(seed_counts)} to {max(seed_counts)}" if len(seed_counts) > 1 else str(max(seed_counts))
    statistic = "mean" if metric.sign > 0 else "median"
    return f"the {statistic} of {seed_range} seeds, with its 95% bootstrap interval"


def _get_column_width(cells: Sequence[str]) -> int:
    return max(map(len, cells)) + _COLUMN_PADDING


def _split_table(table: Table, label_width: int) -> Iterator[Table]:
    """Split `table` into chunks that each fit on a page, since a LaTeX float cannot span pages."""
    value_width = _get_column_width([cell for row in (table.headers, *table.rows) for cell in row[1:]])
    columns_per_chunk = max(1, (_PAGE_WIDTH - min(label_width, _MAX_LABEL_WIDTH)) // value_width)
    lines_per_row = math.ceil(label_width / _MAX_LABEL_WIDTH)
    rows_per_chunk = max(1, _MAX_TABLE_LINES // lines_per_row)
    column_batches = batched(range(1, len(table.headers)), columns_per_chunk, strict=False)
    row_batches = batched(table.rows, rows_per_chunk, strict=False)

    title = table.title
    for value_indices, rows in product(column_batches, row_batches):
        indices = [0, *value_indices]
        headers = [table.headers[index] for index in indices]
        yield Table(title, headers, [[row[index] for index in indices] for row in rows])
        title = f"{table.title.partition(':')[0]}, continued."


def _format_latex_float(table: Table, wrap_labels: bool) -> list[str]:
    value_column_count = len(table.headers) - 1
    # In a two-column document, table* spans both columns.
    environment = "table*" if wrap_labels or value_column_count > 1 else "table"
    column_spec = (r"p{0.38\linewidth}" if wrap_labels else "l") + "r" * value_column_count
    return [
        "",
        rf"\begin{{{environment}}}[htbp]",
        r"\centering\small",
        rf"\caption{{{_escape_latex(table.title)}}}",
        r"\smallskip",
        rf"\begin{{tabular}}{{{column_spec}}}",
        r"\toprule",
        _format_latex_row(table.headers),
        r"\midrule",
        *map(_format_latex_row, table.rows),
        r"\bottomrule",
        r"\end{tabular}",
        rf"\end{{{environment}}}",
    ]


def _format_markdown_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(_escape_markdown, cells))} |"


def _format_latex_row(cells: Sequence[str]) -> str:
    return " & ".join(map(_escape_latex, cells)) + r" \\"


def _escape_markdown(text: str) -> str:
    # A closing bracket forms a link only if "(", "[" or ":" follows it.
    return re.sub(r"[\\`*_<>|&~$]|\](?=[(\[:])", r"\\\g<0>", " ".join(text.split()))


def _escape_latex(text: str) -> str:
    escaped = "".join(map(_escape_latex_character, " ".join(text.split())))
    # "--" would become a dash, and a leading "[" or "*" would be parsed as an argument of the preceding "\\".
    return re.sub(r"(?<=-)(?=-)|^(?=[\[*])", "{}", escaped)


def _escape_latex_character(character: str) -> str:
    if not _LATEX_PRINTABLE.match(character):
        return f"U+{ord(character):04X}"
    return _LATEX_ESCAPES.get(character, character)
