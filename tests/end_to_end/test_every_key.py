"""Changes each config key in turn: it must have its expected effect on a run, or be rejected."""

import json
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import mkdtemp

import pytest
from helpers import RELEASED, load_metrics
from tiny_runs import load_episodes, load_parameter_vector

import gridschool
from gridschool import InputError
from gridschool.execution.objective import compute_objective
from gridschool.execution.runner import execute_run
from gridschool.integrations.hydra.composer import ConfigComposer
from gridschool.integrations.hydra.jobs import check_job
from gridschool.storage.run_directory import RunDirectory
from gridschool.utils.builtin_config import get_default_option, list_options
from gridschool.utils.dotted_keys import flatten_config
from gridschool.utils.errors import RunError

BASE_OVERRIDES = [
    "level=GoToObj",
    "level.max_steps=4",
    "world=envpool",
    "train.n_envs=8",
    "train.total_steps=64",
    "eval.episodes=1",
    "curriculum.episodes_per_eval=2",
    "algorithm.features_dim=8",
    "algorithm.net_arch=[8]",
    "algorithm.batch_size=16",
    "checkpoint.every_steps=null",
    "wandb.mode=disabled",
]
OFF_POLICY = "algorithm.learning_starts=40 algorithm.replay_ratio=2"
TEACHER = f"train.teacher={RELEASED / '0.1.0-tqc_discrete-routes'}"
# Together these configs have every key. A key is tested in the first that has it.
CONTEXTS = {
    "tqc": f"algorithm=tqc {OFF_POLICY}",
    "tqc_discrete": f"algorithm=tqc_discrete {OFF_POLICY}",
    "sac": f"algorithm=sac {OFF_POLICY}",
    "ppo": "algorithm=ppo algorithm.n_steps=3",
    "imitation": f"algorithm=imitation algorithm.n_steps=3 {TEACHER}",
    "bare": f"algorithm=tqc {OFF_POLICY} sensor=bare",
    "routes": f"algorithm=tqc {OFF_POLICY} sensor=routes",
    "view": f"algorithm=tqc {OFF_POLICY} sensor=view",
    "explore": f"algorithm=tqc {OFF_POLICY} bonus=explore",
    "gru": f"algorithm=tqc {OFF_POLICY} memory=gru memory.sequence_length=2",
}
TEACHER_CONTEXT = (
    f"algorithm=ppo algorithm.n_steps=3 memory=gru memory.sequence_length=3 algorithm.batch_size=12 {TEACHER}"
)
KEYS_THAT_NEED_A_TEACHER = ("train.teacher", "memory.pointing", "memory.agenda", "memory.odometer")


@dataclass(frozen=True)
class Change:
    """A non-default value of a key.

    Attributes:
        value: The value, as typed in an override.
        requires: Overrides for both the baseline and the changed run, without which the key has no effect.
        affects: The entry of `summarize_run` that must differ from the baseline's.
    """

    value: str
    requires: str = ""
    affects: str = "parameters"


