"""Wraps a level that MiniGrid does not define: seeds it, applies the time limit, and infers each episode's success."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from math import inf
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.seeding import np_random
from minigrid.envs.babyai.core.roomgrid_level import RoomGridLevel
from minigrid.minigrid_env import MiniGridEnv

from gridschool.utils.errors import InputError
from gridschool.worlds.base import FORWARD

IS_SUCCESS_HINT = 'To declare it, have the level return info["is_success"] from the last step of every episode.'
# An episode longer than this multiple of its level's `max_steps` is assumed never to end.
_MAX_EPISODE_LENGTH_FACTOR = 100
_VERIFIER_STATUSES = ("success", "failure", "continue")


def is_defined_in_minigrid(definition: Any) -> bool:
    """Return whether the class or function `definition` comes from the `minigrid` package."""
    return getattr(definition, "__module__", "").startswith("minigrid.")


@contextmanager
def preserve_global_rng() -> Iterator[None]:
    """Restore the global generators of `random` and NumPy on exit, since the learner and the caller use them."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def seed_global_generators(seed: int, step: int = 0) -> None:
    """Seed the global generators of `random` and NumPy from an episode's `seed` and the index of its `step`."""
    random.seed(seed << 32 | step)
    np.random.seed(random.getrandbits(32))


