"""Runs the commands of examples/README.md, on a reduced budget."""

import re

import pytest
from helpers import EXAMPLES, list_job_directories, load_result, run_command
from tiny_runs import TINY_RUN_OVERRIDES, assert_learns_empty_room

import gridschool

EXAMPLE_COMMANDS = re.findall(r"`gridschool --config-dir examples (.*?)`", (EXAMPLES / "README.md").read_text())
ALGORITHM_COMMANDS = [command for command in EXAMPLE_COMMANDS if command.startswith("algorithm=")]
LEVEL_COMMANDS = [command for command in EXAMPLE_COMMANDS if command.startswith("level=")]
COMPONENT_COMMANDS = [command for command in EXAMPLE_COMMANDS if command not in ALGORITHM_COMMANDS + LEVEL_COMMANDS]
REDUCED_BUDGET_OVERRIDES = [
    "world=envpool",
    "train.n_envs=64",
    "train.total_steps=5e4",
    "train.target_success=0.85",
    "curriculum.advance_threshold=0.8",
    "curriculum.max_steps=20",
    "curriculum.episodes_per_eval=20",
    "eval.every_steps=2048",
    "eval.confirm_episodes=20",
    "eval.episodes=20",
    "wandb.mode=disabled",
]


def test_every_example_config_has_a_command():
    config_files = [file for file in EXAMPLES.glob("*/*.yaml") if file.parent.name != "mlagents"]
    options = {f"{file.parent.name}={file.stem}" for file in config_files}
    assert options == {command.split()[0] for command in EXAMPLE_COMMANDS}


@pytest.mark.parametrize("command", COMPONENT_COMMANDS)
def test_ppo_learns_with_example_component(command):
    overrides = [*command.split(), *REDUCED_BUDGET_OVERRIDES]
    if "level=" not in command and "curriculum=" not in command:
        # On the default level, a random policy often succeeds within this time limit.
        overrides.append("level=GoToObj")
    result = gridschool.run(overrides, config_dir=EXAMPLES)
    assert result["stopped_by"] == "train.target_success"
    for scores in result["levels"].values():
        assert scores["success_rate"] >= 0.6


@pytest.mark.parametrize("command", LEVEL_COMMANDS)
def test_ppo_learns_example_level(command):
    result = gridschool.run(
        f"{command} train.total_steps=2e5 train.target_success=0.85 curriculum.episodes_per_eval=40 "
        "eval.every_steps=8192 eval.confirm_episodes=40 eval.episodes=40 wandb.mode=disabled",
        config_dir=EXAMPLES,
    )
    (scores,) = result["levels"].values()
    assert scores["success_rate"] > 0.7


@pytest.mark.parametrize("command", ALGORITHM_COMMANDS)
def test_example_algorithm_learns(command):
    assert_learns_empty_room(*command.split(), "algorithm.learning_rate=0.01", "train.n_envs=16", config_dir=EXAMPLES)


def test_sweep_workers_import_modules_from_the_config_directory():
    process = run_command(
        "--config-dir",
        EXAMPLES,
        "--multirun",
        "seed=1,2",
        "hydra/launcher=joblib",
        "hydra.sweep.dir=sweep",
        "level=LavaRing",
        "behavior=timed",
        "algorithm=ppo",
        "algorithm.n_steps=8",
        *TINY_RUN_OVERRIDES,
    )
    assert process.returncode == 0, process.stderr
    job_directories = list_job_directories("sweep")
    assert len(job_directories) == 2
    for directory in job_directories:
        result = load_result(directory)
        assert result["status"] == "finished"
        assert result["levels"]["LavaRing"]["gym_id"].endswith("LavaRing-v0")
        assert "timed_body.TimedBody" in (directory / "model/model.json").read_text()
