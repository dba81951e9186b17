"""Rejects keys that would have no effect given a run's other settings, and so would mislabel it."""

from collections.abc import Collection

from gridschool.algorithms.config import UnusedKeys
from gridschool.config.run_config import NoveltyBonusConfig, RunConfig
from gridschool.config.run_spec import RunSpec
from gridschool.config.teacher_validation import get_teacher_kind, teacher_has_routes
from gridschool.inference.sensor_config import MapSensorConfig
from gridschool.levels.registry import RULE_KEYS
from gridschool.networks.config import GruConfig
from gridschool.utils.dotted_keys import flatten_config
from gridschool.utils.errors import KeyDoesNotApplyError
from gridschool.worlds.level_probe import get_level_properties

# A config file may hold keys for several kinds of run, but these two are rejected wherever they were set.
_MODEL_KEYS = ("behavior.model", "train.init_from")
_DESCRIPTIVE_LEVEL_KEYS = ("num_objects", "difficulty", "requires_interaction", "involves_language_composition")


def reject_unused_keys(requested: RunConfig, run_spec: RunSpec, override_keys: Collection[str]) -> None:
    """Raise `KeyDoesNotApplyError` for the first of `override_keys` that has no effect.

    Args:
        requested: The config as it was composed.
        run_spec: What it resolves to.
        override_keys: The keys of the job's overrides.
    """
    for key, reason in _find_unused_keys(requested, run_spec):
        if key in override_keys or key in _MODEL_KEYS:
            group, _, name = key.partition(".")
            values = flatten_config(vars(getattr(requested, group)))
            name = name or "name"
            # Validation has already dropped a catalog's keys from the config of a stable-baselines3 policy.
            override = f"{key}={values[name]}" if name in values else key
            raise KeyDoesNotApplyError(key, f"{override} would do nothing: {reason}.")


def _find_unused_keys(requested: RunConfig, run_spec: RunSpec) -> UnusedKeys:
    if run_spec.remote_trainer:
        yield from _find_unused_mlagents_keys(requested, run_spec)
    for name in _DESCRIPTIVE_LEVEL_KEYS:
        reason = "it only describes the level. To change the level, register a gym id with other constructor arguments"
        yield f"level.{name}", reason
    yield from _find_unused_behavior_keys(requested, run_spec)
    yield from _find_unused_time_limit_keys(requested, run_spec)
    yield from _find_unused_sensor_keys(requested, run_spec)
    yield from _find_unused_mask_keys(run_spec)
    yield from _find_unused_memory_keys(requested, run_spec)
    if run_spec.trains:
        yield from _find_unused_training_keys(run_spec)
        yield from _find_unused_encoder_keys(run_spec)
        yield from _find_unused_teacher_keys(run_spec)
        yield from run_spec.learner.find_unused_keys(run_spec.training_context)


def _find_unused_mlagents_keys(requested: RunConfig, run_spec: RunSpec) -> UnusedKeys:
    train = requested.train
    is_set = {
        "memory": requested.memory.name != "none",
        "bonus": requested.bonus.name != "none",
        "train.reward": train.reward != "level",
        "train.init_from": train.init_from,
        "train.teacher": train.teacher,
        "train.callbacks": train.callbacks,
    }
    learner_keys = [key for key, value in is_set.items() if value]
    learner_keys += [f"curriculum.{name}" for name in ("advance_threshold", "patience", "type")]
    learner_keys += [f"teaching.{name}" for name in vars(requested.teaching)]
    learner_keys += ["checkpoint.every_steps", "behavior.inference_device"]
    for key in learner_keys:
        yield key, "ML-Agents' trainer has its own config for that"

    evaluation_keys = [f"eval.{name}" for name in vars(requested.eval)]
    if train.target_success is not None:
        evaluation_keys.append("train.target_success")
    evaluation_keys.append("curriculum.episodes_per_eval")
    for key in evaluation_keys:
        yield key, "the trainer holds the model, so this run neither validates nor tests it"

    actuators = run_spec.behavior.brain.actuators
    if actuators != "single":
        yield "algorithm.actions", f"behavior.actuators={actuators} has its own kinds of action"


def _find_unused_behavior_keys(requested: RunConfig, run_spec: RunSpec) -> UnusedKeys:
    behavior = requested.behavior
    brain = run_spec.behavior.brain
    if behavior.model is not None and run_spec.policy == "remote":
        reason = "this run trains. To play the model add behavior=inference, and to start from it use train.init_from"
        yield "behavior.model", reason
    if behavior.model is not None and run_spec.policy == "heuristic":
        yield "behavior.model", "a heuristic plays. To play the model, use behavior=inference"
    if requested.train.init_from is not None and not run_spec.trains:
        yield "train.init_from", "this run does not train. To play a model, use behavior.model"
    if run_spec.policy == "heuristic":
        yield "behavior.inference_device", "a heuristic plays"
    else:
        yield "behavior.heuristic", "no heuristic plays. Add behavior=heuristic"
    if behavior.action_masks is True and not run_spec.behavior.get_mask_rules(run_spec.policy).enabled:
        yield "behavior.action_masks", _explain_missing_masks(run_spec)
    for name in ("child_sensors", "child_actuators"):
        if not getattr(brain, name):
            yield f"behavior.use_{name}", f"behavior.{name} is empty"
    if brain.decision_period == 1:
        yield "behavior.take_actions_between_decisions", "behavior.decision_period is 1"


