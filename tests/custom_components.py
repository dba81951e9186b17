"""Custom bodies, sensors, actuators and hooks, as a user would write them. Some are deliberately invalid."""

from collections import Counter
from enum import Enum

import numpy as np
from minigrid.core.actions import Actions
from stable_baselines3.common.callbacks import BaseCallback
from torch import nn

from gridschool.actuators import ActionSpec
from gridschool.agents.body import Body
from gridschool.agents.observables import observable
from gridschool.agents.receivers import Receiver
from gridschool.levels import LevelChooser
from gridschool.sensors.base import Sensor
from gridschool.sensors.layout import Field
from gridschool.training.bonus import Bonus


class Mode(Enum):
    IDLE = "idle"
    SEARCHING = "searching"
    BLOCKED = "blocked"


class ParentBody(Body):
    count = observable(stack=2)

    def initialize(self):
        self.count = np.zeros(self.n_agents)

    def on_episode_begin(self, rows):
        self.count[rows] = 1

    def on_step(self, rows):
        self.count[rows] += 2


class ChildBody(ParentBody):
    @observable
    def flag(self):
        return True

    @observable
    def mode(self):
        return Mode.SEARCHING

    @observable
    def vector(self):
        return np.tile([0.5, -2, 300], (self.n_agents, 1))


class UnbatchedObservableBody(Body):
    """Invalid: its observable lacks the leading axis of length `n_agents`."""

    @observable
    def vector(self):
        return np.array([1.0, 2.0, 3.0])


class ConstantSensor(Sensor):
    """Outputs a constant. Its name sorts before those of the built-in sensors."""

    def __init__(self, n_agents, field="constant"):
        super().__init__(n_agents, [Field(field, (2,))])

    def update(self, rows, percepts, actions):
        self.output[rows] = [1, 0]


class NoiseSensor(Sensor):
    """Has a random generator and a counter, which a checkpoint must restore."""

    def __init__(self, n_agents):
        super().__init__(n_agents, [Field("noise", (1,), holds_numbers=True)])
        self.rng = np.random.default_rng(0)
        self.left_turn_count = 0

    def update(self, rows, percepts, actions):
        self.left_turn_count += (actions[rows] == Actions.left).sum()
        self.output[rows, 0] = self.rng.normal(size=len(rows)) / 10 + self.left_turn_count % 2


class EpisodeCountSensor(Sensor):
    """Counts the run's episodes in containers, which a checkpoint must restore."""

    def __init__(self, n_agents):
        super().__init__(n_agents, [Field("is_odd_episode", (1,))])
        self.episode_counts = Counter()
        self.missions = set()

    def reset(self, rows, percepts):
        for row in rows.tolist():
            self.episode_counts[row, "episodes"] += 1
            self.missions.add(percepts.missions[row])
            self.output[row] = self.episode_counts[row, "episodes"] % 2

    def update(self, rows, percepts, actions):
        pass


class FloatInBinaryFieldSensor(Sensor):
    """Invalid: it writes a float to a binary field."""

    def __init__(self, n_agents, role="plain"):
        super().__init__(n_agents, [Field("fraction", (1,), role)])

    def update(self, rows, percepts, actions):
        self.output[rows] = 0.7


class HybridActuator(Receiver):
    """Has continuous actions and a masked discrete branch, and records the last actions that it received."""

    action_spec = ActionSpec(2, (3,))

    def on_action_received(self, actions):
        self.last = (actions.continuous_actions.values.tolist(), actions.discrete_actions.values.tolist())

    def write_discrete_action_mask(self, mask):
        mask.write_mask(0, [2])

    def heuristic(self, actions_out):
        actions_out.continuous_actions.values[...] += 1


class ManyCombinationsActuator(Receiver):
    """Invalid for discrete policies: its branches have too many combinations."""

    action_spec = ActionSpec.make_discrete(20, 20)

    def on_action_received(self, actions):
        pass


class MissingSpecActuator(Receiver):
    """Invalid: it has no `action_spec`."""

    def on_action_received(self, actions):
        pass


class LastLevelChooser(LevelChooser):
    def weights(self, success_rates):
        return np.arange(len(self.levels)) == len(self.levels) - 1


class LoggingCallback(BaseCallback):
    """Logs a number and a string on every step, dumps the logger, and stops training at step `stop_at`."""

    def __init__(self, stop_at=10**9):
        super().__init__()
        self.stop_at = stop_at

    def _on_step(self):
        self.logger.record("custom/first_level_fraction", np.mean(self.training_env.agent.level_indices == 0))
        self.logger.record("custom/text", "none")
        self.logger.dump()
        return self.num_timesteps < self.stop_at


class PolicyCollapseCallback(BaseCallback):
    """Makes a discrete policy always turn left, from step 600 on."""

    def _on_step(self):
        if self.num_timesteps >= 600:
            for module in self.model.policy.modules():
                if isinstance(module, nn.Linear) and module.out_features == len(Actions):
                    module.bias.data[Actions.left] = 100
        return True


class MissingReturnBonus(Bonus):
    """Invalid: `shape` returns `None`."""

    def shape(self, rewards, ended):
        rewards -= 1
