"""Turns a validated config into the specification of a run."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gridschool.agents.behavior import BehaviorParameters, PolicyKind, get_default_behavior, resolve_policy
from gridschool.algorithms.config import (
    ARCHITECTURE_KEYS,
    LearnerConfig,
    MlAgentsConfig,
    NoAlgorithmConfig,
    TrainingContext,
    fill_auto_fields,
)
from gridschool.babyai.config import get_memory_values
from gridschool.config.derived import HARDWARE_KEYS, Probes, find_auto_keys, make_training_context, resolve_config
from gridschool.config.played_model import get_explicit_body_keys, inherit_levels, inherit_memory
from gridschool.config.resources import probe_hardware
from gridschool.config.run_config import BOT, CustomBonusConfig, NoBonusConfig, RunConfig
from gridschool.inference.agent_spec import check_compatibility
from gridschool.inference.metadata import ModelMetadata
from gridschool.inference.mlagents_onnx import MlAgentsOnnxFile
from gridschool.levels import Level, flatten_stages, get_level
from gridschool.levels.registry import RULE_KEYS, TimeLimitMode
from gridschool.networks.config import ModelConfig, Sb3PolicyConfig
from gridschool.utils.dotted_keys import flatten_config
from gridschool.utils.plugins import get_class_name, get_class_path, import_class
from gridschool.utils.schema import AUTO
from gridschool.worlds import get_test_backend
from gridschool.worlds.level_probe import get_time_limit, resolve_level_rules, select_default_backend

if TYPE_CHECKING:
    from gridschool.inference.torch_model import Model
    from gridschool.networks.catalog import Catalog

type Stages = tuple[tuple[Level, ...], ...]


@dataclass(frozen=True)
class RunSpec:
    """Everything that determines a run.

    Attributes:
        config: The resolved config, as `run.json` stores it.
        derived_keys: The keys that were `auto`.
        stages: The curriculum's levels, with the time limits of the test.
        training_stages: The same levels, with the time limits of training and validation.
        behavior: The agent's sensors, actuators and model.
        policy: Whether a learner, a model or a heuristic acts.
        catalog: The class that `algorithm.catalog` names.
    """

    config: RunConfig
    derived_keys: tuple[str, ...]
    stages: Stages
    training_stages: Stages
    behavior: BehaviorParameters
    policy: PolicyKind
    catalog: type[Catalog] | None

    @property
    def levels(self) -> tuple[Level, ...]:
        return flatten_stages(self.stages)

    @property
    def training_levels(self) -> tuple[Level, ...]:
        return flatten_stages(self.training_stages)

    @cached_property
    def teacher_behavior(self) -> BehaviorParameters:
        """The model in `train.teacher`, with its own sensors and actuators, and with masks for this run's levels."""
        from gridschool.agents.loading import load_model  # noqa: PLC0415 (start-up cost)

        model = load_model(str(self.config.train.teacher), trust=self.config.get_trusted_paths())
        return get_default_behavior().build_parameters(self.config.sensor, "discrete", self.levels, model)

    @property
    def trains(self) -> bool:
        """Whether a learner trains in this process."""
        return isinstance(self.config.algorithm, LearnerConfig)

    @property
    def backend_name(self) -> str:
        """The backend of the run's first episodes. envpool serves only training and validation, never a test."""
        name = self.config.world.name
        return name if self.policy == "remote" else get_test_backend(name)

    @property
    def remote_trainer(self) -> MlAgentsConfig | None:
        """The config of ML-Agents' trainer, if that trains from another process."""
        algorithm = self.config.algorithm
        return algorithm if isinstance(algorithm, MlAgentsConfig) else None

    @property
    def learner(self) -> LearnerConfig:
        """The algorithm of a run that `trains`."""
        assert isinstance(self.config.algorithm, LearnerConfig)
        return self.config.algorithm

    @property
    def network(self) -> ModelConfig | Sb3PolicyConfig:
        return self.learner.build_network_config(self.config.memory)

    @property
    def training_context(self) -> TrainingContext:
        return make_training_context(self.config, max(map(get_time_limit, self.training_levels)))

    def find_success_dependency(self) -> str | None:
        """Return the setting that cannot work on a level where success is undefined, if there is one."""
        train = self.config.train
        if not self.trains:
            return None
        if len(self.stages) > 1:
            return "a curriculum"
        if train.reward != "level":
            return f"train.reward={train.reward}"
        return None if train.has_budget else "train.target_success"

    def build_model_metadata(self) -> ModelMetadata:
        """Return the metadata of the model that this run trains."""
        learner = self.learner
        return ModelMetadata(
            algorithm=learner.name,
            critic=learner.get_critic_kind(),
            catalog=get_class_path(self.catalog) if self.catalog else None,
            network=self.network,
            return_knee=learner.get_value("return_knee"),
            shift_gain=learner.get_value("shift_gain"),
            brain=self.behavior.brain,
            levels=self.levels,
        )

    def drop_initial_model(self) -> RunSpec:
        """Return the spec of this run once it has a checkpoint, by when `train.init_from` may have been deleted."""
        return replace(self, config=replace(self.config, train=replace(self.config.train, init_from=None)))

    def load_initial_model(self) -> Model | None:
        """Load the model in `train.init_from`. Raises `InputError` if its architecture is not this run's."""
        path = self.config.train.init_from
        if path is None:
            return None
        from gridschool.agents.loading import load_model_directory  # noqa: PLC0415 (start-up cost)

        model = load_model_directory(Path(path), self.catalog, self.config.get_trusted_paths())
        actual = _describe_architecture(model.metadata)
        expected = _describe_architecture(self.build_model_metadata())
        check_compatibility(actual, expected, "The model in train.init_from")
        return model


