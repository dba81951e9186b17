"""A run is a function of its config values."""

import json
from dataclasses import asdict, replace
from pathlib import Path

import pytest
import yaml
from helpers import RELEASED, build_run_spec, write_config
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gridschool import InputError
from gridschool.config.derived import Probes, resolve_config
from gridschool.config.resources import Hardware
from gridschool.integrations.hydra.composer import ConfigComposer
from gridschool.integrations.hydra.jobs import check_job, format_hydra_files
from gridschool.utils.dotted_keys import flatten_config
from gridschool.utils.schema import AUTO

PLAY_CURRICULUM_MODEL = f"behavior=inference behavior.model={RELEASED / '0.8.0/tqc-gru-bonus'}"
PPO_KEYS = ("algorithm.n_steps", "algorithm.batch_size", "algorithm.ent_coef", "train.n_envs")


def get_values(run_spec):
    return flatten_config(json.loads(json.dumps(asdict(run_spec.config))))


def get_schedule(overrides):
    values = get_values(build_run_spec("algorithm=ppo", *overrides.split()))
    return tuple(values[key] for key in PPO_KEYS)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("", (4, 256, 0.06, 256)),
        ("train.n_envs=256", (4, 256, 0.06, 256)),
        ("train.n_envs=AUTO", (4, 256, 0.06, 256)),
        ("train.n_envs=128", (4, 256, 0.06, 128)),
        ("algorithm.n_steps=16", (16, 256, 0.06, 256)),
        ("algorithm.batch_size=512", (4, 512, 0.06, 256)),
        ("curriculum=single_room algorithm.ent_coef=0.01", (4, 256, 0.01, 256)),
        ("level=GoToObj step_caps=native", (4, 256, 0.06, 256)),
        ("level=OpenDoor step_caps=native", (16, 512, 0.01, 256)),
        ("level.max_steps=65", (16, 512, 0.01, 256)),
        ("train.teacher=bot", (16, 512, 0.01, 256)),
        ("memory=gru", (16, 512, 0.03, 64)),
        ("memory=gru curriculum=babyai", (32, 1024, 0.02, 512)),
        ("train.total_steps=2e4", (4, 128, 0.06, 128)),
        ("level=GoTo train.total_steps=2e4", (16, 128, 0.01, 32)),
        ("train.n_envs=8", (4, 32, 0.06, 8)),
        ("train.n_envs=257 algorithm.n_steps=1", (1, 257, 0.06, 257)),
    ],
)
def test_ppo_schedule_follows_values(overrides, expected):
    assert get_schedule(overrides) == expected


@pytest.mark.parametrize(
    ("override", "expected"),
    [("memory.sequence_length=64", (64, 64)), ("memory.sequence_length=5", (20, 5)), ("algorithm.n_steps=8", (8, 8))],
)
def test_rollout_and_sequence_lengths_follow_each_other(override, expected):
    resolved = build_run_spec("algorithm=ppo", "memory=gru", override).config
    assert (resolved.algorithm.n_steps, resolved.memory.sequence_length) == expected


def test_null_means_auto_only_where_it_did():
    keys = [
        "algorithm.gamma",
        "algorithm.train_freq",
        "algorithm.gradient_steps",
        "eval.every_steps",
        "train.step_caps",
    ]
    default = build_run_spec()
    with_nulls = build_run_spec(*(f"{key}=null" for key in keys))
    assert with_nulls.config == default.config
    assert with_nulls.derived_keys == default.derived_keys
    assert [get_values(default)[key] for key in keys] == [0.9, 1, 1, 8192, "registry"]
    with pytest.raises(InputError, match="ent_coef=null is not valid"):
        build_run_spec("algorithm=ppo", "algorithm.ent_coef=null")


