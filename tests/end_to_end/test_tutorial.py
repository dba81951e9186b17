"""The commands of the tutorials run, and print what the pages show."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

from helpers import EXAMPLES

DOCS = Path(__file__).parents[2] / "docs"
# Each run reaches this target within a few validations.
TUTORIAL_SPEEDUP_OVERRIDES = [
    "train.target_success=0.4",
    "curriculum.advance_threshold=0.4",
    "train.n_envs=8",
    "algorithm.n_steps=8",
    "algorithm.batch_size=64",
    "level.max_steps=16",
    "curriculum.episodes_per_eval=10",
    "eval.every_steps=64",
    "eval.confirm_episodes=10",
    "eval.episodes=4",
]
PAPER_SPEEDUP_REPLACEMENTS = {
    "steps=1e5": "steps=40 train.n_envs=4 curriculum.episodes_per_eval=2 level.max_steps=8 wandb.mode=disabled",
    "seed=1,2,3,4,5": "seed=1",
    "episodes=100": "episodes=2",
    "/10_bonus-custom_seed-1": "/2_bonus-custom",
    "--episodes 100": "--episodes 1 --workers 1",
    "--failures": "--failures --episodes 1",
}


def split_command(command):
    """Split a shell command into its arguments, and expand globs as the shell would."""
    arguments = []
    for argument in shlex.split(command.replace("\\\n", "")):
        arguments += map(str, Path().glob(argument)) if "*" in argument else [argument]
    return arguments


def normalize_line(line):
    """Replace each number in `line` with #, and remove table rules, repeated spaces and the working directory."""
    line = line.replace(f"{Path.cwd()}/", "").replace("─", "")
    return " ".join(re.sub(r"\d[\d,.]*", "#", line).split())


def extract_table_labels(markdown):
    """Return the rows of the tables in `markdown`, without their numbers and intervals."""
    return [re.sub(r"[\d.]+( \[.*?])?", "", line) for line in markdown.splitlines() if line.startswith("|")]


def test_tutorial_commands_print_the_documented_output(cli):
    steps = re.findall(r"```sh\n([^`]*)```\n\n```text\n([^`]*)```", (DOCS / "tutorial.md").read_text())
    assert len(steps) == 5
    for command, documented_output in steps:
        program, *arguments = split_command(command)
        if program == "wandb":
            wandb_command = [sys.executable, "-m", "wandb", *arguments]
            output = subprocess.check_output(wandb_command, text=True, stderr=subprocess.STDOUT)
        else:
            if "level=" in command:
                arguments += TUTORIAL_SPEEDUP_OVERRIDES
            process = cli(*arguments)
            assert process.returncode == 0, process.stderr
            output = process.stdout
        output_lines = set(map(normalize_line, output.splitlines()))
        missing_lines = set(map(normalize_line, documented_output.splitlines())) - output_lines
        assert not missing_lines, output


def test_paper_guide_shows_the_rnd_example():
    (source,) = re.findall(r"```python\n(.*?)```", (DOCS / "paper.md").read_text(), re.DOTALL)
    assert source == (EXAMPLES / "rnd.py").read_text()


def test_paper_guide_commands_write_the_documented_table(cli):
    page = (DOCS / "paper.md").read_text()
    Path("ideas").mkdir()
    Path("ideas/rnd.py").write_text((EXAMPLES / "rnd.py").read_text())
    for command in re.findall(r"```sh\n([^`]*)```", page):
        for original, replacement in PAPER_SPEEDUP_REPLACEMENTS.items():
            command = command.replace(original, replacement)
        _, *arguments = split_command(command)
        process = cli(*arguments)
        assert process.returncode == 0, process.stderr

    documented_rows = extract_table_labels(page)
    actual_rows = extract_table_labels(Path("outputs/paper/table.md").read_text())
    assert documented_rows
    assert actual_rows[: len(documented_rows)] == documented_rows
    assert Path("outputs/paper/curves_steps.pdf").read_bytes().startswith(b"%PDF")
    assert "bonus=Rnd &" in Path("outputs/paper/table.tex").read_text()
