"""The shape of an agent's actions."""

from dataclasses import dataclass

import numpy as np
from gymnasium import spaces


@dataclass(frozen=True)
class ActionSpec:
    """A count of continuous actions and the sizes of the discrete branches; both may be present."""

    num_continuous_actions: int = 0
    branch_sizes: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "branch_sizes", tuple(int(size) for size in self.branch_sizes))
        if self.num_continuous_actions < 0 or any(size < 1 for size in self.branch_sizes):
            raise ValueError(f"num_continuous_actions must be at least 0 and branch_sizes at least 1, got {self}")

    @classmethod
    def make_continuous(cls, count: int) -> ActionSpec:
        """Create a spec of `count` continuous actions."""
        return cls(num_continuous_actions=count)

    @classmethod
    def make_discrete(cls, *branch_sizes: int) -> ActionSpec:
        """Create a spec with one discrete branch for each of `branch_sizes`."""
        return cls(branch_sizes=branch_sizes)

    @classmethod
    def combine(cls, *specs: ActionSpec) -> ActionSpec:
        """Concatenate the actions of all `specs`, in order."""
        return cls(
            sum(spec.num_continuous_actions for spec in specs),
            tuple(size for spec in specs for size in spec.branch_sizes),
        )

    @property
    def num_discrete_actions(self) -> int:
        return len(self.branch_sizes)

    @property
    def num_actions(self) -> int:
        return self.num_continuous_actions + self.num_discrete_actions

    @property
    def sum_of_discrete_branch_sizes(self) -> int:
        return sum(self.branch_sizes)

    def to_space(self) -> spaces.Space:
        """Convert to a Box in [-1, 1], a Discrete or a MultiDiscrete, or to a Tuple if the spec is hybrid."""
        continuous = spaces.Box(-1.0, 1.0, (self.num_continuous_actions,), np.float32)
        if not self.branch_sizes:
            return continuous
        sizes = self.branch_sizes
        discrete: spaces.Space = spaces.Discrete(sizes[0]) if len(sizes) == 1 else spaces.MultiDiscrete(list(sizes))
        return spaces.Tuple((continuous, discrete)) if self.num_continuous_actions else discrete

    @classmethod
    def from_space(cls, space: spaces.Space) -> ActionSpec:
        """Convert a gymnasium `space`: a Box, a Discrete, a MultiDiscrete, or a Tuple of them."""
        if isinstance(space, spaces.Box):
            return cls.make_continuous(int(np.prod(space.shape)))
        if isinstance(space, spaces.Discrete):
            return cls.make_discrete(int(space.n))
        if isinstance(space, spaces.MultiDiscrete):
            return cls.make_discrete(*space.nvec.ravel())
        if isinstance(space, spaces.Tuple):
            return cls.combine(*map(cls.from_space, space.spaces))
        raise TypeError(f"{space} has no action spec: use Box, Discrete, MultiDiscrete or a Tuple of them")
