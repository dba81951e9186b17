"""Opening a run directory from an untrusted source executes no code that the user has not named."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from helpers import ONE_UPDATE_OVERRIDES, load_result, resume_run
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import gridschool
from gridschool import InputError
from gridschool.utils.dotted_keys import flatten_config

pytestmark = pytest.mark.usefixtures("skip_figures")

UNTRUSTED_CLASS = "untrusted.Thing"
TRUST_HINT = "name it yourself"
INFERENCE = ["behavior=inference", "behavior.model=run", "eval.episodes=1", "wandb.mode=disabled"]


@pytest.fixture(scope="module")
def source_run(tmp_path_factory):
    return gridschool.run([*ONE_UPDATE_OVERRIDES, f"hydra.run.dir={tmp_path_factory.mktemp('source')}"])["run_dir"]


@pytest.fixture
def run_directory(source_run, monkeypatch):
    """Yield an unfinished run, and fail the test if it imports the module `untrusted`, which is on `sys.path`."""
    Path("untrusted.py").write_text("open('untrusted_code_ran', 'w')")
    monkeypatch.syspath_prepend(Path.cwd())
    directory = shutil.copytree(source_run, Path("run"))
    set_json_value(directory / "result.json", "status", "running")
    yield directory
    assert not Path("untrusted_code_ran").exists()


def set_json_value(file, dotted_key, value):
    content = json.loads(file.read_text())
    *parent_keys, last_key = (int(key) if key.isdigit() else key for key in dotted_key.split("."))
    node = content
    for key in parent_keys:
        node = node[key]
    node[last_key] = value
    file.write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("catalog", UNTRUSTED_CLASS),
        ("brain.body", UNTRUSTED_CLASS),
        ("brain.child_sensors", [UNTRUSTED_CLASS]),
        ("brain.child_actuators", [{"type": UNTRUSTED_CLASS}]),
        ("brain.sensor", {"name": "map", "type": UNTRUSTED_CLASS}),
    ],
)
def test_model_with_an_untrusted_class_is_rejected(run_directory, rejection, key, value):
    set_json_value(run_directory / "model/model.json", key, value)
    with pytest.raises(InputError, match=TRUST_HINT):
        gridschool.load(run_directory)
    assert TRUST_HINT in rejection("play", "run")
    assert TRUST_HINT in rejection("export", "run", "--out", "agent.onnx")
    assert TRUST_HINT in rejection(*INFERENCE)
    assert TRUST_HINT in rejection(*ONE_UPDATE_OVERRIDES, "train.init_from=run")


def test_module_in_the_gym_id_of_a_model_is_not_imported(run_directory, cli):
    set_json_value(run_directory / "model/model.json", "levels.0.gym_id", "untrusted:BabyAI-GoToObj-v0")
    set_json_value(run_directory / "model/model.json", "levels.0.fallback_gym_ids", ["untrusted:Other-v0"])
    assert cli("play", "run", "--episodes", 1).returncode == 0
    assert gridschool.run(INFERENCE)["levels"]["GoToRedBall"]["gym_id"] == "BabyAI-GoToObj-v0"


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("algorithm.catalog", UNTRUSTED_CLASS),
        ("behavior.body", UNTRUSTED_CLASS),
        ("behavior.child_sensors", [UNTRUSTED_CLASS]),
        ("sensor", {"name": "map", "type": UNTRUSTED_CLASS}),
        ("level.gym_id", "untrusted:Level-v0"),
        ("level.fallback_gym_ids", ["untrusted:Level-v0"]),
        ("curriculum.stages", [["GoToRedBall", "untrusted:Level-v0"]]),
    ],
)
def test_resume_ignores_the_stored_trust_list(run_directory, cli, rejection, key, value):
    set_json_value(run_directory / "run.json", f"settings.{key}", value)
    set_json_value(run_directory / "run.json", "settings.trust", ["untrusted"])
    assert TRUST_HINT in rejection("resume", "run")
    assert cli("report", "run").returncode == 0


def test_resume_does_not_resolve_interpolations_or_load_hydra_files(run_directory, cli, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    set_json_value(run_directory / "run.json", "settings.behavior.name", "${oc.env:SECRET}")
    (run_directory / ".hydra/config.yaml").write_text("!!python/object/apply:open [untrusted_code_ran, w]")
    resume_run("run")
    assert load_result(run_directory)["behavior"] == "${oc.env:SECRET}?team=0"
    # Without run.json, the report falls back to Hydra's files.
    (run_directory / "run.json").unlink()
    assert cli("report", "run").returncode == 0


def test_resume_keeps_a_stored_online_run_offline(run_directory):
    set_json_value(run_directory / "run.json", "settings.wandb.mode", "online")
    resume_run("run")
    (wandb_directory,) = run_directory.glob("wandb/*run-*")
    assert wandb_directory.name.startswith("offline")


def test_resume_does_not_write_through_a_symlink(run_directory):
    target = Path("user_file").absolute()
    target.write_text("user data")
    (run_directory / "gridschool.log").unlink()
    (run_directory / "gridschool.log").symlink_to(target)
    resume_run("run")
    assert target.read_text() == "user data"


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(st.data())
def test_any_value_in_model_metadata_loads_or_raises_input_error(source_run, run_directory, data):
    file = Path(shutil.copy(Path(source_run, "model/model.json"), run_directory / "model"))
    key = data.draw(st.sampled_from(sorted(flatten_config(json.loads(file.read_text())))))
    value = data.draw(st.sampled_from([None, -1, 0, 3, 10**12, 0.5, "", "x", [], [0], {}, True]))
    set_json_value(file, key, value)
    with suppress(InputError):
        assert gridschool.load(run_directory).model.metadata.levels