def _explain_missing_masks(run_spec: RunSpec) -> str:
    for level in run_spec.levels:
        if level.may_change_rules:
            return (
                f"'{level.name}' has custom code, whose effect the masks cannot predict. If it keeps MiniGrid's rules "
                "for what each action does, add level.may_change_rules=false"
            )
    return f"algorithm={run_spec.learner.name} knows no masks" if run_spec.trains else "this player uses no masks"


def _find_unused_time_limit_keys(requested: RunConfig, run_spec: RunSpec) -> UnusedKeys:
    if run_spec.policy != "remote":
        yield "train.step_caps", "this run does not train"
    trains_with_registry_limits = run_spec.policy == "remote" and run_spec.config.train.step_caps == "registry"
    if requested.step_caps == "native" and not trains_with_registry_limits:
        for key in ("level.max_steps", "curriculum.max_steps"):
            yield key, "step_caps=native gives every level MiniGrid's time limit"
    if requested.curriculum.max_steps is not None:
        yield "level.max_steps", "curriculum.max_steps replaces it"


def _find_unused_sensor_keys(requested: RunConfig, run_spec: RunSpec) -> UnusedKeys:
    sensor = run_spec.config.sensor
    if isinstance(sensor, MapSensorConfig) and sensor.terrain_reach > 2 * sensor.radius and requested.sensor == sensor:
        reason = f"no cell within sensor.radius={sensor.radius} is more than {2 * sensor.radius} steps away"
        yield "sensor.terrain_reach", reason
    if run_spec.policy != "heuristic":
        return
    keys = ["behavior.stack", "behavior.observables", "behavior.child_sensors", "behavior.use_child_sensors"]
    # A custom sensor has an effect even then: it lets a level have object types that MiniGrid lacks.
    if run_spec.behavior.brain.has_built_in_sensor:
        keys += ["sensor", *(f"sensor.{name}" for name in vars(requested.sensor))]
    for key in keys:
        yield key, f"behavior.heuristic={run_spec.behavior.heuristic} reads no sensor"


def _find_unused_mask_keys(run_spec: RunSpec) -> UnusedKeys:
    """A value that the level has anyway is accepted, as for any derived key."""
    level = next((level for level in run_spec.levels if level.name == run_spec.config.level.name), None)
    if level is None or run_spec.config.behavior.action_masks:
        return
    for name in RULE_KEYS:
        # may_change_rules=true disables the masks itself, and also the transition check of the stored model's player.
        has_effect = name == "may_change_rules" and level.may_change_rules
        if not has_effect and getattr(level, name) != getattr(get_level_properties(level), name):
            yield f"level.{name}", "it shapes the action masks, and behavior.action_masks is false for this run"


def _find_unused_memory_keys(requested: RunConfig, run_spec: RunSpec) -> UnusedKeys:
    memory = requested.memory
    if not isinstance(memory, GruConfig):
        return
    if run_spec.policy == "heuristic":
        yield "memory", "a heuristic plays"
    if not run_spec.trains:
        yield "memory.sequence_length", "this run does not train"
    elif memory.turning is True and not run_spec.network.memory_turns:
        yield "memory.turning", "it needs a built-in sensor and behavior.decision_period=1, to see each turn"


def _find_unused_training_keys(run_spec: RunSpec) -> UnusedKeys:
    config = run_spec.config
    if config.train.target_success is None:
        yield "eval.confirm_episodes", "train.target_success is null, so there is no target to confirm"
    if not config.train.has_budget:
        for key in ("algorithm.final_learning_rate_share", "teaching.final_share"):
            yield key, "its schedule needs train.total_steps, train.max_seconds or train.max_episodes"
    if isinstance(config.bonus, NoveltyBonusConfig) and not config.bonus.weight:
        yield "bonus.count_carried", "bonus.weight is 0"
    if len(run_spec.levels) == 1:
        yield "curriculum.type", "the run has one level, so there is none to choose"
    if config.curriculum.type is None:
        for name in config.curriculum.options:
            yield f"curriculum.options.{name}", "there is no curriculum.type"
    if "algorithm.replay_ratio" in run_spec.derived_keys:
        yield "algorithm.replay_ratio", "algorithm.train_freq and algorithm.gradient_steps fix the ratio"


def _find_unused_encoder_keys(run_spec: RunSpec) -> UnusedKeys:
    """The value that `auto` has is accepted, as for any derived key."""
    brain = run_spec.behavior.brain
    if run_spec.learner.get_value("encoder") == "lean" and not (
        brain.may_observe_images or run_spec.config.train.init_from
    ):
        yield "algorithm.encoder", f"it encodes an image and words, and sensor={brain.sensor.name} has neither"


def _find_unused_teacher_keys(run_spec: RunSpec) -> UnusedKeys:
    config = run_spec.config.teaching
    kind = get_teacher_kind(run_spec)
    if kind is None:
        for name in vars(config):
            yield f"teaching.{name}", "there is no train.teacher"
    elif config.far_share < 1 and not teacher_has_routes(run_spec):
        yield "teaching.far_share", "only a teacher with the routes sensor knows how far off its target is"
    if not config.weight and run_spec.learner.uses_reward:
        for key in ("teaching.final_share", "teaching.far_share"):
            yield key, "teaching.weight is 0, so the teacher's targets are not used"
    if kind in ("bot", "demonstrations"):
        yield "teaching.side_weight", "it needs a model as the teacher, whose sensor the student predicts"