def make_run_spec(config: RunConfig, auto_keys: Collection[str] = (), runs_here: bool = True) -> RunSpec:
    """Resolve `config` and open what it names. The spec's own config resolves to the same values.

    Args:
        config: The validated config.
        auto_keys: Keys that count as `auto` although `config` has a value for them. A stored model supplies those of
            its levels, body and memory, and the machine supplies `HARDWARE_KEYS`.
        runs_here: Whether this machine runs the job. If not, `HARDWARE_KEYS` stay `auto`.
    """
    policy = resolve_policy(config.behavior.type, config.algorithm.is_connected, config.behavior.model is not None)
    config = _name_custom_bonus(_drop_unused_groups(reset_hardware_keys(config, auto_keys), policy))
    derived_keys = {*auto_keys, *find_auto_keys(config)}
    algorithm = config.algorithm

    model = None
    if policy == "inference" and config.behavior.model is not None:
        from gridschool.agents.loading import open_model  # noqa: PLC0415 (start-up cost)

        model = open_model(config.behavior.model, trust=config.get_trusted_paths())
        if not isinstance(model, MlAgentsOnnxFile):
            config = inherit_levels(config, model.metadata.levels, auto_keys)
    stages = _resolve_stages(config, config.step_caps)
    training_mode = config.step_caps if config.train.step_caps is AUTO else config.train.step_caps
    training_stages = _resolve_stages(config, training_mode)

    behavior_config = config.behavior
    if not algorithm.supports_action_masks:
        behavior_config = replace(behavior_config, action_masks=False)
    behavior = behavior_config.build_parameters(
        config.sensor, algorithm.get_action_kind(), flatten_stages(stages), model, get_explicit_body_keys(auto_keys)
    )
    memory = config.memory
    if not isinstance(algorithm, LearnerConfig):
        memory = inherit_memory(memory, behavior.model, derived_keys)
    train = config.train
    config = replace(
        config,
        sensor=behavior.brain.sensor,
        memory=memory,
        behavior=replace(
            behavior_config, **behavior.brain.get_body_values(), model=_to_absolute_path(behavior_config.model)
        ),
        train=replace(train, init_from=_to_absolute_path(train.init_from), teacher=_normalize_teacher(train.teacher)),
    )

    config = _inherit_architecture(config)
    if not behavior.brain.may_observe_images:
        # The key has no effect then, so it must not distinguish runs.
        config = replace(config, algorithm=fill_auto_fields(config.algorithm, encoder="full"))
    resolved = resolve_config(config, _collect_probes(config, stages, training_stages, behavior, policy, runs_here))
    ordered_keys = _list_derived_keys(config, resolved, derived_keys)
    return RunSpec(resolved, ordered_keys, stages, training_stages, behavior, policy, _import_catalog(resolved))


def reset_hardware_keys(config: RunConfig, auto_keys: Collection[str]) -> RunConfig:
    """Return `config` with `auto` for each of the `HARDWARE_KEYS` that is among `auto_keys`."""
    device_key, precision_key = HARDWARE_KEYS
    if device_key in auto_keys:
        config = replace(config, device=AUTO)
    algorithm: Any = config.algorithm
    if precision_key in auto_keys and hasattr(algorithm, "precision"):
        config = replace(config, algorithm=replace(algorithm, precision=AUTO))
    return config


def find_env_reader(config: RunConfig, policy: PolicyKind) -> str | None:
    """Return the override that selects a component which reads MiniGrid's environment, if `config` has one."""
    if policy == "heuristic" and config.behavior.heuristic != "random":
        return f"behavior.heuristic={config.behavior.heuristic}"
    if isinstance(config.algorithm, LearnerConfig) and config.train.teacher == BOT:
        return f"train.teacher={BOT}"
    return None


