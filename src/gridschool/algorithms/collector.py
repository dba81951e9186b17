"""Collects the rollouts of a batch of runs: one forward pass for all of them, and then each one's environment step."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvStepReturn
from torch import Tensor

from gridschool.algorithms.run_batch import RunBatch

if TYPE_CHECKING:
    from gridschool.algorithms.learner import Learner

# Returns a context for the work of one learner, which may suppress an exception so that the others continue.
type Isolation = Callable[[Learner], AbstractContextManager[object]]


class Rollout:
    """One learner's steps between two updates.

    Args:
        model: Holds the last observations, the hidden states, the step count and the generators.
        env: The environment to step.
        callback: Gets the events of stable-baselines3's own collector, with the same locals.

    Attributes:
        is_active: Whether it takes another step.
        is_complete: Whether it has taken all its steps, and was not stopped by `callback`.
    """

    def __init__(self, model: Learner, env: VecEnv, callback: BaseCallback) -> None:
        self.model = model
        self.env = env
        self.callback = callback
        self.step_count = 0
        self.is_active = True
        self.is_complete = False
        callback.on_rollout_start()

    @classmethod
    def select_actions(cls, runs: RunBatch, rollouts: Sequence[Self]) -> Sequence[tuple[Any, ...]]:
        """Run the policy of `runs`, and return the arguments of `take_step` for each of their `rollouts`."""
        raise NotImplementedError

    def take_step(self, *decision: Any) -> bool:
        """Step the environment and store the transition. Return `False` if the callback has stopped the rollout."""
        raise NotImplementedError

    def needs_more_steps(self) -> bool:
        raise NotImplementedError

    def finish(self) -> None:
        """Complete the rollout after its last step."""
        self.is_complete = True

    def report_end(self) -> bool:
        """Return `is_complete`, and tell the callback of the rollout's end if it is."""
        if self.is_complete:
            self.callback.on_rollout_end()
        return self.is_complete

    def _step_env(self, actions: np.ndarray, step_locals: Mapping[str, Any]) -> tuple[VecEnvStepReturn, bool]:
        """Return the result of stepping the environment, and whether the callback lets the rollout continue."""
        model = self.model
        new_obs, rewards, dones, infos = self.env.step(actions)
        model.num_timesteps += self.env.num_envs
        self.step_count += 1
        result = {"new_obs": new_obs, "rewards": rewards, "dones": dones, "infos": infos}
        self.callback.update_locals({"self": model, "env": self.env, "actions": actions, **result, **step_locals})
        should_continue = self.callback.on_step()
        done_rows = np.flatnonzero(dones).tolist()
        # Only the end of an episode has statistics.
        model._update_info_buffer([infos[row] for row in done_rows], dones[done_rows])
        return (new_obs, rewards, dones, infos), should_continue


def collect_rollouts(runs: RunBatch, rollouts: Sequence[Rollout], isolate: Isolation = nullcontext) -> None:
    """Step `rollouts`, one for each of `runs`, until each is complete, is stopped, or has raised inside `isolate`."""
    while rollouts := [rollout for rollout in rollouts if rollout.is_active]:
        runs = runs.select([rollout.model for rollout in rollouts])
        for rollout, decision in zip(rollouts, rollouts[0].select_actions(runs, rollouts), strict=True):
            rollout.is_active = False
            with isolate(rollout.model):
                if rollout.take_step(*decision):
                    rollout.is_active = rollout.needs_more_steps()
                    if not rollout.is_active:
                        rollout.finish()


def find_reset_rows(dones: np.ndarray, infos: Sequence[Mapping[str, Any]]) -> list[int]:
    """Return the environments that were reset in this step. A shaped reward can set `dones` without a reset."""
    return [row for row in np.flatnonzero(dones).tolist() if "terminal_observation" in infos[row]]


def reset_hidden_states(states: Tensor, dones: np.ndarray, infos: Sequence[Mapping[str, Any]]) -> np.ndarray:
    """Return a copy of `states` with zeros for the environments that were reset in this step."""
    next_states = states.cpu().numpy().copy()
    if next_states.size:
        next_states[find_reset_rows(dones, infos)] = 0
    return next_states
