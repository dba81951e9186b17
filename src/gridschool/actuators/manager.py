"""Splits the combined action buffers and action mask among the actuators."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from gridschool.actuators.buffers import ActionBuffers, ActionSegment
from gridschool.actuators.mask import DiscreteActionMask
from gridschool.actuators.protocols import Actuator
from gridschool.actuators.spec import ActionSpec


class _ActuatorSlice(NamedTuple):
    """The offsets of one actuator's actions in the combined buffers."""

    actuator: Actuator
    continuous_offset: int
    discrete_offset: int

    def select_actions(self, buffers: ActionBuffers) -> ActionBuffers:
        spec = self.actuator.action_spec
        return ActionBuffers(
            ActionSegment(buffers.continuous_actions.values, self.continuous_offset, spec.num_continuous_actions),
            ActionSegment(buffers.discrete_actions.values, self.discrete_offset, spec.num_discrete_actions),
        )


class ActuatorManager:
    """Holds actuators. On first use they are sorted by name, and can no longer be added or removed."""

    def __init__(self, actuators: Iterable[Actuator] = (), n_agents: int = 1) -> None:
        """Store `actuators`, each of which handles the actions of all `n_agents` as a batch."""
        self._actuators = list(actuators)
        self._n_agents = n_agents
        self._is_frozen = False

    def __iter__(self) -> Iterator[Actuator]:
        return iter(self._actuators)

    def __len__(self) -> int:
        return len(self._actuators)

    def add(self, actuator: Actuator) -> None:
        """Add `actuator`. This raises `RuntimeError` once the manager is in use."""
        self._check_not_frozen()
        self._actuators.append(actuator)

    def remove(self, actuator: Actuator) -> None:
        """Remove `actuator`. This raises `RuntimeError` once the manager is in use."""
        self._check_not_frozen()
        self._actuators.remove(actuator)

    @cached_property
    def action_spec(self) -> ActionSpec:
        return ActionSpec.combine(*(actuator.action_spec for actuator, _, _ in self._slices))

    @cached_property
    def stored_actions(self) -> ActionBuffers:
        return ActionBuffers.zeros(self.action_spec, self._n_agents)

    @cached_property
    def discrete_action_mask(self) -> DiscreteActionMask:
        return DiscreteActionMask.create_unmasked(self.action_spec.branch_sizes, self._n_agents)

    def get_continuous_columns(self, actuator: Actuator) -> range:
        """Return the columns of the continuous actions of `actuator` in the combined buffers."""
        (start,) = (offset for candidate, offset, _ in self._slices if candidate is actuator)
        return range(start, start + actuator.action_spec.num_continuous_actions)

    def update_actions(self, actions: ActionBuffers) -> None:
        """Store `actions` for `execute_actions`. An empty segment sets the actions of its type to zero."""
        stored = self.stored_actions
        _copy_segment(stored.continuous_actions, actions.continuous_actions, "continuous")
        _copy_segment(stored.discrete_actions, actions.discrete_actions, "discrete")

    def execute_actions(self) -> None:
        """Pass each actuator its slice of the stored actions."""
        for actuator, actions in self._actuator_buffers:
            actuator.on_action_received(actions)

    def apply_heuristic(self, actions_out: ActionBuffers) -> None:
        """Let each actuator's heuristic write into its slice of `actions_out`."""
        for actuator_slice in self._slices:
            actuator_slice.actuator.heuristic(actuator_slice.select_actions(actions_out))

    def write_action_mask(self) -> DiscreteActionMask:
        """Clear the combined mask, let each actuator write its branches, and return the mask."""
        self.discrete_action_mask.clear()
        for actuator, mask in self._actuator_masks:
            actuator.write_discrete_action_mask(mask)
        return self.discrete_action_mask

    def reset_data(self) -> None:
        """Clear the stored actions, the mask and the data of each actuator."""
        self.stored_actions.clear()
        self.discrete_action_mask.clear()
        for actuator in self._actuators:
            actuator.reset_data()

    def _check_not_frozen(self) -> None:
        if self._is_frozen:
            raise RuntimeError("Actuators cannot be added or removed once the manager is in use")

    @cached_property
    def _slices(self) -> list[_ActuatorSlice]:
        duplicates = [name for name, count in Counter(actuator.name for actuator in self).items() if count > 1]
        if duplicates:
            raise ValueError(f"Actuator names must be unique, got duplicates: {', '.join(duplicates)}")
        self._is_frozen = True
        self._actuators.sort(key=lambda actuator: actuator.name.casefold())
        slices = []
        continuous_offset = 0
        discrete_offset = 0
        for actuator in self._actuators:
            if actuator.action_spec.num_actions:
                slices.append(_ActuatorSlice(actuator, continuous_offset, discrete_offset))
            continuous_offset += actuator.action_spec.num_continuous_actions
            discrete_offset += actuator.action_spec.num_discrete_actions
        return slices

    @cached_property
    def _actuator_buffers(self) -> list[tuple[Actuator, ActionBuffers]]:
        return [
            (actuator_slice.actuator, actuator_slice.select_actions(self.stored_actions))
            for actuator_slice in self._slices
        ]

    @cached_property
    def _actuator_masks(self) -> list[tuple[Actuator, DiscreteActionMask]]:
        masks = []
        for actuator, _, first_branch in self._slices:
            n_branches = actuator.action_spec.num_discrete_actions
            if n_branches:
                masks.append((actuator, self.discrete_action_mask.select_branches(first_branch, n_branches)))
        return masks


def _copy_segment(target: ActionSegment, source: ActionSegment, action_type: str) -> None:
    if source.length == 0:
        target.clear()
    elif source.length == target.length:
        target.values[...] = source.values
    else:
        raise ValueError(f"Expected {target.length} {action_type} actions, got {source.length}")
