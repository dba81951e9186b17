import subprocess
from importlib.metadata import version
from pathlib import Path

import pytest

import gridschool
from gridschool.storage.provenance import GitState, Provenance, collect_provenance
from gridschool.storage.run_directory import RunDirectory, RunRequest


def run_git(*arguments):
    command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", *arguments]
    return subprocess.check_output(command, text=True).strip()


@pytest.mark.parametrize(("filename", "dirty"), [("out.json", False), ("idea.py", True), ("new.py", True)])
def test_repository_is_dirty_if_code_differs_from_the_commit(filename, dirty):
    run_git("init", "-q")
    Path("idea.py").write_text("a = 1")
    run_git("add", ".")
    run_git("commit", "-qm", "first")
    Path(filename).write_text("a = 2")
    assert collect_provenance([]).code[0] == GitState(Path.cwd().name, run_git("rev-parse", "HEAD"), dirty)


def test_provenance_has_the_library_versions():
    versions = collect_provenance([]).versions
    assert versions["gridschool"] == gridschool.__version__
    assert versions["torch"] == version("torch")


def test_each_distinct_provenance_is_recorded_once():
    initial = Provenance({"torch": "1"}, [])
    upgraded = Provenance({"torch": "2"}, [])
    directory = RunDirectory("run")
    directory.create(RunRequest({}, [], [], ""))
    for provenance in (initial, initial, upgraded, upgraded):
        directory.record_provenance(provenance)
        directory.write_result({"status": "running", "levels": {}})
    assert directory.read_request().provenances == [initial, upgraded]
