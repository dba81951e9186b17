"""`gridschool record`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from gridschool.cli.arguments import CommandParser, WorkerCount, parse_count, parse_path
from gridschool.config.resources import get_available_cpus
from gridschool.levels import get_level
from gridschool.levels.registry import TimeLimitMode
from gridschool.utils.schema import Integer, schema
from gridschool.utils.validation import validate_config


@schema
class _RecordArguments:
    episodes: Annotated[Integer, Field(ge=1, le=10_000_000)]
    # Minari stores an episode's seed in 64 bits.
    seed: Annotated[Integer, Field(ge=0, le=32_000)]
    workers: WorkerCount
    step_caps: TimeLimitMode


def main(arguments: Sequence[str]) -> None:
    args = _build_parser().parse_args(arguments)
    values = {"episodes": args.episodes, "seed": args.seed, "workers": args.workers, "step_caps": args.step_caps}
    validated = validate_config(_RecordArguments, values)

    from gridschool.demonstrations.collector import DEMONSTRATION_HEURISTICS, Demonstrator  # noqa: PLC0415 (start-up cost)
    from gridschool.execution.recording import record_demonstrations  # noqa: PLC0415 (start-up cost)
    from gridschool.worlds.level_probe import resolve_level_rules  # noqa: PLC0415 (start-up cost)

    level = get_level(args.level)
    if validated.step_caps == "native":
        level = replace(level, max_steps=None)
    level = resolve_level_rules(level)
    teacher = args.teacher.casefold()
    if teacher not in DEMONSTRATION_HEURISTICS:
        teacher = str(parse_path(args.teacher).absolute())
    demonstrator = Demonstrator(teacher, level, args.greedy, tuple(args.trust), tuple(args.config_dir))
    record_demonstrations(
        demonstrator,
        args.out,
        episodes=validated.episodes,
        seed=validated.seed,
        keep_failures=args.keep_failures,
        workers=validated.workers,
    )


def _build_parser() -> CommandParser:
    parser = CommandParser("record", "Write demonstrations as a Minari dataset.")
    parser.add_argument("teacher", metavar="TEACHER", help="bot, keyboard, a run directory or an .onnx file")
    parser.add_argument("--level", required=True, help="a name or a gym id")
    parser.add_argument("--episodes", metavar="N", type=parse_count, required=True, help="the size of the dataset")
    parser.add_argument("--out", metavar="DIR", type=parse_path, required=True)
    parser.add_argument("--seed", default=0, help="the seed of the episodes; %(default)s by default")
    parser.add_step_caps()
    parser.add_argument("--greedy", action="store_true", help="take a model's most probable actions")
    parser.add_argument("--keep-failures", action="store_true", help="store failed episodes too")
    parser.add_workers(default=get_available_cpus())
    parser.add_trust()
    parser.add_config_dir()
    return parser
