"""The commands that need no model do not import the libraries that take seconds to load."""

import os

import pytest
from helpers import RELEASED, run_command


@pytest.mark.parametrize(
    "arguments",
    [["--help"], ["levels"], ["report", RELEASED / "0.3.0-ppo-map", "--out", "report"]],
    ids=lambda arguments: arguments[0],
)
def test_command_imports_neither_torch_nor_numba(arguments):
    process = run_command(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported_modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert process.returncode == 0
    assert "gridschool.cli.main" in imported_modules
    assert "torch" not in imported_modules
    assert "numba" not in imported_modules
