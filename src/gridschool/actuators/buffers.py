"""Arrays of actions. The last axis holds one agent's actions; any leading axis indexes agents."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gridschool.actuators.spec import ActionSpec


class ActionSegment:
    """A view of a range of the last axis of an array. Writes modify the array."""

    __slots__ = ("array", "length", "offset", "values")

    def __init__(self, array: np.ndarray, offset: int = 0, length: int | None = None) -> None:
        """Create a view of `length` elements from `offset` in `array`. By default it extends to the end."""
        width = array.shape[-1]
        length = width - offset if length is None else length
        if offset < 0 or length < 0 or offset + length > width:
            raise IndexError(
                f"A segment at offset {offset} of length {length} exceeds the {width} actions of its array"
            )
        self.array = array
        self.offset = offset
        self.length = length
        self.values = array[..., offset : offset + length]

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> np.ndarray:
        """Return the action at `index` for every agent."""
        return self.values[..., self._validate_index(index)]

    def __setitem__(self, index: int, value: ArrayLike) -> None:
        self.values[..., self._validate_index(index)] = value

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ActionSegment):
            return NotImplemented
        return self.length == other.length == 0 or np.array_equal(self.values, other.values)

    def __repr__(self) -> str:
        return f"ActionSegment({self.values.tolist()})"

    def clear(self) -> None:
        self.values.fill(0)

    def _validate_index(self, index: int) -> int:
        if not 0 <= index < self.length:
            raise IndexError(f"Index {index} is outside a segment of length {self.length}")
        return index


_NO_CONTINUOUS = ActionSegment(np.zeros(0, np.float32))
_NO_DISCRETE = ActionSegment(np.zeros(0, np.int32))


@dataclass(slots=True)
class ActionBuffers:
    """A float32 continuous segment and an int32 discrete segment. Compared by value, and therefore not hashable."""

    continuous_actions: ActionSegment
    discrete_actions: ActionSegment

    @classmethod
    def empty(cls) -> ActionBuffers:
        return cls(_NO_CONTINUOUS, _NO_DISCRETE)

    @classmethod
    def zeros(cls, spec: ActionSpec, n_agents: int) -> ActionBuffers:
        """Create buffers of zeros in the shape of `spec`, with a row for each of `n_agents`."""
        return cls.from_arrays(
            np.zeros((n_agents, spec.num_continuous_actions)), np.zeros((n_agents, spec.num_discrete_actions))
        )

    @classmethod
    def from_arrays(cls, continuous: ArrayLike | None = None, discrete: ArrayLike | None = None) -> ActionBuffers:
        """Wrap the arrays `continuous` and `discrete`. `None` gives an empty segment."""
        return cls(
            _NO_CONTINUOUS if continuous is None else ActionSegment(np.asarray(continuous, np.float32)),
            _NO_DISCRETE if discrete is None else ActionSegment(np.asarray(discrete, np.int32)),
        )

    @classmethod
    def from_discrete_actions(cls, actions: ArrayLike | None) -> ActionBuffers:
        """Wrap discrete `actions`. Floats are truncated toward zero, and `None` gives empty buffers."""
        return cls.from_arrays(discrete=actions)

    def is_empty(self) -> bool:
        return not (self.continuous_actions.length or self.discrete_actions.length)

    def clear(self) -> None:
        self.continuous_actions.clear()
        self.discrete_actions.clear()

    def pack_actions(self, destination: np.ndarray) -> None:
        """Write the continuous and then the discrete values into the float array `destination`."""
        n_continuous = len(self.continuous_actions)
        n_discrete = len(self.discrete_actions)
        if destination.shape[-1] < n_continuous + n_discrete:
            raise ValueError(
                f"A destination of length {destination.shape[-1]} cannot hold "
                f"{n_continuous} continuous and {n_discrete} discrete actions"
            )
        destination[..., :n_continuous] = self.continuous_actions.values
        destination[..., n_continuous : n_continuous + n_discrete] = self.discrete_actions.values
