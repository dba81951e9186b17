"""The configs of learners that `algorithm.type` names by their import path."""

from dataclasses import field, fields
from functools import cache
from inspect import Parameter, signature
from typing import Annotated, Any, Literal

from pydantic import JsonValue
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3 import DDPG
from stable_baselines3.common.base_class import BaseAlgorithm

from gridschool.actuators import ActionKind
from gridschool.algorithms.config import (
    BufferSize,
    CatalogLearnerConfig,
    LearnerConfig,
    TrainingContext,
    UnusedKeys,
    import_built_in_learner,
)
from gridschool.algorithms.learner import Learner
from gridschool.algorithms.network_policy import NetworkPolicy
from gridschool.integrations.sb3.policies import DISCRETE_POLICIES, SUPPORTED_POLICIES
from gridschool.networks.config import CriticKind, GruConfig, NoMemoryConfig, Sb3PolicyConfig
from gridschool.utils.errors import InputError, make_unknown_name_error
from gridschool.utils.plugins import ClassPath, get_class_path, import_class, is_sb3_path
from gridschool.utils.schema import CaseInsensitive, schema

# The keys that only a learner with a catalog's networks has.
_CATALOG_KEYS = (
    "catalog",
    "encoder",
    "features_dim",
    "attention_heads",
    "share_features_extractor",
    "critic",
    "actions",
)
# The constructor arguments that gridschool sets or replaces, each with what to use instead.
_RESERVED_OPTIONS = {
    "learning_rate": "algorithm.learning_rate",
    "gamma": "algorithm.gamma",
    "seed": "seed",
    "device": "device",
    "policy": "algorithm.net_arch or algorithm.catalog",
    "policy_kwargs": "algorithm.net_arch or algorithm.catalog",
    "tensorboard_log": "metrics.jsonl or wandb, which get its metrics",
    "verbose": "metrics.jsonl or wandb, which get its metrics",
    "stats_window_size": "metrics.jsonl or wandb, which get its metrics",
    "env": "level",
    "sequence_length": "memory.sequence_length",
}


@schema
class PluginConfig(LearnerConfig):
    """Adds to a config class the learner's import path, and further `options` for its constructor."""

    type: ClassPath
    options: dict[str, JsonValue] = field(default_factory=dict)

    def get_learner_class(self) -> Any:
        return import_class(self.type, BaseAlgorithm)

    def get_import_paths(self) -> list[str]:
        paths = super().get_import_paths()
        return paths if is_sb3_path(self.type) else [*paths, self.type]

    def get_value(self, name: str, default: Any = None) -> Any:
        return getattr(self, name, self.options.get(name, default))

    def get_constructor_options(self) -> dict[str, Any]:
        """Return the `options` that the constructor gets as they are."""
        return dict(self.options)

    def get_constructor_kwargs(self) -> dict[str, Any]:
        kwargs = super().get_constructor_kwargs()
        del kwargs["type"], kwargs["options"]
        return kwargs | self.get_constructor_options()

    def get_buffer_size(self, context: TrainingContext) -> BufferSize | None:
        size = self.options.get("buffer_size")
        if isinstance(size, int | float):
            return BufferSize(f"algorithm.options.buffer_size={size}", int(size))
        return super().get_buffer_size(context)

    def validate(self, context: TrainingContext) -> None:
        super().validate(context)
        if self.options.get("use_sde"):
            raise InputError("algorithm.options.use_sde must be false, since a stored model cannot play that noise.")
        reserved = {key.name: f"algorithm.{key.name}" for key in fields(self)} | _RESERVED_OPTIONS
        parameters = _list_constructor_parameters(self.get_learner_class())
        accepted = parameters - reserved.keys()
        for name in self.get_constructor_options():
            if name in reserved:
                raise InputError(f"algorithm.options.{name} would be ignored or clash. Use {reserved[name]}.")
            if name not in accepted:
                raise make_unknown_name_error(f"option of {self.type}", name, accepted)
        for name in self.get_constructor_kwargs().keys() - parameters:
            raise InputError(f"The constructor of {self.type} needs a parameter for algorithm.{name}.")


@schema
class CustomAlgorithmConfig(PluginConfig, CatalogLearnerConfig):
    """A learner with a catalog's networks and no config class. Its YAML declares `actions` and `critic`."""

    actions: Annotated[ActionKind, CaseInsensitive] = field(kw_only=True)
    critic: Annotated[Literal["quantiles", "value"], CaseInsensitive] = field(kw_only=True)

    @property
    def supports_recurrence(self) -> bool:  # type: ignore[override]
        return issubclass(self.get_learner_class(), Learner)

    @property
    def supports_auxiliary_losses(self) -> bool:  # type: ignore[override]
        return issubclass(self.get_learner_class(), Learner)

    def get_action_kind(self) -> ActionKind:
        return self.actions

    def get_critic_kind(self) -> CriticKind:
        return self.critic

    def get_constructor_options(self) -> dict[str, Any]:
        # These two shape the critics.
        return {name: value for name, value in self.options.items() if name not in ("n_quantiles", "n_critics")}

    def get_constructor_kwargs(self) -> dict[str, Any]:
        return self.get_constructor_options()


