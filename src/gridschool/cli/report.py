"""`gridschool report`."""

from collections.abc import Sequence
from pathlib import Path

from gridschool.cli.arguments import CommandParser, parse_path
from gridschool.execution.console import make_console, make_table
from gridschool.storage.run_directory import RunDirectory, find_runs
from gridschool.utils.errors import InputError

_MAX_PRINTED_ROWS = 60


def main(arguments: Sequence[str]) -> None:
    args = _build_parser().parse_intermixed_args(arguments)
    if args.target is not None and not 0 < args.target <= 1:
        raise InputError(f"--target {args.target:g} must be above 0 and at most 1, such as 0.95.")
    runs = _find_distinct_runs(args.directories)
    output_directory = args.out or (args.directories[0] if len(args.directories) == 1 else Path())

    from gridschool.reports import tables  # noqa: PLC0415 (start-up cost)
    from gridschool.reports.comparison import Comparison  # noqa: PLC0415 (start-up cost)
    from gridschool.reports.run_loader import read_record  # noqa: PLC0415 (start-up cost)
    from gridschool.reports.writer import write_report  # noqa: PLC0415 (start-up cost)

    comparison = Comparison([read_record(run) for run in runs], args.target, args.rename)
    page_name, *other_names = write_report(comparison, output_directory)

    console = make_console()
    console.print(tables.format_summary(comparison), *tables.format_conditions(comparison), sep="\n")
    for title, headers, rows in tables.build_tables(comparison):
        table = make_table(*headers)
        for row in rows[:_MAX_PRINTED_ROWS]:
            table.add_row(*row)
        console.print(f"\n{title}", table)
        if len(rows) > _MAX_PRINTED_ROWS:
            console.print(f"... and {len(rows) - _MAX_PRINTED_ROWS:,} more rows on the page.")
    footer = f"Wrote {output_directory / page_name}, and beside it {', '.join(other_names)}."
    console.print("", *tables.format_significance(comparison), footer, sep="\n", soft_wrap=True)


def _build_parser() -> CommandParser:
    parser = CommandParser("report", "Compare runs: print tables, and write an HTML page and files for a paper.")
    parser.add_argument(
        "directories", metavar="DIR", nargs="+", type=parse_path, help="a run, or a directory with runs below it"
    )
    parser.add_argument(
        "--out", metavar="DIR", type=parse_path, help="by default the only DIR, or else the current directory"
    )
    parser.add_argument("--target", type=float, help="the validation success rate that costs are measured to (0.99)")
    parser.add_argument(
        "--rename",
        nargs=2,
        metavar=("OLD", "NEW"),
        action="append",
        default=[],
        help="replace this text in the labels; can be repeated",
    )
    return parser


def _find_distinct_runs(directories: Sequence[Path]) -> list[RunDirectory]:
    """Return each run below `directories` once, or raise `InputError` if a directory has none."""
    runs_by_path = {}
    for directory in directories:
        runs = find_runs(directory)
        if not runs:
            raise InputError(f"There is no run in '{directory}'.")
        runs_by_path.update({run.path.resolve(): run for run in runs})
    return list(runs_by_path.values())
