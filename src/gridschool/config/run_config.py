"""The schema of a run's config. The defaults are in `conf/`, and `derived` resolves `auto`."""

import re
from dataclasses import field
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, Tag

from gridschool.agents.behavior import BehaviorConfig
from gridschool.algorithms.registry import AnyAlgorithmConfig
from gridschool.babyai.config import RecipeGruConfig
from gridschool.inference.sensor_config import SensorConfig
from gridschool.levels import Level, get_level
from gridschool.levels.registry import TimeLimitMode
from gridschool.networks.config import NoMemoryConfig
from gridschool.utils.plugins import OPTION_DISCRIMINATOR, ClassPath, PluginSpecs
from gridschool.utils.schema import (
    Auto,
    AutoOrNull,
    CaseInsensitive,
    Count,
    EnvCount,
    Integer,
    NonNegative,
    Positive,
    TimeLimit,
    UnitInterval,
    schema,
)
from gridschool.worlds.seeds import MAX_EVALUATION_EPISODES, MAX_RUN_SEED

STEPS_KEY = "train.total_steps"
SECONDS_KEY = "train.max_seconds"
EPISODES_KEY = "train.max_episodes"
TARGET_KEY = "train.target_success"
CALLBACKS_KEY = "train.callbacks"
# Training ends at the first of these limits that it reaches.
BUDGET_KEYS = (STEPS_KEY, SECONDS_KEY, EPISODES_KEY, TARGET_KEY)
# The one value of `train.teacher` that is not a path.
BOT = "bot"
Reward = Literal["level", "success", "clause", "subgoal"]
# The rewards that need the clause tracking of the `routes` sensor.
TRACKED_REWARDS = ("clause", "subgoal")
Episodes = Annotated[Integer, Field(ge=1, le=MAX_EVALUATION_EPISODES)]
# A stored model's levels may differ from the registry's, and then appear as complete records.
Stage = Annotated[tuple[str | Level, ...], Field(min_length=1)]


@schema
class TrainConfig:
    total_steps: Count | None
    max_seconds: Positive | None
    max_episodes: Count | None
    target_success: UnitInterval | None
    n_envs: Auto[EnvCount]
    reward: Annotated[Reward, CaseInsensitive]
    step_caps: AutoOrNull[TimeLimitMode]
    init_from: str | None
    teacher: Annotated[str, Field(min_length=1)] | None
    callbacks: PluginSpecs

    @property
    def has_budget(self) -> bool:
        """Whether steps, seconds or episodes limit training, which the schedules need."""
        return bool(self.total_steps or self.max_seconds or self.max_episodes)


@schema
class TeacherConfig:
    weight: NonNegative
    final_share: UnitInterval
    far_share: UnitInterval
    side_weight: NonNegative


@schema
class EvalConfig:
    episodes: Episodes
    # One interval, or one for each stage of the curriculum.
    every_steps: AutoOrNull[Count | tuple[Count, ...]]
    confirm_episodes: Episodes
    objective: Annotated[Literal["area", "success_rate", "mean_return"], CaseInsensitive]


@schema
class CheckpointConfig:
    every_steps: Count | None


@schema
class CurriculumConfig:
    stages: Annotated[tuple[Stage, ...], Field(min_length=1)]
    max_steps: TimeLimit | None
    advance_threshold: UnitInterval
    episodes_per_eval: Episodes
    patience: Count
    type: ClassPath | None
    options: dict[str, JsonValue]

    @property
    def level_names(self) -> list[str]:
        return [entry if isinstance(entry, str) else entry.name for stage in self.stages for entry in stage]


@schema
class NoBonusConfig:
    name: Literal["none"]


@schema
class NoveltyBonusConfig:
    name: Literal["explore"]
    weight: NonNegative
    interaction_weight: NonNegative
    sighting_weight: NonNegative
    count_carried: bool
    fade: bool

    def __post_init__(self) -> None:
        if not (self.weight or self.interaction_weight or self.sighting_weight):
            raise ValueError("all three weights are 0, so it would give no reward; use bonus=none")


@schema
class CustomBonusConfig:
    name: str
    type: ClassPath
    options: dict[str, JsonValue] = field(default_factory=dict)


BonusConfig = Annotated[
    Annotated[NoBonusConfig, Tag("none")]
    | Annotated[NoveltyBonusConfig, Tag("explore")]
    | Annotated[CustomBonusConfig, Tag("custom")],
    OPTION_DISCRIMINATOR,
]


MemoryConfig = Annotated[
    Annotated[NoMemoryConfig, Tag("none")] | Annotated[RecipeGruConfig, Tag("gru")], OPTION_DISCRIMINATOR
]


@schema
class BackendConfig:
    name: Auto[Annotated[Literal["compiled", "minigrid", "envpool"], CaseInsensitive]]


# An empty environment variable counts as unset.
EmptyToNone = BeforeValidator(lambda value: None if value == "" else value)
# As wandb reads WANDB_TAGS.
CommaSeparated = BeforeValidator(
    lambda value: [tag for tag in value.split(",") if tag] if isinstance(value, str) else value
)


@schema
class WandbConfig:
    mode: Annotated[Literal["offline", "online", "disabled"], CaseInsensitive]
    project: Annotated[str, Field(pattern=r"^[^/\\#?%:]+$", max_length=128)]
    entity: Annotated[str | None, EmptyToNone]
    name: Annotated[str | None, EmptyToNone]
    group: Annotated[Annotated[str, Field(max_length=128)] | None, EmptyToNone]
    tags: Annotated[tuple[Annotated[str, Field(min_length=1, max_length=64)], ...], CommaSeparated]


def _check_device_name(name: str) -> str:
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9][0-9]?))?", name):
        raise ValueError("it should be cpu, cuda, cuda:N with the index of a GPU, or auto")
    return name


@schema
class RunConfig:
    seed: Annotated[Integer, Field(ge=0, le=MAX_RUN_SEED)]
    step_caps: TimeLimitMode
    threads: Annotated[Integer, Field(ge=1, le=1024)]
    device: Auto[Annotated[str, AfterValidator(_check_device_name), CaseInsensitive]]
    max_batched_runs: Auto[Count]
    profile: bool
    trust: tuple[str, ...]
    algorithm: AnyAlgorithmConfig
    level: Level
    curriculum: CurriculumConfig
    behavior: BehaviorConfig
    sensor: SensorConfig
    memory: MemoryConfig
    world: BackendConfig
    bonus: BonusConfig
    train: TrainConfig
    teaching: TeacherConfig
    eval: EvalConfig
    checkpoint: CheckpointConfig
    wandb: WandbConfig

    @property
    def uses_gpu(self) -> bool:
        """Whether `device` is a GPU."""
        return self.device.startswith("cuda")

    def get_import_paths(self) -> list[str]:
        """Return every custom class and module that this config imports."""
        entries = [entry for stage in self.curriculum.stages for entry in stage if entry != self.level.name]
        levels = [self.level, *(entry for entry in entries if isinstance(entry, Level))]
        levels += [get_level(entry) for entry in dict.fromkeys(entries) if isinstance(entry, str) and ":" in entry]

        paths = self.algorithm.get_import_paths()
        for section in (self.sensor, self.bonus, self.curriculum, *self.train.callbacks):
            class_path = getattr(section, "type", None)
            if class_path:
                paths.append(class_path)
        return paths + self.behavior.get_import_paths() + [module for level in levels for module in level.modules]

    def get_trusted_paths(self) -> list[str]:
        """Return the paths in `trust`, and those that are trusted because this config names them."""
        return [*self.trust, *self.get_import_paths()]
