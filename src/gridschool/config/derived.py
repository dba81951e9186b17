"""Resolves the config keys whose value is `auto`, as a pure function of the other values and of `Probes`."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from gridschool.algorithms.config import (
    DEFAULT_N_ENVS,
    DEFAULT_SEQUENCE_LENGTH,
    LearnerConfig,
    TrainingContext,
    fill_auto_fields,
)
from gridschool.config.resources import Hardware
from gridschool.config.run_config import RunConfig
from gridschool.levels.registry import RULE_KEYS
from gridschool.networks.config import GruConfig
from gridschool.utils.dotted_keys import flatten_config
from gridschool.utils.schema import AUTO

# These depend on the machine that runs the job, so they are resolved again whenever it starts.
HARDWARE_KEYS = ("device", "algorithm.precision")

# The validation interval grows with the active levels' time limits, so that validating costs less than training.
_EPISODES_PER_VALIDATION_INTERVAL = 128
_MAX_COUNTED_TIME_LIMIT = 512
# The values of `max_batched_runs=auto`. On a CPU, larger batches are no faster, and are harder to balance.
_MAX_CPU_RUNS = 4
_MAX_GPU_RUNS = 64


@dataclass(frozen=True)
class Probes:
    """What `resolve_config` needs to know of the levels, the agent and the machine.

    Attributes:
        time_limits: For each stage of the curriculum, the training time limits of its active levels.
        level_rules: The `may_*` values of `config.level`.
        has_masks: Whether the policy uses action masks.
        observes_last_action: Whether each observation includes the one action that led to it.
        default_backend: The value of `world.name` that `auto` stands for.
        hardware: The machine that runs the job, or `None` while that is unknown. `HARDWARE_KEYS` then stay `auto`.
    """

    time_limits: tuple[tuple[int, ...], ...]
    level_rules: dict[str, Any]
    has_masks: bool
    observes_last_action: bool
    default_backend: str
    hardware: Hardware | None


def find_auto_keys(config: RunConfig) -> list[str]:
    """Return the dotted keys of `config` whose value is `auto`."""
    keys = [key for key, value in flatten_config(asdict(config)).items() if value is AUTO]
    return keys + [f"level.{key}" for key in RULE_KEYS if getattr(config.level, key) is None]


def make_training_context(config: RunConfig, max_time_limit: int) -> TrainingContext:
    """Return what the algorithm needs to know of `config`, whose training levels have this `max_time_limit`."""
    train = config.train
    episode_steps = train.max_episodes and train.max_episodes * config.level.expected_optimal_steps
    return TrainingContext(
        n_envs=train.n_envs,
        sequence_length=config.memory.sequence_length if isinstance(config.memory, GruConfig) else None,
        total_steps=train.total_steps,
        expected_steps=min(filter(None, (train.total_steps, episode_steps)), default=None),
        max_time_limit=max_time_limit,
        has_teacher=train.teacher is not None,
    )


def resolve_config(config: RunConfig, probes: Probes) -> RunConfig:
    """Return `config` with the values that will run. Resolving the result again changes nothing.

    Args:
        config: A validated config.
        probes: The facts about its levels, its agent and the machine.

    Raises:
        InputError: Explicit values contradict each other.
    """
    algorithm = config.algorithm
    n_envs = DEFAULT_N_ENVS
    sequence_length: int | None = DEFAULT_SEQUENCE_LENGTH
    if isinstance(algorithm, LearnerConfig):
        algorithm, context = algorithm.resolve(make_training_context(config, max(probes.time_limits[-1])))
        n_envs = context.n_envs
        sequence_length = context.sequence_length

    memory = config.memory
    if isinstance(memory, GruConfig):
        memory = fill_auto_fields(memory, turning=True, sequence_length=sequence_length)
        memory = replace(memory, turning=memory.turning and probes.observes_last_action)
    config = replace(
        config,
        algorithm=algorithm,
        memory=memory,
        world=fill_auto_fields(config.world, name=probes.default_backend),
        level=replace(config.level, **probes.level_rules),
        behavior=replace(config.behavior, action_masks=probes.has_masks),
        eval=fill_auto_fields(config.eval, every_steps=_compute_validation_intervals(probes)),
        train=fill_auto_fields(config.train, step_caps=config.step_caps, n_envs=n_envs),
    )
    if probes.hardware is not None:
        config = _resolve_hardware(config, probes.hardware)
    return fill_auto_fields(config, max_batched_runs=_MAX_GPU_RUNS if config.uses_gpu else _MAX_CPU_RUNS)


def _compute_validation_intervals(probes: Probes) -> int | tuple[int, ...]:
    intervals = tuple(
        _EPISODES_PER_VALIDATION_INTERVAL * sum(min(limit, _MAX_COUNTED_TIME_LIMIT) for limit in limits)
        for limits in probes.time_limits
    )
    return intervals if len(intervals) > 1 else intervals[0]


def _resolve_hardware(config: RunConfig, hardware: Hardware) -> RunConfig:
    config = fill_auto_fields(config, device="cuda" if hardware.has_gpu else "cpu")
    is_bfloat16_faster = config.algorithm.can_autocast() and config.device == "cpu" and hardware.has_bfloat16
    precision = "bfloat16" if is_bfloat16_faster else "float32"
    return replace(config, algorithm=fill_auto_fields(config.algorithm, precision=precision))
