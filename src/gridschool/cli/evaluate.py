"""`gridschool evaluate`."""

from collections.abc import Sequence

from gridschool.cli.arguments import CommandParser, WorkerCount, parse_count, parse_path
from gridschool.config.resources import get_available_cpus
from gridschool.config.run_config import Episodes
from gridschool.evaluation.targets import find_policy_sources
from gridschool.levels.registry import TimeLimitMode
from gridschool.utils.builtin_config import read_defaults
from gridschool.utils.errors import InputError
from gridschool.utils.schema import schema
from gridschool.utils.validation import validate_config


@schema
class _EvaluateArguments:
    episodes: Episodes
    workers: WorkerCount
    step_caps: TimeLimitMode | None


def main(arguments: Sequence[str]) -> None:
    args = _build_parser().parse_intermixed_args(arguments)
    values = {"episodes": args.episodes, "workers": args.workers, "step_caps": args.step_caps}
    validated = validate_config(_EvaluateArguments, values)
    levels = [name.strip() for name in (args.levels or "").split(",") if name.strip()]
    if args.levels is not None and not levels:
        raise InputError("--levels names no level.")
    sources = find_policy_sources(args.sources, args.best)
    if args.best and not any(source.relative_model_path for source in sources):
        raise InputError("--best would do nothing, since no source is a run or a sweep.")

    from gridschool.integrations.hydra import evaluation_jobs  # noqa: PLC0415 (start-up cost)

    spec = evaluation_jobs.EvaluationSpec(
        sources=sources,
        levels=levels,
        episodes=validated.episodes,
        step_caps=validated.step_caps,
        sensor=args.sensor,
        trust=args.trust,
        config_dirs=args.config_dir,
    )
    evaluation_jobs.run_evaluation(spec, args.out, validated.workers)


def _build_parser() -> CommandParser:
    parser = CommandParser("evaluate", "Test models and heuristics on any levels, with the same episodes for all.")
    parser.add_argument(
        "sources", metavar="SOURCE", nargs="+", help="a run, a sweep, a model directory, an .onnx file, bot or random"
    )
    parser.add_argument("--levels", metavar="A,B", help="names or gym ids; by default the levels of the models")
    parser.add_argument(
        "--episodes",
        metavar="N",
        type=parse_count,
        default=read_defaults()["eval"]["episodes"],
        help="episodes per level; %(default)s by default",
    )
    parser.add_argument("--out", metavar="DIR", type=parse_path, required=True)
    parser.add_step_caps(default=None)
    parser.add_argument("--best", action="store_true", help="test each run's best validated model instead of its last")
    parser.add_sensor()
    parser.add_workers(default=get_available_cpus())
    parser.add_trust()
    parser.add_config_dir()
    return parser
