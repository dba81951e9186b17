"""What PPO and imitation share: the rollout, and the minibatch loop over a sum of loss terms."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from copy import deepcopy
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import MaybeCallback, Schedule
from stable_baselines3.common.utils import FloatSchedule
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor

from gridschool.algorithms.collector import collect_rollouts
from gridschool.algorithms.learner import Learner
from gridschool.algorithms.losses import compute_cross_entropy
from gridschool.algorithms.metrics import UpdateMetrics
from gridschool.algorithms.on_policy_rollout import OnPolicyRollout
from gridschool.algorithms.rollout_buffer import RolloutBatch, SequenceRolloutBuffer
from gridschool.algorithms.run_batch import RunBatch, to_device
from gridschool.algorithms.teacher import ACTION_PROBS, Teacher
from gridschool.networks.actor_critic import ActorCritic
from gridschool.networks.auxiliary import AuxiliaryBatch
from gridschool.networks.distributions import MASKED_LOGIT

if TYPE_CHECKING:
    from gridschool.algorithms.ppo import PolicyOutput, PpoPolicy


class OnPolicyLearner(Learner, MaskablePPO):
    """sb3-contrib's `MaskablePPO` with a recurrent policy and a teacher. A subclass defines `compute_reward_loss`.

    Args:
        bfloat16: Whether the shared encoder's matrix products run in bfloat16.
        muon: Whether Muon trains all large matrices, and not only the recurrent core's.
        overlap: Whether each update runs in a second thread while the next rollout is collected, with a policy lag of
            1.
        greedy_share: The fraction of the environments that take the most probable action. A greedy policy can loop
            where a sampling one does not, and it learns to leave such loops only if it has been in them.
        sequence_length: The length of the sequences in a minibatch. It must divide `n_steps`.
        teacher: Supplies target action probabilities, whose cross-entropy is added to the loss.
        teacher_coef: The coefficient of that loss, or its schedule.
    """

    policy: PpoPolicy
    rollout_buffer: SequenceRolloutBuffer  # type: ignore[assignment]

    def __init__(
        self,
        *args: Any,
        bfloat16: bool = False,
        muon: bool = False,
        overlap: bool = False,
        greedy_share: float = 0.0,
        sequence_length: int = 1,
        teacher: Teacher | None = None,
        teacher_coef: float | Schedule = 1.0,
        policy_kwargs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        self.overlap = overlap
        self.greedy_share = greedy_share
        self.sequence_length = sequence_length
        self.teacher = teacher
        self.teacher_coef = FloatSchedule(teacher_coef)
        self.has_seen_reward = False
        self._pending_update: Future[None] | None = None
        policy_kwargs = {"bfloat16": bfloat16, "muon": muon} | (policy_kwargs or {})
        super().__init__(*args, policy_kwargs=policy_kwargs, **kwargs)  # type: ignore[misc]

    def compute_reward_loss(
        self, batch: RolloutBatch, output: PolicyOutput
    ) -> tuple[Tensor | float, dict[str, Tensor]]:
        """Return the reward's loss term and its metrics, given the policy's `output` for `batch`.

        Each has one element for each run in `batch`. A subclass trains alone, so it may return scalars.
        """
        return 0.0, {}

    def compute_loss(self, batch: RolloutBatch, network: ActorCritic | None = None) -> tuple[Tensor, dict[str, Tensor]]:
        """Return each run's sum of the reward's, the teacher's and the auxiliary loss terms, and their metrics.

        Args:
            batch: The minibatch.
            network: The stacked network, if `batch` has several runs.
        """
        policy = self.policy
        output = policy.evaluate_observations(*batch.observations, network=network)
        loss: Any
        loss, metrics = self.compute_reward_loss(batch, output)

        if ACTION_PROBS in batch.targets:
            # A target action that the student's mask forbids is ignored.
            target_probs = batch.targets[ACTION_PROBS] * (output.distribution.logits > MASKED_LOGIT)
            coefficients = self._stack_values(batch, lambda run: run.teacher_coef(run._current_progress_remaining))
            cross_entropies = compute_cross_entropy(output.log_probs, target_probs)
            metrics["imitation_loss"] = cross_entropies.view(len(coefficients), -1).mean(1)
            loss = loss + coefficients * metrics["imitation_loss"]

        auxiliary_batch = AuxiliaryBatch(
            network=policy.network,
            observations=batch.observations.observations,
            actions=batch.actions.long().flatten(),
            features=output.features,
            hidden_states=output.states,
            targets=batch.targets,
            rng=self.generators.numpy,
        )
        # A run with auxiliary losses trains alone.
        if auxiliary_losses := policy.compute_auxiliary_losses(auxiliary_batch):
            weighted_loss, metrics["side_loss"] = auxiliary_losses
            loss = loss + weighted_loss
        return loss, metrics | {"loss": loss}

    def train(self) -> None:
        """Run `n_epochs` over the rollout buffer, or fewer if the approximate KL divergence exceeds `target_kl`."""
        self.update_runs(RunBatch([self])).record()

    @classmethod
    def update_runs(cls, runs: RunBatch[Self]) -> UpdateMetrics:
        metrics = UpdateMetrics()
        for learner in runs:
            learner.policy.set_training_mode(True)
            learner._update_learning_rate(learner.policy.optimizer)
        for epoch in range(max(learner.n_epochs for learner in runs)):
            epoch_runs = runs.select([learner for learner in runs if epoch < learner.n_epochs])
            if not epoch_runs.learners[0]._train_epoch(epoch_runs, metrics):
                break
        for learner in runs:
            learner._log_update()
        return metrics

    def start_rollout(self, callback: BaseCallback) -> OnPolicyRollout:
        assert self.env is not None
        return OnPolicyRollout(self, self.env, callback, self.policy, self.rollout_buffer)

    def collect(self, callback: BaseCallback) -> bool:
        assert self.env is not None
        return self.collect_rollouts(self.env, callback, self.rollout_buffer, self.n_steps)

    def update(self) -> None:
        # With `overlap`, the next `collect` trains on this rollout.
        if not self.overlap:
            self.train()

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: Any, n_rollout_steps: int, use_masking: bool = True
    ) -> bool:
        if self.overlap:
            rollout = self._collect_during_update(env, callback)
        else:
            rollout = OnPolicyRollout(self, env, callback, self.policy, rollout_buffer)
            collect_rollouts(RunBatch([self]), [rollout])
        return rollout.report_end()

    def learn(  # type: ignore[override]
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int | None = 1,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        use_masking: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Alternate `collect` and `update` for `total_timesteps`. The arguments are those of `MaskablePPO.learn`."""
        total_timesteps, callback = self._setup_learn(
            total_timesteps, callback, reset_num_timesteps, tb_log_name or type(self).__name__, progress_bar
        )
        callback.on_training_start(locals(), globals())
        iteration = 0
        while self.num_timesteps < total_timesteps and self.collect(callback):
            iteration += 1
            self._update_current_progress_remaining(self.num_timesteps, total_timesteps)
            if log_interval is not None and iteration % log_interval == 0:
                self.dump_logs(iteration)
            self.update()
        callback.on_training_end()
        return self

    def predict(self, *args: Any, **kwargs: Any) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        self._wait_for_update()
        return super().predict(*args, **kwargs)

    def save(self, *args: Any, **kwargs: Any) -> None:
        self._wait_for_update()
        super().save(*args, **kwargs)

    def state_dict(self) -> dict[str, Any]:
        has_pending_rollout = self.overlap and self.rollout_buffer.full
        return super().state_dict() | {
            "collector": {"has_seen_reward": self.has_seen_reward},
            "pending_rollout": self.rollout_buffer.state_dict() if has_pending_rollout else None,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self.has_seen_reward = bool(state["collector"]["has_seen_reward"])
        if state["pending_rollout"] is not None:
            self.rollout_buffer.load_state_dict(state["pending_rollout"])

    def _setup_model(self) -> None:
        self.rollout_buffer_class = SequenceRolloutBuffer
        self.rollout_buffer_kwargs = {"length": self.sequence_length}
        super()._setup_model()
        state_size = self.policy.network.state_size
        self.rollout_buffer.state_size = state_size
        if self.overlap:
            self._collecting_policy = deepcopy(self.policy)
            self._collecting_buffer = deepcopy(self.rollout_buffer)
            # All updates use one thread. New threads would get other malloc arenas, which each retain their memory.
            self._update_executor = ThreadPoolExecutor(1)
        self._setup_run_state(state_size)

    def _train_epoch(self, runs: RunBatch[Self], metrics: UpdateMetrics) -> bool:
        """Train `runs`, whose first learner this is, for one epoch. Return `False` if `target_kl` has ended it."""
        for learner in runs:
            learner._n_updates += 1
        iterators = [learner.rollout_buffer.get(self.batch_size, learner.generators.numpy) for learner in runs]
        for batches in zip(*iterators, strict=True):
            losses, batch_metrics = self.compute_loss(RolloutBatch.concatenate(batches, runs.learners), runs.network)
            metrics.add(runs, batch_metrics)
            # Only a learner that is constructed in Python has a target. The margin of 1.5 is stable-baselines3's.
            if self.target_kl is not None and batch_metrics.get("approx_kl", 0) > 1.5 * self.target_kl:
                return False
            for learner in runs:
                learner.policy.optimizer.zero_grad()
            losses.sum().backward()
            for learner in runs:
                learner.policy.optimizer.step(max_grad_norm=learner.max_grad_norm)
        return True

    def _stack_values(self, batch: RolloutBatch, get_value: Callable[[Self], Any]) -> Tensor:
        """Return `get_value` of each learner in `batch`, which is a number or a tuple of them, along the run axis."""
        return to_device(
            np.array([get_value(learner) for learner in batch.learners or [self]], np.float32), self.device
        )

    def _log_update(self) -> None:
        """Log the values that describe an entire update."""

    def _collect_during_update(self, env: VecEnv, callback: BaseCallback) -> OnPolicyRollout:
        """The two threads share no weights, no buffer and no generator, so their timing changes no result."""
        policy = self._collecting_policy
        rollout = OnPolicyRollout(self, env, callback, policy, self._collecting_buffer)
        policy.load_state_dict(self.policy.state_dict())
        if self.rollout_buffer.full:
            self._pending_update = self._update_executor.submit(self.train)
        try:
            collect_rollouts(RunBatch([self], policy.network), [rollout])
        finally:
            self._wait_for_update()
        self.rollout_buffer, self._collecting_buffer = self._collecting_buffer, self.rollout_buffer
        return rollout

    def _wait_for_update(self) -> None:
        """A callback must not read weights that the other thread is changing."""
        update = self._pending_update
        self._pending_update = None
        if update is not None:
            update.result()

    def _excluded_save_params(self) -> list[str]:
        overlap_names = ["_collecting_policy", "_collecting_buffer", "_update_executor"]
        return [*super()._excluded_save_params(), "teacher", *overlap_names]
