"""`AgentEnv`: a single agent as a gymnasium environment."""

from typing import Any

import gymnasium as gym
import numpy as np

from gridschool.agents.agent import Agent
from gridschool.agents.behavior import BehaviorParameters
from gridschool.agents.policies import RemotePolicy
from gridschool.integrations.gymnasium.rendering import METADATA, get_render_mode, render_frame
from gridschool.worlds import EnvBackend


class AgentEnv(gym.Env):
    """A gymnasium environment. With `world=minigrid`, `reset(seed=n)` starts MiniGrid's episode for the seed `n`."""

    def __init__(self, world: EnvBackend, behavior: BehaviorParameters) -> None:
        """Wrap `world`, which must have one row, in the sensors and actuators of `behavior`."""
        self.agent = Agent(world, behavior, trainer_connected=True, restart=False)
        self.render_mode = get_render_mode(world)
        self.metadata = dict(METADATA)
        if self.render_mode is None:
            self.metadata["render_modes"] = []
        self.layout = self.agent.body.layout
        self.observation_space = self.layout.to_space()
        self.action_space = self.agent.body.action_spec.to_space()
        self._is_hybrid = isinstance(self.action_space, gym.spaces.Tuple)
        self._is_seeded = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        """Start an episode. `seed` determines this episode and the following ones, and `options` is ignored."""
        super().reset(seed=seed)
        if seed is not None:
            self.agent.seed(seed)
        elif not self._is_seeded:
            self.agent.seed(int(self.np_random.integers(2**32)))
        self._is_seeded = True
        return self.agent.reset()[0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Execute `action` for one decision period. It is ignored while a model or a heuristic controls the agent.

        The returned `info` has the keys of the level's `info`. At the end of an episode it also has `is_success`,
        unless success is undefined for the level.
        """
        if isinstance(self.agent.policy, RemotePolicy):
            # With only one type of action, the other buffer is empty and ignores its argument.
            continuous, discrete = action if self._is_hybrid else (action, action)
            self.agent.policy.set_action_buffers(continuous, discrete)
        result = self.agent.step().outcome
        done = result.ended.item()
        truncated = result.timed_out.item()
        terminated = done and not truncated
        info = result.infos.get(0, {})
        if done:
            info |= result.get_success_info(0)
        return self.agent.observations[0], result.rewards.item(), terminated, truncated, info

    def action_masks(self) -> np.ndarray:
        """Return a boolean array that is true for the valid actions, as sb3-contrib expects."""
        return self.agent.observations[0, self.layout.columns["mask"]].astype(bool)

    def render(self) -> Any:
        """Return MiniGrid's RGB frame of the grid, with the shape (height, width, 3)."""
        return render_frame(self.agent.world, 0)

    def close(self) -> None:
        self.agent.world.close()
