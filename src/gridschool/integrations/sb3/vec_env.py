"""An `Agent` as a stable-baselines3 `VecEnv`, through which a learner's actions reach the remote policy."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from gridschool.agents.agent import Agent
from gridschool.agents.behavior import BehaviorParameters
from gridschool.agents.policies import RemotePolicy
from gridschool.integrations.gymnasium.rendering import METADATA, get_render_mode, render_frame
from gridschool.networks.action_decoder import get_decoder
from gridschool.utils.profiler import Profiler
from gridschool.worlds import EnvBackend
from gridschool.worlds.registration import iter_wrappers
from gridschool.worlds.seeds import MAX_RUN_SEED, get_first_training_seed

# `get_attr` reads these from the `VecEnv` itself, since a level has none of them or another meaning for them.
_VEC_ENV_ATTRIBUTES = ("action_masks", "render_mode", "observation_space", "action_space", "agent", "layout")


class AgentVecEnv(VecEnv):
    """One environment for each row of `backend`, with the sensors and actuators of `behavior`.

    `get_attr`, `set_attr` and `env_method` reach the levels. Each row has one instance of every level of the backend:
    changes and calls go to all of them, and values come from the one that is being played.

    Attributes:
        agent: The agent whose remote policy receives the actions.
        layout: The fields of an observation.
        returns: The level's reward in each row's current episode so far.
        lengths: The MiniGrid steps of each row's current episode so far.
    """

    def __init__(self, backend: EnvBackend, behavior: BehaviorParameters, profiler: Profiler | None = None) -> None:
        self.agent = Agent(backend, behavior, trainer_connected=True, profiler=profiler)
        self.layout = self.agent.body.layout
        self.render_mode = get_render_mode(backend)
        self.returns = np.zeros(backend.n_agents)
        self.lengths = np.zeros(backend.n_agents, np.int64)
        self._first_episode_seed: int | None = None
        super().__init__(backend.n_agents, self.layout.to_space(), self.layout.coding.to_space())
        self.metadata = METADATA | self.metadata
        self.seed()

    def seed(self, seed: int | None = None) -> list[int | None]:
        """Fix the episodes from the next reset on. Two values of `seed` share no episode, and `None` draws one."""
        if seed is None:
            seed = int(np.random.default_rng().integers(MAX_RUN_SEED))
        self.set_first_episode_seed(get_first_training_seed(seed))
        return [seed] * self.num_envs

    def set_first_episode_seed(self, episode_seed: int) -> None:
        """Let the episodes from the next reset on take consecutive seeds, starting at `episode_seed`."""
        self._first_episode_seed = episode_seed

    def reset(self) -> np.ndarray:
        if self._first_episode_seed is not None:
            self.agent.seed(self._first_episode_seed)
            self._first_episode_seed = None
        self.returns.fill(0)
        self.lengths.fill(0)
        return self.agent.reset()

    def step_async(self, actions: np.ndarray) -> None:
        # While a model or a heuristic acts, the learner's actions are ignored.
        if isinstance(self.agent.policy, RemotePolicy):
            self.agent.policy.set_actions(actions)

    def step_wait(self) -> VecEnvStepReturn:
        result, done_rows, terminal_observations, backend_steps = self.agent.step()
        self.returns += result.rewards
        self.lengths += backend_steps
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for row, level_info in result.infos.items():
            # Only the episode's end says whether it succeeded, and the totals below are those of the entire episode.
            infos[row] = {key: value for key, value in level_info.items() if key not in ("episode", "is_success")}
        if terminal_observations is not None:
            for row, observation in zip(done_rows.tolist(), terminal_observations, strict=True):
                infos[row] |= result.get_success_info(row)
                infos[row]["terminal_observation"] = observation
                infos[row]["TimeLimit.truncated"] = result.timed_out.item(row)
                infos[row]["episode"] = {"r": self.returns.item(row), "l": self.lengths.item(row)}
            self.returns[done_rows] = 0
            self.lengths[done_rows] = 0
        return self.agent.observations, result.rewards, result.ended, infos

    def action_masks(self) -> np.ndarray:
        """Return true for each valid action of each environment, as sb3-contrib expects."""
        mask = torch.from_numpy(self.agent.observations[:, self.layout.columns["mask"]])
        return get_decoder(self.layout.coding).decode_mask(mask).numpy()

    def get_images(self) -> list[np.ndarray | None]:
        return [render_frame(self.agent.world, row) for row in range(self.num_envs)]

    def close(self) -> None:
        self.agent.world.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        rows = self._get_indices(indices)
        if attr_name in _VEC_ENV_ATTRIBUTES:
            return [getattr(self, attr_name) for _ in rows]
        return [self._get_level_envs(row, attr_name)[0].get_wrapper_attr(attr_name) for row in rows]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        for row in self._get_indices(indices):
            for env in self._get_level_envs(row, attr_name):
                owner = env if env.has_wrapper_attr(attr_name) else env.unwrapped
                owner.set_wrapper_attr(attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        rows = self._get_indices(indices)
        if method_name == "action_masks":
            masks = self.action_masks()
            return [masks[row] for row in rows]
        results = []
        for row in rows:
            envs = self._get_level_envs(row, method_name)
            # In a curriculum, only some levels may have the method. If none has it, the first raises the error.
            owners = [env for env in envs if env.has_wrapper_attr(method_name)] or envs
            row_results = [env.get_wrapper_attr(method_name)(*args, **kwargs) for env in owners]
            results.append(row_results[0])
        return results

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        rows = self._get_indices(indices)
        if wrapper_class is Monitor:
            # `step_wait` reports each episode's totals as a `Monitor` does.
            return [True for _ in rows]
        current_envs = [self.agent.world.get_envs(row)[:1] for row in rows]
        return [
            any(isinstance(layer, wrapper_class) for env in envs for layer in iter_wrappers(env))
            for envs in current_envs
        ]

    def _get_level_envs(self, row: int, name: str) -> Sequence[gym.Env]:
        envs = self.agent.world.get_envs(row)
        if not envs:
            raise AttributeError(
                f"'{name}' cannot be reached, since this run has no Python environments. Use world=minigrid."
            )
        return envs
