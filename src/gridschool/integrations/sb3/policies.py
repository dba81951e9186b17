"""Wraps stable-baselines3's own policies as an `ActorCritic`, so that inference and export need no second path."""

from typing import Any

import torch
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from sb3_contrib.crossq.policies import CrossQPolicy
from sb3_contrib.qrdqn.policies import QRDQNPolicy
from sb3_contrib.tqc.policies import TQCPolicy
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.dqn.policies import DQNPolicy
from stable_baselines3.sac.policies import SACPolicy
from stable_baselines3.td3.policies import TD3Policy
from torch import Tensor, nn

from gridschool.networks.actor_critic import ActorCritic
from gridschool.networks.config import Sb3PolicyConfig
from gridschool.networks.critics import ACTIVATIONS
from gridschool.networks.distributions import MaskedCategorical, SquashedGaussian
from gridschool.networks.recurrent import IdentityCore
from gridschool.sensors.layout import Layout
from gridschool.utils.plugins import import_class

DISCRETE_POLICIES = (ActorCriticPolicy, MaskableActorCriticPolicy, DQNPolicy, QRDQNPolicy)
SUPPORTED_POLICIES = (*DISCRETE_POLICIES, SACPolicy, TQCPolicy, CrossQPolicy, TD3Policy)
# A Q-network samples epsilon-greedily, with the evaluation value of Mnih et al. 2015.
_EPSILON = 0.05
# The largest float32 below 1.
_MAX_ACTION = 1 - 2**-24
_DETERMINISTIC_LOG_STD = -20.0


class Sb3ActorAdapter(nn.Module):
    """Contains an entire `policy`, with its critics, and returns the distribution of its actions."""

    def __init__(self, policy: BasePolicy) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, observations: Tensor, action_mask: Tensor | None) -> SquashedGaussian | MaskedCategorical:
        match policy := self.policy:
            case ActorCriticPolicy() | MaskableActorCriticPolicy():
                features = policy.pi_features_extractor(observations.float())
                return MaskedCategorical(policy.action_net(policy.mlp_extractor.forward_actor(features)), action_mask)
            case DQNPolicy():
                return _make_epsilon_greedy(policy.q_net(observations), action_mask)
            case QRDQNPolicy():
                return _make_epsilon_greedy(policy.quantile_net(observations).mean(1), action_mask)
            case SACPolicy() | TQCPolicy() | CrossQPolicy():
                return SquashedGaussian(torch.cat(policy.actor.get_action_dist_params(observations)[:2], 1))
            case TD3Policy():
                actions = policy.actor(observations).clamp(-_MAX_ACTION, _MAX_ACTION)
                # This is atanh, which the ONNX exporter lacks.
                mean = (actions.log1p() - (-actions).log1p()) / 2
                return SquashedGaussian(torch.cat([mean, torch.full_like(mean, _DETERMINISTIC_LOG_STD)], 1))
        raise TypeError(f"{type(policy).__name__} is not among the supported stable-baselines3 policies")


def _make_epsilon_greedy(q_values: Tensor, action_mask: Tensor | None) -> MaskedCategorical:
    action_count = q_values.shape[1]
    greedy_actions = MaskedCategorical(q_values, action_mask).mode()
    is_greedy = torch.arange(action_count, device=q_values.device) == greedy_actions[:, None]
    return MaskedCategorical((_EPSILON / action_count + (1 - _EPSILON) * is_greedy.float()).log(), action_mask)


def wrap_sb3_policy(policy: BasePolicy, layout: Layout) -> ActorCritic:
    """Return a network that shares the weights of `policy`, for observations with `layout`."""
    actor: Any = Sb3ActorAdapter(policy)
    return ActorCritic(nn.Identity(), IdentityCore(), actor, nn.Identity(), layout, layout.size)


def get_policy_kwargs(config: Sb3PolicyConfig) -> dict[str, Any]:
    """Return the `policy_kwargs` that `config` describes."""
    return {"net_arch": list(config.net_arch), "activation_fn": ACTIVATIONS[config.activation_fn], **config.options}


def build_sb3_network(config: Sb3PolicyConfig, layout: Layout) -> ActorCritic:
    """Build the policy that `config` describes, with new weights, and wrap it for observations with `layout`."""
    policy_class = import_class(config.policy, BasePolicy)
    policy = policy_class(layout.to_space(), layout.coding.to_space(), lambda _: 0.0, **get_policy_kwargs(config))
    return wrap_sb3_policy(policy, layout)
