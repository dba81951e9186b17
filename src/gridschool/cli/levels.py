"""`gridschool levels`."""

from collections.abc import Sequence

from gridschool.cli.arguments import CommandParser
from gridschool.execution.console import make_console, make_table
from gridschool.levels import list_levels


def main(arguments: Sequence[str]) -> None:
    CommandParser("levels", "Print the level table.").parse_args(arguments)
    table = make_table("name", "gym id", "diff.", "cap", "steps*", "acts", "objects*", "composed", "task")
    table.columns[0].no_wrap = True
    for level in list_levels():
        table.add_row(
            level.name,
            level.gym_id,
            str(level.difficulty),
            str(level.max_steps),
            str(level.expected_optimal_steps),
            "yes" if level.requires_interaction else "no",
            str(level.num_objects),
            "yes" if level.involves_language_composition else "no",
            level.description,
        )
    make_console().print(table, "* nominal, not measured on the level")
