"""Behavior parameters as in Unity ML-Agents, and the rule that selects a policy from them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from pydantic import Field

from gridschool.actuators import ActionKind
from gridschool.inference.agent_spec import BodyConfig, BrainParameters, MaskRules
from gridschool.inference.mlagents_onnx import MlAgentsOnnxFile
from gridschool.inference.protocols import InferenceDevice, InferenceModel
from gridschool.inference.sensor_config import SensorConfig
from gridschool.levels import Level
from gridschool.utils.builtin_config import read_defaults, read_option
from gridschool.utils.errors import InputError
from gridschool.utils.schema import Auto, CaseInsensitive, Integer, schema
from gridschool.utils.validation import validate_config

BehaviorType = Literal["default", "heuristic_only", "inference_only"]
PolicyKind = Literal["remote", "inference", "heuristic"]
HeuristicName = Literal["bot", "random", "keyboard"]


def resolve_policy(behavior_type: BehaviorType, trainer_connected: bool, has_model: bool) -> PolicyKind:
    """Select the policy as ML-Agents does. By default a trainer takes precedence, then a model, then the heuristic.

    Raises:
        InputError: `behavior_type` is "inference_only" and `has_model` is false.
    """
    if behavior_type == "heuristic_only":
        return "heuristic"
    if behavior_type == "default" and trainer_connected:
        return "remote"
    if has_model:
        return "inference"
    if behavior_type == "inference_only":
        raise InputError(
            "Inference needs a model. Set behavior.model=RUN_DIRECTORY, "
            "or change the behavior to behavior=default or behavior=heuristic."
        )
    return "heuristic"


@dataclass(frozen=True)
class BehaviorParameters:
    """An agent's immutable parameters. To change one on an existing agent, set the property of the `Agent`."""

    brain: BrainParameters
    behavior_type: BehaviorType = "default"
    model: InferenceModel | None = None
    heuristic: HeuristicName = "bot"
    name: str = "BabyAI"
    team_id: int = 0
    inference_device: InferenceDevice = "burst"

    @property
    def fully_qualified_name(self) -> str:
        return f"{self.name}?team={self.team_id}"

    def get_policy_kind(self, trainer_connected: bool) -> PolicyKind:
        """Return the policy that `resolve_policy` selects for these parameters."""
        return resolve_policy(self.behavior_type, trainer_connected, self.model is not None)

    def get_mask_rules(self, policy_kind: PolicyKind) -> MaskRules:
        """Return the mask rules that apply under `policy_kind`.

        Masks are disabled for the keyboard, and for the bot, whose plan assumes that each of its actions is executed.
        """
        if policy_kind == "heuristic" and self.heuristic != "random":
            return replace(self.brain.masks, enabled=False)
        return self.brain.masks

    def is_in_heuristic_mode(self, trainer_connected: bool) -> bool:
        return self.get_policy_kind(trainer_connected) == "heuristic"


@schema
class BehaviorConfig(BodyConfig):
    """The `behavior.*` keys."""

    type: Annotated[BehaviorType, CaseInsensitive]
    name: Annotated[str, Field(min_length=1)]
    team_id: Annotated[Integer, Field(ge=0)]
    model: str | None
    inference_device: Annotated[InferenceDevice, CaseInsensitive]
    heuristic: Annotated[HeuristicName, CaseInsensitive]
    action_masks: Auto[bool]

    def build_parameters(
        self,
        sensor: SensorConfig,
        actions: ActionKind,
        levels: Sequence[Level],
        model: InferenceModel | MlAgentsOnnxFile | None = None,
        explicit_keys: Collection[str] = (),
    ) -> BehaviorParameters:
        """Build the `BehaviorParameters` of an agent with this config.

        Args:
            sensor: The config of the agent's main sensor.
            actions: Whether the policy's actions are discrete or continuous.
            levels: The levels from which the mask rules are derived.
            model: A model for inference. Its stored sensor, actions and body replace the configured ones. A file from
                ML-Agents' trainer stores none of them.
            explicit_keys: The fields of `BrainParameters` that the model must match instead of replacing them.
        """
        masks = MaskRules.from_levels(levels, enabled=self.action_masks is not False)
        brain = BrainParameters(**self.get_body_values(), sensor=sensor, actions=actions, masks=masks)
        if isinstance(model, MlAgentsOnnxFile):
            from gridschool.agents.loading import bind_mlagents_file  # noqa: PLC0415 (start-up cost)

            model = bind_mlagents_file(model, brain, levels, explicit_keys)
        if model is not None:
            model_brain = model.metadata.brain
            explicit_values = {key: value for key, value in vars(brain).items() if key in explicit_keys}
            brain = replace(model_brain, **explicit_values, masks=model_brain.masks.merge_permissions(masks))
            model.metadata.check_compatibility(brain)
        return BehaviorParameters(
            brain=brain,
            behavior_type=self.type,
            model=model,
            heuristic=self.heuristic,
            name=self.name,
            team_id=self.team_id,
            inference_device=self.inference_device,
        )


def get_default_behavior(**overrides: Any) -> BehaviorConfig:
    """Return the default `behavior.*` config from `conf/`, with `overrides` applied."""
    defaults = read_defaults()["behavior"] | read_option("behavior", "default")
    return validate_config(BehaviorConfig, defaults | overrides)
