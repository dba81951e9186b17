"""Executes a trainer's commands and encodes the agents' observations, as Unity's `Academy` does."""

import logging
import struct
from typing import Any

import numpy as np

from gridschool.agents.policies import RemotePolicy
from gridschool.inference.onnx_session import MASK_INPUT, get_input_columns
from gridschool.integrations.mlagents.messages import RESET, UnityMessage
from gridschool.integrations.mlagents.side_channels import encode_statistic, read_parameters
from gridschool.integrations.sb3.vec_env import AgentVecEnv
from gridschool.utils.errors import RunError

log = logging.getLogger(__name__)

_LEVEL_PARAMETER = "level"
# The protocol's floats are little-endian.
_FLOAT_DTYPE = "<f4"


class Academy:
    """Translates between the trainer's messages and an `AgentVecEnv`.

    Attributes:
        dones: For each row, whether the last command ended its episode.
        infos: The `VecEnv`'s infos for the last command. It is empty after a reset.
    """

    def __init__(self, env: AgentVecEnv, sends_statistics: bool) -> None:
        """Wrap `env`. If `sends_statistics`, each episode's success is reported on the statistics side channel."""
        self._env = env
        self._agent = env.agent
        self._sends_statistics = sends_statistics
        self._behavior_name = env.agent.behavior.fully_qualified_name
        self._action_spec = env.agent.body.action_spec
        # The trainer numbers its model's inputs in the order of the observations, which matches `gridschool export`.
        input_columns = get_input_columns(env.layout)
        self._mask_columns = input_columns.pop(MASK_INPUT, slice(0))
        # The last name is used only if there are continuous actions.
        sensor_names = [sensor.name for sensor in env.agent.body.sensors] + ["AllowedScores"]
        self._sensor_columns = list(zip(sensor_names, input_columns.values(), strict=False))
        self._is_initialized = False
        self._ignored_parameters: set[str] = set()

    def handle_command(self, rl_input: Any) -> Any:
        """Reset or step the agents as the trainer's `rl_input` requests, and return the `UnityMessage` to send."""
        env = self._env
        self._apply_parameters(rl_input.side_channels)
        message = UnityMessage()
        rl_output = message.unity_output.rl_output
        agent_infos = rl_output.by_behavior.add(behavior=self._behavior_name).agents.items
        if rl_input.command == RESET or not self._is_initialized:
            observations = env.reset()
            rewards = np.zeros(env.num_envs)
            self.dones = np.zeros(env.num_envs, bool)
            self.infos: list[dict[str, Any]] = []
        else:
            self._set_actions(rl_input)
            # The step resets the finished rows, which may change their levels.
            level_indices = self._agent.level_indices.copy()
            observations, rewards, self.dones, self.infos = env.step_wait()  # type: ignore[assignment]
            # An agent whose episode ended appears twice: with its terminal step, and with the next episode's first.
            for row in np.flatnonzero(self.dones).tolist():
                info = self.infos[row]
                terminal_observation = info["terminal_observation"].astype(_FLOAT_DTYPE)
                agent_info = self._add_agent_info(agent_infos, row, rewards[row], terminal_observation)
                agent_info.done = True
                agent_info.max_step_reached = info["TimeLimit.truncated"]
            if self._sends_statistics:
                rl_output.side_channels = self._encode_statistics(level_indices)

        is_masked = observations[:, self._mask_columns] == 0
        decision_rewards = np.where(self.dones, 0, rewards).tolist()
        for row, observation in enumerate(observations.astype(_FLOAT_DTYPE)):
            agent_info = self._add_agent_info(agent_infos, row, decision_rewards[row], observation)
            agent_info.action_mask = is_masked[row].tobytes()
        if not self._is_initialized:
            self._add_behavior_spec(message)
            self._is_initialized = True
        return message

    def _add_agent_info(self, agent_infos: Any, row: int, reward: float, observation: np.ndarray) -> Any:
        agent_info = agent_infos.add(id=row, reward=reward)
        for name, columns in self._sensor_columns:
            sensor_observation = agent_info.observations.add(name=name, shape=[columns.stop - columns.start])
            sensor_observation.float_data.data = observation[columns].tobytes()
        return agent_info

    def _add_behavior_spec(self, message: Any) -> None:
        action_spec = {
            "num_continuous_actions": self._action_spec.num_continuous_actions,
            "num_discrete_actions": self._action_spec.num_discrete_actions,
            "discrete_branch_sizes": self._action_spec.branch_sizes,
        }
        behaviors = message.unity_output.initialization_output.brain_parameters
        behaviors.add(brain_name=self._behavior_name, is_training=True, action_spec=action_spec)

    def _set_actions(self, rl_input: Any) -> None:
        spec = self._action_spec
        agent_count = self._env.num_envs
        actions = []
        for entry in rl_input.by_behavior:
            if entry.behavior == self._behavior_name:
                actions.extend(entry.agents.items)
        try:
            continuous_bytes = b"".join(action.continuous for action in actions)
            continuous = np.frombuffer(continuous_bytes, _FLOAT_DTYPE).reshape(agent_count, spec.num_continuous_actions)
            discrete = np.array([action.discrete[:] for action in actions], np.int32)
            discrete = discrete.reshape(agent_count, spec.num_discrete_actions)
        except ValueError as error:
            raise RunError(
                f"The trainer's actions do not match the {agent_count} agents of {self._behavior_name}: {spec}."
            ) from error
        if not np.isfinite(continuous).all():
            raise RunError("The trainer sent an action that is not finite, so its training has diverged.")
        if ((discrete < 0) | (discrete >= spec.branch_sizes)).any():
            raise RunError(f"The trainer sent an action outside the branches {list(spec.branch_sizes)}.")
        assert isinstance(self._agent.policy, RemotePolicy)
        self._agent.policy.set_action_buffers(continuous, discrete)

    def _apply_parameters(self, side_channel_data: bytes) -> None:
        """Set the level probabilities from the environment parameter `level`, and warn once about each other one."""
        try:
            parameters = dict(read_parameters(side_channel_data))
        except struct.error as error:
            raise RunError("A message on the trainer's side channels is truncated.") from error
        for name in sorted(parameters.keys() - {_LEVEL_PARAMETER} - self._ignored_parameters):
            self._ignored_parameters.add(name)
            log.warning(f"The trainer's parameter '{name}' is ignored. Only '{_LEVEL_PARAMETER}' is supported.")
        if _LEVEL_PARAMETER not in parameters:
            return

        level_names = [level.name for level in self._agent.world.levels]
        try:
            probabilities = parameters[_LEVEL_PARAMETER].compute_probabilities(len(level_names))
        except ValueError as error:
            valid_indices = ", ".join(f"{index} for {name}" for index, name in enumerate(level_names))
            raise RunError(
                f"The trainer requests level {error}, and this run has only {valid_indices}. "
                "Add levels to curriculum.stages."
            ) from error
        if not np.array_equal(probabilities, self._agent.level_probabilities):
            self._agent.level_probabilities = probabilities
            summary = ", ".join(
                f"{name} {probability:.0%}"
                for name, probability in zip(level_names, probabilities, strict=True)
                if probability
            )
            log.info(f"After {self._agent.env_steps:,} steps, the trainer's levels are {summary}.")

    def _encode_statistics(self, level_indices: np.ndarray) -> bytes:
        levels = self._agent.world.levels
        messages = []
        for row in np.flatnonzero(self.dones).tolist():
            is_success = self.infos[row].get("is_success")
            if is_success is None:
                continue
            messages.append(encode_statistic("gridschool/success_rate", is_success))
            if len(levels) > 1:
                level_name = levels[level_indices[row]].name
                messages.append(encode_statistic(f"gridschool/{level_name}/success_rate", is_success))
        return b"".join(messages)
