"""The learners' losses, as pure functions of tensors. `quantile_loss` has the one of TQC's critics.

A leading `...` in a shape stands for an optional run axis, over which nothing is reduced.
"""

import torch
from torch import Tensor


def normalize_advantages(advantages: Tensor) -> Tensor:
    """Return `advantages` (..., batch) with mean 0 and standard deviation 1."""
    std, mean = torch.std_mean(advantages, -1, keepdim=True)
    return (advantages - mean) / (std + 1e-8)


def compute_entropy(log_probs: Tensor) -> Tensor:
    """Return the entropy of categorical distributions: `log_probs` (batch, n_actions) -> (batch,)."""
    return -(log_probs.exp() * log_probs).sum(1)


def compute_cross_entropy(log_probs: Tensor, target_probs: Tensor) -> Tensor:
    """Return the cross-entropy of each row: (batch, n_actions) -> (batch,). A target row's sum is its weight."""
    return -(target_probs * log_probs).sum(1)


def compute_clipped_policy_loss(ratios: Tensor, advantages: Tensor, clip_range: Tensor) -> Tensor:
    """Return PPO's clipped surrogate loss: (...).

    Args:
        ratios: (..., batch), each action's probability under the current policy over that under the collecting policy.
        advantages: (..., batch).
        clip_range: (..., 1), how far from 1 a ratio may improve the objective.
    """
    unclipped = advantages * ratios
    # The clipped term is the smaller one only where the ratio is clipped, so it has no gradient.
    clipped = advantages * ratios.detach().clamp(1 - clip_range, 1 + clip_range)
    return -torch.where(clipped < unclipped, clipped, unclipped).mean(-1)


def compute_value_loss(values: Tensor, old_values: Tensor, returns: Tensor, clip_range: float | None) -> Tensor:
    """Return the mean squared error of `values`, clipped to `clip_range` around `old_values`: (..., batch) -> (...)."""
    if clip_range is not None:
        values = old_values + (values - old_values).clamp(-clip_range, clip_range)
    return (values - returns).square().mean(-1)


def compute_approx_kl(log_ratios: Tensor) -> Tensor:
    """Return Schulman's estimate of the KL divergence from the collecting policy: (..., batch) -> (...)."""
    return (log_ratios.expm1() - log_ratios).mean(-1)


def compute_td_targets(rewards: Tensor, dones: Tensor, discounts: Tensor | float, next_returns: Tensor) -> Tensor:
    """Return the n-step targets, in the shape of `next_returns`.

    Args:
        rewards: (batch, 1), the discounted sum of the n rewards.
        dones: (batch, 1), 1 where the episode has terminated.
        discounts: (batch, 1) or a scalar, gamma to the power of n.
        next_returns: (batch, targets), the estimates for the state after the n steps.
    """
    return torch.addcmul(rewards, (1 - dones) * discounts, next_returns)


def compute_q_loss(q_values: Tensor, targets: Tensor) -> Tensor:
    """Return SAC's critic loss: half the sum of the critics' mean squared errors.

    Args:
        q_values: (critics, batch, 1).
        targets: (batch, 1).
    """
    return (q_values - targets).square().mean(1).sum() / 2


def compute_soft_actor_loss(mean_value: Tensor, entropy: Tensor, ent_coef: Tensor) -> Tensor:
    """Return SAC's actor loss from the critics' value of its actions, its entropy and `ent_coef`, all (...)."""
    return -(mean_value + ent_coef * entropy)
