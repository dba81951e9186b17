"""Detects missions that change during an episode."""

import numpy as np

from gridschool.worlds import Percepts

_NO_ROWS = np.zeros(0, np.int64)


class MissionChangeDetector:
    """Stores the mission that a sensor last encoded for each of `n_agents`."""

    def __init__(self, n_agents: int) -> None:
        self._missions = [""] * n_agents

    def record_missions(self, rows: np.ndarray, percepts: Percepts) -> None:
        """Record the missions of `rows` in `percepts` as encoded."""
        for row in rows.tolist():
            self._missions[row] = percepts.missions[row]

    def find_changed_rows(self, rows: np.ndarray, percepts: Percepts) -> np.ndarray:
        """Return those of `rows` whose mission in `percepts` differs from the recorded one."""
        # This runs on every step, and comparing the lists is far faster than a loop over the rows.
        if self._missions == percepts.missions:
            return _NO_ROWS
        return np.array([row for row in rows.tolist() if self._missions[row] != percepts.missions[row]], np.int64)
