"""The state that any stable-baselines3 model needs to resume exactly, as arrays and JSON values."""

import random
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.save_util import recursive_getattr

from gridschool.algorithms.generators import check_numpy_state
from gridschool.algorithms.metrics import get_dumped_values, select_scalars

# The counters of stable-baselines3's algorithms, with their types. Only DQN and QR-DQN have the last two.
_COUNTERS = {"num_timesteps": int, "_n_updates": int, "_episode_num": int, "_n_calls": int, "exploration_rate": float}
_REPLAY_ARRAYS = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts", "states")


def get_model_state(model: BaseAlgorithm) -> dict[str, Any]:
    """Return the state of `model`, of its logger and of the global random generators."""
    module_names, tensor_names = model._get_torch_save_params()
    buffer = getattr(model, "replay_buffer", None)
    return {
        "counters": {name: getattr(model, name) for name in _COUNTERS if hasattr(model, name)},
        "modules": {name: recursive_getattr(model, name).state_dict() for name in module_names},
        "tensors": {name: recursive_getattr(model, name) for name in tensor_names},
        "logger": {
            "means": select_scalars(model.logger.name_to_value),
            "counts": model.logger.name_to_count,
            "dumped": get_dumped_values(model.logger),
        },
        "global_generators": _get_generator_states(model),
        "replay_buffer": None if buffer is None else _get_replay_state(buffer),
    }


def load_model_state(model: BaseAlgorithm, state: Mapping[str, Any], observations: np.ndarray) -> None:
    """Restore `state` and the current `observations`. Attribute names come from `model`, and never from the file."""
    for name, value_type in _COUNTERS.items():
        if name in state["counters"]:
            setattr(model, name, value_type(state["counters"][name]))
    module_names, tensor_names = model._get_torch_save_params()
    for name in module_names:
        module = recursive_getattr(model, name)
        if isinstance(module, torch.optim.Optimizer):
            _load_optimizer_state(module, state["modules"][name]["state"])
        else:
            module.load_state_dict(_to_tensors(state["modules"][name]))
    for name in tensor_names:
        recursive_getattr(model, name).data.copy_(torch.tensor(state["tensors"][name]))

    model.logger.name_to_value.update(state["logger"]["means"])
    model.logger.name_to_count.update(state["logger"]["counts"])
    get_dumped_values(model.logger).update(state["logger"]["dumped"])
    model._last_obs = observations
    model._last_episode_starts = np.zeros(len(observations), bool)
    buffer = getattr(model, "replay_buffer", None)
    if buffer is not None:
        _load_replay_state(buffer, state["replay_buffer"])
    _load_generator_states(model, state["global_generators"])


def _list_replay_arrays(buffer: ReplayBuffer) -> list[str]:
    """A feedforward policy's `states` are empty."""
    return [name for name in _REPLAY_ARRAYS if hasattr(buffer, name) and all(getattr(buffer, name).shape)]


def _get_replay_state(buffer: ReplayBuffer) -> dict[str, Any]:
    arrays = {name: getattr(buffer, name)[: buffer.size()] for name in _list_replay_arrays(buffer)}
    return arrays | {"position": buffer.pos}


def _load_replay_state(buffer: ReplayBuffer, state: Mapping[str, Any]) -> None:
    size = len(state["dones"])
    for name in _list_replay_arrays(buffer):
        getattr(buffer, name)[:size] = state[name]
    buffer.pos = int(state["position"])
    buffer.full = size == buffer.buffer_size


def _get_generator_states(model: BaseAlgorithm) -> dict[str, Any]:
    return {
        "python": random.getstate(),
        "numpy": np.random.get_state(legacy=False),
        "cpu": torch.get_rng_state(),
        "cuda": torch.cuda.get_rng_state() if model.device.type == "cuda" else None,
        "action_space": model.action_space.np_random.bit_generator.state,
    }


def _load_generator_states(model: BaseAlgorithm, states: Mapping[str, Any]) -> None:
    version, internal_state, next_gaussian = states["python"]
    random.setstate((version, tuple(internal_state), next_gaussian))
    check_numpy_state(states["numpy"])
    np.random.set_state(states["numpy"])
    torch.set_rng_state(torch.tensor(states["cpu"]))
    if states["cuda"] is not None and model.device.type == "cuda":
        torch.cuda.set_rng_state(torch.tensor(states["cuda"]))
    if states["action_space"] is not None:
        model.action_space.np_random.bit_generator.state = states["action_space"]


def _load_optimizer_state(optimizer: torch.optim.Optimizer, states: Mapping[str, Mapping[str, np.ndarray]]) -> None:
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    for index, arrays in states.items():
        # A fused optimizer does not check shapes, and would write past the end of a short array.
        if any(array.shape != parameters[int(index)].shape for name, array in arrays.items() if name != "step"):
            raise ValueError("the optimizer's moment estimates do not have the shapes of the parameters")
    tensors = {int(index): _to_tensors(arrays) for index, arrays in states.items()}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": tensors})


def _to_tensors(arrays: Mapping[str, np.ndarray]) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}
