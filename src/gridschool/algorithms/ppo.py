"""Proximal Policy Optimization (Schulman et al. 2017, arXiv 1707.06347), based on sb3-contrib's `MaskablePPO`."""

from typing import Any, ClassVar, NamedTuple

import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.common.utils import explained_variance
from torch import Tensor

from gridschool.algorithms.losses import (
    compute_approx_kl,
    compute_clipped_policy_loss,
    compute_entropy,
    compute_value_loss,
    normalize_advantages,
)
from gridschool.algorithms.network_policy import NetworkPolicy
from gridschool.algorithms.on_policy import OnPolicyLearner
from gridschool.algorithms.on_policy_config import PpoConfig
from gridschool.algorithms.optimizers import MuonAdam
from gridschool.algorithms.registry import register_algorithm
from gridschool.algorithms.rollout_buffer import RolloutBatch
from gridschool.algorithms.sequences import SequenceBatch
from gridschool.networks.actor_critic import ActorCritic
from gridschool.networks.catalog import PpoCatalog
from gridschool.networks.distributions import MaskedCategorical
from gridschool.networks.optimizer_groups import select_muon_parameters
from gridschool.networks.precision import autocast_bfloat16


class PolicyOutput(NamedTuple):
    """What the policy computes for a batch of observations.

    Attributes:
        distribution: The distribution of the actions.
        log_probs: (batch, n_actions).
        values: (batch, 1).
        features: The input of the heads.
        states: The hidden state after each observation.
    """

    distribution: MaskedCategorical
    log_probs: Tensor
    values: Tensor
    features: Tensor
    states: Tensor

    def select_log_probs(self, actions: Tensor) -> Tensor:
        """Return the log probability of each of `actions`: (batch,)."""
        return self.log_probs.gather(1, actions[:, None])[:, 0]


class PpoPolicy(NetworkPolicy, MaskableActorCriticPolicy):
    """An actor and a value critic. `NetworkPolicy` and `OnPolicyLearner` document the arguments after `lr_schedule`."""

    default_catalog = PpoCatalog
    optimizer: MuonAdam

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        *args: Any,
        bfloat16: bool = False,
        muon: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(observation_space, action_space, *args, **kwargs)
        self._constructor_kwargs |= {"bfloat16": bfloat16, "muon": muon}
        self._uses_bfloat16 = bfloat16
        matrices = select_muon_parameters(self.network, include_undeclared=muon)
        self.optimizer = MuonAdam(self.parameters(), matrices, lr_schedule(1), eps=1e-5, bfloat16=bfloat16)

    def evaluate_observations(
        self,
        observations: Tensor,
        states: Tensor | None = None,
        episode_starts: Tensor | None = None,
        network: ActorCritic | None = None,
    ) -> PolicyOutput:
        """Run the policy's network, or a stacked `network`. The other arguments are those of `ActorCritic.encode`."""
        network = network or self.network
        # The heads stay in float32, since advantages and probability ratios are small differences of their outputs.
        with autocast_bfloat16(observations.device, self._uses_bfloat16):
            features, states = network.encode(observations, states, episode_starts)
        distribution = network.actor(features, network.get_action_mask(observations))
        values = network.critic(features)
        return PolicyOutput(distribution, distribution.log_probs(), values, features, states)

    # stable-baselines3's own on-policy algorithms call the methods below.

    def forward(
        self, obs: Tensor, deterministic: bool = False, action_masks: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        output = self.evaluate_observations(obs)
        actions = output.distribution.mode() if deterministic else output.distribution.sample()
        return actions, output.values, output.select_log_probs(actions)

    def evaluate_actions(
        self, obs: Tensor | SequenceBatch, actions: Tensor, action_masks: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        output = self.evaluate_observations(*(obs if isinstance(obs, SequenceBatch) else SequenceBatch(obs)))
        entropy = compute_entropy(output.log_probs)
        return output.values, output.select_log_probs(actions), entropy

    @torch.no_grad()
    def predict_values(self, obs: Any, states: Tensor | None = None) -> Tensor:
        return self.evaluate_observations(obs, states).values


@register_algorithm(PpoConfig)
class Ppo(OnPolicyLearner):
    """Without a teacher or an auxiliary loss, its gradients equal `MaskablePPO`'s."""

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {"MlpPolicy": PpoPolicy}

    def compute_reward_loss(self, batch: RolloutBatch, output: PolicyOutput) -> tuple[Tensor, dict[str, Tensor]]:
        coefficients = self._stack_values(batch, lambda run: (run._get_clip_ranges()[0], run.ent_coef, run.vf_coef))
        clip_range, ent_coef, vf_coef = coefficients.T
        shape = (len(coefficients), -1)
        log_ratios = (output.select_log_probs(batch.actions.long().flatten()) - batch.old_log_prob).view(shape)
        ratios = log_ratios.exp()
        advantages = batch.advantages.view(shape)
        if self.normalize_advantage:
            advantages = normalize_advantages(advantages)

        policy_loss = compute_clipped_policy_loss(ratios, advantages, clip_range[:, None])
        value_loss = compute_value_loss(
            output.values.view(shape),
            batch.old_values.view(shape),
            batch.returns.view(shape),
            self._get_clip_ranges()[1],
        )
        entropy_loss = -compute_entropy(output.log_probs).view(shape).mean(1)
        metrics = {
            "policy_gradient_loss": policy_loss,
            "value_loss": value_loss,
            "entropy_loss": entropy_loss,
            "approx_kl": compute_approx_kl(log_ratios.detach()),
            "clip_fraction": ((ratios.detach() - 1).abs() > clip_range[:, None]).float().mean(1),
        }
        return policy_loss + ent_coef * entropy_loss + vf_coef * value_loss, metrics

    def _log_update(self) -> None:
        buffer = self.rollout_buffer
        logger = self.logger
        logger.record("train/explained_variance", explained_variance(buffer.values.ravel(), buffer.returns.ravel()))
        logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        logger.record("train/clip_range", self._get_clip_ranges()[0])
        if self.teacher is not None:
            logger.record("train/teacher_weight", self.teacher_coef(self._current_progress_remaining))

    def _get_clip_ranges(self) -> tuple[float, float | None]:
        """`_setup_model` has turned both into schedules."""
        policy_schedule: Any = self.clip_range
        value_schedule: Any = self.clip_range_vf
        progress = self._current_progress_remaining
        return policy_schedule(progress), value_schedule and value_schedule(progress)
