"""What all built-in learners add to stable-baselines3's `BaseAlgorithm`."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import MaybeCallback

from gridschool.algorithms.collector import Rollout
from gridschool.algorithms.generators import Generators
from gridschool.algorithms.metrics import UpdateMetrics
from gridschool.algorithms.run_batch import RunBatch


class Learner(BaseAlgorithm):
    """A stable-baselines3 model whose `learn` is split into `collect` and `update`, which the `Trainer` calls.

    Attributes:
        generators: The source of all its sampling.
        hidden_states: (n_envs, state_size), the policy's hidden state in each environment.
    """

    generators: Generators
    hidden_states: np.ndarray

    def pretrain(self) -> None:
        """Let each auxiliary loss train its modules before the first step."""
        policy: Any = self.policy
        for term in policy.auxiliary_losses:
            term.pretrain(policy.network, self.generators.torch)

    def collect(self, callback: BaseCallback) -> bool:
        """Step the environment until an update is due. Return `False` if `callback` has stopped the rollout."""
        raise NotImplementedError

    def update(self) -> None:
        """Train on what has been collected."""
        raise NotImplementedError

    def start_rollout(self, callback: BaseCallback) -> Rollout:
        """Return the rollout that `collect` would step, so that it can be stepped together with other runs'."""
        raise NotImplementedError

    @classmethod
    def update_runs(cls, runs: RunBatch[Self]) -> UpdateMetrics:
        """Do what `update` does for each of `runs`, without waiting for the device, and return the metrics."""
        raise NotImplementedError

    def state_dict(self) -> dict[str, Any]:
        """Return the state that a checkpoint needs in addition to stable-baselines3's own."""
        return {"generators": self.generators.state_dict(), "hidden_states": self.hidden_states}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore the `state` that `state_dict` returned."""
        self.generators.load_state_dict(state["generators"])
        if self.hidden_states.size:
            self.hidden_states[:] = state["hidden_states"]

    def set_random_seed(self, seed: int | None = None) -> None:
        super().set_random_seed(seed)
        # `_setup_model` calls this before the initial weights are drawn, and creates the generators afterwards.
        if seed is not None and hasattr(self, "generators"):
            self.generators = Generators(self.device)

    def _setup_run_state(self, state_size: int) -> None:
        self.generators = Generators(self.device)
        self.hidden_states = np.zeros((self.n_envs, state_size), np.float32)

    def _setup_learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        reset_num_timesteps: bool = True,
        tb_log_name: str = "run",
        progress_bar: bool = False,
    ) -> tuple[int, BaseCallback]:
        if reset_num_timesteps or self._last_obs is None:
            # The environment is about to be reset.
            self.hidden_states = np.zeros_like(self.hidden_states)
        return super()._setup_learn(total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "generators"]
