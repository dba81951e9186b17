"""Intrinsic rewards and reward shaping, which only the learner receives."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvStepReturn, VecEnvWrapper

from gridschool.agents.agent import Agent
from gridschool.utils.errors import RunError
from gridschool.utils.object_state import restore_attributes, serialize_attributes
from gridschool.worlds import Percepts

# The time constant, in episodes, of the moving average of each level's success rate.
_SUCCESS_WINDOW = 200


class Bonus:
    """Subclass this to add an intrinsic reward with `reward`, to shape the level's reward with `shape`, or both.

    Args:
        n_agents: The number of parallel environments. A subclass's options follow as keyword arguments.

    Attributes:
        is_episodic: Whether all its state follows from the episodes in progress, which a resume replays. A checkpoint
            stores the attributes of any other bonus.
    """

    is_episodic: ClassVar[bool] = False

    def __init__(self, n_agents: int) -> None:
        self.n_agents = n_agents

    def reset(self, rows: np.ndarray, percepts: Percepts) -> None:
        """Start an episode in the environments whose indices are in `rows`, with their first `percepts`."""

    def reward(self, rows: np.ndarray, percepts: Percepts, actions: np.ndarray) -> np.ndarray:
        """Return the intrinsic reward of one step, with a value for each of `rows`.

        Args:
            rows: The indices of the environments that have stepped.
            percepts: The raw observations of all environments. At an episode's end, that is its last observation.
            actions: The last action in each environment, as MiniGrid numbers them.
        """
        return np.zeros(len(rows))

    def shape(self, rewards: np.ndarray, ended: np.ndarray) -> np.ndarray:
        """Return the rewards that replace `rewards`, before the intrinsic reward is added. They are not annealed.

        Args:
            rewards: The value of `train.reward` for the last decision in each environment.
            ended: True for each environment whose episode has just ended.
        """
        return rewards

    def metrics(self) -> dict[str, float]:
        """Return the values to log with each validation, under `bonus/`."""
        return {}

    def scale(self, success_rates: np.ndarray) -> np.ndarray:
        """Return the factor on each environment's intrinsic reward, given the recent `success_rates` on its level."""
        return 1 - success_rates


class BonusReward(VecEnvWrapper):
    """Applies `bonus` to the rewards of `venv`, which steps `agent`."""

    def __init__(self, venv: VecEnv, agent: Agent, bonus: Bonus) -> None:
        super().__init__(venv)
        self.bonus = bonus
        self._agent = agent
        self._intrinsic_rewards = np.zeros(self.num_envs, np.float32)
        self._success_rates = np.zeros(len(agent.world.levels))
        agent.body.observers.append(_RewardAccumulator(bonus, self._intrinsic_rewards))

    def reset(self) -> np.ndarray:
        return self.venv.reset()  # type: ignore[return-value]

    def step_wait(self) -> VecEnvStepReturn:
        bonus = self.bonus
        level_indices = self._agent.level_indices.copy()
        self._intrinsic_rewards.fill(0)
        observations, rewards, dones, infos = self.venv.step_wait()
        rewards = _validate_output(bonus, "shape", bonus.shape(rewards.copy(), dones), len(dones))
        scales = _validate_output(bonus, "scale", bonus.scale(self._success_rates[level_indices]), len(dones))
        rewards = rewards.astype(np.float32) + self._intrinsic_rewards * scales.astype(np.float32)

        for row in np.flatnonzero(dones).tolist():
            success = infos[row].get("is_success")
            if success is not None:
                level = level_indices[row]
                self._success_rates[level] += (success - self._success_rates[level]) / _SUCCESS_WINDOW
        return observations, rewards, dones, infos

    def state_dict(self) -> dict[str, Any]:
        attributes = {} if self.bonus.is_episodic else serialize_attributes(self.bonus)
        return {"success_rates": self._success_rates, "attributes": attributes}

    def load_state_dict(self, state: Mapping[str, Any], episodes_restored: bool) -> None:
        """Restore `state`. The agent has replayed its episodes if `episodes_restored`, or else started new ones."""
        self._success_rates[:] = state["success_rates"]
        if not self.bonus.is_episodic:
            restore_attributes(self.bonus, state["attributes"])
        if not episodes_restored:
            self.bonus.reset(self._agent.active_rows, self._agent.world.percepts)


class _RewardAccumulator:
    """Sums the intrinsic reward into `totals` over the steps of one decision period."""

    def __init__(self, bonus: Bonus, totals: np.ndarray) -> None:
        self._bonus = bonus
        self._totals = totals

    def reset(self, rows: np.ndarray, percepts: Percepts) -> None:
        self._bonus.reset(rows, percepts)

    def update(self, rows: np.ndarray, percepts: Percepts, actions: np.ndarray) -> None:
        rewards = self._bonus.reward(rows, percepts, actions)
        self._totals[rows] += _validate_output(self._bonus, "reward", rewards, len(rows))


def _validate_output(bonus: Bonus, method_name: str, output: Any, expected_count: int) -> np.ndarray:
    """Without this check, an error in the user's code would show only as a loss that is not finite."""
    values = np.asarray(output)
    if values.dtype.kind not in "biuf" or values.shape not in ((), (expected_count,)) or not np.isfinite(values).all():
        description = f"an array of the shape {values.shape}" if values.ndim else repr(output)
        raise RunError(
            f"{type(bonus).__name__}.{method_name} must return {expected_count} finite numbers, and gave {description}."
        )
    return values