def test_auto_is_not_derived_as_a_name_or_as_tuned_entropy():
    run_spec = build_run_spec("algorithm.ent_coef=auto", "behavior.name=auto")
    assert (run_spec.learner.ent_coef, run_spec.config.behavior.name) == ("auto", "auto")
    assert {"algorithm.ent_coef", "behavior.name"}.isdisjoint(run_spec.derived_keys)


def test_validation_interval_has_one_value_for_each_stage():
    assert build_run_spec("curriculum=single_room").config.eval.every_steps == (8192, 24576, 32768)
    with pytest.raises(InputError, match=r"2 intervals, and curriculum\.stages has 3"):
        build_run_spec("curriculum=single_room", "eval.every_steps=[100,200]")


def test_explicit_update_schedule_shows_its_true_replay_ratio():
    assert build_run_spec("algorithm.train_freq=2", "algorithm.gradient_steps=1").learner.replay_ratio == 2


@pytest.mark.parametrize(
    ("hardware", "expected"),
    [
        (Hardware(has_gpu=True, has_bfloat16=True), ("cuda", "float32")),
        (Hardware(has_gpu=False, has_bfloat16=True), ("cpu", "bfloat16")),
        (Hardware(has_gpu=False, has_bfloat16=False), ("cpu", "float32")),
        (None, ("auto", "auto")),
    ],
)
def test_hardware_keys_follow_the_machine(hardware, expected):
    base = build_run_spec().config
    requested = replace(base, device=AUTO, algorithm=replace(base.algorithm, precision=AUTO))
    resolved = resolve_config(
        requested,
        Probes(((64,),), {}, has_masks=True, observes_last_action=True, default_backend="compiled", hardware=hardware),
    )
    assert (resolved.device, resolved.algorithm.precision) == expected


def draw_overrides(*choices):
    return st.tuples(*(st.sampled_from(options) for options in choices)).map(lambda parts: " ".join(parts).split())


LEVELS = (
    "",
    "level=GoTo",
    "level.max_steps=65",
    "level=MiniGrid-GoToDoor-5x5-v0",
    "curriculum=single_room",
    "curriculum=babyai",
    "curriculum=single_room level=GoToLocal level.max_steps=20",
    "step_caps=native",
)
BODIES = ("", "", "sensor=view", "behavior.decision_period=2", "behavior.action_masks=false")
TRAINING = draw_overrides(
    (
        "algorithm=ppo",
        "algorithm=ppo train.teacher=bot",
        "algorithm=ppo algorithm.n_steps=8",
        "algorithm=imitation train.teacher=bot",
        "algorithm=sac",
        "algorithm.replay_ratio=3.3",
        "algorithm=dqn",
        "algorithm=tqc_discrete algorithm.batch_size=100",
        "algorithm.train_freq=3 algorithm.gradient_steps=2",
    ),
    LEVELS,
    BODIES,
    ("", "", "memory=gru", "memory=gru memory.sequence_length=5"),
    ("", "train.total_steps=2e4", "train.max_episodes=500", "train.n_envs=7", "device=auto", "wandb.group=1.10"),
)
PLAYING = draw_overrides((PLAY_CURRICULUM_MODEL, "behavior=heuristic"), LEVELS, ("", "behavior.action_masks=false"))


def check_overrides(overrides, config_path=None):
    composer = ConfigComposer(config_path=config_path)
    return check_job(composer.compose([composer.normalize_override(text) for text in overrides]))


