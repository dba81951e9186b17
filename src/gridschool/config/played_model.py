"""The keys that default to `auto` when a stored model acts, and then take the model's values."""

from collections.abc import Collection, Sequence
from dataclasses import fields, replace

from gridschool.babyai.config import MEMORY_DEFAULTS, RecipeGruConfig, get_memory_values
from gridschool.config.run_config import MemoryConfig, RunConfig
from gridschool.inference.agent_spec import BodyConfig, check_compatibility
from gridschool.inference.protocols import InferenceModel
from gridschool.levels import Level, list_levels
from gridschool.networks.config import GruConfig, NoMemoryConfig
from gridschool.utils.dotted_keys import flatten_config
from gridschool.utils.schema import AUTO

STAGES_KEY = "curriculum.stages"
# A sensor is inherited entirely or not at all, so its name stands for all its keys.
SENSOR_KEY = "sensor.name"
BODY_KEYS = tuple(f"behavior.{field.name}" for field in fields(BodyConfig))
MEMORY_KEYS = ("memory.name", *(f"memory.{name}" for name in MEMORY_DEFAULTS))
# All that a model supplies, apart from its levels.
AGENT_KEYS = (SENSOR_KEY, *BODY_KEYS, *MEMORY_KEYS)


def get_explicit_body_keys(auto_keys: Collection[str]) -> list[str]:
    """Return the fields of `BrainParameters` that a model must match, since their keys are not among `auto_keys`."""
    names = [key.removeprefix("behavior.") for key in BODY_KEYS if key not in auto_keys]
    return names if SENSOR_KEY in auto_keys else [*names, "sensor"]


def inherit_levels(config: RunConfig, model_levels: Sequence[Level], auto_keys: Collection[str]) -> RunConfig:
    """Return `config` with `model_levels` as its one stage, if `curriculum.stages` is among `auto_keys`.

    Each `level.*` key that is not among `auto_keys` applies to all of those levels.
    """
    if STAGES_KEY not in auto_keys:
        return config
    explicit = {name: value for name, value in vars(config.level).items() if f"level.{name}" not in auto_keys}
    first, *others = (replace(level, **explicit) for level in model_levels)
    stage = (first.name, *(level.name if level in list_levels() else level for level in others))
    return replace(config, level=first, curriculum=replace(config.curriculum, stages=(stage,)))


def inherit_memory(requested: MemoryConfig, model: InferenceModel | None, auto_keys: Collection[str]) -> MemoryConfig:
    """Return the memory of `model`. A heuristic has no model, and no memory.

    Raises:
        InputError: A key of `requested` that is not among `auto_keys` differs from the model's.
    """
    if model is None:
        return NoMemoryConfig("none")
    network = model.metadata.network
    memory: MemoryConfig = NoMemoryConfig("none")
    if network.memory_name == "gru":
        sequence_length = requested.sequence_length if isinstance(requested, GruConfig) else AUTO
        memory = RecipeGruConfig("gru", sequence_length=sequence_length, **get_memory_values(network))
    actual = flatten_config({"memory": vars(memory)})
    expected = flatten_config({"memory": vars(requested)})
    check_compatibility(actual, {key: value for key, value in expected.items() if key not in auto_keys})
    return memory
