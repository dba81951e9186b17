"""Runs on `world=compiled` and on `world=minigrid` are interchangeable."""

from functools import wraps

import pytest
from helpers import (
    BOT_OVERRIDES,
    EXAMPLES,
    ONE_UPDATE_OVERRIDES,
    build_run_spec,
    have_equal_weights,
    load_request,
    load_result,
    resume_run,
    simulate_killed_run,
)
from minigrid.minigrid_env import MiniGridEnv
from tiny_runs import assert_same_evaluation, load_episodes

import gridschool
from gridschool.reports.grouping import group_runs
from gridschool.reports.run_loader import read_record
from gridschool.storage.run_directory import RunDirectory
from gridschool.utils.errors import RunError
from gridschool.worlds.minigrid import MiniGridBackend

TRAINING = [*ONE_UPDATE_OVERRIDES, "train.total_steps=128", "checkpoint.every_steps=80", "eval.episodes=4"]


@pytest.mark.parametrize("overrides", ["level=PutNextLocal", "level=LavaRing", "level=kernel_levels:Adaptive-v0"])
def test_resumed_compiled_run_equals_minigrid_run(overrides):
    expected = gridschool.run([*TRAINING, overrides, "world=minigrid"], config_dir=EXAMPLES)
    actual = gridschool.run([*TRAINING, overrides], config_dir=EXAMPLES)
    request = load_request(actual["run_dir"])
    assert request["settings"]["world"] == {"name": "compiled"}
    assert "world.name" in request["derived_keys"]
    assert have_equal_weights(actual["run_dir"], expected["run_dir"])
    assert_same_evaluation(actual, expected)

    directory = simulate_killed_run(actual["run_dir"])
    resume_run(directory, "trust=[lava_ring,kernel_levels]")
    assert have_equal_weights(directory, expected["run_dir"])


def test_level_that_keeps_its_grid_fails_to_resume_with_one_line(cli):
    result = gridschool.run([*TRAINING, "level=kernel_levels:PersistentGrid-v0"])
    process = cli("resume", simulate_killed_run(result["run_dir"]), "trust=[kernel_levels]")
    (line,) = process.stderr.splitlines()
    assert "A custom level cannot continue from the checkpoint" in line


def test_minigrid_steps_only_the_replayed_test_episodes(monkeypatch):
    row_counts = []
    step_rows = MiniGridBackend._step_rows

    def count_rows(backend, rows, *arguments):
        row_counts.append(len(rows))
        step_rows(backend, rows, *arguments)

    monkeypatch.setattr(MiniGridBackend, "_step_rows", count_rows)
    result = gridschool.run(TRAINING)
    assert sum(row_counts) == sum(int(episode["steps"]) for episode in load_episodes(result["run_dir"]))


def test_mismatch_in_the_test_fails_the_run(monkeypatch):
    original_step = MiniGridEnv.step

    # `wraps` hides the patch from the check of the level's class.
    @wraps(original_step)
    def step(env, action):
        observation, reward, *rest = original_step(env, action)
        return observation, reward + 0.5, *rest

    monkeypatch.setattr(MiniGridEnv, "step", step)
    with pytest.raises(RunError, match="compiled backend and MiniGrid disagree"):
        gridschool.run([*TRAINING, "hydra.run.dir=run"])
    assert load_result("run")["status"] == "failed"


@pytest.mark.parametrize("overrides", [["level=MemoryS7"], ["algorithm=imitation", "train.teacher=bot"], BOT_OVERRIDES])
def test_auto_selects_minigrid_where_compiled_is_rejected(overrides, rejection):
    assert build_run_spec(*overrides).config.world.name == "minigrid"
    assert "world=" in rejection(*overrides, "world=compiled")


@pytest.mark.parametrize(
    ("overrides", "group_count"), [([["level=MemoryS7"], []], 1), ([["world=minigrid"], ["world=compiled"]], 2)]
)
def test_report_separates_backends_only_if_overridden(overrides, group_count):
    results = [gridschool.run([*ONE_UPDATE_OVERRIDES, *extra]) for extra in overrides]
    _, groups = group_runs([read_record(RunDirectory(result["run_dir"])) for result in results])
    assert len(groups) == group_count
