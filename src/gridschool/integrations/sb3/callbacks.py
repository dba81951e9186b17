"""The stable-baselines3 callbacks of `train.callbacks`."""

from collections.abc import Callable, Sequence
from inspect import signature
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback, CallbackList
from stable_baselines3.common.vec_env import VecEnv

from gridschool.utils.object_state import restore_attributes, serialize_attributes
from gridschool.utils.plugins import PluginSpec, import_class


class UserCallbackList(CallbackList):
    """Builds the callbacks that `specs` name, and saves their attributes in checkpoints.

    A callback whose first parameter is `eval_env`, such as `EvalCallback`, gets the result of `make_eval_env` for it.
    """

    def __init__(self, specs: Sequence[PluginSpec], make_eval_env: Callable[[], VecEnv]) -> None:
        callbacks = []
        self._eval_envs: list[VecEnv] = []
        for spec in specs:
            parameters = signature(import_class(spec.type, BaseCallback)).parameters
            takes_eval_env = next(iter(parameters), None) == "eval_env" and "eval_env" not in spec.options
            arguments = [make_eval_env()] if takes_eval_env else []
            self._eval_envs += arguments
            callbacks.append(spec.build(BaseCallback, *arguments))
        super().__init__(callbacks)
        self._pending_states: list[dict[str, Any]] = []

    def state_dict(self) -> list[dict[str, Any]]:
        return self._pending_states or [serialize_attributes(callback) for callback in self.callbacks]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        """Restore `states` once training starts, which is when callbacks initialize their attributes."""
        self._pending_states = states

    def close(self) -> None:
        for env in self._eval_envs:
            env.close()

    def _on_training_start(self) -> None:
        super()._on_training_start()
        for callback, state in zip(self.callbacks, self._pending_states, strict=False):
            restore_attributes(callback, state)
        self._pending_states = []
