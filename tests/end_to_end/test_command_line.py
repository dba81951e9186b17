import os

import pytest
from helpers import LEVEL_NAMES, run_command


def test_levels_lists_every_level(cli):
    rows = cli("levels").stdout.splitlines()[2:-1]
    assert [row.split()[0] for row in rows] == LEVEL_NAMES


def test_help_lists_the_algorithms(cli):
    assert (
        "algorithm: dqn, imitation, mlagents, none, ppo, qrdqn, sac, stock, tqc, tqc_discrete" in cli("--help").stdout
    )


def test_level_name_is_case_insensitive(cli):
    assert "name: BossLevel" in cli("level=bosslevel", "--cfg", "job").stdout


def test_shell_completion_prints_the_bash_script():
    # Hydra reads this flag from sys.argv, so the command needs a separate process.
    assert "complete" in run_command("-sc", "install=bash").stdout


@pytest.mark.parametrize(
    ("arguments", "expected_output"),
    [("--help", "n_quantiles: 25"), ("seed=3 --cfg job", "seed: 3"), ("-m seed=1,-1", "not valid")],
)
def test_help_and_validation_do_not_import_torch(arguments, expected_output):
    process = run_command(*arguments.split(), env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported_modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert expected_output in process.stdout + process.stderr
    assert "hydra" in imported_modules
    assert "torch" not in imported_modules
