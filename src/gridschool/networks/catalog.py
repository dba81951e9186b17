"""Catalogs build the networks. Override a builder in a subclass to replace one component."""

from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn

from gridschool.networks.actor_critic import Actor, ActorCritic, encode_observations, run_trunk
from gridschool.networks.auxiliary import AuxiliaryLoss
from gridschool.networks.config import ModelConfig
from gridschool.networks.critics import ACTIVATIONS, Critics, QEncoder
from gridschool.networks.encoder import FlatEncoder, ObservationEncoder
from gridschool.networks.recurrent import GruCore, IdentityCore, RecurrentCore
from gridschool.sensors.layout import Layout
from gridschool.utils.errors import InputError


class Catalog:
    """The builders that all algorithms share.

    Args:
        observation_space: The space of the flat observation.
        action_space: A `Discrete` or a `Box`.
        model_config: The architecture. A dict may omit fields, as for `ModelConfig.from_kwargs`.
        layout: The observation's fields. Without it, the observation is read as a vector, with no action mask.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        model_config: ModelConfig | dict[str, Any] | None = None,
        layout: Layout | None = None,
    ) -> None:
        if not isinstance(model_config, ModelConfig):
            model_config = ModelConfig.from_kwargs(**model_config or {})
        self.observation_space = observation_space
        self.action_space = action_space
        self.config = model_config
        self.layout = layout
        self.discrete = isinstance(action_space, spaces.Discrete)
        self.n_actions = spaces.flatdim(action_space)

    def build_observation_encoder(self) -> nn.Module:
        """Build a module that maps a batch of observations to features."""
        if self.layout is None:
            return FlatEncoder()
        config = self.config
        return ObservationEncoder(self.layout, config.features_dim, config.attention_heads, is_lean=config.is_lean)

    def build_memory(self, in_features: int) -> RecurrentCore:
        """Build the recurrent core that reads the trunk's `in_features`. Without `memory=gru`, its size is 0."""
        if not self.config.memory_size:
            return IdentityCore()
        return GruCore(in_features, self.config.memory_size, self.get_rotation_column())

    def get_rotation_column(self) -> int | None:
        """Return where the last action starts in an observation, if the hidden state rotates with the agent."""
        return self.layout.last_action_column if self.layout and self.config.memory_turns else None

    def build_policy_encoder(self) -> nn.Module:
        """Build the actor's encoder. It reads the trunk's features, or the observation if the trunk is not shared."""
        return self._build_head_encoder()

    def build_policy_head(self, in_features: int) -> nn.Module:
        """Build a module from `in_features` to a logit for each action, or to means and log standard deviations."""
        # The initial policy is close to uniform.
        return _shrink_output(
            self.build_mlp(in_features, self.n_actions if self.discrete else 2 * self.n_actions), 0.01
        )

    def build_critic(self, features: Tensor, action_mask: Tensor | None) -> nn.Module:
        """Build the critics. `features` and `action_mask` are examples of their inputs."""
        raise NotImplementedError

    def build_auxiliary_losses(self, network: ActorCritic) -> list[AuxiliaryLoss]:
        """Build the loss terms that the learner adds to its own when it trains `network`."""
        return []

    def build_mlp(self, in_features: int, out_features: int) -> nn.Sequential:
        """Build an MLP from `in_features` to `out_features`, with the hidden layers of `config.net_arch`."""
        activation = ACTIVATIONS[self.config.activation_fn]
        layers: list[nn.Module] = []
        for width in self.config.net_arch:
            layers.append(nn.Linear(in_features, width))
            layers.append(nn.ReLU(inplace=True) if activation is nn.ReLU else activation())
            in_features = width
        return nn.Sequential(*layers, nn.Linear(in_features, out_features))

    @torch.no_grad()
    def build(self) -> ActorCritic:
        """Build the network. Sizes are inferred from an example batch, so that no builder has to declare them."""
        example = torch.from_numpy(self.observation_space.sample())
        observations = example.new_zeros(2, *example.shape)
        states = torch.zeros(2, self.config.state_size)
        action_mask = torch.ones(2, self.n_actions, dtype=torch.bool) if self.layout else None

        trunk = self.build_observation_encoder() if self.config.share_features_extractor else nn.Identity()
        core = self.build_memory(run_trunk(trunk, observations, states).shape[1])
        self._check_core(core)
        features, _ = encode_observations(trunk, core, observations, states, None)
        policy_encoder = self.build_policy_encoder()
        policy_head = self.build_policy_head(policy_encoder(features).shape[1])
        actor = Actor(policy_encoder, policy_head, self.discrete)
        critic = self.build_critic(features, action_mask)
        return ActorCritic(trunk, core, actor, critic, self.layout, features.shape[1])

    def _check_core(self, core: RecurrentCore) -> None:
        builder = f"{type(self).__name__}.build_memory"
        size = getattr(core, "size", None)
        if size != self.config.state_size:
            raise InputError(f"{builder} returns a core with size={size}, and memory.size is {self.config.state_size}.")
        if any(parameter.numel() == 0 for parameter in core.parameters()):
            raise InputError(f"{builder} returns a core with empty parameters. Add memory=gru to give it a size.")

    def _build_head_encoder(self) -> nn.Module:
        return nn.Identity() if self.config.share_features_extractor else self.build_observation_encoder()


