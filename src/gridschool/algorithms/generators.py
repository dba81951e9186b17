"""The random generators of one learner."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch


class Generators:
    """The generators from which a learner samples actions and minibatches, so that no other code shifts its streams.

    They continue the global streams, which stable-baselines3 has just seeded and drawn the initial weights from. So
    with the same seed, a learner samples the same minibatches as stable-baselines3's. The global generators are then
    reseeded, so that dropout or a user's code does not draw the same numbers.

    Args:
        device: The device on which actions are sampled.
    """

    def __init__(self, device: torch.device) -> None:
        self._bit_generator = np.random.MT19937()
        self._bit_generator.state = np.random.get_state(legacy=False)  # type: ignore[assignment]
        self.numpy = np.random.RandomState(self._bit_generator)
        # The meta device has no generator of its own, and accepts the CPU's.
        self.torch = torch.Generator("cpu" if device.type == "meta" else device)
        self.torch.set_state(torch.cuda.get_rng_state(device) if device.type == "cuda" else torch.get_rng_state())

        global_seed = np.random.randint(2**31)
        np.random.seed(global_seed)
        torch.manual_seed(global_seed)

    @contextmanager
    def replace_numpy_global(self) -> Iterator[None]:
        """Let `np.random` draw from this learner's generator. stable-baselines3's replay buffers take no other."""
        previous = np.random.get_bit_generator()
        np.random.set_bit_generator(self._bit_generator)
        try:
            yield
        finally:
            np.random.set_bit_generator(previous)

    def state_dict(self) -> dict[str, Any]:
        return {"numpy": self._bit_generator.state, self.torch.device.type: self.torch.get_state()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore the streams in `state`. After a change of device, torch's stream starts anew."""
        check_numpy_state(state["numpy"])
        self._bit_generator.state = state["numpy"]
        torch_state = state.get(self.torch.device.type)
        if torch_state is not None:
            self.torch.set_state(torch.tensor(torch_state))


def check_numpy_state(state: Mapping[str, Any]) -> None:
    """Raise `ValueError` if the position in a stored MT19937 `state` is out of bounds, which NumPy does not check."""
    if not 0 <= state["state"]["pos"] <= len(state["state"]["key"]):
        raise ValueError("the position of NumPy's generator is outside its state")
