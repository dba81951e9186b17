"""Action receivers, which translate action buffers into MiniGrid's actions."""

from abc import ABC, abstractmethod

import numpy as np

from gridschool.actuators import ActionBuffers, ActionSpec, DiscreteActionMask
from gridschool.agents.controls import Controls
from gridschool.inference.agent_spec import BrainParameters
from gridschool.utils.errors import InputError
from gridschool.utils.jit import jit
from gridschool.worlds.base import FORWARD, LEFT, N_ACTIONS

# The movement actions are LEFT, RIGHT and FORWARD.
N_MOVES = FORWARD + 1


class Receiver(ABC):
    """The base class of an actuator's logic. Actuators are ordered by `name`, which defaults to the class name."""

    action_spec: ActionSpec

    def __init__(self, controls: Controls) -> None:
        """Store `controls`, the action state to read and write. A subclass takes its options as keyword arguments."""
        self.controls = controls

    @property
    def name(self) -> str:
        return type(self).__name__

    @abstractmethod
    def on_action_received(self, actions: ActionBuffers) -> None:
        """Apply `actions`, which has the shape of `action_spec` and one row for each agent."""

    def reset(self, rows: np.ndarray) -> None:  # noqa: B027
        """Handle the start of an episode for the agents whose indices are in `rows`."""

    def write_discrete_action_mask(self, mask: DiscreteActionMask) -> None:  # noqa: B027
        """Disable actions of this actuator's branches in `mask`. By default all are enabled."""

    def heuristic(self, actions_out: ActionBuffers) -> None:  # noqa: B027
        """Write the heuristic's actions to `actions_out`. By default they remain zero."""


class _MovementReceiver(Receiver):
    """Selects among MiniGrid's first `action_count` actions: the three movement actions, or all seven."""

    def __init__(self, controls: Controls, action_count: int) -> None:
        super().__init__(controls)
        self.action_count = action_count
        self.forbidden = controls.forbidden[:, :action_count]

    @property
    def name(self) -> str:
        return "MiniGrid" if self.action_count == N_ACTIONS else "Movement"

    def _get_suggested_actions(self) -> np.ndarray:
        suggested = self.controls.suggested
        return np.where(suggested < self.action_count, suggested, 0)


class IndexReceiver(_MovementReceiver):
    """One discrete branch, whose value is the index of the action."""

    def __init__(self, controls: Controls, action_count: int) -> None:
        super().__init__(controls, action_count)
        self.action_spec = ActionSpec.make_discrete(action_count)

    def on_action_received(self, actions: ActionBuffers) -> None:
        _copy_discrete_actions(actions, self.action_count, self.controls.actions)

    def write_discrete_action_mask(self, mask: DiscreteActionMask) -> None:
        mask.write_rows(0, self.forbidden)

    def heuristic(self, actions_out: ActionBuffers) -> None:
        actions_out.discrete_actions[0] = self._get_suggested_actions()


class ScoreReceiver(_MovementReceiver):
    """One continuous score for each action. The unmasked action with the highest score is executed."""

    def __init__(self, controls: Controls, action_count: int) -> None:
        super().__init__(controls, action_count)
        self.action_spec = ActionSpec.make_continuous(action_count)

    def on_action_received(self, actions: ActionBuffers) -> None:
        _write_masked_argmax(actions.continuous_actions.values, self.controls.forbidden, self.controls.actions)

    def heuristic(self, actions_out: ActionBuffers) -> None:
        np.put_along_axis(actions_out.continuous_actions.values, self._get_suggested_actions()[:, None], 1.0, axis=1)


class Interaction(Receiver):
    """One discrete branch: none, pick up, drop, toggle or done. A nonzero value overrides the movement action."""

    action_spec = ActionSpec.make_discrete(1 + N_ACTIONS - N_MOVES)

    def on_action_received(self, actions: ActionBuffers) -> None:
        indices = np.empty_like(self.controls.actions)
        _copy_discrete_actions(actions, self.action_spec.branch_sizes[0], indices)
        self.controls.overrule(indices > 0, indices + FORWARD)

    def write_discrete_action_mask(self, mask: DiscreteActionMask) -> None:
        is_masked = self.controls.forbidden[:, FORWARD:].copy()
        is_masked[:, 0] = False
        mask.write_rows(0, is_masked)

    def heuristic(self, actions_out: ActionBuffers) -> None:
        actions_out.discrete_actions[0] = np.maximum(self.controls.suggested - FORWARD, 0)


def build_receivers(brain: BrainParameters, controls: Controls) -> list[Receiver]:
    """Build the receivers that `brain` specifies, all sharing `controls`. The movement receiver is the first."""
    child_receivers = [spec.build(Receiver, controls) for spec in brain.attached_actuators]
    for receiver in child_receivers:
        if not isinstance(getattr(receiver, "action_spec", None), ActionSpec):
            raise InputError(f"The actuator {receiver.name} needs an action_spec, such as ActionSpec.make_discrete(2).")
    if brain.actuators == "single":
        receiver_class = IndexReceiver if brain.actions == "discrete" else ScoreReceiver
        return [receiver_class(controls, N_ACTIONS), *child_receivers]
    receiver_class = IndexReceiver if brain.actuators == "split" else ScoreReceiver
    return [receiver_class(controls, N_MOVES), Interaction(controls), *child_receivers]


def _copy_discrete_actions(actions: ActionBuffers, action_count: int, out: np.ndarray) -> None:
    if not _try_copy_indices(actions.discrete_actions.values, action_count, out):
        raise ValueError(f"An action must be from 0 to {action_count - 1}, got {actions.discrete_actions}")


# The explicit signatures compile these two functions at import, before the training timer starts.
@jit("(i4[:, :], i8, i4[::1])")
def _try_copy_indices(indices: np.ndarray, action_count: int, out: np.ndarray) -> bool:
    """Copy the first column of `indices` to `out`. Return `False` at the first index that is out of range."""
    for row in range(len(out)):
        if not 0 <= indices[row, 0] < action_count:
            return False
        out[row] = indices[row, 0]
    return True


@jit("(f4[:, :], b1[:, ::1], i4[::1])")
def _write_masked_argmax(scores: np.ndarray, is_masked: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        best_action = LEFT  # It is never masked.
        for action in range(1, scores.shape[1]):
            if not is_masked[row, action] and scores[row, action] > scores[row, best_action]:
                best_action = action
        out[row] = best_action
