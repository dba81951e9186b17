"""Further evaluations of finished runs that trained on several levels."""

from argparse import ArgumentParser
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from dataclasses import replace
from itertools import product
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from matplotlib.figure import Figure
from scipy.stats import binomtest

import gridschool
from benchmarks.formatting import format_table
from gridschool.agents.behavior import get_default_behavior
from gridschool.agents.loading import load_model
from gridschool.evaluation.evaluator import Evaluator
from gridschool.levels import Level, get_level, list_levels
from gridschool.storage.run_directory import RunDirectory
from gridschool.utils.builtin_config import read_option
from gridschool.worlds.level_probe import resolve_level_rules
from gridschool.worlds.seeds import FIRST_TEST_SEED

_EPISODE_COUNT = 1000
_HELD_OUT_EPISODE_COUNT = 200
_MAZE_LEVELS = ("GoTo", "Synth", "BossLevel")
_HELD_OUT_LEVELS = (
    "GoToObjMaze",
    "GoToSeq",
    "GoToImpUnlock",
    "Pickup",
    "UnblockPickup",
    "Open",
    "Unlock",
    "UnlockPickup",
    "BlockedUnlockPickup",
    "KeyCorridorS4R3",
    "PutNextS7N4",
    "SynthSeq",
    "MiniBossLevel",
    "KeyInBox",
)
# Of the BabyAI paper's 19 levels, those that MiniGrid has and that are not among the ten built-in levels.
_HELD_OUT_PAPER_LEVELS = (
    "GoToRedBall",
    "GoToObjMaze",
    "Pickup",
    "UnblockPickup",
    "Open",
    "Unlock",
    "SynthLoc",
    "GoToSeq",
    "SynthSeq",
    "GoToImpUnlock",
)


def format_stored_scores(runs: list[Path]) -> str:
    """Tabulate each run's stored test success rates with 95% intervals, and its training totals."""
    results = [RunDirectory(run).read_result() for run in runs]
    rows = []
    for level_name in results[0]["levels"]:
        level_scores = [result["levels"][level_name] for result in results]
        cells = [_format_success_rate(scores["success_rate"], scores["episodes"]) for scores in level_scores]
        rows.append([level_name, *cells])
    for key in ("stages_cleared", "env_steps", "train_seconds"):
        rows.append([key, *(result[key] for result in results)])
    return format_table(["Level", *(run.name for run in runs)], rows)


def compare_with_bot(runs: list[Path]) -> str:
    """Tabulate the bot's success rate and, on maze levels, mean lengths of the episodes that run and bot both solve."""
    bot_evaluator = Evaluator("minigrid", gridschool.make_env("GoTo", sensor="view").agent.behavior)
    rows = []
    for level in list_levels():
        bot_episodes = bot_evaluator.run_episodes([level], _EPISODE_COUNT, FIRST_TEST_SEED)[level.name]
        row = [level.name, _format_success_rate(bot_episodes.success_rate, _EPISODE_COUNT)]
        if level.name in _MAZE_LEVELS:
            for run in runs:
                episodes = _make_evaluator(run, level).run_episodes([level], _EPISODE_COUNT, FIRST_TEST_SEED)[
                    level.name
                ]
                is_solved = (episodes.success > 0) & (bot_episodes.success > 0)
                row.append(f"{episodes.steps[is_solved].mean():.1f} against {bot_episodes.steps[is_solved].mean():.1f}")
        rows.append(row)
    return format_table(["Level", "Bot's success", *(run.name for run in runs)], rows)


def evaluate_held_out_levels(runs: list[Path]) -> str:
    """Tabulate the success rates on BabyAI levels that are not built in, with MiniGrid's native time limits."""
    template = Level(**read_option("level", "custom"))
    rows = []
    for name in _HELD_OUT_LEVELS:
        level = replace(template, name=name, gym_id=f"BabyAI-{name}-v0", fallback_gym_ids=(f"BabyAI-{name}-v1",))
        level = resolve_level_rules(level)
        row = [name]
        for run in runs:
            episodes = _make_evaluator(run, level).run_episodes([level], _HELD_OUT_EPISODE_COUNT, FIRST_TEST_SEED)[name]
            row.append(f"{episodes.success_rate * 100:.1f}")
        rows.append(row)
    return format_table(["Level", *(run.name for run in runs)], rows)


def evaluate_training_levels_in_gymnasium(runs: list[Path]) -> str:
    """Tabulate the success rates of `gridschool.load` on the training levels from `gym.make`, with seeds 0 to 999."""
    levels = load_model(runs[0]).metadata.levels
    return _evaluate_in_gymnasium(runs, [(level.gym_id, level.max_steps) for level in levels])