def _describe_architecture(metadata: ModelMetadata) -> dict[str, Any]:
    """Return the values that two models must share to exchange weights, by the config keys that set them."""
    network: Any = metadata.network
    config_class = ModelConfig if isinstance(network, ModelConfig) else type(network)
    algorithm = {"critic": metadata.critic, "catalog": metadata.catalog}
    for field in fields(config_class):
        if not field.name.startswith("memory_"):
            algorithm[field.name] = getattr(network, field.name)
    groups = flatten_config({"memory": get_memory_values(network), "algorithm": algorithm})
    return {"memory": network.memory_name} | groups | metadata.brain.get_signature()


def _inherit_architecture(config: RunConfig) -> RunConfig:
    """Fill each architecture key that is `auto` from the model in `train.init_from`."""
    names = [name for name in ARCHITECTURE_KEYS if getattr(config.algorithm, name, None) is AUTO]
    if config.train.init_from is None or not names:
        return config
    from gridschool.agents.loading import load_model_directory  # noqa: PLC0415 (start-up cost)

    model = load_model_directory(Path(config.train.init_from), _import_catalog(config), config.get_trusted_paths())
    values = {name: value for name, value in vars(model.metadata.network).items() if name in names}
    return replace(config, algorithm=fill_auto_fields(config.algorithm, **values))


def _drop_unused_groups(config: RunConfig, policy: PolicyKind) -> RunConfig:
    """An algorithm or a bonus that does not train must not label the run."""
    if policy != "remote":
        # Naming a catalog also trusts it.
        catalog = getattr(config.algorithm, "catalog", None)
        trust = (*config.trust, catalog) if catalog else config.trust
        return replace(config, algorithm=NoAlgorithmConfig("none"), bonus=NoBonusConfig("none"), trust=trust)
    if not isinstance(config.algorithm, LearnerConfig):
        return replace(config, bonus=NoBonusConfig("none"))
    return config


def _name_custom_bonus(config: RunConfig) -> RunConfig:
    bonus = config.bonus
    if isinstance(bonus, CustomBonusConfig) and bonus.name == "custom":
        return replace(config, bonus=replace(bonus, name=get_class_name(bonus.type)))
    return config


def _collect_probes(
    config: RunConfig,
    stages: Stages,
    training_stages: Stages,
    behavior: BehaviorParameters,
    policy: PolicyKind,
    runs_here: bool,
) -> Probes:
    active_levels = [flatten_stages(training_stages[: index + 1]) for index in range(len(stages))]
    level = next((level for level in flatten_stages(stages) if level.name == config.level.name), config.level)
    levels = (*flatten_stages(stages), *flatten_stages(training_stages))
    return Probes(
        time_limits=tuple(tuple(map(get_time_limit, levels)) for levels in active_levels),
        level_rules={key: getattr(level, key) for key in RULE_KEYS},
        has_masks=behavior.get_mask_rules(policy).enabled,
        observes_last_action=behavior.brain.has_built_in_sensor and behavior.brain.decision_period == 1,
        default_backend="minigrid" if find_env_reader(config, policy) else select_default_backend(levels),
        hardware=probe_hardware(look_for_gpu=config.device is AUTO) if runs_here else None,
    )


def _list_derived_keys(config: RunConfig, resolved: RunConfig, auto_keys: Collection[str]) -> tuple[str, ...]:
    """Return `auto_keys` and the other keys that resolving has set, in the order of the config."""
    keys = set(auto_keys)
    for name, value in vars(config.algorithm).items():
        if getattr(resolved.algorithm, name) != value:
            keys.add(f"algorithm.{name}")
    for group in ("sensor", "memory"):
        if f"{group}.name" in keys:
            keys.update(f"{group}.{name}" for name in vars(getattr(resolved, group)))
    return tuple(key for key in flatten_config(asdict(resolved)) if key in keys)


def _normalize_teacher(teacher: str | None) -> str | None:
    return BOT if teacher and teacher.casefold() == BOT else _to_absolute_path(teacher)


def _to_absolute_path(path: str | None) -> str | None:
    """A run may be resumed from another working directory."""
    return path and str(Path(path).expanduser().absolute())


def _resolve_stages(config: RunConfig, mode: TimeLimitMode) -> Stages:
    """Return the curriculum's levels with their rules, and with the time limits of this `mode`."""

    def resolve_entry(entry: str | Level) -> Level:
        if isinstance(entry, Level):
            level = entry
        elif entry.casefold() == config.level.name.casefold():
            # The `level` group has the user's overrides.
            level = config.level
        else:
            level = get_level(entry)
        time_limit = None if mode == "native" else config.curriculum.max_steps or level.max_steps
        return resolve_level_rules(replace(level, max_steps=time_limit))

    return tuple(tuple(map(resolve_entry, stage)) for stage in config.curriculum.stages)


def _import_catalog(config: RunConfig) -> type[Catalog] | None:
    learner = config.algorithm
    if not isinstance(learner, LearnerConfig) or not learner.get_value("catalog"):
        return None
    from gridschool.networks.catalog import CATALOGS  # noqa: PLC0415 (start-up cost)

    return import_class(learner.get_value("catalog"), CATALOGS[learner.get_critic_kind()])
