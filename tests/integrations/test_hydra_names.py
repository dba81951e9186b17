"""Names stay strings, even if they look like numbers or booleans."""

import os

import pytest
from helpers import build_run_spec, run_command, write_config

from gridschool.integrations.hydra.composer import ConfigComposer
from gridschool.integrations.hydra.overrides import expand_choices, parse_assignment

NAMES = ["1.10", "007", "1e3", "1_000", "True", "-0", "inf", ".5"]


@pytest.fixture(scope="module")
def composer():
    return ConfigComposer()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("key", ["wandb.group", "behavior.name", "level.name"])
def test_normalized_override_parses_as_a_string(composer, key, name):
    assert parse_assignment(composer.normalize_override(f"{key}={name}")) == (key, name)


def test_names_in_overrides_reach_the_config_unchanged():
    tags = ",".join(NAMES)
    config = build_run_spec("wandb.group=1.10", "behavior.name=007", "level.name=1e3", f"wandb.tags=[{tags}]").config
    assert config.wandb.group == "1.10"
    assert config.behavior.name == "007"
    assert config.level.name == "1e3"
    assert list(config.wandb.tags) == NAMES


@pytest.mark.parametrize("name", ["1.10", "007", "no"])
def test_names_in_files_reach_the_config_unchanged(name):
    tags = [*NAMES, "no", "1:30"]
    experiment = f"# @package _global_\nwandb:\n  group: {name}\nwandb.tags: [{', '.join(tags)}]"
    write_config("experiment/1.10.yaml", experiment)
    write_config("behavior/named.yaml", f"type: default\nname: {name}\nteam_id: 2")
    config = build_run_spec("experiment=1.10", "behavior=named", config_dir="mine").config
    assert config.wandb.group == name
    assert config.behavior.name == name
    assert list(config.wandb.tags) == tags


@pytest.mark.parametrize("value", ["1.10,1.1", "choice(1.10, 1.1)", "'1.10',1.1"])
def test_swept_names_stay_distinct(composer, value):
    choices = expand_choices(composer.parse(composer.normalize_override(f"behavior.name={value}")))
    assert choices == ["behavior.name='1.10'", "behavior.name='1.1'"]


def test_null_and_interpolations_are_not_quoted():
    config = build_run_spec("wandb.group=null", "wandb.name=${seed}", "seed=3").config
    assert config.wandb.group is None
    assert config.wandb.name == "3"


def test_non_ascii_name_is_escaped_in_an_ascii_locale():
    write_config("behavior/accented.yaml", "type: default\nname: Café")
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    # Unlike --cfg, --help prints the config without importing numba.
    process = run_command("--config-dir", "mine", "behavior=accented", "--help", env=environment)
    assert process.returncode == 0, process.stderr
    assert "name: Caf\\xe9" in process.stdout
