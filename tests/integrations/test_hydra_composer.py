import shutil
from dataclasses import MISSING, fields, is_dataclass
from importlib.resources import files
from pathlib import Path

import hydra
import pytest
import yaml
from fake_trainer import serve_fake_trainer
from helpers import BOT_OVERRIDES, EXAMPLES, RELEASED, build_run_spec, load_request, write_config

import gridschool
from gridschool.integrations.hydra.composer import ConfigComposer
from gridschool.integrations.hydra.interpolation import to_run_config
from gridschool.integrations.hydra.overrides import expand_grid
from gridschool.utils.builtin_config import list_options

GROUPS = ["algorithm", "level", "curriculum", "behavior", "sensor", "world", "bonus", "experiment"]
TEACHER_OVERRIDE = f"train.teacher={RELEASED / '0.1.0-tqc_discrete-routes'}"
# The further overrides without which an option is invalid.
REQUIRED_OVERRIDES = {
    "algorithm=imitation": ["train.teacher=bot"],
    "algorithm=stock": ["algorithm.type=stable_baselines3.A2C"],
    "behavior=inference": [f"behavior.model={RELEASED / '0.3.0-ppo-map'}"],
    "bonus=custom": ["bonus.type=step_cost.StepCost", "+bonus.options.cost=1"],
    "experiment=babyai_bare": [TEACHER_OVERRIDE],
    "level=custom": ["level.gym_id=MiniGrid-DoorKey-5x5-v0"],
}
EXPERIMENT = "# @package _global_\ndefaults:\n  - override /algorithm: ppo\ntrain:\n  total_steps: 1e5\n"


def compose_config(*overrides, **composer_arguments):
    """Return the config as composed, without the probes and the resolution of `build_run_spec`."""
    composer = ConfigComposer(**composer_arguments)
    return to_run_config(composer.compose([composer.normalize_override(override) for override in overrides]).config)


@pytest.mark.parametrize(
    ("group", "option"),
    [(group, option) for group in GROUPS for option in list_options(group) if option != "mlagents"],
)
def test_builtin_option_is_valid_in_any_letter_case(group, option):
    overrides = REQUIRED_OVERRIDES.get(f"{group}={option}", [])
    config = build_run_spec(
        f"{group}={option.upper()}", *overrides, config_dir=EXAMPLES if group == "bonus" else None
    ).config
    assert_no_schema_defaults(config)
    if group in ("algorithm", "sensor", "world", "level") and option not in ("auto", "custom", "stock"):
        assert getattr(config, group).name == option


def test_mlagents_option_is_valid_with_a_listening_trainer():
    with serve_fake_trainer(lambda request, _: request) as port:
        config = build_run_spec("algorithm=MLAGENTS", f"algorithm.port={port}").config
    assert_no_schema_defaults(config)
    assert config.algorithm.name == "mlagents"


def assert_no_schema_defaults(config):
    """Assert that all values of `config` come from YAML, because its dataclasses have no defaults."""
    for section in (config, *filter(is_dataclass, vars(config).values())):
        assert all(field.default is MISSING for field in fields(section) if field.name != "may_change_rules")


def test_glob_skips_algorithms_that_need_further_keys():
    assert ConfigComposer().normalize_override("algorithm=glob(*)") == "algorithm=choice(ppo,sac,tqc,tqc_discrete)"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("single_room", "GoToRedBall | GoToObj, GoToLocal | PickupLoc"),
        (
            "babyai",
            "GoToRedBall | GoToObj, GoToLocal | PickupLoc, OpenDoor, UnlockLocal | GoTo, PutNextLocal"
            " | Synth, BossLevel",
        ),
    ],
)
def test_builtin_curriculum_has_the_documented_stages(name, expected):
    stages = compose_config(f"curriculum={name}").curriculum.stages
    assert " | ".join(", ".join(stage) for stage in stages) == expected


def test_integer_keys_accept_every_number_notation():
    config = compose_config(
        "train.total_steps=1e6",
        "train.max_episodes=1_000_000",
        "seed=1000000",
        "checkpoint.every_steps=1E6",
        "algorithm.buffer_size=1.0e+6",
    )
    values = [
        config.train.total_steps,
        config.train.max_episodes,
        config.seed,
        config.checkpoint.every_steps,
        config.algorithm.buffer_size,
    ]
    assert values == [1_000_000] * 5
    assert all(type(value) is int for value in values)


@pytest.mark.parametrize(
    ("filename", "content"),
    [
        pytest.param("Quick.yaml", "\ufeff" + EXPERIMENT.replace("\n", "\r\n"), id="byte order mark and CRLF"),
        pytest.param("Quick.yaml", "---\r\n" + EXPERIMENT, id="document marker"),
        pytest.param("Quick.yaml", "# Café\r\n" + EXPERIMENT, id="comment before the package line"),
        pytest.param("quick.yml", EXPERIMENT, id="yml suffix"),
        pytest.param("quick.yaml", EXPERIMENT.encode("utf-16"), id="UTF-16"),
        pytest.param("quick.yaml", EXPERIMENT.replace("train:\n  ", "train."), id="dotted key"),
    ],
)
def test_file_variants_compose_to_the_same_config(filename, content):
    write_config(f"experiment/{filename}", content)
    config = compose_config("+experiment=quick", config_dir="mine")
    assert config.algorithm.name == "ppo"
    assert config.train.total_steps == 100_000


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ({"a.yml": EXPERIMENT, "a.yaml": EXPERIMENT}, "Remove one"),
        ({"a.yaml": EXPERIMENT + "train.total_steps: 5"}, "gives 'train.total_steps' twice"),
        ({"a.yaml": (EXPERIMENT + "behavior.name: é").encode("cp1252")}, "Save it as UTF-8"),
        ({"a.yaml": EXPERIMENT + "\tseed: 1"}, "line 6"),
        ({"a.yaml": "seed: 3"}, "# @package _global_"),
    ],
)
def test_invalid_experiment_file_is_rejected(rejection, contents, cause):
    for filename, content in contents.items():
        write_config(f"experiment/{filename}", content)
    assert cause in rejection("--config-dir", "mine", "experiment=a")


