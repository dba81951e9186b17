"""Formats Markdown tables."""

from collections.abc import Iterable, Sequence


def format_table(headers: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    separators = ["---"] * len(headers)
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [headers, separators, *rows])
