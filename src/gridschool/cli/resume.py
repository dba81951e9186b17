"""`gridschool resume`."""

from collections.abc import Sequence

from gridschool.cli.arguments import CommandParser, parse_path
from gridschool.execution.resume import resume_runs
from gridschool.integrations.hydra.overrides import parse_assignment


def main(arguments: Sequence[str]) -> None:
    parser = CommandParser("resume", "Continue a run, or every unfinished job of a sweep.")
    parser.add_argument("directory", metavar="DIR", type=parse_path)
    parser.add_argument("overrides", nargs="*", help="such as train.total_steps=4e6")
    parser.add_config_dir()
    args = parser.parse_intermixed_args(arguments)
    resume_runs(args.directory, dict(map(parse_assignment, args.overrides)))
