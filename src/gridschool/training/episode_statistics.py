"""The mean return, length and success rate of training episodes, by the level's unshaped reward."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gridschool.integrations.sb3.vec_env import AgentVecEnv

_SUM_NAMES = ("episodes", "return", "steps", "success_signals", "successes")


class EpisodeStatistics:
    """Accumulates the episodes of `env` that have ended."""

    def __init__(self, env: AgentVecEnv) -> None:
        self._env = env
        self._sums = dict.fromkeys(_SUM_NAMES, 0.0)

    def add(self, dones: np.ndarray, infos: Sequence[Mapping[str, Any]]) -> None:
        """Add the episodes that ended in the step with these `dones` and `infos`."""
        for row in np.flatnonzero(dones).tolist():
            info = infos[row]
            # A shaped reward can set `done` while the level's episode continues.
            if "episode" in info:
                self._sums["episodes"] += 1
                self._sums["return"] += info["episode"]["r"]
                self._sums["steps"] += info["episode"]["l"]
                self._sums["success_signals"] += "is_success" in info
                self._sums["successes"] += info.get("is_success", 0)

    def pop_means(self) -> dict[str, float]:
        """Return the means since the last call under stable-baselines3's names, and reset them."""
        sums = self._sums
        self._sums = dict.fromkeys(_SUM_NAMES, 0.0)
        count = sums["episodes"]
        if not count:
            return {}
        means = {"rollout/ep_rew_mean": sums["return"] / count, "rollout/ep_len_mean": sums["steps"] / count}
        if sums["success_signals"] == count:
            means["rollout/success_rate"] = sums["successes"] / count
        return means

    def state_dict(self) -> dict[str, Any]:
        return {"sums": self._sums, "returns": self._env.returns, "lengths": self._env.lengths}

    def load_state_dict(self, state: Mapping[str, Any], episodes_restored: bool) -> None:
        """Restore `state`. The totals of the episodes in progress apply only if `episodes_restored`."""
        self._sums = {name: float(state["sums"][name]) for name in _SUM_NAMES}
        if episodes_restored:
            self._env.returns[:] = state["returns"]
            self._env.lengths[:] = state["lengths"]
