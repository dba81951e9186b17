"""Rejects a run that cannot work on any machine."""

from contextlib import closing, suppress
from math import prod

import numpy as np

from gridschool.agents.agent import check_level_compatibility
from gridschool.agents.body import Body, build_body
from gridschool.config.run_config import TRACKED_REWARDS
from gridschool.config.run_spec import RunSpec, find_env_reader
from gridschool.config.teacher_validation import check_teacher, teacher_has_routes
from gridschool.levels import Level
from gridschool.networks.config import GruConfig
from gridschool.sensors.base import Sensor
from gridschool.utils.errors import InputError, KeyDoesNotApplyError
from gridschool.worlds import EnvBackend, make_backend
from gridschool.worlds.base import FORWARD
from gridschool.worlds.custom_level_wrapper import IS_SUCCESS_HINT
from gridschool.worlds.level_probe import get_level_properties

_MAX_ACTION_COMBINATIONS = 1024
_SENSOR_PROBE_STEPS = 30
_MAX_MLAGENTS_MESSAGE_BYTES = 4_000_000


def check_run_spec(run_spec: RunSpec) -> None:
    """Raise `InputError`, with the cause, if `run_spec` cannot work."""
    make_backend("minigrid", run_spec.levels, 1).close()
    check_level_compatibility(run_spec.behavior.brain, run_spec.levels)
    body = build_body(run_spec.behavior.brain, 1)
    for level in run_spec.levels:
        _check_level(run_spec, level)
    _check_custom_sensors(run_spec, body)
    if run_spec.remote_trainer:
        _check_message_size(run_spec, body)
    if run_spec.trains:
        check_teacher(run_spec)
        _check_memory(run_spec)
        _check_reward(run_spec)
        _check_actions(run_spec, body)
        _check_schedule(run_spec)
        run_spec.learner.validate(run_spec.training_context)
        run_spec.load_initial_model()
    _check_backend(run_spec)


def _check_backend(run_spec: RunSpec) -> None:
    name = run_spec.backend_name
    if name in ("auto", "minigrid"):
        return
    if reader := find_env_reader(run_spec.config, run_spec.policy):
        raise InputError(f"{reader} reads the state of MiniGrid's environment: use world=minigrid.")
    if name == "envpool":
        # This also applies to a resumed run, which `validate_backend_support` does not check.
        make_backend(name, run_spec.levels, 1).close()


def _check_level(run_spec: RunSpec, level: Level) -> None:
    properties = get_level_properties(level)
    if run_spec.policy == "heuristic" and run_spec.behavior.heuristic == "bot" and not properties.is_babyai:
        raise InputError(f"The bot plays only BabyAI levels, not '{level.name}'. Use behavior.heuristic=random.")
    dependency = run_spec.find_success_dependency()
    if dependency and not properties.has_success_signal:
        raise InputError(f"Success is undefined on '{level.name}', and {dependency} needs it. {IS_SUCCESS_HINT}")
    if properties.is_builtin and run_spec.behavior.brain.masks.enabled:
        for key in ("may_end_on_done", "may_hide_in_boxes"):
            if getattr(properties, key) and not getattr(level, key):
                raise InputError(
                    f"With level.{key}=false, the masks forbid what '{level.gym_id}' needs. Set it to auto."
                )


def _check_custom_sensors(run_spec: RunSpec, body: Body) -> None:
    for wrapped_sensor in body.sensors:
        sensor = getattr(wrapped_sensor, "inner", wrapped_sensor)
        is_custom = not type(sensor).__module__.startswith("gridschool.")
        if is_custom and sensor.output.dtype == np.uint8:
            with closing(make_backend("minigrid", run_spec.levels[:1], 1)) as backend:
                _check_byte_output(sensor, backend)


