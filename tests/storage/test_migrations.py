import json
from dataclasses import asdict

import pytest
from helpers import RELEASED, build_run_spec

from gridschool.config.run_config import RunConfig
from gridschool.storage.migrations.steps import add_missing_keys, upgrade
from gridschool.storage.migrations.tensor_keys import upgrade_tensor_keys
from gridschool.storage.run_directory import RunDirectory
from gridschool.utils.validation import validate_config


@pytest.mark.parametrize("file", sorted(RELEASED.rglob("run.json")), ids=lambda file: file.parent.name[:24])
def test_released_config_matches_the_current_schema(file):
    """It fails when a key is added without its line in ADDED_KEYS."""
    assert validate_config(RunConfig, RunDirectory(file.parent).read_request().settings).curriculum.max_steps is None


def test_old_run_keeps_its_rounded_update_schedule():
    stored = json.loads((RELEASED / "0.2.0-sweep/2_tqc_seed-1/run.json").read_text())
    stored["settings"]["algorithm"].update(replay_ratio=3, batch_size=32)
    learner = validate_config(RunConfig, upgrade("run", stored)["settings"]).algorithm
    assert (learner.train_freq, learner.gradient_steps, learner.replay_ratio) == (1, 1, 4)


@pytest.mark.parametrize(("changes", "gamma"), [({}, None), ({"step_caps": "native"}, 0.98)])
def test_old_run_with_native_time_limits_keeps_its_gamma(changes, gamma):
    stored = json.loads((RELEASED / "0.3.0-ppo-map/run.json").read_text())
    stored["settings"] |= changes
    assert upgrade("run", stored)["settings"]["algorithm"]["gamma"] == gamma


def test_old_imitation_run_gains_the_on_policy_keys():
    stored = json.loads((RELEASED / "0.3.0-ppo-map/run.json").read_text())
    algorithm = stored["settings"]["algorithm"]
    algorithm["name"] = "imitation"
    for key in ("gae_lambda", "clip_range", "ent_coef", "vf_coef"):
        del algorithm[key]
    learner = validate_config(RunConfig, upgrade("run", stored)["settings"]).algorithm
    assert (learner.muon, learner.overlap) == (False, False)


def test_tensor_keys_are_renamed_only_inside_built_in_modules():
    new_keys = {
        "actor.encoder.from_flags.weight": "actor.encoder.flat_projection.weight",
        "actor.encoder.norm.weight": "actor.encoder.norm.weight",
        "actor.encoder.readers.0.embedding.weight": "actor.encoder.instruction_encoders.0.embedding.weight",
        "trunk.readers.0.weight": "trunk.readers.0.weight",
        "memory.from_state.weight": "memory.from_state.weight",
    }
    upgraded = upgrade_tensor_keys({key: key for key in new_keys})
    assert upgraded == {new_key: old_key for old_key, new_key in new_keys.items()}
    assert upgrade_tensor_keys(upgraded) == upgraded


@pytest.mark.parametrize("algorithm", ["ppo", "imitation", "tqc", "tqc_discrete", "sac"])
def test_subclass_gains_the_added_keys_of_its_base(algorithm):
    teacher = ["train.teacher=bot"] if algorithm == "imitation" else []
    values = asdict(build_run_spec(f"algorithm={algorithm}", *teacher).learner)
    stored = {key: value for key, value in values.items() if key not in ("muon", "greedy_share", "choice_gain")}
    stored |= {"name": "custom", "type": "custom.Learner"}
    add_missing_keys({"algorithm": stored})
    assert stored.keys() == values.keys() | {"type"}
