"""The configs that determine a network's architecture. Importing this module does not import torch."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field, JsonValue

from gridschool.utils.schema import Auto, CaseInsensitive, Integer, Positive, schema

if TYPE_CHECKING:
    from gridschool.networks.catalog import Catalog

Width = Annotated[Integer, Field(ge=1, le=8192)]
Activation = Annotated[Literal["relu", "tanh", "elu", "gelu", "silu"], CaseInsensitive]
QuantileCount = Annotated[Integer, Field(ge=1, le=1000)]
HeadCount = Annotated[Integer, Field(ge=1, le=64)]
CriticCount = Annotated[Integer, Field(ge=1, le=50)]
EncoderKind = Annotated[Literal["lean", "full"], CaseInsensitive]
CriticKind = Literal["quantiles", "value", "stock"]


class NetworkConfig:
    """The base of all network configs. Its values describe a feedforward network with one value critic."""

    if TYPE_CHECKING:
        n_quantiles: int
        n_critics: int
    memory_size = 0
    memory_turns = False

    @property
    def state_size(self) -> int:
        """The size of the hidden state that the policy carries from one step to the next."""
        return self.memory_size

    @property
    def memory_name(self) -> str:
        """The option of the `memory` group that this network has."""
        return "gru" if self.memory_size else "none"

    @property
    def memory_values(self) -> dict[str, Any]:
        """The keys of the `memory` group that determine this network, with their values."""
        return {"size": self.memory_size, "turning": self.memory_turns}

    @property
    def integrates_actions(self) -> bool:
        """Whether the hidden state is updated from the last action, so that the policy must observe every step."""
        return self.memory_turns


@schema
class ModelConfig(NetworkConfig):
    """The architecture of the networks that a catalog builds. `conf/shared/` documents the keys.

    Attributes:
        choice_gain: The factor by which a critic scales a continuous action.
        memory_size: The size of the recurrent core's hidden state, or 0 for a feedforward network.
        encoder: Selects the modules that encode an image and words.
        memory_turns: Whether half of the hidden state rotates when the agent turns.
    """

    features_dim: Width
    attention_heads: HeadCount
    net_arch: tuple[Width, ...]
    activation_fn: Activation
    share_features_extractor: bool
    n_quantiles: QuantileCount
    n_critics: CriticCount
    choice_gain: Positive
    memory_size: Annotated[Integer, Field(ge=0, le=8192)] = 0
    memory_turns: bool = False
    encoder: EncoderKind = "full"

    @property
    def is_lean(self) -> bool:
        return self.encoder == "lean"

    @classmethod
    def from_kwargs(cls, **kwargs: Any) -> ModelConfig:
        """Build a config from the `policy_kwargs` of a learner that is constructed in Python, which may omit fields."""
        defaults: dict[str, Any] = {
            "features_dim": 128,
            "attention_heads": 4,
            "net_arch": (128,),
            "activation_fn": "relu",
            "share_features_extractor": True,
            "n_quantiles": 25,
            "n_critics": 2,
            "choice_gain": 6.0,
        }
        return cls(**defaults | kwargs)

    def get_catalog_class(self) -> type[Catalog] | None:
        """Return the catalog that this config requires, or `None` if the algorithm's default catalog builds it."""
        return None


@schema
class Sb3PolicyConfig(NetworkConfig):
    """A stable-baselines3 policy: the import path of its class, and its constructor's arguments."""

    # The quantiles of such a policy's critics are not exposed.
    n_quantiles: ClassVar = 1  # type: ignore[misc]
    n_critics: ClassVar = 1  # type: ignore[misc]

    policy: str
    net_arch: tuple[Width, ...]
    activation_fn: Activation
    options: dict[str, JsonValue]


@schema
class MlAgentsNetworkConfig(NetworkConfig):
    """A network that ML-Agents' trainer exported, of which only the size of the hidden state is known."""

    n_quantiles: ClassVar = 1  # type: ignore[misc]
    n_critics: ClassVar = 1  # type: ignore[misc]

    memory_size: int

    @property
    def memory_name(self) -> str:
        return "lstm" if self.memory_size else "none"


@schema
class NoMemoryConfig:
    """`memory=none`."""

    name: Literal["none"]

    def build_model_config(self, values: dict[str, Any]) -> ModelConfig:
        """Build the config of a feedforward network from the `values` that the algorithm sets."""
        return ModelConfig(**values)


@schema
class GruConfig:
    """`memory=gru`."""

    name: Literal["gru"]
    size: Annotated[Integer, Field(ge=8, le=8192)]
    turning: Auto[bool]
    sequence_length: Auto[Annotated[Integer, Field(ge=1, le=1024)]]

    def build_model_config(self, values: dict[str, Any]) -> ModelConfig:
        """Build the config of a recurrent network from the `values` that the algorithm sets."""
        return ModelConfig(**values, memory_size=self.size, memory_turns=self.turning)