INTERACTION_LEVEL = "level=PickupLoc level.max_steps=40 train.total_steps=160 algorithm.learning_starts=128"
FREQUENT_REWARD = "level=GoToRedBall train.n_envs=64 train.total_steps=512"
EARLY_VALIDATION = "eval.every_steps=56 curriculum.advance_threshold=0"
AUXILIARY_LOSS = "sensor=bare teaching.side_weight=1"
CHANGES = {
    "seed": Change("1"),
    "algorithm.activation_fn": Change("tanh"),
    "algorithm.actor_loss_weight": Change("1"),
    "algorithm.attention_heads": Change("1"),
    "algorithm.batch_size": Change("8"),
    "algorithm.buffer_size": Change("32"),
    "algorithm.catalog": Change("custom_catalogs.DeepActor"),
    "algorithm.choice_gain": Change("2"),
    "algorithm.clip_range": Change("0.001", requires=FREQUENT_REWARD),
    "algorithm.encoder": Change("full", requires="sensor=bare"),
    "algorithm.ent_coef": Change("0.1"),
    "algorithm.features_dim": Change("12"),
    "algorithm.final_learning_rate_share": Change("1"),
    "algorithm.gae_lambda": Change("0.3"),
    "algorithm.gamma": Change("0.5"),
    "algorithm.gradient_steps": Change("2"),
    "algorithm.greedy_share": Change("0.5"),
    "algorithm.huber_threshold": Change("0.01"),
    "algorithm.learning_rate": Change("0.01"),
    "algorithm.learning_starts": Change("48"),
    "algorithm.max_grad_norm": Change("0.01"),
    "algorithm.muon": Change("true", requires="algorithm.features_dim=64 algorithm.net_arch=[64]"),
    "algorithm.n_critics": Change("3"),
    "algorithm.n_epochs": Change("3"),
    "algorithm.n_quantiles": Change("5"),
    "algorithm.n_steps": Change("2"),
    "algorithm.net_arch": Change("[4]"),
    "algorithm.overlap": Change("true", "algorithm.learning_rate=0.3"),
    "algorithm.precision": Change("bfloat16", requires="algorithm.precision=float32"),
    "algorithm.replay_ratio": Change("4"),
    "algorithm.return_knee": Change("null"),
    "algorithm.share_features_extractor": Change("false"),
    "algorithm.shift_gain": Change("0.1"),
    "algorithm.tau": Change("0.5"),
    "algorithm.temperature": Change("1"),
    "algorithm.top_quantiles_to_drop_per_net": Change("9"),
    "algorithm.train_freq": Change("2"),
    "algorithm.vf_coef": Change("0.1"),
    "behavior.action_masks": Change("false"),
    "behavior.actuators": Change("split"),
    "behavior.body": Change("custom_components.ChildBody", requires="behavior.observables=examine_all"),
    "behavior.child_actuators": Change("[custom_components.HybridActuator]"),
    "behavior.child_sensors": Change("[custom_components.ConstantSensor]"),
    "behavior.decision_period": Change("2", requires="train.total_steps=128"),
    "behavior.heuristic": Change("random", requires="behavior=heuristic", affects="test_actions"),
    "behavior.name": Change("Other", affects="behavior"),
    "behavior.observables": Change("examine_all"),
    "behavior.stack": Change("2"),
    "behavior.take_actions_between_decisions": Change(
        "false", requires="behavior.decision_period=2 train.total_steps=128"
    ),
    "behavior.team_id": Change("1", affects="behavior"),
    "behavior.type": Change("heuristic_only", affects="policy"),
    "behavior.use_child_actuators": Change(
        "false", requires="behavior.child_actuators=[custom_components.HybridActuator]"
    ),
    "behavior.use_child_sensors": Change("false", requires="behavior.child_sensors=[custom_components.ConstantSensor]"),
    "bonus.count_carried": Change("false", requires=INTERACTION_LEVEL),
    "bonus.fade": Change("false", requires=FREQUENT_REWARD),
    "bonus.interaction_weight": Change("0.5", requires=INTERACTION_LEVEL),
    "bonus.sighting_weight": Change("0.5"),
    "bonus.weight": Change("0.5"),
    "checkpoint.every_steps": Change("32", affects="checkpoint_count"),
    "curriculum.advance_threshold": Change("0", affects="stages_cleared"),
    "curriculum.episodes_per_eval": Change("30", affects="validation_metrics"),
    "curriculum.patience": Change("1", requires="eval.every_steps=32", affects="logs_stall"),
    "curriculum.stages": Change("[[GoToObj],[GoToLocal]]", affects="level_names"),
    # Any policy succeeds on this level with probability 0.25, and the first confirmation episode is a failure.
    "eval.confirm_episodes": Change(
        "1",
        requires=(
            f"{EARLY_VALIDATION} level=custom level.gym_id=unusual_levels:RandomReward-v0 world=minigrid "
            "train.target_success=0.05 curriculum.episodes_per_eval=50 eval.confirm_episodes=40"
        ),
        affects="stopped_by",
    ),
    "eval.episodes": Change("2", affects="test_actions"),
    "eval.every_steps": Change("32", affects="validation_steps"),
    "eval.objective": Change("mean_return", requires="curriculum.episodes_per_eval=50", affects="objective"),
    "level.description": Change("other", affects="level_metadata"),
    "level.expected_optimal_steps": Change("1", affects="level_metadata"),
    "level.fallback_gym_ids": Change(
        "[BabyAI-GoTo-v0]", requires="level=custom level.gym_id=Missing level.fallback_gym_ids=[BabyAI-Open-v0]"
    ),
    "level.max_steps": Change("3"),
    "level.may_change_rules": Change("true", affects="action_masks"),
    "level.may_end_on_done": Change("true"),
    "level.may_hide_in_boxes": Change("true", affects="mask_rules"),
    "level.name": Change("Renamed", affects="level_names"),
    "memory.agenda": Change("true", requires=AUXILIARY_LOSS),
    "memory.odometer": Change("true", requires=f"{AUXILIARY_LOSS} memory.agenda=true"),
    "memory.pointing": Change("true", requires=AUXILIARY_LOSS),
    "memory.sequence_length": Change("4"),
    "memory.size": Change("16"),
    "memory.turning": Change("false"),
    "sensor.locate_named": Change("false"),
    "sensor.max_words": Change("2"),
    "sensor.n_objects": Change("1"),
    "sensor.radius": Change("3"),
    "sensor.stack": Change("2"),
    "sensor.terrain_reach": Change("2"),
    "sensor.trail": Change("false"),
    "teaching.far_share": Change("0.1"),
    "teaching.final_share": Change("1"),
    "teaching.side_weight": Change("1"),
    "teaching.weight": Change("3"),
    "train.max_episodes": Change("14", requires="algorithm.learning_starts=16", affects="stopped_by"),
    "train.n_envs": Change("4"),
    "train.reward": Change("success", requires=FREQUENT_REWARD),
    "train.step_caps": Change("native"),
    "train.target_success": Change("0", requires=f"{EARLY_VALIDATION} eval.confirm_episodes=1", affects="stopped_by"),
    "train.teacher": Change(str(RELEASED / "0.3.0-ppo-map")),
    "train.total_steps": Change("80", affects="env_steps"),
    "world.name": Change("minigrid"),
}
# Changes that are invalid in this module's runs: each key's value, and a pattern of the error message.
REJECTED_CHANGES = {
    "device": ("tpu", "device"),
    "step_caps": ("native", "step_caps=native"),
    "algorithm.name": ("none", "algorithm"),
    "behavior.inference_device": ("gpu", "inference_device"),
    "behavior.model": (str(RELEASED / "0.1.0-ppo-view"), "behavior.model"),
    "bonus.name": ("curiosity", "bonus: .* built-in option"),
    "curriculum.max_steps": ("6", "curriculum.max_steps"),
    "level.difficulty": ("9", "level.difficulty"),
    "level.gym_id": ("BabyAI-GoTo-v0", "level.gym_id"),
    "level.involves_language_composition": ("true", "level.involves_language_composition"),
    "level.num_objects": ("9", "level.num_objects"),
    "level.requires_interaction": ("true", "level.requires_interaction"),
    "memory.name": ("lstm", "memory: .* built-in option"),
    "sensor.name": ("sonar", "sensor: .* built-in option"),
    "train.init_from": (str(RELEASED / "0.1.0-ppo-view"), "init_from"),
    # The budget ends the run before its first update.
    "train.max_seconds": ("0.001", "train.max_seconds"),
}
# Keys whose effect a run directory does not show, each with the test that covers it.
KEYS_TESTED_ELSEWHERE = {
    "threads": "test_threads_key_sets_the_torch_thread_count",
    "profile": "test_profile_lists_actuator_spans",
    "max_batched_runs": "test_batched_sweeps.py",
    "trust": "test_behaviors.py",
    "train.callbacks": "test_hooks.py",
    "curriculum.type": "test_hooks.py",
    "wandb.mode": "test_wandb.py",
    "wandb.project": "test_wandb.py",
    "wandb.entity": "test_wandb.py",
    "wandb.name": "test_wandb.py",
    "wandb.group": "test_wandb.py",
    "wandb.tags": "test_wandb.py",
}


