"""TQC with a masked categorical actor."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from gymnasium import spaces
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from torch import Tensor

from gridschool.algorithms.losses import compute_cross_entropy, compute_entropy
from gridschool.algorithms.off_policy import EncodedBatch, step_optimizers
from gridschool.algorithms.off_policy_config import DiscreteTqcConfig
from gridschool.algorithms.registry import register_algorithm
from gridschool.algorithms.run_batch import RunBatch
from gridschool.algorithms.tqc import Tqc
from gridschool.networks.distributions import MaskedCategorical
from gridschool.networks.run_axis import concatenate_runs


@register_algorithm(DiscreteTqcConfig)
class DiscreteTqc(Tqc):
    """Fits the actor to softmax(Q / temperature). The critics' targets have no entropy bonus.

    Each critic is a dueling network: it outputs the state's quantiles and an advantage for each action, which keeps the
    quantiles' errors out of the comparison between actions. With a value transform, an advantage is the logarithm of a
    factor on the return, so the temperature is relative to the value.

    Args:
        temperature: The temperature of the actor's target distribution.
        shift_gain: The factor on the advantage outputs, since action gaps are far smaller than returns.
        actor_loss_weight: The fraction of the actor's gradient that reaches a shared encoder.
    """

    def __init__(
        self,
        policy: Any,
        env: Any,
        *,
        temperature: float = 0.03,
        shift_gain: float = 1.0,
        actor_loss_weight: float = 1e-3,
        _init_setup_model: bool = True,
        **kwargs: Any,
    ) -> None:
        self.temperature = temperature
        self.shift_gain = shift_gain
        self.actor_loss_weight = actor_loss_weight
        # `TQC` accepts only `Box` actions, so the environment is set after its constructor.
        super().__init__(policy, None, ent_coef=0.0, target_entropy=0.0, _init_setup_model=False, **kwargs)
        if env is not None:
            self.env = self._wrap_env(env, self.verbose)
            self.observation_space = self.env.observation_space
            self.action_space = self.env.action_space
            self.n_envs = self.env.num_envs
            if not isinstance(self.action_space, spaces.Discrete):
                raise ValueError(f"DiscreteTqc needs a Discrete action space, not {self.action_space}")
        if _init_setup_model:
            self._setup_model()

    def train_on_batch(
        self,
        runs: RunBatch[Self],
        batches: Sequence[ReplayBufferSamples],
        current: EncodedBatch,
        following: EncodedBatch,
    ) -> dict[str, Tensor]:
        network = runs.network
        with self._autocast(), torch.no_grad():
            next_outputs = runs.target_critics(following.features)
            next_actions = network.actor(following.features, following.action_mask).sample(runs.generators)
        with self._autocast():
            outputs = network.critic(current.features)
            actor_features = [
                _scale_gradient(features, run.actor_loss_weight)
                for run, features in zip(runs, runs.split(current.features), strict=True)
            ]
            log_probs = network.actor(concatenate_runs(actor_features), current.action_mask).log_probs()

        critic_losses = []
        target_logits = []
        for run, batch, run_outputs, run_next_outputs, run_next_actions in zip(
            runs, batches, runs.split(outputs, 1), runs.split(next_outputs, 1), runs.split(next_actions), strict=True
        ):
            quantiles = run._select_quantiles(run_outputs, batch.actions)
            next_quantiles = run._select_quantiles(run_next_outputs, run_next_actions)
            critic_losses.append(run.compute_critic_loss(batch, quantiles, next_quantiles))
            advantages = run_outputs.detach()[..., run.critic.n_quantiles :] * run.shift_gain
            target_logits.append(advantages.mean(0) / run.temperature)
        critic_loss = torch.stack(critic_losses)
        target_probs = MaskedCategorical(concatenate_runs(target_logits), current.action_mask).log_probs().exp()
        actor_loss = compute_cross_entropy(log_probs, target_probs).view(len(runs), -1).mean(1)
        entropy = compute_entropy(log_probs.detach()).view(len(runs), -1).mean(1)

        total_loss, metrics = self._add_auxiliary_losses(critic_loss + actor_loss, batches[0], current)
        step_optimizers(total_loss, [part.optimizer for run in runs for part in (run.critic, run.actor)])
        return metrics | {"critic_loss": critic_loss, "actor_loss": actor_loss, "entropy": entropy}

    def _select_quantiles(self, outputs: Tensor, actions: Tensor) -> Tensor:
        return self.value_transform.add_advantages(outputs, actions, self.critic.n_quantiles, self.shift_gain)


def _scale_gradient(features: Tensor, scale: float) -> Tensor:
    """Return `features` with their gradient multiplied by `scale`."""
    return features.detach().lerp(features, scale) if features.requires_grad else features
