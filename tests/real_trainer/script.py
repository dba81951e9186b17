"""Steps an environment through mlagents_envs, and prints the decoded data as JSON. It runs in the trainer's Python."""

import json
import sys
import uuid

import numpy as np
from mlagents_envs.environment import UnityEnvironment
from mlagents_envs.side_channel.environment_parameters_channel import EnvironmentParametersChannel
from mlagents_envs.side_channel.raw_bytes_channel import RawBytesChannel
from mlagents_envs.side_channel.stats_side_channel import StatsSideChannel

parameters = EnvironmentParametersChannel()
statistics = StatsSideChannel()
unknown_channel = RawBytesChannel(uuid.UUID(int=7))
env = UnityEnvironment(base_port=int(sys.argv[1]), side_channels=[parameters, statistics, unknown_channel])
unknown_channel.send_raw_data(bytearray(b"ignored data"))
parameters.set_float_parameter("gravity", 9.8)
parameters.set_float_parameter("level", 0)
env.reset()
((name, spec),) = env.behavior_specs.items()
np.random.seed(0)
steps = []
for _ in range(240):
    decision_steps, terminal_steps = env.get_steps(name)
    actions = spec.action_spec.random_action(len(decision_steps))
    steps.append(
        {
            "ids": decision_steps.agent_id.tolist(),
            "observations": np.concatenate(decision_steps.obs, 1).tolist(),
            "forbidden": np.concatenate(decision_steps.action_mask, 1).tolist(),
            "rewards": decision_steps.reward.tolist(),
            "ended": terminal_steps.agent_id.tolist(),
            "last_observations": np.concatenate(terminal_steps.obs, 1).tolist(),
            "last_rewards": terminal_steps.reward.tolist(),
            "interrupted": terminal_steps.interrupted.tolist(),
            "successes": [value for value, _ in statistics.get_and_reset_stats()["gridschool/success_rate"]],
            "continuous": actions.continuous.tolist(),
            "discrete": actions.discrete.tolist(),
        }
    )
    env.set_actions(name, actions)
    env.step()
for set_level_parameter in (
    lambda: parameters.set_float_parameter("level", 1),
    lambda: parameters.set_uniform_sampler_parameters("level", 0.5, 2, seed=1),
    lambda: parameters.set_multirangeuniform_sampler_parameters("level", [(0, 0.75), (1, 1.25)], seed=1),
    lambda: parameters.set_gaussian_sampler_parameters("level", 1, 3, seed=1),
):
    set_level_parameter()
    env.reset()
env.close()
sensors = [[sensor.name, *sensor.shape] for sensor in spec.observation_specs]
print(json.dumps({"name": name, "sensors": sensors, "actions": spec.action_spec, "steps": steps}))
