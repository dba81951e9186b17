"""CSV output that a spreadsheet cannot execute."""

import csv
import io
import re
from collections.abc import Iterable
from typing import Any

# A spreadsheet evaluates text that starts like a formula. A leading quote prevents that, and is reversible.
_FORMULA_PATTERN = re.compile(r"'*\s*[=+\-@]")


def format_csv(rows: Iterable[Iterable[Any]]) -> str:
    """Return `rows` as CSV text, with every cell that looks like a formula escaped."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows(map(_escape_formula, row) for row in rows)
    return buffer.getvalue()


def unescape_formula(cell: str) -> str:
    """Return the text that `format_csv` wrote as `cell`."""
    return cell.removeprefix("'") if _FORMULA_PATTERN.match(cell) else cell


def _escape_formula(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA_PATTERN.match(value) else value