def evaluate_paper_levels_in_gymnasium(runs: list[Path]) -> str:
    """Tabulate the same for the BabyAI paper's other levels, with MiniGrid's native time limits."""
    return _evaluate_in_gymnasium(runs, [(get_level(f"BabyAI-{name}").gym_id, None) for name in _HELD_OUT_PAPER_LEVELS])


def plot_curriculum(runs: list[Path]) -> str:
    """Plot each level's validation success rate and the stage transitions of the first run. Return the file's path."""
    # The last record is the final test.
    validations = RunDirectory(runs[0]).read_metrics()[:-1]
    seconds = [metrics["train_seconds"] for metrics in validations]
    completed_stage_counts = [metrics["curriculum/stages_cleared"] for metrics in validations]
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    axes = figure.subplots()
    for level in list_levels():
        success_rates = [metrics.get(f"validation/{level.name}/success_rate", np.nan) for metrics in validations]
        line_width = 2 if level.name in _MAZE_LEVELS else 0.8
        axes.plot(seconds, success_rates, label=level.name, linewidth=line_width, marker=".", markersize=3)
    for stage in range(1, completed_stage_counts[-1] + 1):
        completion_time = seconds[np.searchsorted(completed_stage_counts, stage)]
        axes.axvline(completion_time, color="gray", linestyle=":", linewidth=0.8)
        axes.annotate(
            str(stage), (completion_time, 1.01), xycoords=("data", "axes fraction"), ha="center", color="gray"
        )
    axes.set(xlabel="training seconds (dotted: stage completed)", ylabel="validation success", xscale="log")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize="small")
    file = runs[0] / "course.png"
    figure.savefig(file, dpi=110)
    return str(file)


def _format_success_rate(success_rate: float, episode_count: int) -> str:
    """Format `success_rate` in percent, with its 95% Wilson interval."""
    low, high = binomtest(round(success_rate * episode_count), episode_count).proportion_ci(method="wilson")
    return f"{success_rate * 100:.1f} ({low * 100:.1f}-{high * 100:.1f})"


def _make_evaluator(run: Path, level: Level) -> Evaluator:
    model = load_model(run)
    agent_spec = model.metadata.brain
    behavior = get_default_behavior().build_parameters(agent_spec.sensor, agent_spec.actions, [level], model)
    return Evaluator("minigrid", behavior)


def _evaluate_in_gymnasium(runs: list[Path], levels: list[tuple[str, int | None]]) -> str:
    """Tabulate sampled and greedy success rates. Each of `levels` is a gym id and an optional time limit."""
    columns = list(product(runs, (False, True)))
    rows = []
    with ProcessPoolExecutor(initializer=torch.set_num_threads, initargs=(1,)) as pool:
        futures_by_gym_id = {
            gym_id: [pool.submit(_measure_success_rate, run, greedy, gym_id, max_steps) for run, greedy in columns]
            for gym_id, max_steps in levels
        }
        for gym_id, futures in futures_by_gym_id.items():
            rows.append([gym_id, *(_format_success_rate(future.result(), _EPISODE_COUNT) for future in futures)])
    headers = [f"{run.name}, {'greedy' if greedy else 'sampled'}" for run, greedy in columns]
    return format_table(["Level", *headers], rows)


def _measure_success_rate(run: Path, greedy: bool, gym_id: str, max_steps: int | None) -> float:
    policy = gridschool.load(run, greedy=greedy)
    env = gym.make(gym_id, max_steps=max_steps) if max_steps else gym.make(gym_id)
    success_count = 0
    for seed in range(_EPISODE_COUNT):
        # BabyAI prints each layout that it rejects.
        with redirect_stdout(None):
            observation, _ = env.reset(seed=seed)
        policy.reset()
        done = False
        while not done:
            observation, reward, terminated, truncated, _ = env.step(policy.act(observation))
            done = terminated or truncated
        success_count += float(reward) > 0
    return success_count / _EPISODE_COUNT


_COMMANDS = {
    "scores": format_stored_scores,
    "against_the_bot": compare_with_bot,
    "unseen_levels": evaluate_held_out_levels,
    "plain_player": evaluate_training_levels_in_gymnasium,
    "plain_unseen": evaluate_paper_levels_in_gymnasium,
    "course": plot_curriculum,
}


def main() -> None:
    parser = ArgumentParser("benchmarks.curriculum", description=__doc__)
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, function in _COMMANDS.items():
        subparser = subparsers.add_parser(name, help=function.__doc__.replace("%", "%%"))
        subparser.add_argument("runs", metavar="RUN_DIR", nargs="+", type=Path)
    args = parser.parse_args()
    torch.set_num_threads(1)
    print(_COMMANDS[args.command](args.runs))


if __name__ == "__main__":
    main()
