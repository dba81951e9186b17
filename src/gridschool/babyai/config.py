"""The `memory` keys that select the BabyAI recipe's networks. Importing this module does not import torch."""

from __future__ import annotations

from dataclasses import field
from typing import TYPE_CHECKING, Any

from gridschool.babyai.mission_parser import CLAUSE_SIZE, MAX_CLAUSES
from gridschool.networks.config import GruConfig, ModelConfig, NetworkConfig
from gridschool.utils.schema import schema

if TYPE_CHECKING:
    from gridschool.networks.catalog import Catalog

# The sizes that the subgoal tracker and the path integrator add to the hidden state.
TRACKER_STATE_SIZE = MAX_CLAUSES * CLAUSE_SIZE + 2
INTEGRATOR_STATE_SIZE = 7
# The keys of the `memory` group that determine a network, with their values for a feedforward one.
MEMORY_DEFAULTS = {"size": 0, "turning": False, "pointing": False, "agenda": False, "odometer": False}


@schema
class RecipeModelConfig(ModelConfig):
    """A recurrent network whose encoder is conditioned on one clause of the mission at a time."""

    clause_attention: bool = field(kw_only=True)
    subgoal_tracker: bool = field(kw_only=True)
    path_integration: bool = field(kw_only=True)

    @property
    def state_size(self) -> int:
        size = self.memory_size
        if self.subgoal_tracker:
            size += TRACKER_STATE_SIZE
        if self.path_integration:
            size += INTEGRATOR_STATE_SIZE
        return size

    @property
    def memory_values(self) -> dict[str, Any]:
        values = {"pointing": self.clause_attention, "agenda": self.subgoal_tracker, "odometer": self.path_integration}
        return super().memory_values | values

    @property
    def integrates_actions(self) -> bool:
        return self.memory_turns or self.path_integration

    def get_catalog_class(self) -> type[Catalog]:
        from gridschool.babyai.catalog import RecipeCatalog  # noqa: PLC0415 (start-up cost)

        return RecipeCatalog


@schema
class RecipeGruConfig(GruConfig):
    """`memory=gru`, with the keys for clause attention, the subgoal tracker and path integration."""

    pointing: bool
    agenda: bool
    odometer: bool

    def __post_init__(self) -> None:
        if self.pointing and self.agenda:
            raise ValueError("pointing and agenda are two ways to pick a clause; set one of them to false")
        if self.odometer and not self.agenda:
            raise ValueError("an odometer is part of an agenda; set agenda to true, or odometer to false")

    @property
    def recipe_key(self) -> str | None:
        """The key that selects the recipe, if one does."""
        if self.agenda:
            return "memory.agenda"
        return "memory.pointing" if self.pointing else None

    def build_model_config(self, values: dict[str, Any]) -> ModelConfig:
        if self.recipe_key is None:
            return super().build_model_config(values)
        return RecipeModelConfig(
            **values,
            memory_size=self.size,
            memory_turns=self.turning,
            clause_attention=self.pointing,
            subgoal_tracker=self.agenda,
            path_integration=self.odometer,
        )


def get_memory_values(network: NetworkConfig) -> dict[str, Any]:
    """Return each key of the `memory` group that determines a network, with its value for `network`."""
    return MEMORY_DEFAULTS | network.memory_values
