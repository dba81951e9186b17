"""Custom catalog: applies layer normalization to the input of TQC's Q heads."""

from torch import nn

from gridschool.networks.catalog import TqcCatalog


class NormedCritics(TqcCatalog):
    def build_q_head(self, in_features: int) -> nn.Module:
        return nn.Sequential(nn.LayerNorm(in_features), super().build_q_head(in_features))
