"""Lets the `Trainer` drive any stable-baselines3 model through its own `learn`."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from gridschool.algorithms.learner import Learner
from gridschool.algorithms.network_policy import NetworkPolicy
from gridschool.integrations.sb3.policies import wrap_sb3_policy
from gridschool.integrations.sb3.state import get_model_state, load_model_state
from gridschool.networks.actor_critic import ActorCritic
from gridschool.sensors.layout import Layout


class Sb3Learner:
    """The `Trainer`'s interface to `model`, whose observations have `layout`.

    Attributes:
        model: The stable-baselines3 model.
        network: A network that shares the model's weights.
    """

    def __init__(self, model: BaseAlgorithm, layout: Layout) -> None:
        self.model = model
        policy = model.policy
        self.network = policy.network if isinstance(policy, NetworkPolicy) else wrap_sb3_policy(policy, layout)

    @property
    def update_count(self) -> int:
        return self.model._n_updates

    def start(self) -> None:
        """Reset the environment, unless a checkpoint has restored its episodes."""
        self.model._setup_learn(0, reset_num_timesteps=False)

    def collect(self, callback: BaseCallback) -> None:
        """Collect one rollout, and train on it unless `callback` stops it. `learn` cannot separate the two."""
        self.model.learn(1, callback, log_interval=None, reset_num_timesteps=False)  # type: ignore[arg-type]

    def update(self) -> None:
        """Train on the last rollout, if `collect` has not."""

    def set_progress(self, fraction: float) -> None:
        """Tell the model's schedules that this `fraction` of the budget is used."""
        self.model._current_progress_remaining = 1 - fraction

    def load_network(self, network: ActorCritic) -> None:
        """Copy the weights of `network`, also into the target networks."""
        if isinstance(self.model.policy, NetworkPolicy):
            self.model.policy.load_network(network)
        else:
            self.network.load_state_dict(network.state_dict())

    def store_last_step(self, step_locals: Mapping[str, Any]) -> None:
        """Store the transition in `step_locals`, which stable-baselines3 drops when a callback stops it."""
        model: Any = self.model
        if getattr(model, "replay_buffer", None) is not None:
            transition = [step_locals[name] for name in ("buffer_actions", "new_obs", "rewards", "dones", "infos")]
            model._store_transition(model.replay_buffer, *transition)

    def truncate_episodes(self) -> None:
        """Mark the episodes in progress as truncated, so that no return or hidden state extends into the next ones."""
        if isinstance(self.model, Learner):
            self.model.hidden_states.fill(0)
        buffer = getattr(self.model, "replay_buffer", None)
        if buffer is not None and buffer.size():
            last = buffer.pos - 1
            buffer.timeouts[last, buffer.dones[last] == 0] = 1
            buffer.dones[last] = 1

    def state_dict(self) -> dict[str, Any]:
        built_in_state = self.model.state_dict() if isinstance(self.model, Learner) else {}
        return get_model_state(self.model) | built_in_state

    def load_state_dict(self, state: Mapping[str, Any], observations: np.ndarray) -> None:
        """Restore `state`. `observations` are those of the restored environment."""
        load_model_state(self.model, state, observations)
        if isinstance(self.model, Learner):
            self.model.load_state_dict(state)


class BuiltInLearner(Sb3Learner):
    """Drives a model that separates collecting from updating."""

    model: Learner

    def collect(self, callback: BaseCallback) -> None:
        callback.init_callback(self.model)
        self.model.collect(callback)

    def update(self) -> None:
        self.model.update()


def has_separate_steps(model_class: type[BaseAlgorithm]) -> bool:
    """Return whether `collect` and `update` do all that `model_class.learn` does, which a user's override may not."""
    owner = next(base for base in model_class.__mro__ if "learn" in vars(base))
    package = owner.__module__.partition(".")[0]
    return issubclass(model_class, Learner) and package in ("gridschool", "stable_baselines3", "sb3_contrib")


@cache
def add_external_progress[T: BaseAlgorithm](model_class: type[T]) -> type[T]:
    """Return a subclass of `model_class` whose progress only `Sb3Learner.set_progress` changes.

    stable-baselines3 would measure progress against the steps of one `learn` call, and not against the budget.
    """
    namespace = {"_update_current_progress_remaining": lambda *_: None, "__module__": model_class.__module__}
    return type(model_class.__name__, (model_class,), namespace)
