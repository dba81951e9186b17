"""The files of a report. It replaces and deletes only those that an earlier report wrote."""

import re
from pathlib import Path

from gridschool.reports.comparison import Comparison
from gridschool.reports.csv_export import curves_csv, runs_csv, summary_csv
from gridschool.reports.figures import CREATOR, NAMES, pictures
from gridschool.reports.html import render_page
from gridschool.reports.paper_tables import NOTICE, latex, markdown
from gridschool.utils.errors import InputError
from gridschool.utils.files import create_directory, read_bytes, write_atomic

# What tells an earlier report's files from the user's own.
_SIGNATURES = {
    "report.html": "<title>gridschool report</title>",
    "summary.csv": r"\A\W*setting,.*,success_low,",
    "runs.csv": r"\Arun,setting,.*,steps_to_target,",
    "curves.csv": r"\Arun,setting,.*,seconds,success,return",
    **dict.fromkeys(("table.md", "table.tex"), re.escape(NOTICE)),
    **{f"{name}.{kind}": CREATOR for name in NAMES for kind in ("pdf", "svg")},
}


def write_report(comparison: Comparison, out: Path) -> list[str]:
    """Write every file to the directory `out`, and return their names."""
    present = {name for name in _SIGNATURES if (out / name).exists()}
    ours = {name for name in present if re.search(_SIGNATURES[name].encode(), read_bytes(out / name))}
    # Which pictures there are is known only once they are drawn.
    _reject_to_replace(out, {name for name in present - ours if Path(name).stem not in NAMES})
    drawn = pictures(comparison)
    files = {
        "report.html": render_page(comparison, drawn),
        **{"summary.csv": summary_csv(comparison), "runs.csv": runs_csv(comparison)},
        **{"curves.csv": curves_csv(comparison), "table.md": markdown(comparison), "table.tex": latex(comparison)},
        **{f"{one.name}.{kind}": getattr(one, kind) for one in drawn for kind in ("pdf", "svg")},
    }
    _reject_to_replace(out, files.keys() & present - ours)
    create_directory(out)
    for name, content in files.items():
        write_atomic(out / name, content)
    # A picture of runs that are no longer in the report would mislead.
    for name in ours - files.keys():
        (out / name).unlink()
    return list(files)


def _reject_to_replace(out: Path, names: set[str]) -> None:
    if names:
        raise InputError(
            f"'{out / min(names)}' is not a report's file, and would be replaced. Name another directory with --out."
        )