def _check_byte_output(sensor: Sensor, backend: EnvBackend) -> None:
    """NumPy silently truncates a fraction that is written to a byte array, so `sensor` is probed with a float array."""
    rows = np.arange(1)
    sensor.output = sensor.output.astype(np.float32)
    is_done = True
    # A sensor that applies bit operations to its output rejects floats, and cannot write a fraction either.
    with suppress(TypeError):
        for actions in np.random.default_rng(0).integers(FORWARD + 1, size=(_SENSOR_PROBE_STEPS, 1), dtype=np.int32):
            if is_done:
                backend.reset(rows, rows)
                sensor.reset(rows, backend.percepts)
            is_done = backend.step(rows, actions).ended.item()
            sensor.update(rows, backend.percepts, actions)
            non_bytes = np.setdiff1d(sensor.output, np.arange(256))
            if len(non_bytes):
                raise InputError(
                    f"The sensor {sensor.name} writes {non_bytes[0]:g}, so its field needs holds_numbers=True."
                )


def _check_message_size(run_spec: RunSpec, body: Body) -> None:
    name_bytes = sum(len(sensor.name.encode()) for sensor in body.sensors)
    name_bytes += max(len(level.name) for level in run_spec.levels)
    agent_bytes = 4 * body.layout.size + name_bytes + 32 * len(body.sensors) + 160
    # If all episodes end in one step, each agent appears twice in the message.
    max_envs = _MAX_MLAGENTS_MESSAGE_BYTES // (2 * agent_bytes)
    n_envs = run_spec.config.train.n_envs
    if n_envs > max_envs:
        raise InputError(
            f"ML-Agents' trainer takes messages of up to 4 MB, so train.n_envs={n_envs} is too many. "
            f"With these sensors the limit is {max_envs:,}."
        )


def _check_reward(run_spec: RunSpec) -> None:
    reward = run_spec.config.train.reward
    if reward not in TRACKED_REWARDS:
        return
    if run_spec.config.sensor.name != "routes" and not teacher_has_routes(run_spec):
        raise InputError(f"train.reward={reward} needs sensor=routes, which tracks clauses, or a teacher that has it.")
    if run_spec.behavior.brain.decision_period > 1:
        raise InputError(
            f"train.reward={reward} needs behavior.decision_period=1, since a decision must follow each clause."
        )


def _check_actions(run_spec: RunSpec, body: Body) -> None:
    if body.coding.kind == "continuous":
        return
    spec = body.action_spec
    name = run_spec.learner.name
    if spec.num_continuous_actions:
        raise InputError(
            f"algorithm={name} has a discrete action space, so it cannot give this agent's "
            f"{spec.num_continuous_actions} continuous ones. Use algorithm=tqc or algorithm=sac."
        )
    if prod(spec.branch_sizes) > _MAX_ACTION_COMBINATIONS:
        raise InputError(
            f"algorithm={name} selects one combination of the branches {list(spec.branch_sizes)}, and the limit is "
            f"{_MAX_ACTION_COMBINATIONS:,} combinations. Use algorithm=tqc or algorithm=sac."
        )


def _check_schedule(run_spec: RunSpec) -> None:
    train = run_spec.config.train
    if not train.has_budget and train.target_success is None:
        raise InputError(
            "train: training would never end; set total_steps, max_seconds, max_episodes or target_success."
        )
    intervals = run_spec.config.eval.every_steps
    if isinstance(intervals, tuple) and len(intervals) != len(run_spec.stages):
        raise InputError(
            f"eval.every_steps has {len(intervals)} intervals, and curriculum.stages has {len(run_spec.stages)} "
            "stages. Give one number, one for each stage, or auto."
        )


def _check_memory(run_spec: RunSpec) -> None:
    learner = run_spec.learner
    if not isinstance(run_spec.config.memory, GruConfig):
        return
    if not learner.supports_recurrence:
        raise KeyDoesNotApplyError(
            "memory", f"memory=gru needs one of gridschool's learners or a subclass of one, and not {learner.name}."
        )
    if not learner.get_value("share_features_extractor"):
        raise InputError("memory=gru needs algorithm.share_features_extractor=true: actor and critics share one state.")