@settings(max_examples=20)
@given(st.one_of(TRAINING, TRAINING, PLAYING), st.data())
def test_saved_config_resolves_to_itself(tmp_path_factory, overrides, data):
    try:
        job = check_overrides(overrides)
    except InputError:
        assume(False)
    expected = get_values(job.run_spec)
    assert "auto" not in expected.values()

    directory = tmp_path_factory.mktemp("saved")
    text = format_hydra_files(job)[".hydra/config.yaml"]
    (directory / "config.yaml").write_text(text)
    assert flatten_config(yaml.safe_load(text)) == expected
    replay = check_overrides([], str(directory)).run_spec
    assert get_values(replay) == expected
    assert (replay.stages, replay.training_stages) == (job.run_spec.stages, job.run_spec.training_stages)
    assert replay.behavior.brain.get_signature() == job.run_spec.behavior.brain.get_signature()
    assert replay.derived_keys == ()

    if job.run_spec.trains:
        # Imitation rejects a discount as an override, since it does not use one.
        keys = [key for key in job.run_spec.derived_keys if key != "algorithm.gamma" or "imitation" not in overrides[0]]
        explicit = data.draw(st.lists(st.sampled_from(keys), min_size=1, unique=True))
        repeated = [f"{key}={json.dumps(expected[key])}" for key in explicit]
        assert get_values(check_overrides([*overrides, *repeated]).run_spec) == expected


def test_interpolation_reads_the_resolved_value(cli):
    process = cli("algorithm=ppo", "wandb.name=envs${train.n_envs}", "--cfg", "job", "-p", "wandb.name")
    assert process.stdout == "envs256\n"


def test_config_that_cannot_run_is_still_shown(cli):
    process = cli("algorithm=stock", "--cfg", "job")
    assert process.returncode == 0
    assert "type: ???" in process.stdout
    assert "algorithm.type needs a value" in process.stderr
    process = cli("algorithm=ppo", "level.num_objects=3", "--cfg", "job")
    assert "n_steps: 4" in process.stdout
    assert "would do nothing" in process.stderr


def test_played_model_supplies_only_the_keys_that_are_auto():
    inherited = build_run_spec(*PLAY_CURRICULUM_MODEL.split())
    assert [level.max_steps for level in inherited.levels] == [64, 64, 20, 64]
    assert {"curriculum.stages", "sensor.name", "memory.size", "behavior.stack"} <= set(inherited.derived_keys)
    overridden = build_run_spec(*PLAY_CURRICULUM_MODEL.split(), "level.max_steps=64", "memory=gru")
    assert [level.max_steps for level in overridden.levels] == [64] * 4
    assert [level.name for level in build_run_spec(*PLAY_CURRICULUM_MODEL.split(), "level=GoToRedBall").levels] == [
        "GoToRedBall"
    ]
    for override in ("sensor=map", "memory=none", "behavior.stack=2"):
        with pytest.raises(InputError, match="does not fit"):
            build_run_spec(*PLAY_CURRICULUM_MODEL.split(), override)


def test_custom_option_overrides_the_tuned_preset_that_it_includes():
    write_config(
        "algorithm/slow.yaml",
        "# @package _global_\ndefaults: [ppo, /tuned/babyai_ppo, _self_]\nalgorithm:\n  learning_rate: 1e-4",
    )
    write_config("curriculum/strict.yaml", "defaults: [babyai, _self_]\nadvance_threshold: 0.9")
    for choice, rate in (("algorithm=slow", 1e-4), ("algorithm=ppo tuned=babyai_ppo", 2e-3)):
        resolved = build_run_spec(
            *choice.split(), "curriculum=strict", "algorithm.n_epochs=7", config_dir=Path("mine")
        ).config
        learner = resolved.algorithm
        assert (learner.learning_rate, learner.n_steps, learner.n_epochs, resolved.train.n_envs) == (rate, 32, 7, 512)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("algorithm=tqc sensor=bare", ("lean", 64, (64,))),
        ("algorithm=tqc sensor=bare level=PutNextLocal", ("full", 128, (128,))),
        ("algorithm=ppo level=PutNextLocal", ("full", 128, (64,))),
        ("algorithm=ppo algorithm.features_dim=32", ("full", 32, (64,))),
    ],
)
def test_network_size_follows_the_time_limit(overrides, expected):
    network = build_run_spec(*overrides.split()).network
    assert (network.encoder, network.features_dim, network.net_arch) == expected
