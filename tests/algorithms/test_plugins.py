"""A subclass of a built-in learner, and a catalog with a recurrent core and an auxiliary loss."""

import json
from dataclasses import asdict
from pathlib import Path

import pytest
from helpers import (
    EXAMPLES,
    ONE_UPDATE_OVERRIDES,
    RELEASED,
    SHORT_OFF_POLICY_OVERRIDES,
    build_run_spec,
    have_equal_weights,
    load_metrics,
    write_config,
)

import gridschool

PPO_OVERRIDES = ONE_UPDATE_OVERRIDES[1:]


def write_option(base, class_name, extra_yaml=""):
    text = f"# @package _global_\ndefaults: [{base}, _self_]\nalgorithm:\n  type: plugin_learners.{class_name}\n"
    write_config("algorithm/plugin.yaml", text + extra_yaml)


def run_plugin(*overrides):
    return gridschool.run(["algorithm=plugin", *overrides], config_dir="mine")["run_dir"]


@pytest.mark.parametrize("overrides", [[], ["memory=gru", "train.total_steps=2e4"]])
@pytest.mark.parametrize(("base", "class_name"), [("ppo", "PpoSubclass"), ("tqc", "TqcSubclass")])
def test_subclass_resolves_to_the_values_of_its_base(base, class_name, overrides):
    write_option(base, class_name)
    actual = build_run_spec("algorithm=plugin", *overrides, config_dir="mine")
    expected = build_run_spec(f"algorithm={base}", *overrides)
    plugin_values = {"name": class_name.casefold(), "type": f"plugin_learners.{class_name}", "options": {}}
    assert asdict(actual.learner) == asdict(expected.learner) | plugin_values
    assert actual.derived_keys == expected.derived_keys
    assert actual.config.train == expected.config.train


def test_subclass_trains_with_a_teacher_as_its_base_does():
    write_option("ppo", "PpoSubclass", "  options: {marker: 7}")
    run_dir = run_plugin(*PPO_OVERRIDES, "train.teacher=bot")
    assert have_equal_weights(run_dir, gridschool.run([*ONE_UPDATE_OVERRIDES, "train.teacher=bot"])["run_dir"])
    assert load_metrics(run_dir)[0]["custom/marker"] == 7


def test_overridden_learn_is_called():
    write_option("ppo", "OverridesLearn")
    run_dir = run_plugin(*PPO_OVERRIDES)
    assert load_metrics(run_dir)[0]["custom/marker"] == 1
    assert have_equal_weights(run_dir, gridschool.run(ONE_UPDATE_OVERRIDES)["run_dir"])


def test_registered_config_class_adds_a_key():
    write_option("ppo", "ScaledPpo", "  name: scaled\n  loss_scale: 1.0")
    assert load_metrics(run_plugin(*PPO_OVERRIDES, "algorithm.loss_scale=2"))[0]["train/loss_scale"] == 2


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("algorithm.loss_scale=-1", "algorithm.loss_scale=-1 is not valid"),
        ("train.teacher=bot", "train.teacher needs algorithm=imitation or ppo"),
        ("+algorithm.options.n_epochs=2", "Use algorithm.n_epochs"),
    ],
)
def test_registered_config_class_rejects_invalid_overrides(rejection, override, message):
    write_option("ppo", "ScaledPpo", "  loss_scale: 1.0")
    assert message in rejection("--config-dir", "mine", "algorithm=plugin", override)


def test_resume_does_not_import_an_untrusted_algorithm(rejection, stored_run):
    write_config("untrusted.py", "from pathlib import Path\nPath('imported').touch()")
    request_file = Path(stored_run["run_dir"], "run.json")
    request = json.loads(request_file.read_text())
    request["settings"]["algorithm"]["type"] = "untrusted.Learner"
    request_file.write_text(json.dumps(request))
    assert "untrusted.Learner" in rejection(
        "resume", request_file.parent, "train.total_steps=1e9", "--config-dir", "mine"
    )
    assert not Path("imported").exists()


@pytest.mark.parametrize(
    ("overrides", "catalog"),
    [
        ([*ONE_UPDATE_OVERRIDES, "train.total_steps=160"], "CustomPpoCatalog"),
        ([*SHORT_OFF_POLICY_OVERRIDES, "train.total_steps=160"], "CustomTqcCatalog"),
        (["algorithm=tqc_discrete", *SHORT_OFF_POLICY_OVERRIDES, "train.total_steps=160"], "CustomTqcCatalog"),
    ],
)
def test_custom_core_and_auxiliary_loss_are_trained(overrides, catalog):
    custom_overrides = [f"algorithm.catalog=plugin_learners.{catalog}", "memory=gru", "memory.sequence_length=4"]
    run_dir = gridschool.run([*overrides, *custom_overrides, "eval.every_steps=64"])["run_dir"]
    losses = [record["train/side_loss"] for record in load_metrics(run_dir) if "train/side_loss" in record]
    assert losses[-1] < losses[0]
    network = gridschool.load(run_dir, trust=["plugin_learners"]).model.network
    assert "memory.cell.weight_hh" in network.state_dict()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("algorithm=ppo", "needs the target 'active_clause'"),
        (f"algorithm=ppo train.teacher={RELEASED / '0.3.0-ppo-map'}", "needs the target 'active_clause'"),
        (f"--config-dir {EXAMPLES} algorithm=a2c", "which algorithm=a2c does not train"),
    ],
)
def test_auxiliary_loss_that_cannot_be_trained_is_rejected(rejection, arguments, message):
    assert message in rejection(*arguments.split(), "algorithm.catalog=plugin_learners.MissingTargetCatalog")


def test_registering_a_built_in_config_class_leaves_the_built_in_learner():
    plugin = build_run_spec("algorithm=ppo", "+algorithm.type=plugin_learners.ReusesConfig").learner
    assert plugin.name == "reusesconfig"
    assert build_run_spec("algorithm=ppo").learner.get_learner_class().__name__ == "Ppo"


@pytest.mark.filterwarnings("ignore:Initializing zero-element tensors")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("algorithm=tqc +algorithm.type=plugin_learners.PpoSubclass", "includes those of algorithm=tqc"),
        (
            "algorithm=ppo +algorithm.type=plugin_learners.MissingParameter +algorithm.loss_scale=1",
            "needs a parameter for algorithm.loss_scale",
        ),
        ("algorithm=ppo algorithm.catalog=plugin_learners.ElmanCatalog", "Add memory=gru"),
        (
            "algorithm=ppo memory=gru algorithm.catalog=plugin_learners.WrongSizeCatalog",
            "size=5, and memory.size is 64",
        ),
    ],
)
def test_inconsistent_plugin_is_rejected(rejection, arguments, message):
    assert message in rejection(*arguments.split())
