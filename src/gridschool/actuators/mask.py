"""The mask of invalid discrete actions."""

from collections.abc import Iterable, Sequence
from itertools import accumulate

import numpy as np


class DiscreteActionMask:
    """A boolean array with a row for each agent and the branches concatenated. Internally, true means masked."""

    def __init__(self, branch_sizes: Sequence[int], forbidden: np.ndarray) -> None:
        """Wrap `forbidden`, a boolean array of shape (agents, sum(branch_sizes)), without copying it."""
        self.branch_sizes = tuple(branch_sizes)
        self._is_masked = forbidden
        self._starts = list(accumulate(self.branch_sizes, initial=0))
        self._branches = [
            forbidden[:, start : start + size] for start, size in zip(self._starts, branch_sizes, strict=False)
        ]
        # A matrix product with this reduces over each branch, much faster than `any` over a short axis.
        self._branch_membership = np.repeat(np.eye(len(branch_sizes), dtype=bool), self.branch_sizes, axis=0)

    @classmethod
    def create_unmasked(cls, branch_sizes: Sequence[int], n_agents: int = 1) -> DiscreteActionMask:
        """Create a mask for `n_agents` and branches of `branch_sizes`, with all actions allowed."""
        return cls(branch_sizes, np.zeros((n_agents, sum(branch_sizes)), bool))

    def select_branches(self, first_branch: int, n_branches: int) -> DiscreteActionMask:
        """Return a view of `n_branches` branches, in which `first_branch` has the index 0."""
        stop_branch = first_branch + n_branches
        columns = slice(self._starts[first_branch], self._starts[stop_branch])
        return DiscreteActionMask(self.branch_sizes[first_branch:stop_branch], self._is_masked[:, columns])

    def write_mask(self, branch: int, action_indices: Iterable[int]) -> None:
        """Mask the actions at `action_indices` in the branch at index `branch`, for every agent."""
        columns = self._get_branch(branch)
        indices = list(action_indices)
        for index in indices:
            if not 0 <= index < columns.shape[1]:
                raise IndexError(f"Action {index} is outside branch {branch}, which has {columns.shape[1]} actions")
        columns[:, indices] = True

    def write_rows(self, branch: int, forbidden: np.ndarray) -> None:
        """Mask the actions of `branch` where `forbidden`, of shape (agents, branch size), is true."""
        columns = self._get_branch(branch)
        if forbidden.shape != columns.shape:
            raise IndexError(f"Branch {branch} takes a mask of shape {columns.shape}, not {forbidden.shape}")
        columns |= forbidden

    def clear(self) -> None:
        self._is_masked.fill(False)

    def get_masked_actions(self) -> np.ndarray:
        """Return an array that is true for masked actions."""
        return ~self.get_allowed_actions()

    def get_allowed_actions(self) -> np.ndarray:
        """Return an array that is true for allowed actions, as sb3-contrib and the networks expect.

        Raises:
            ValueError: All actions of a branch are masked for an agent.
        """
        allowed = ~self._is_masked
        has_allowed_action = allowed @ self._branch_membership
        if np.count_nonzero(has_allowed_action) < has_allowed_action.size:
            agent, branch = np.argwhere(~has_allowed_action)[0]
            raise ValueError(f"Every action of branch {branch} is masked for agent {agent}")
        return allowed

    def _get_branch(self, branch: int) -> np.ndarray:
        if not 0 <= branch < len(self._branches):
            raise IndexError(f"Branch {branch} is outside the {len(self._branches)} branches")
        return self._branches[branch]
