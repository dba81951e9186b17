"""The catalog of the BabyAI recipe."""

from torch import nn

from gridschool.babyai.clause_attention import ClauseAttention
from gridschool.babyai.config import RecipeModelConfig
from gridschool.babyai.subgoal_tracker import SubgoalCore, SubgoalTracker
from gridschool.networks.catalog import PpoCatalog
from gridschool.networks.encoder import Conditioner, ObservationEncoder
from gridschool.networks.recurrent import RecurrentCore


class RecipeCatalog(PpoCatalog):
    """Conditions the encoder on one clause, which either a subgoal tracker or clause attention selects."""

    config: RecipeModelConfig
    _conditioner: Conditioner

    def build_observation_encoder(self) -> nn.Module:
        config = self.config
        assert self.layout is not None
        if config.subgoal_tracker:
            self._conditioner = SubgoalTracker(self.layout, config)
        else:
            self._conditioner = ClauseAttention(config.memory_size, config.features_dim)
        return ObservationEncoder(
            self.layout, config.features_dim, config.attention_heads, self._conditioner, config.is_lean
        )

    def build_memory(self, in_features: int) -> RecurrentCore:
        if isinstance(self._conditioner, SubgoalTracker):
            return SubgoalCore(in_features, self.config, self.get_rotation_column(), self._conditioner)
        return super().build_memory(in_features)
