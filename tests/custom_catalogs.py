"""Custom catalogs, as a user would write them."""

import torch
from torch import nn

from gridschool.networks.catalog import PpoCatalog, TqcCatalog


class CriticLayerNorm(nn.LayerNorm):
    """A distinct class, by which a test finds the layers that `NormedCritics` adds."""


class NormedCritics(TqcCatalog):
    def build_q_head(self, in_features):
        return nn.Sequential(CriticLayerNorm(in_features), nn.Dropout(0.1), super().build_q_head(in_features))


class DeepActor(TqcCatalog, PpoCatalog):
    """Adds a layer to the actor of any built-in algorithm."""

    def build_policy_head(self, in_features):
        return nn.Sequential(nn.Linear(in_features, in_features), super().build_policy_head(in_features))

    def build_critic(self, *args, **kwargs):
        has_value_critic = self.discrete and self.config.n_quantiles == 1
        base_class = PpoCatalog if has_value_critic else TqcCatalog
        return base_class.build_critic(self, *args, **kwargs)


class RaisingCatalog(TqcCatalog):
    def build_q_head(self, in_features):
        raise ZeroDivisionError("an error in the user's code")


class ExitingCatalog(TqcCatalog):
    def build_q_head(self, in_features):
        raise SystemExit(3)


class ThreadCountCatalog(TqcCatalog):
    """Reports torch's thread count in an exception."""

    def build_q_head(self, in_features):
        raise RuntimeError(f"{torch.get_num_threads()} threads")


class BatchSizeScale(nn.Module):
    """Tracing records `len(features)` as a constant, so an exported graph is wrong for other batch sizes."""

    def forward(self, features):
        return features * len(features)


class UntraceableCatalog(TqcCatalog):
    def build_policy_encoder(self):
        return BatchSizeScale()
