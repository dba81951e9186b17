"""Learners and catalogs that a user might write."""

import torch
from torch import nn

from gridschool.algorithms.on_policy_config import PpoConfig
from gridschool.algorithms.ppo import Ppo
from gridschool.algorithms.registry import register_algorithm
from gridschool.algorithms.tqc import Tqc
from gridschool.networks.auxiliary import AuxiliaryLoss
from gridschool.networks.catalog import PpoCatalog, TqcCatalog
from gridschool.networks.recurrent import RecurrentCore
from gridschool.utils.schema import Positive, schema


class PpoSubclass(Ppo):
    def __init__(self, *args, marker=0, **kwargs):
        self.marker = marker
        super().__init__(*args, **kwargs)

    def train(self):
        super().train()
        self.logger.record("custom/marker", self.marker)


class TqcSubclass(Tqc):
    pass


class OverridesLearn(Ppo):
    def learn(self, *args, **kwargs):
        self.logger.record("custom/marker", 1)
        return super().learn(*args, **kwargs)


@schema
class ScaledPpoConfig(PpoConfig):
    supports_teacher = False

    loss_scale: Positive


@register_algorithm(ScaledPpoConfig)
class ScaledPpo(Ppo):
    def __init__(self, *args, loss_scale=1.0, **kwargs):
        self.loss_scale = loss_scale
        super().__init__(*args, **kwargs)

    def compute_reward_loss(self, batch, output):
        loss, metrics = super().compute_reward_loss(batch, output)
        return self.loss_scale * loss, metrics | {"loss_scale": torch.tensor(self.loss_scale)}


class ElmanCore(RecurrentCore):
    def __init__(self, in_features, size):
        super().__init__()
        self.size = size
        self.cell = nn.RNNCell(in_features, size)

    def forward(self, features, observations, states, episode_starts):
        if episode_starts is None:
            states = self.cell(features, states)
            return states, states
        state = states[: episode_starts.shape[1]]
        outputs = []
        for step_features, starts in zip(features.chunk(len(episode_starts)), episode_starts, strict=True):
            state = self.cell(step_features, state * ~starts[:, None])
            outputs.append(state)
        return torch.cat(outputs), torch.cat(outputs)


class ConstantPredictionLoss(AuxiliaryLoss):
    def __init__(self, network):
        super().__init__()
        self.head = nn.Linear(network.n_features, 1)

    def forward(self, batch):
        return (self.head(batch.features) - 3).square().mean()


class CustomModules:
    def build_memory(self, in_features):
        return ElmanCore(in_features, self.config.memory_size)

    def build_auxiliary_losses(self, network):
        return [ConstantPredictionLoss(network)]


class CustomPpoCatalog(CustomModules, PpoCatalog):
    pass


class CustomTqcCatalog(CustomModules, TqcCatalog):
    pass


class MissingTargetCatalog(PpoCatalog):
    def build_auxiliary_losses(self, network):
        loss = ConstantPredictionLoss(network)
        loss.required_targets = ("active_clause",)
        return [loss]


@register_algorithm(PpoConfig)
class ReusesConfig(Ppo):
    pass


@register_algorithm(ScaledPpoConfig)
class MissingParameter(Ppo):
    pass


class ElmanCatalog(PpoCatalog):
    def build_memory(self, in_features):
        return ElmanCore(in_features, self.config.memory_size)


class WrongSizeCatalog(PpoCatalog):
    def build_memory(self, in_features):
        return ElmanCore(in_features, 5)
