"""A model's metadata, as `model.json` or an ONNX file stores it."""

from collections.abc import Collection
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, InstanceOf, ValidationError

from gridschool.babyai.config import RecipeModelConfig
from gridschool.inference.agent_spec import BrainParameters, check_compatibility
from gridschool.levels import Level
from gridschool.networks.config import CriticKind, MlAgentsNetworkConfig, ModelConfig, Sb3PolicyConfig
from gridschool.storage.migrations.steps import get_newest_format
from gridschool.storage.versioned_json import parse_versioned_json
from gridschool.utils.errors import InputError
from gridschool.utils.files import make_corrupt_file_error
from gridschool.utils.plugins import is_trusted, require_trusted
from gridschool.utils.schema import schema
from gridschool.utils.validation import get_type_adapter

TeacherKind = Literal["bot", "demonstrations", "model"]


@schema
class ModelMetadata:
    """All that is needed to rebuild a model's network and to act with it.

    Attributes:
        algorithm: The name of the algorithm that trained it.
        critic: The kind of its critic.
        catalog: The import path of the user's catalog, if it has one.
        network: Its architecture. `MlAgentsNetworkConfig` is never stored.
        return_knee: The parameter of the critics' `ValueTransform`.
        shift_gain: The scale of a dueling critic's advantages.
        brain: Its sensors, actuators and masks.
        levels: The levels that it was trained on.
        teacher: The kind of teacher that it, or the model that it started from, learned from.
    """

    algorithm: str
    critic: CriticKind
    catalog: str | None
    network: ModelConfig | RecipeModelConfig | Sb3PolicyConfig | InstanceOf[MlAgentsNetworkConfig]
    return_knee: float | None
    shift_gain: float | None
    brain: BrainParameters
    levels: Annotated[tuple[Level, ...], Field(min_length=1)]
    teacher: TeacherKind | None = None

    def __post_init__(self) -> None:
        if (self.critic == "stock") != isinstance(self.network, Sb3PolicyConfig):
            raise ValueError(f"critic='{self.critic}' does not match the kind of its network")
        if isinstance(self.network, RecipeModelConfig) and self.brain.sensor.name != "bare":
            raise ValueError(f"its network requires sensor.name='bare', got '{self.brain.sensor.name}'")

    def check_compatibility(self, brain: BrainParameters) -> None:
        """Raise `InputError` unless the model can control an agent that has this `brain`."""
        check_compatibility(self.brain.get_signature(), brain.get_signature())
        if self.network.integrates_actions and brain.decision_period > 1:
            raise InputError(
                "The model's memory turns with the agent, so it must see every step: it needs "
                f"behavior.decision_period=1, not {brain.decision_period}."
            )

    def to_dict(self) -> dict[str, Any]:
        return {"format": get_newest_format("model"), **asdict(self)}


def read_metadata(text: str | bytes, source: Path, trust: Collection[str]) -> ModelMetadata:
    """Parse the metadata in `text`. The caller must still check that its catalog is trusted.

    Args:
        text: The JSON, in the format of any release.
        source: The file that it comes from, for error messages.
        trust: The user's classes and modules that may be imported.
    """
    values = parse_versioned_json(text, source, "model")
    del values["format"]
    values.pop("weights_sha256", None)
    try:
        metadata = get_type_adapter(ModelMetadata).validate_python(values)
    except ValidationError as error:
        problem = error.errors()[0]
        raise make_corrupt_file_error(source, f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}") from error
    require_trusted(metadata.brain.get_import_paths(), trust, "The model")
    # A model can act without its own levels, so their untrusted modules are dropped and not rejected.
    levels = tuple(
        level if all(is_trusted(module, trust) for module in level.modules) else level.strip_modules()
        for level in metadata.levels
    )
    return replace(metadata, levels=levels)
