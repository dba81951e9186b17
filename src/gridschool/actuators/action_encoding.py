"""Maps the output of a purely discrete or purely continuous network to any `ActionSpec`."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import prod
from typing import Literal

import numpy as np
from gymnasium import spaces

from gridschool.actuators.spec import ActionSpec

ActionKind = Literal["discrete", "continuous"]


@dataclass(frozen=True)
class ActionCoding:
    """The encoding of an `ActionSpec` in a network's output.

    A discrete network selects one combination of the branches' actions. A continuous network outputs the continuous
    actions, and then a score for each action of each branch. An action mask has those columns, with 1 for allowed.

    Attributes:
        spec: The combined actions of all actuators.
        kind: The type of the network's output.
        scores: The continuous actions that an actuator itself interprets as scores.
    """

    spec: ActionSpec
    kind: ActionKind
    scores: range = range(0)

    @property
    def mask_size(self) -> int:
        return self.spec.num_continuous_actions + self.spec.sum_of_discrete_branch_sizes

    @property
    def is_direct(self) -> bool:
        """Whether the network's output is the actuators' input without conversion."""
        return self.spec.num_discrete_actions == (self.kind == "discrete")

    @property
    def branches(self) -> list[range]:
        """The columns of each discrete branch."""
        edges = accumulate(self.spec.branch_sizes, initial=self.spec.num_continuous_actions)
        return [range(start, stop) for start, stop in pairwise(edges)]

    @property
    def choices(self) -> list[range]:
        """The column ranges of a continuous network's output that are decoded by a masked argmax."""
        return [columns for columns in (self.scores, *self.branches) if columns]

    def to_space(self) -> spaces.Space:
        """Return the network's action space."""
        if self.kind == "discrete":
            return spaces.Discrete(prod(self.spec.branch_sizes))
        return spaces.Box(-1.0, 1.0, (self.mask_size,), np.float32)
