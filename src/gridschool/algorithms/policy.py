"""The policy of the off-policy learners, with the interface that `SAC` and `TQC` expect."""

from copy import deepcopy
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

from gridschool.algorithms.network_policy import NetworkPolicy
from gridschool.algorithms.optimizers import FusedAdam
from gridschool.networks.actor_critic import ActorCritic
from gridschool.networks.catalog import TqcCatalog


class ActorView(nn.Module):
    """The actor of `network` as a module with only its own parameters. No gradient reaches the trunk through it."""

    optimizer: torch.optim.Optimizer

    def __init__(self, network: ActorCritic) -> None:
        super().__init__()
        self.actor = network.actor
        # Bound methods keep the trunk out of this module's parameters.
        self._encode = network.trunk.__call__
        self._get_action_mask = network.get_action_mask

    def action_log_prob(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            features = self._encode(observations)
        return self.actor(features, self._get_action_mask(observations)).sample_with_log_prob()


class CriticView(nn.Module):
    """Online or target `critics` on the online trunk, as a module that returns (batch, critics, quantiles)."""

    optimizer: torch.optim.Optimizer

    def __init__(self, network: ActorCritic, critics: nn.Module, n_critics: int, n_quantiles: int) -> None:
        super().__init__()
        self.critics = critics
        self.n_critics = n_critics
        self.n_quantiles = n_quantiles
        self.quantiles_total = n_critics * n_quantiles
        self._encode = network.trunk.__call__
        self._get_action_mask = network.get_action_mask

    def forward(self, observations: Tensor, actions: Tensor) -> Any:
        return self.critics(self._encode(observations), actions, self._get_action_mask(observations)).transpose(0, 1)


class CatalogPolicy(NetworkPolicy):
    """An actor, critics and target critics. `NetworkPolicy` documents the arguments after `lr_schedule`."""

    default_catalog = TqcCatalog

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(observation_space, action_space, *args, **kwargs)
        network = self.network
        target_critics = deepcopy(network.critic).requires_grad_(False).eval()
        self.actor = ActorView(network)
        self.critic = CriticView(network, network.critic, self.config.n_critics, self.config.n_quantiles)
        self.critic_target = CriticView(network, target_critics, self.config.n_critics, self.config.n_quantiles)
        self.actor.optimizer = FusedAdam(network.actor.parameters(), lr_schedule(1))
        # The critics' loss trains the representation.
        critic_modules = nn.ModuleList([network.trunk, network.memory, network.critic, self.auxiliary_losses])
        self.critic.optimizer = FusedAdam(critic_modules.parameters(), lr_schedule(1))

    def forward(self, observation: Tensor, deterministic: bool = False) -> Tensor:
        return self._predict(observation, deterministic)

    def load_network(self, network: ActorCritic) -> None:
        super().load_network(network)
        self.critic_target.critics.load_state_dict(network.critic.state_dict())
