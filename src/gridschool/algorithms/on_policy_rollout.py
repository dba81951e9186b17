"""The rollout of the on-policy learners."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor

from gridschool.algorithms.collector import Rollout, reset_hidden_states
from gridschool.algorithms.rollout_buffer import SequenceRolloutBuffer
from gridschool.algorithms.run_batch import RunBatch, to_device
from gridschool.algorithms.teacher import FORCED_ACTIONS

if TYPE_CHECKING:
    from gridschool.algorithms.on_policy import OnPolicyLearner
    from gridschool.algorithms.ppo import PpoPolicy


class OnPolicyRollout(Rollout):
    """Fills `buffer` with the steps of `policy`, its hidden states and a teacher's targets, and computes advantages.

    Until the first reward, all advantages are set to 0. They would be the critic's errors alone, and normalizing those
    makes the policy converge on noise and stop exploring.
    """

    model: OnPolicyLearner

    def __init__(
        self,
        model: OnPolicyLearner,
        env: VecEnv,
        callback: BaseCallback,
        policy: PpoPolicy,
        buffer: SequenceRolloutBuffer,
    ) -> None:
        super().__init__(model, env, callback)
        self._policy = policy
        self._buffer = buffer
        # The step, the environment, the terminal observation and the hidden state of each truncated episode.
        self._truncations: list[tuple[int, int, np.ndarray, Tensor]] = []
        policy.set_training_mode(False)
        buffer.reset()

    @classmethod
    @torch.no_grad()
    def select_actions(cls, runs: RunBatch, rollouts: Sequence[Self]) -> Sequence[tuple[Any, ...]]:
        observations, states = runs.get_policy_inputs()
        output = rollouts[0]._policy.evaluate_observations(observations, states, network=runs.network)
        actions = output.distribution.sample(runs.generators)
        for index, rollout in enumerate(rollouts):
            if greedy_count := int(rollout.model.greedy_share * rollout.env.num_envs):
                start = index * rollout.env.num_envs
                greedy_rows = slice(start, start + greedy_count)
                actions[greedy_rows] = output.distribution.logits[greedy_rows].argmax(1)
        log_probs = output.select_log_probs(actions)
        tensors = (observations, actions.cpu(), output.values.cpu(), log_probs.cpu(), output.states)
        return list(zip(*map(runs.split, tensors), strict=True))

    def take_step(self, *decision: Tensor) -> bool:
        observations, sampled_actions, values, log_probs, states = decision
        model = self.model
        buffer = self._buffer
        step = self.step_count
        buffer.states[step] = model.hidden_states
        actions = self._apply_teacher(sampled_actions.numpy(), states)
        step_locals = {
            "rollout_buffer": buffer,
            "n_steps": step,
            "n_rollout_steps": buffer.buffer_size,
            "obs_tensor": observations,
            "values": values,
            "log_probs": log_probs,
        }
        (new_obs, rewards, dones, infos), should_continue = self._step_env(actions, step_locals)
        model.hidden_states = reset_hidden_states(states, dones, infos)
        if not should_continue:
            return False

        model.has_seen_reward = model.has_seen_reward or bool(rewards.any())
        for row in np.flatnonzero(dones).tolist():
            if infos[row].get("TimeLimit.truncated"):
                self._truncations.append((step, row, infos[row]["terminal_observation"], states[row]))
        buffer.add(model._last_obs, actions, rewards, model._last_episode_starts, values, log_probs)  # type: ignore[arg-type]
        model._last_obs = new_obs  # type: ignore[assignment]
        model._last_episode_starts = dones
        return True

    def needs_more_steps(self) -> bool:
        return not self._buffer.full

    def finish(self) -> None:
        """Bootstrap from the last observations and from those of the truncated episodes, in one forward pass."""
        model = self.model
        buffer = self._buffer
        observations, states = RunBatch([model]).get_policy_inputs()
        if self._truncations:
            steps, rows, terminal_observations, terminal_states = zip(*self._truncations, strict=True)
            observations = torch.cat([observations, to_device(np.stack(terminal_observations), model.device)])
            states = torch.cat([states, torch.stack(terminal_states)])
        values = self._policy.predict_values(observations, states).cpu()
        if self._truncations:
            buffer.rewards[steps, rows] += buffer.gamma * values[buffer.n_envs :, 0].numpy()
        buffer.compute_returns_and_advantage(values[: buffer.n_envs], model._last_episode_starts)  # type: ignore[arg-type]
        if not model.has_seen_reward:
            buffer.advantages.fill(0)
        super().finish()

    def _apply_teacher(self, actions: np.ndarray, states: Tensor) -> np.ndarray:
        """Store this step's targets in the buffer, and return the actions to take."""
        if self.model.teacher is None:
            return actions
        targets = self.model.teacher.get_targets()
        for term in self._policy.auxiliary_losses:
            term.force_states(self._policy.network, states, targets)
        actions = targets.pop(FORCED_ACTIONS, actions)
        self._buffer.targets.append(targets)
        return actions
