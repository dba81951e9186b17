"""Observables: the fields and properties of a `Body` that are added to the observation."""

from collections.abc import Callable
from enum import Enum
from typing import Any

import numpy as np

from gridschool.inference.agent_spec import ObservableHandling
from gridschool.sensors.base import Sensor
from gridschool.sensors.layout import Field
from gridschool.sensors.stack import stack_sensor
from gridschool.utils.errors import InputError
from gridschool.worlds import Percepts


class observable:  # noqa: N801
    """Declares an observable field (`steps = observable()`) or property (`@observable`, `@observable(stack=2)`).

    The value has one row for each agent, or is a single number, boolean or enum member that all agents share.
    """

    def __init__(
        self, getter: Callable[[Any], Any] | None = None, *, stack: int = 1, enum: type[Enum] | None = None
    ) -> None:
        """Declare a field or a property.

        Args:
            getter: The property's function, which the decorator supplies.
            stack: The number of most recent values in the observation.
            enum: The enum to one-hot encode with. It is required if the observable holds the members' values instead
                of the members.
        """
        self._getter = getter
        self.stack = stack
        self.enum = enum

    def __call__(self, getter: Callable[[Any], Any]) -> observable:
        return observable(getter, stack=self.stack, enum=self.enum)

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, body: Any, owner: type) -> Any:
        if body is None:
            return self
        if self._getter is None:
            raise InputError(f"The observable {owner.__name__}.{self._name} needs an initial value in initialize().")
        return self._getter(body)


class ObservableSensor(Sensor):
    """Copies the observable `attribute_name` of `body` into the observation."""

    def __init__(self, n_agents: int, body: object, attribute_name: str, enum: type[Enum] | None) -> None:
        self._body = body
        self._attribute_name = attribute_name
        self._enum = enum
        initial_values = self._read_values()
        if len(initial_values) not in (1, n_agents):
            raise InputError(
                f"The observable '{attribute_name}' has {len(initial_values)} rows. It needs one row for each agent, "
                "or one row for all agents, so a shared vector has the shape (1, length)."
            )
        field = Field(self.name, initial_values.shape[1:], holds_numbers=initial_values.dtype != bool)
        super().__init__(n_agents, [field])

    @property
    def name(self) -> str:
        return f"observable.{self._attribute_name}"

    def update(self, rows: np.ndarray, percepts: Percepts, actions: np.ndarray) -> None:
        self.output[rows] = np.broadcast_to(self._read_values(), self.output.shape)[rows]

    def state_dict(self) -> dict[str, Any]:
        return {"output": self.output}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.output[...] = state["output"]

    def _read_values(self) -> np.ndarray:
        """Return the observable as a 2-D array, with enums one-hot encoded."""
        values = np.atleast_1d(getattr(self._body, self._attribute_name))
        enum = self._enum
        if enum is None and isinstance(values.flat[0], Enum):
            enum = type(values.flat[0])
        if enum is not None:
            values = np.stack([(values == member) | (values == member.value) for member in enum], axis=-1)
        return values.reshape(len(values), -1)


def build_observable_sensors(body: object, n_agents: int, handling: ObservableHandling) -> list[Sensor]:
    """Build a sensor for each observable of `body` that `handling` selects."""
    if handling == "ignore":
        return []
    classes = type(body).__mro__ if handling == "examine_all" else (type(body),)
    # Base classes come first, so that a subclass's declaration overrides theirs.
    declarations = {
        name: value for cls in reversed(classes) for name, value in vars(cls).items() if isinstance(value, observable)
    }
    return [
        stack_sensor(ObservableSensor(n_agents, body, name, declaration.enum), declaration.stack)
        for name, declaration in declarations.items()
    ]
