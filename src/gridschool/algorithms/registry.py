"""Finds the config class of an `algorithm` option, for built-in learners and for plugins."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import PlainValidator

from gridschool.algorithms.config import (
    AlgorithmConfig,
    LearnerConfig,
    MlAgentsConfig,
    NoAlgorithmConfig,
    import_built_in_learner,
)
from gridschool.algorithms.off_policy_config import DiscreteTqcConfig, SacConfig, TqcConfig
from gridschool.algorithms.on_policy_config import ImitationConfig, PpoConfig
from gridschool.utils.errors import InputError
from gridschool.utils.validation import get_type_adapter

# Importing a learner's module takes seconds. These options are validated without it, so invalid input fails quickly.
_PRELOADED_CONFIGS: dict[str, type[AlgorithmConfig]] = {
    "none": NoAlgorithmConfig,
    "mlagents": MlAgentsConfig,
    "ppo": PpoConfig,
    "imitation": ImitationConfig,
    "sac": SacConfig,
    "tqc": TqcConfig,
    "tqc_discrete": DiscreteTqcConfig,
}


def register_algorithm[T: type](config_class: type[LearnerConfig]) -> Callable[[T], T]:
    """Return a decorator that makes `config_class` the schema of a learner class, which its subclasses inherit.

    A learner in `gridschool/algorithms/NAME.py` is built by `algorithm.name=NAME`, and any other by `algorithm.type`.
    """

    if "__dataclass_fields__" not in vars(config_class):
        raise InputError(f"{config_class.__name__} needs the @schema decorator.")

    def register(learner_class: T) -> T:
        learner_class.config_class = config_class  # type: ignore[attr-defined]
        return learner_class

    return register


def is_built_in(config: AlgorithmConfig) -> bool:
    """Return whether `config` selects one of the options that ship with gridschool, and not a subclass of one."""
    return _PRELOADED_CONFIGS.get(config.name) is type(config)


def validate_algorithm(values: Any) -> AlgorithmConfig:
    """Build the config that `values` describe. This imports the class in their `type`, which must be trusted."""
    if isinstance(values, AlgorithmConfig):
        return values
    config_class = None
    if isinstance(values, dict):
        try:
            config_class, values = _select_schema(values)
        except InputError as error:
            # The message becomes one clause of the validation error's.
            raise ValueError(str(error).removesuffix(".")) from error
    if config_class is None:
        raise ValueError("it needs the name of a built-in option, or a `type` that names a class of your own")
    return get_type_adapter(config_class).validate_python(values)


def _select_schema(values: dict[str, Any]) -> tuple[type[AlgorithmConfig] | None, dict[str, Any]]:
    if "type" in values:
        from gridschool.algorithms.plugins import select_plugin_schema  # noqa: PLC0415 (start-up cost)

        return select_plugin_schema(values)
    name = str(values.get("name"))
    return _PRELOADED_CONFIGS.get(name) or getattr(import_built_in_learner(name), "config_class", None), values


AnyAlgorithmConfig = Annotated[AlgorithmConfig, PlainValidator(validate_algorithm)]