@schema
class Sb3AlgorithmConfig(PluginConfig):
    """A learner with one of stable-baselines3's or sb3-contrib's own `MlpPolicy` classes."""

    critic_kind = "stock"

    @property
    def supports_action_masks(self) -> bool:  # type: ignore[override]
        # The continuous actuator executes only valid actions.
        return self.get_action_kind() == "continuous" or issubclass(self._get_policy_class(), MaskableActorCriticPolicy)

    def get_action_kind(self) -> ActionKind:
        return "discrete" if issubclass(self._get_policy_class(), DISCRETE_POLICIES) else "continuous"

    def get_constructor_options(self) -> dict[str, Any]:
        return {name: value for name, value in self.options.items() if name != "policy_kwargs"}

    def build_network_config(self, memory: NoMemoryConfig | GruConfig) -> Sb3PolicyConfig:
        policy_kwargs = self.options.get("policy_kwargs") or {}
        if not isinstance(policy_kwargs, dict):
            raise InputError("algorithm.options.policy_kwargs must hold keys and their values.")
        if issubclass(self.get_learner_class(), DDPG):
            # DDPG's constructor adds this argument, which a stored model needs too.
            policy_kwargs = {"n_critics": 1} | policy_kwargs
        policy_path = get_class_path(self._get_policy_class())
        return Sb3PolicyConfig(policy_path, self.net_arch, self.activation_fn, policy_kwargs)

    def find_unused_keys(self, context: TrainingContext) -> UnusedKeys:
        for name in _CATALOG_KEYS:
            yield f"algorithm.{name}", f"{self.type} has a policy of its own"
        yield from super().find_unused_keys(context)

    def _get_policy_class(self) -> Any:
        return self.get_learner_class().policy_aliases["MlpPolicy"]


def select_plugin_schema(values: dict[str, Any]) -> tuple[type[LearnerConfig], dict[str, Any]]:
    """Return the config class for the `algorithm` group's `values`, which have a `type`, and the values to validate."""
    path = get_class_path(values["type"]) if isinstance(values["type"], type) else str(values["type"])
    learner_class = import_class(path, BaseAlgorithm)
    policy_class = learner_class.policy_aliases.get("MlpPolicy", object)
    class_name = learner_class.__name__.casefold()

    if not issubclass(policy_class, NetworkPolicy):
        if not issubclass(policy_class, SUPPORTED_POLICIES):
            raise InputError(
                f"{path} has no MlpPolicy that gridschool can play. For a recurrent policy, use algorithm=ppo "
                "with memory=gru."
            )
        if "features_dim" in values:
            values = {key: value for key, value in values.items() if key not in _CATALOG_KEYS}
        if values.get("name") == "stock":
            values = values | {"name": f"{class_name}_stock"}
        return Sb3AlgorithmConfig, values

    if "features_dim" not in values:
        raise InputError(
            f"{path} has gridschool's networks, so its option's defaults list must include a built-in learner or "
            "/shared/network."
        )
    if not issubclass(learner_class, Learner) or values.keys() & {"actions", "critic"}:
        return CustomAlgorithmConfig, values
    config_class = getattr(learner_class, "config_class", None)
    if config_class is None:
        raise InputError(f"{path} needs the @register_algorithm decorator.")
    name = str(values.get("name"))
    named_class = import_built_in_learner(name)
    if named_class is not None and not issubclass(config_class, named_class.config_class):
        raise InputError(
            f"{path} has the keys of {config_class.__name__}, and its option includes those of algorithm={name}. "
            "Include the option of the learner that it subclasses."
        )
    if named_class not in (None, learner_class):
        # Under the name that it inherits, a subclass would be reported as the built-in learner.
        values = values | {"name": class_name}
    return _add_plugin_fields(config_class), values


@cache
def _add_plugin_fields(config_class: type[LearnerConfig]) -> type[LearnerConfig]:
    return schema(type(config_class.__name__, (PluginConfig, config_class), {"__module__": __name__}))


def _list_constructor_parameters(learner_class: type) -> set[str]:
    """A constructor with `**kwargs` also accepts the parameters of its base class."""
    names: set[str] = set()
    for base in learner_class.__mro__:
        if "__init__" in vars(base) and base is not object:
            parameters = signature(vars(base)["__init__"]).parameters
            names |= parameters.keys()
            if all(parameter.kind != Parameter.VAR_KEYWORD for parameter in parameters.values()):
                break
    return names - {"self", "args", "kwargs"}