@pytest.fixture(autouse=True)
def shorten_pretraining(monkeypatch):
    monkeypatch.setattr("gridschool.babyai.pretraining._MAX_UPDATES", 5)


@cache
def compose_config(overrides):
    composer = ConfigComposer(None)
    return composer.compose([composer.normalize_override(text) for text in [*BASE_OVERRIDES, *overrides.split()]])


@cache
def list_cases():
    """Return `(key, context_name)` for every key. An algorithm's or sensor's key has one case for each option."""
    context_names = {}
    for context_name, overrides in CONTEXTS.items():
        config = flatten_config(asdict(check_job(compose_config(overrides)).run_spec.config))
        for key in config.keys() - KEYS_TESTED_ELSEWHERE.keys():
            group = key.partition(".")[0]
            option = config[f"{group}.name"] if group in ("algorithm", "sensor") else None
            context_names.setdefault((key, option), context_name)
    return sorted((key, context_name) for (key, _), context_name in context_names.items())


def list_accepted_cases():
    return [
        case for case in list_cases() if case[0] not in REJECTED_CHANGES and case != ("algorithm.gamma", "imitation")
    ]


def get_context(key, context_name):
    if key.startswith("teaching.") or key in KEYS_THAT_NEED_A_TEACHER:
        return TEACHER_CONTEXT
    return CONTEXTS[context_name]