class CustomLevelWrapper(gym.Wrapper):
    """Sets `info["is_success"]` on an episode's last step: true, false, or `None` if success is undefined.

    The global generators are seeded before each reset and step, so the seed and the actions determine the episode.

    Args:
        env: The level with its registered wrappers.
        time_limit: The step count at which episodes are truncated, or `None` to leave that to the level.
    """

    def __init__(self, env: gym.Env, time_limit: int | None) -> None:
        super().__init__(env)
        self._base_env: MiniGridEnv = env.unwrapped
        self._time_limit = time_limit
        # MiniGrid's rules reward only success, so a positive reward from the unwrapped level means success.
        self._has_builtin_reward = all(
            is_defined_in_minigrid(getattr(type(self._base_env), name)) for name in ("step", "_reward")
        )
        if self._has_builtin_reward:
            self._base_step = self._base_env.step
            self._base_env.step = self._intercept_base_step  # type: ignore[method-assign]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._episode_seed = seed or 0
        self._episode_length = 0
        self._has_succeeded = False
        self._has_base_terminated = False
        seed_global_generators(self._episode_seed)
        # The level's `reset` may ignore its seed, and a wrapper may sample the action space.
        self._base_env.np_random = np_random(self._episode_seed)[0]
        self._base_env.action_space.seed(self._episode_seed)
        result = self.env.reset(seed=seed)
        if self._time_limit is not None:
            self._base_env.max_steps = self._time_limit

        objects = [cell for cell in self._base_env.grid.grid if cell is not None]
        self._goal_colors = {cell.color for cell in objects if cell.type == "goal"}
        self._has_lava = any(cell.type == "lava" for cell in objects)
        self.has_filled_box = any(cell.contains is not None for cell in objects)
        self._has_visited_goal = False
        self._min_reward = inf
        self._has_positive_reward = False
        self._verifier: Any = None
        self._verifier_status: str | None = None
        self._has_completed_previous_mission = False
        self._track_verifier()
        return result

    def step(self, action: int) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self._episode_length += 1
        seed_global_generators(self._episode_seed, self._episode_length)
        # A level may remove the goal when the agent reaches it, so the front cell is read before the step.
        front_position = tuple(self._base_env.front_pos)
        front_type = self._get_object_type(front_position)
        result = self.env.step(action)
        if len(result) != 5:
            raise ValueError(
                f"its step returns {len(result)} values, not observation, reward, terminated, truncated and info"
            )
        observation, reward, terminated, truncated, info = result

        position = tuple(self._base_env.agent_pos)
        cell_type = front_type if position == front_position and front_type else self._get_object_type(position)
        # A level may also move the agent off the goal within the same step.
        if front_type == "goal" and action == FORWARD and self._is_event_reward(float(reward)):
            cell_type = front_type
        self._has_positive_reward |= float(reward) > 0

        is_at_time_limit = self._time_limit is not None and self._episode_length >= self._time_limit
        truncated = bool(truncated) or is_at_time_limit
        if terminated or truncated:
            if info.get("is_success") is None:
                is_success = self._infer_success(bool(terminated), cell_type, float(reward))
            else:
                is_success = bool(info["is_success"])
            info = info | {"is_success": is_success}
        elif self._episode_length > _MAX_EPISODE_LENGTH_FACTOR * self._base_env.max_steps:
            raise InputError(f"An episode has not ended after {self._episode_length:,} steps. Set level.max_steps.")

        self._has_visited_goal |= cell_type == "goal"
        self._min_reward = min(self._min_reward, float(reward))
        self._track_verifier()
        return observation, reward, bool(terminated), truncated, info

    def intercepts_builtin_step(self) -> bool:
        """Return whether the level's `step` attribute is this wrapper's interceptor of MiniGrid's own method."""
        return self._base_env.step == self._intercept_base_step and is_defined_in_minigrid(self._base_step)

    def _infer_success(self, terminated: bool, cell_type: str | None, reward: float) -> bool | None:
        """Return whether the episode succeeded, or `None` if that is undefined.

        Args:
            terminated: Whether the last step terminated the episode. Otherwise it was truncated.
            cell_type: The type of the object in the agent's cell.
            reward: The reward of the last step.
        """
        if self._verifier is not None and self._base_env.instrs is not self._verifier and not terminated:
            self._track_verifier()
        if self._has_completed_previous_mission and not (self._has_succeeded and terminated):
            # The level may issue missions until the time limit.
            return None
        if self._has_succeeded:
            return True
        if self._verifier_status == "failure":
            return False
        # A rewarded termination may be a success under a custom rule.
        is_rewarded_termination = terminated and self._is_event_reward(reward)
        if self._has_builtin_reward:
            return self._infer_wrapped_level_success(terminated, is_rewarded_termination)
        if self._verifier_status == "continue":
            # A custom verifier may be a placeholder, on a level whose `step` computes the rewards.
            may_be_placeholder = not is_defined_in_minigrid(type(self._verifier)) and self._has_positive_reward
            return None if is_rewarded_termination or may_be_placeholder else False
        if cell_type == "goal" and terminated:
            # If reaching the goal neither gives a reward nor ends a step penalty, or if the goals differ in color,
            # the task may have further conditions.
            ends_step_penalty = self._min_reward < 0 and reward >= self._min_reward
            is_beneficial = reward > 0 or self._episode_length == 1 or ends_step_penalty
            return True if is_beneficial and len(self._goal_colors) <= 1 else None
        if self._has_visited_goal or cell_type == "goal":
            return None
        if cell_type == "lava":
            return False
        if self._goal_colors:
            return None if is_rewarded_termination else False
        # Without a goal, the task may be to avoid lava or to collect rewards until the time limit.
        return None if terminated or self._has_lava or self._has_positive_reward else False

    def _infer_wrapped_level_success(self, terminated: bool, is_rewarded_termination: bool) -> bool | None:
        """Infer success if MiniGrid's `step` gave no reward. Only a wrapper can then have defined another task."""
        if terminated and not self._has_base_terminated:
            has_task = self._goal_colors or isinstance(self._base_env, RoomGridLevel)
            return False if has_task and not is_rewarded_termination else None
        can_succeed = self._goal_colors or type(self._base_env).step is not MiniGridEnv.step
        return None if self._has_positive_reward and not can_succeed and not terminated else False

    def _is_event_reward(self, reward: float) -> bool:
        """Return whether `reward` is positive, and is not a constant that every step of this episode receives."""
        return reward > 0 and (self._episode_length == 1 or reward > self._min_reward)

    def _track_verifier(self) -> None:
        """Intercept the calls to the current verifier, which a level may replace during an episode."""
        if self._has_builtin_reward or not isinstance(self._base_env, RoomGridLevel):
            return
        if self._base_env.instrs is not self._verifier:
            self._has_completed_previous_mission |= self._has_succeeded
            self._has_succeeded = False
            self._verifier = self._base_env.instrs
            if self._verifier is not None:
                self._verifier.verify = partial(self._intercept_verify, self._verifier)

    def _get_object_type(self, position: tuple[int, int]) -> str | None:
        grid = self._base_env.grid
        x, y = position
        if not (0 <= x < grid.width and 0 <= y < grid.height):
            return None
        return getattr(grid.get(x, y), "type", None)

    def _intercept_base_step(self, action: int) -> Any:
        result = self._base_step(action)
        self._has_succeeded = self._has_succeeded or float(result[1]) > 0
        self._has_base_terminated = result[2]
        return result

    def _intercept_verify(self, verifier: Any, action: int) -> str:
        status = type(verifier).verify(verifier, action)
        if verifier is self._verifier and status in _VERIFIER_STATUSES:
            self._verifier_status = status
            self._has_succeeded |= status == "success"
        return status
