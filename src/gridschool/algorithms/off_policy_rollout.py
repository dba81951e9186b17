"""The rollout of the off-policy learners."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import torch
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import TrainFreq
from stable_baselines3.common.utils import should_collect_more_steps
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor

from gridschool.algorithms.collector import Rollout
from gridschool.algorithms.run_batch import RunBatch

if TYPE_CHECKING:
    from gridschool.algorithms.off_policy import OffPolicyLearner


class OffPolicyRollout(Rollout):
    """Adds the steps or episodes of `train_freq` to `buffer`, and dumps the logs every `log_interval` episodes.

    There is no uniform warm-up: the untrained policy is close to uniform, and also respects the action mask.
    """

    model: OffPolicyLearner

    def __init__(
        self,
        model: OffPolicyLearner,
        env: VecEnv,
        callback: BaseCallback,
        train_freq: TrainFreq,
        buffer: ReplayBuffer,
        log_interval: int | None = None,
    ) -> None:
        super().__init__(model, env, callback)
        self.episode_count = 0
        self._train_freq = train_freq
        self._buffer = buffer
        self._log_interval = log_interval
        model.policy.set_training_mode(False)

    @classmethod
    @torch.inference_mode()
    def select_actions(cls, runs: RunBatch, rollouts: Sequence[Self]) -> Sequence[tuple[Any, ...]]:
        actions, states = runs.network(*runs.get_policy_inputs(), generator=runs.generators)
        return list(zip(runs.split(actions.cpu()), runs.split(states.cpu()), strict=True))

    def take_step(self, *decision: Tensor) -> bool:
        model = self.model
        outputs, model.next_states = decision
        buffer_actions = outputs.numpy()
        actions = model.policy.unscale_action(buffer_actions) if model.policy.squash_output else buffer_actions
        step_locals = {
            "replay_buffer": self._buffer,
            "buffer_actions": buffer_actions,
            "num_collected_steps": self.step_count + 1,
            "num_collected_episodes": self.episode_count,
        }
        (new_obs, rewards, dones, infos), should_continue = self._step_env(actions, step_locals)
        if not should_continue:
            return False

        model._store_transition(self._buffer, buffer_actions, new_obs, rewards, dones, infos)
        model._update_current_progress_remaining(model.num_timesteps, model._total_timesteps)
        model._on_step()
        for _ in range(dones.sum()):
            self.episode_count += 1
            model._episode_num += 1
            if self._log_interval is not None and model._episode_num % self._log_interval == 0:
                model.dump_logs()
        return True

    def needs_more_steps(self) -> bool:
        return should_collect_more_steps(self._train_freq, self.step_count, self.episode_count)

    def finish(self) -> None:
        self.model.last_rollout_size = self.step_count * self.env.num_envs
        super().finish()
