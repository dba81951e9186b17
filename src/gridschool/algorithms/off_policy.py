"""What SAC and both forms of TQC share: acting, replay and the soft actor-critic update (arXiv 1812.05905)."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from fractions import Fraction
from math import floor
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import ReplayBufferSamples, RolloutReturn, TrainFreq
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor

from gridschool.algorithms.collector import collect_rollouts, reset_hidden_states
from gridschool.algorithms.learner import Learner
from gridschool.algorithms.losses import compute_soft_actor_loss, compute_td_targets
from gridschool.algorithms.metrics import UpdateMetrics
from gridschool.algorithms.off_policy_rollout import OffPolicyRollout
from gridschool.algorithms.replay_buffer import DeviceReplayBuffer, NextObservations
from gridschool.algorithms.run_batch import RunBatch
from gridschool.algorithms.sequences import SequenceBatch
from gridschool.networks.actor_critic import ActorCritic
from gridschool.networks.auxiliary import AuxiliaryBatch
from gridschool.networks.precision import autocast_bfloat16
from gridschool.networks.run_axis import concatenate_runs


class EncodedBatch(NamedTuple):
    """A batch of observations with their features, their action masks and the hidden states after them."""

    observations: Tensor
    features: Tensor
    action_mask: Tensor | None
    states: Tensor


class OffPolicyLearner(Learner, OffPolicyAlgorithm):
    """Replaces the acting and the update of the stable-baselines3 algorithm that follows it among a class's bases.

    Args:
        bfloat16: Whether matrix products run in bfloat16. Weights, losses and optimizers stay in float32.
        sequence_length: The length of the sequences that a recurrent policy replays.

    Attributes:
        next_states: The hidden states after the last actions, until their transitions are stored.
        last_rollout_size: The number of transitions in the last rollout.
    """

    # They are a `CatalogPolicy` and its parts, which contradicts the annotations of `SAC` and `TQC`.
    policy: Any
    actor: Any
    critic: Any
    replay_buffer: Any
    # `SAC` and `TQC` set these.
    target_update_interval: int
    target_entropy: Any
    log_ent_coef: Tensor | None
    ent_coef_tensor: Tensor
    ent_coef_optimizer: torch.optim.Adam | None
    batch_norm_stats: list[Tensor]
    batch_norm_stats_target: list[Tensor]
    next_states: Tensor
    last_rollout_size: int

    def __init__(self, *args: Any, bfloat16: bool = False, sequence_length: int = 1, **kwargs: Any) -> None:
        self.bfloat16 = bfloat16
        self.sequence_length = sequence_length
        super().__init__(*args, **kwargs)

    def compute_critic_loss(
        self, batch: ReplayBufferSamples, outputs: Tensor, next_outputs: Tensor, entropy_bonus: Tensor | float = 0.0
    ) -> Tensor:
        """Return the critics' loss.

        Args:
            batch: The replayed transitions.
            outputs: (critics, batch, outputs), from the online critics for the replayed actions.
            next_outputs: The same from the target critics, for the actor's next actions.
            entropy_bonus: (batch, 1), added to the next step's value.
        """
        raise NotImplementedError

    def compute_mean_value(self, outputs: Tensor) -> Tensor:
        """Return the scalar that the actor maximizes, from the critics' `outputs` for its actions."""
        raise NotImplementedError

    def collect(self, callback: BaseCallback) -> bool:
        arguments: Any = (self.env, callback, self.train_freq, self.replay_buffer, self.action_noise)
        return self.collect_rollouts(*arguments).continue_training

    def start_rollout(self, callback: BaseCallback) -> OffPolicyRollout:
        return OffPolicyRollout(self, self.env, callback, self.train_freq, self.replay_buffer)  # type: ignore[arg-type]

    def collect_rollouts(
        self,
        env: VecEnv,
        callback: BaseCallback,
        train_freq: TrainFreq,
        replay_buffer: ReplayBuffer,
        action_noise: Any = None,
        learning_starts: int = 0,
        log_interval: int | None = None,
    ) -> RolloutReturn:
        if action_noise is not None:
            raise ValueError("action_noise must be None, since the policy explores by sampling")
        rollout = OffPolicyRollout(self, env, callback, train_freq, replay_buffer, log_interval)
        collect_rollouts(RunBatch([self]), [rollout])
        return RolloutReturn(rollout.step_count * env.num_envs, rollout.episode_count, rollout.report_end())

    def update(self) -> None:
        if gradient_steps := self._get_due_gradient_steps():
            self.train(gradient_steps, self.batch_size)

    def train(self, gradient_steps: int, batch_size: int = 64) -> None:
        """Make `gradient_steps` updates on minibatches of `batch_size`. A fraction carries over to later calls."""
        self._train_runs(RunBatch([self]), {self: gradient_steps}, batch_size).record()

    @classmethod
    def update_runs(cls, runs: RunBatch[Self]) -> UpdateMetrics:
        gradient_steps = {learner: steps for learner in runs if (steps := learner._get_due_gradient_steps())}
        return cls._train_runs(runs, gradient_steps, runs.learners[0].batch_size)

    def count_gradient_steps(self, steps_per_rollout: Fraction | int) -> int:
        """Return the integer number of updates that follow this rollout, given their mean `steps_per_rollout`."""
        rollout_count = Fraction(self.num_timesteps, self.n_envs * self.train_freq.frequency)  # type: ignore[union-attr]
        return floor(rollout_count * steps_per_rollout) - floor((rollout_count - 1) * steps_per_rollout)

    def train_on_batch(
        self,
        runs: RunBatch[Self],
        batches: Sequence[ReplayBufferSamples],
        current: EncodedBatch,
        following: EncodedBatch,
    ) -> dict[str, Tensor]:
        """Update the entropy coefficient, the critics and the actor of each run once, and return the metrics.

        Args:
            runs: The runs, whose first learner this is.
            batches: The replayed transitions of each.
            current: The observations of all, encoded with gradients.
            following: Their next observations, encoded without.
        """
        network = runs.network
        with self._autocast():
            distribution = network.actor(current.features.detach(), current.action_mask)
            actions, log_probs = distribution.sample_with_log_prob(runs.generators)
        entropy = -log_probs.view(len(runs), -1).mean(1)
        ent_coef = torch.cat([run._update_ent_coef(value) for run, value in zip(runs, entropy.detach(), strict=True)])

        with self._autocast(), torch.no_grad():
            next_distribution = network.actor(following.features, following.action_mask)
            next_actions, next_log_probs = next_distribution.sample_with_log_prob(runs.generators)
            next_outputs = runs.target_critics(following.features, next_actions, following.action_mask)
            entropy_bonuses = -ent_coef[:, None, None] * next_log_probs.view(len(runs), -1, 1)
        with self._autocast():
            replayed_actions = concatenate_runs([batch.actions for batch in batches])
            outputs = network.critic(current.features, replayed_actions, current.action_mask)
        arguments: Any = zip(
            runs, batches, runs.split(outputs, 1), runs.split(next_outputs, 1), entropy_bonuses, strict=True
        )
        critic_loss = torch.stack([run.compute_critic_loss(*run_arguments) for run, *run_arguments in arguments])
        total_loss, metrics = self._add_auxiliary_losses(critic_loss, batches[0], current)
        step_optimizers(total_loss, [run.critic.optimizer for run in runs])

        with self._autocast():
            outputs = network.critic(current.features.detach(), actions, current.action_mask)
        mean_values = torch.stack([self.compute_mean_value(run_outputs) for run_outputs in runs.split(outputs, 1)])
        actor_loss = compute_soft_actor_loss(mean_values, entropy, ent_coef)
        step_optimizers(actor_loss, [run.actor.optimizer for run in runs])

        if self.ent_coef_optimizer is not None:
            metrics["ent_coef"] = ent_coef
        return metrics | {"critic_loss": critic_loss, "actor_loss": actor_loss, "entropy": entropy}

    def _get_due_gradient_steps(self) -> int:
        if self.num_timesteps <= self.learning_starts:
            return 0
        # As in stable-baselines3, a negative value means one gradient step for each collected step.
        return self.gradient_steps if self.gradient_steps >= 0 else self.last_rollout_size

    @classmethod
    def _train_runs(cls, runs: RunBatch[Self], gradient_steps: Mapping[Self, int], batch_size: int) -> UpdateMetrics:
        """Make the updates of each learner in `gradient_steps`, together as far as their counts overlap."""
        counts = {learner: learner.count_gradient_steps(steps) for learner, steps in gradient_steps.items()}
        for learner in counts:
            learner.policy.set_training_mode(True)
            optimizers = [learner.actor.optimizer, learner.critic.optimizer, learner.ent_coef_optimizer]
            learner._update_learning_rate([optimizer for optimizer in optimizers if optimizer is not None])
        metrics = UpdateMetrics()
        for step in range(max(counts.values(), default=0)):
            due = [learner for learner, count in counts.items() if step < count]
            # A buffer with fewer steps than a sequence gives a minibatch of another shape.
            has_full_shapes = all(learner.replay_buffer.size() >= learner.sequence_length for learner in due)
            for learners in [due] if has_full_shapes else [[learner] for learner in due]:
                metrics.add(learners, learners[0]._take_gradient_step(runs.select(learners), batch_size))
        return metrics

    def _take_gradient_step(self, runs: RunBatch[Self], batch_size: int) -> dict[str, Tensor]:
        batches = []
        for learner in runs:
            with learner.generators.replace_numpy_global():
                batches.append(learner.replay_buffer.sample(batch_size, env=learner._vec_normalize_env))
        metrics = self.train_on_batch(runs, batches, *self._encode_batches(runs.network, batches))
        for learner in runs:
            if learner._n_updates % learner.target_update_interval == 0:
                learner._update_target_critics()
            learner._n_updates += 1
        return metrics

    def _setup_model(self) -> None:
        if self.replay_buffer_class is (NStepReplayBuffer if self.n_steps > 1 else ReplayBuffer):
            # `load` restores the class that the base chose, which the base would then take for the user's.
            self.replay_buffer_class = None
            self.replay_buffer_kwargs = {
                key: value for key, value in self.replay_buffer_kwargs.items() if key not in ("n_steps", "gamma")
            }
        state_size = self.policy_kwargs.get("memory_size", 0)
        buffer_options = (self.replay_buffer_class, self.replay_buffer_kwargs, self.optimize_memory_usage)
        if state_size or not (any(buffer_options) or self._vec_normalize_env):
            self.replay_buffer = DeviceReplayBuffer(
                self.buffer_size,
                self.observation_space,
                self.action_space,
                self.device,
                self.n_envs,
                length=self.sequence_length,
                state_size=state_size,
                n_steps=self.n_steps,
                gamma=self.gamma,
            )
        super()._setup_model()
        self._target_parameter_pairs = list(
            zip(self.policy.critic_target.parameters(), self.policy.critic.parameters(), strict=True)
        )
        self._setup_run_state(state_size)

    def _store_transition(
        self,
        replay_buffer: Any,
        buffer_action: np.ndarray,
        new_obs: Any,
        reward: np.ndarray,
        dones: np.ndarray,
        infos: list[dict[str, Any]],
    ) -> None:
        if self.hidden_states.size:
            replay_buffer.states[replay_buffer.pos] = self.hidden_states
            self.hidden_states = reset_hidden_states(self.next_states, dones, infos)
        super()._store_transition(replay_buffer, buffer_action, new_obs, reward, dones, infos)

    def _encode_batches(self, network: ActorCritic, batches: Sequence[Any]) -> tuple[EncodedBatch, EncodedBatch]:
        """Encode the observations of `batches` with gradients, and their next observations without."""
        inputs = [batch.observations for batch in batches]
        next_inputs = [batch.next_observations for batch in batches]
        previous_rows: Tensor | slice = slice(None)
        if network.state_size:
            sequences = SequenceBatch.concatenate(inputs)
            next_observations, previous_rows = NextObservations.concatenate(next_inputs)
        else:
            sequences = SequenceBatch(concatenate_runs(inputs))
            next_observations = concatenate_runs(next_inputs)
        with self._autocast():
            features, states = network.encode(*sequences)
            with torch.no_grad():
                next_features, next_states = network.encode(next_observations, states[previous_rows])
        current = EncodedBatch(
            sequences.observations, features, network.get_action_mask(sequences.observations), states
        )
        following = EncodedBatch(
            next_observations, next_features, network.get_action_mask(next_observations), next_states
        )
        return current, following

    def _compute_targets(self, batch: ReplayBufferSamples, next_returns: Tensor) -> Tensor:
        discounts = self.gamma if batch.discounts is None else batch.discounts
        return compute_td_targets(batch.rewards, batch.dones, discounts, next_returns)

    def _add_auxiliary_losses(
        self, loss: Tensor, batch: ReplayBufferSamples, encoded: EncodedBatch
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """A run with auxiliary losses trains alone."""
        auxiliary_batch = AuxiliaryBatch(
            network=self.policy.network,
            observations=encoded.observations,
            actions=batch.actions if self.policy.squash_output else batch.actions.flatten(),
            features=encoded.features,
            hidden_states=encoded.states,
            targets={},
            rng=self.generators.numpy,
        )
        auxiliary_losses = self.policy.compute_auxiliary_losses(auxiliary_batch)
        if auxiliary_losses is None:
            return loss, {}
        weighted_loss, unweighted_loss = auxiliary_losses
        return loss + weighted_loss, {"side_loss": unweighted_loss}

    def _autocast(self) -> AbstractContextManager:
        return autocast_bfloat16(self.device, self.bfloat16)

    def _update_ent_coef(self, entropy: Tensor) -> Tensor:
        """Return the entropy coefficient (1,). If it is learned, take one step from `entropy` toward the target."""
        if self.ent_coef_optimizer is None or self.log_ent_coef is None:
            return self.ent_coef_tensor.view(1)
        ent_coef = self.log_ent_coef.detach().exp()
        self.log_ent_coef.grad = (entropy - float(self.target_entropy)).view(1)
        self.ent_coef_optimizer.step()
        return ent_coef

    @torch.no_grad()
    def _update_target_critics(self) -> None:
        for target, online in self._target_parameter_pairs:
            target.lerp_(online, self.tau)
        for target, online in zip(self.batch_norm_stats_target, self.batch_norm_stats, strict=True):
            target.copy_(online)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_target_parameter_pairs", "next_states"]


def step_optimizers(losses: Tensor, optimizers: Sequence[torch.optim.Optimizer]) -> None:
    """Take one step of each of `optimizers` on the sum of `losses`, which has one element for each run."""
    parameters = [parameter for optimizer in optimizers for parameter in optimizer.param_groups[0]["params"]]
    for parameter in parameters:
        parameter.grad = None
    # With `inputs`, the actor's loss computes no gradients for the critics' parameters.
    losses.sum().backward(inputs=[parameter for parameter in parameters if parameter.requires_grad])
    for optimizer in optimizers:
        optimizer.step()
