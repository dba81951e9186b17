"""ML-Agents' interfaces for receiving, masking and choosing actions."""

from typing import Protocol, runtime_checkable

from gridschool.actuators.buffers import ActionBuffers
from gridschool.actuators.mask import DiscreteActionMask
from gridschool.actuators.spec import ActionSpec


class ActionReceiver(Protocol):
    @property
    def action_spec(self) -> ActionSpec: ...

    def on_action_received(self, actions: ActionBuffers) -> None:
        """Execute `actions`, which is this receiver's slice of the decision."""

    def write_discrete_action_mask(self, mask: DiscreteActionMask) -> None:
        """Mark invalid actions in `mask`, which has only this receiver's branches, indexed from 0."""


@runtime_checkable
class HeuristicProvider(Protocol):
    def heuristic(self, actions_out: ActionBuffers) -> None:
        """Write actions into `actions_out`, which is initially zero."""


class Actuator(ActionReceiver, HeuristicProvider, Protocol):
    @property
    def name(self) -> str: ...

    def reset_data(self) -> None: ...