def test_file_shadowed_by_a_builtin_option_is_rejected(rejection):
    write_config("sensor/map.yaml", "radius: 3")
    assert "name of a built-in option" in rejection("--config-dir", "mine")


def test_omitted_keys_get_the_defaults_of_the_named_option():
    write_config("sensor/small.yaml", "name: map\nradius: 3")
    write_config("algorithm/slow.yaml", "name: ppo\nlearning_rate: 1e-5")
    config = compose_config("sensor=small", "algorithm=slow", config_dir="mine")
    expected = compose_config("sensor.radius=3", "algorithm=ppo", "algorithm.learning_rate=1e-5")
    assert config.sensor == expected.sensor
    assert config.algorithm == expected.algorithm


def test_omitted_level_keys_get_the_defaults_of_a_custom_level():
    write_config("level/Door.yaml", "gym_id: MiniGrid-DoorKey-5x5-v0")
    expected = compose_config("level=custom", "level.gym_id=MiniGrid-DoorKey-5x5-v0")
    assert compose_config("level=Door", config_dir="mine").level == expected.level


def test_custom_class_gets_no_defaults_from_its_name(rejection):
    write_config("algorithm/partial.yaml", "name: ppo\ntype: stable_baselines3.PPO")
    assert "needs a value" in rejection("--config-dir", "mine", "algorithm=partial")


def test_deleted_key_is_not_filled_in(rejection):
    Path("mine").mkdir()
    assert "train.total_steps needs a value" in rejection("--config-dir", "mine", "~train.total_steps")


def test_replayed_config_of_a_previous_release_keeps_its_meaning():
    stored_config = load_request(RELEASED / "0.3.0-ppo-map")["settings"]
    assert "trail" not in stored_config["sensor"]
    write_config("config.yaml", yaml.safe_dump(stored_config))
    write_config("overrides.yaml", "[]")
    assert compose_config().sensor.trail
    assert not compose_config(config_path="mine").sensor.trail


def test_model_path_may_contain_reserved_characters():
    shutil.copytree(RELEASED / "0.3.0-ppo-map/model", "my café/lr=0.1, b/model")
    assert build_run_spec("behavior=inference", "behavior.model=my café/lr=0.1, b").policy == "inference"


def test_non_ascii_paths_can_be_swept():
    for name in "ab":
        Path(f"é/{name}").mkdir(parents=True)
    composer = ConfigComposer()
    override = composer.parse(composer.normalize_override("behavior.model=é/a,é/b"))
    assert len(expand_grid([override])) == 2


def test_cfg_job_prints_the_config_that_runs(cli):
    primary_config = (files("gridschool.conf") / "config.yaml").read_text()
    write_config("config.yaml", primary_config.replace("seed: 0", "seed: 77"))
    arguments = ["--config-path", "mine", *BOT_OVERRIDES]
    printed_config = cli(*arguments, "--cfg", "job").stdout
    assert cli(*arguments, "hydra.run.dir=run").returncode == 0
    assert printed_config == Path("run/.hydra/config.yaml").read_text()
    assert load_request("run")["settings"]["seed"] == 77


def test_global_hydra_instance_of_the_caller_is_preserved():
    # Hydra's file source ignores a package line after a comment, and gridschool's source does not.
    write_config("caller.yaml", "# A comment.\n# @package inner\na: 1")
    with hydra.initialize_config_dir(str(Path("mine").absolute())):
        compose_config()
        assert hydra.compose("caller") == {"a": 1}


def test_source_imports_no_private_hydra_module():
    source_files = Path(gridschool.__file__).parent.rglob("*.py")
    assert not [file for file in source_files if "hydra._internal" in file.read_text()]


@pytest.mark.parametrize(("group", "option"), [("bonus", "none"), ("memory", "none"), ("algorithm", "imitation")])
def test_experiment_keys_are_dropped_for_an_option_that_lacks_them(group, option):
    config = build_run_spec("experiment=babyai_bare", TEACHER_OVERRIDE, f"{group}={option}").config
    assert getattr(config, group).name == option
    assert config.algorithm.features_dim == 192


def test_override_is_not_dropped_for_an_option_that_lacks_it(rejection):
    assert "bonus=explore" in rejection("experiment=babyai_bare", "bonus=none", "bonus.weight=0.1")


def test_bare_experiment_rejects_a_teacher_without_routes(rejection):
    assert "a train.teacher with the routes sensor" in rejection("experiment=babyai_bare", "train.teacher=bot")