@cache
def summarize_run(overrides, *changes):
    """Execute a run, and return the entries of its result and its other observable effects, by name.

    Hydra's composition costs more than the run, so `changes` are applied to a copy of the config that `overrides`
    compose. They count as typed overrides, and pass through the same resolution and validation.
    """
    composed = compose_config(overrides)
    config = deepcopy(composed.config)
    config.merge_with_dotlist(changes)
    config.hydra.overrides.task.extend(changes)
    job = check_job(replace(composed, config=config))
    directory = Path(mkdtemp(dir="."))
    RunDirectory(directory).create(job.create_request())
    result = execute_run(RunDirectory(directory))

    validations = load_metrics(directory)[:-1]
    summary = result | {
        "level_names": list(result["levels"]),
        "test_actions": [episode["actions"] for episode in load_episodes(directory)],
        "validation_steps": [row["env_steps"] for row in validations],
        "validation_metrics": [{key: row[key] for key in row if "second" not in key} for row in validations],
        "objective": compute_objective(RunDirectory(directory)),
        "checkpoint_count": len(list(directory.glob("checkpoints/*"))),
        "logs_stall": "stalled" in (directory / "gridschool.log").read_text(),
    }
    if (directory / "model").exists():
        metadata = json.loads((directory / "model/model.json").read_text())
        summary["parameters"] = load_parameter_vector(
            directory, trust=["custom_components", "custom_catalogs", "unusual_levels"]
        ).tolist()
        summary["level_metadata"] = metadata["levels"]
        summary["mask_rules"] = metadata["brain"]["masks"]
    return summary


def test_contexts_include_every_built_in_option():
    overrides = " ".join(CONTEXTS.values()).split()
    for group in ("sensor", "memory"):
        for option in set(list_options(group)) - {get_default_option(group)}:
            assert f"{group}={option}" in overrides


def test_every_key_has_a_change():
    assert {key for key, _ in list_cases()} == CHANGES.keys() | REJECTED_CHANGES.keys()


def test_identical_runs_have_identical_summaries():
    """Without this, a difference between two runs would not show that a key has an effect."""
    baseline = summarize_run(CONTEXTS["tqc"])
    repeat = summarize_run(CONTEXTS["tqc"], "seed=0")
    for name in {change.affects for change in CHANGES.values()}:
        assert repeat[name] == baseline[name], name


@pytest.mark.parametrize(("key", "context_name"), list_accepted_cases())
def test_key_has_its_effect(key, context_name):
    change = CHANGES[key]
    overrides = f"{get_context(key, context_name)} {change.requires}".strip()
    baseline = summarize_run(overrides)
    changed = summarize_run(overrides, f"{key}={change.value}")
    has_effect = changed[change.affects] != baseline[change.affects]
    assert has_effect, f"{key}={change.value} leaves {change.affects} unchanged"


@pytest.mark.parametrize(("key", "context_name"), [case for case in list_cases() if case[0] in REJECTED_CHANGES])
def test_invalid_change_is_rejected(key, context_name):
    value, message = REJECTED_CHANGES[key]
    error_class = RunError if key == "train.max_seconds" else InputError
    with pytest.raises(error_class, match=message):
        gridschool.run([*BASE_OVERRIDES, *CONTEXTS[context_name].split(), f"{key}={value}"])


def test_imitation_rejects_gamma():
    with pytest.raises(InputError, match=r"algorithm\.gamma=0\.5"):
        summarize_run(CONTEXTS["imitation"], "algorithm.gamma=0.5")


def test_threads_key_sets_the_torch_thread_count():
    with pytest.raises(RuntimeError, match="3 threads"):
        summarize_run(CONTEXTS["tqc"], "threads=3", "algorithm.catalog=custom_catalogs.ThreadCountCatalog")


def test_fractional_updates_per_step_are_not_rounded_away():
    """With 8 environments and batches of 32, these ratios mean 0.75, 1 and 1.25 updates for each step."""
    overrides = f"{CONTEXTS['tqc']} algorithm.batch_size=32 train.total_steps=128"
    parameter_vectors = {
        tuple(summarize_run(overrides, f"algorithm.replay_ratio={ratio}")["parameters"]) for ratio in (3, 4, 5)
    }
    assert len(parameter_vectors) == 3