class TqcCatalog(Catalog):
    """Builds an ensemble of quantile critics, each with its own Q encoder and Q head."""

    def build_q_encoder(self) -> nn.Module:
        """Build a module that is called with the trunk's features, the action (`None` if discrete) and the mask."""
        encoder = self._build_head_encoder()
        if self.layout is None:
            return QEncoder(encoder)
        score_groups = self.layout.coding.choices
        if score_groups == [range(self.n_actions)]:
            score_groups = []
        return QEncoder(encoder, score_groups, self.config.choice_gain)

    def build_q_head(self, in_features: int) -> nn.Module:
        """Build a module from `in_features` to `n_quantiles` outputs, and an advantage for each discrete action."""
        advantage_count = self.n_actions if self.discrete else 0
        # Random initial values would hide the differences that the first sparse rewards make between actions.
        return _shrink_output(self.build_mlp(in_features, self.config.n_quantiles + advantage_count), 0.003)

    def build_critic(self, features: Tensor, action_mask: Tensor | None) -> nn.Module:
        actions = None if self.discrete else torch.zeros(len(features), self.n_actions)
        encoders = [self.build_q_encoder() for _ in range(self.config.n_critics)]
        heads = [self.build_q_head(encoder(features, actions, action_mask).shape[1]) for encoder in encoders]
        return Critics(encoders, heads)


class PpoCatalog(Catalog):
    """Builds one state-value critic."""

    def build_value_encoder(self) -> nn.Module:
        """Build the critic's encoder. It reads the trunk's features, or the observation if the trunk is not shared."""
        return self._build_head_encoder()

    def build_value_head(self, in_features: int) -> nn.Module:
        """Build a module from `in_features` to the state's value."""
        # Random initial values would dominate the advantages of a sparse reward, and the policy would follow them.
        return _shrink_output(self.build_mlp(in_features, 1), 0.001)

    def build_critic(self, features: Tensor, action_mask: Tensor | None) -> nn.Module:
        encoder = self.build_value_encoder()
        return nn.Sequential(encoder, self.build_value_head(encoder(features).shape[1]))


def _shrink_output(mlp: nn.Sequential, weight_std: float) -> nn.Sequential:
    """Initialize the last layer of `mlp` with weights of this standard deviation and no bias, and return `mlp`."""
    output_layer: Any = mlp[-1]
    nn.init.normal_(output_layer.weight, std=weight_std)
    nn.init.zeros_(output_layer.bias)
    return mlp


# The default catalog for each value of `algorithm.critic`.
CATALOGS: dict[str, type[Catalog]] = {"quantiles": TqcCatalog, "value": PpoCatalog}
