"""Custom actuator: a 180-degree turn, executed as a left turn on two consecutive steps."""

import numpy as np

from gridschool.actuators import ActionBuffers, ActionSpec, DiscreteActionMask
from gridschool.agents.controls import Controls
from gridschool.agents.receivers import Receiver
from gridschool.worlds.base import LEFT


class AboutTurn(Receiver):
    action_spec = ActionSpec.make_discrete(2)

    def __init__(self, controls: Controls) -> None:
        super().__init__(controls)
        self.half_turned = np.zeros(len(controls.actions), bool)

    def reset(self, rows: np.ndarray) -> None:
        self.half_turned[rows] = False

    def on_action_received(self, actions: ActionBuffers) -> None:
        starts_turn = (actions.discrete_actions[0] == 1) & ~self.half_turned
        self.controls.overrule(starts_turn | self.half_turned, LEFT)
        self.half_turned[:] = starts_turn

    def write_discrete_action_mask(self, mask: DiscreteActionMask) -> None:
        # Mask action 1 while a turn is in progress.
        mask.write_rows(0, self.half_turned[:, None] & [False, True])
