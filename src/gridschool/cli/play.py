"""`gridschool play`."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from gridschool.cli.arguments import CommandParser, parse_path
from gridschool.config.played_model import AGENT_KEYS
from gridschool.config.run_spec import make_run_spec
from gridschool.execution.console import make_console, make_table
from gridschool.inference.mlagents_onnx import MlAgentsOnnxFile
from gridschool.levels import get_level
from gridschool.reports.failures import find_failures, get_tested_levels, read_test_episodes
from gridschool.storage.run_directory import RunDirectory
from gridschool.utils.errors import InputError
from gridschool.utils.files import require_writable
from gridschool.utils.plugins import import_trusted

if TYPE_CHECKING:
    from gridschool.inference.protocols import InferenceModel

_MAX_EPISODES = 20


def main(arguments: Sequence[str]) -> None:
    args = _build_parser().parse_args(arguments)
    if not 1 <= args.episodes <= _MAX_EPISODES:
        raise InputError(f"--episodes must be from 1 to {_MAX_EPISODES}, got {args.episodes}.")
    if args.failures and args.sensor:
        raise InputError("--sensor would do nothing, since --failures replays logged actions.")
    if args.failures:
        _render_failures(args)
    else:
        _render_policy(args)


def _build_parser() -> CommandParser:
    parser = CommandParser("play", "Render the first test episodes of a trained agent as a GIF.")
    parser.add_argument("run", metavar="RUN_DIR", type=parse_path)
    parser.add_argument(
        "--out", metavar="FILE.gif", type=parse_path, help="by default play.gif or failures.gif in RUN_DIR"
    )
    parser.add_argument("--episodes", type=int, default=4, help="%(default)s by default")
    parser.add_argument("--level", help="a name or a gym id; by default the model's levels, in turn")
    parser.add_argument("--failures", action="store_true", help="list and render the test episodes that failed")
    parser.add_sensor()
    parser.add_trust()
    parser.add_config_dir()
    return parser


def _render_policy(args: Namespace) -> None:
    from gridschool.agents.loading import open_model  # noqa: PLC0415 (start-up cost)
    from gridschool.reports.video import write_policy_video  # noqa: PLC0415 (start-up cost)

    model = open_model(args.run, trust=args.trust)
    if isinstance(model, MlAgentsOnnxFile):
        model = _load_mlagents_model(args)
    elif args.sensor:
        raise InputError("--sensor would do nothing, since this model records its sensor.")
    default_file = args.run / "play.gif" if args.run.is_dir() else args.run.with_suffix(".gif")
    output_file = _resolve_output_file(args.out, default_file)
    levels = [get_level(args.level)] if args.level else model.metadata.levels
    write_policy_video(output_file, model, levels, args.episodes)
    print(f"Wrote {output_file}.")


def _load_mlagents_model(args: Namespace) -> InferenceModel:
    """Load an ONNX file of ML-Agents' trainer with the sensor and actuators that `behavior=inference` gives it."""
    from gridschool.integrations.hydra.evaluation_jobs import compose_inference_config  # noqa: PLC0415 (start-up cost)

    if not args.level:
        raise InputError(f"'{args.run}' is from mlagents-learn, and records no level. Name one with --level.")
    overrides = [f"level={args.level}"]
    if args.sensor:
        overrides.append(f"sensor={args.sensor}")
    config = compose_inference_config(overrides, args.config_dir)
    config = replace(config, behavior=replace(config.behavior, model=str(args.run)))
    model = make_run_spec(config, AGENT_KEYS).behavior.model
    assert model is not None
    return model


def _render_failures(args: Namespace) -> None:
    from gridschool.reports.video import write_replay_video  # noqa: PLC0415 (start-up cost)

    run = RunDirectory(args.run)
    episodes = read_test_episodes(run)
    failures = find_failures(run, episodes, args.level)
    if not failures:
        print("No test episode failed.")
        return
    selected = failures[: args.episodes]
    output_file = _resolve_output_file(args.out, args.run / "failures.gif")
    import_trusted(args.trust)
    write_replay_video(output_file, get_tested_levels(run), selected, episodes)
    table = make_table("level", "seed", "actions", "steps", "mission")
    for episode in selected:
        action_mode = "greedy" if episode.greedy else "sampled"
        table.add_row(episode.level, str(episode.seed), action_mode, str(episode.steps), episode.mission)
    make_console().print(table)
    print(f"Wrote {output_file}, with {len(selected)} of the {len(failures):,} test episodes that failed.")


def _resolve_output_file(requested_file: Path | None, default_file: Path) -> Path:
    """Return the GIF to write. The `default_file` is overwritten only if gridschool generated it."""
    from gridschool.reports.video import is_generated_gif  # noqa: PLC0415 (start-up cost)

    file = requested_file or default_file
    require_writable(file, ".gif")
    if not requested_file and file.exists() and not is_generated_gif(file):
        raise InputError(
            f"'{file}' was not written by gridschool, and would be replaced. Name another file with --out."
        )
    return file
