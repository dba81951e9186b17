"""The observation and action pipeline: an agent's sensors and actuators, independent of backend and policy."""

from collections import Counter
from collections.abc import Iterator
from enum import IntEnum
from typing import Protocol

import numpy as np

from gridschool.actuators import ActionBuffers, ActionCoding, ActuatorManager, VectorActuator
from gridschool.agents.controls import Controls
from gridschool.agents.observables import build_observable_sensors, observable
from gridschool.agents.receivers import ScoreReceiver, build_receivers
from gridschool.inference.agent_spec import BrainParameters
from gridschool.sensors.base import Sensor
from gridschool.sensors.layout import Layout
from gridschool.sensors.stack import stack_sensor
from gridschool.utils.errors import InputError
from gridschool.utils.plugins import import_class
from gridschool.utils.profiler import Profiler
from gridschool.worlds import Percepts

_DEFAULT_VIEW_SIZE = 7


class Direction(IntEnum):
    EAST = 0
    SOUTH = 1
    WEST = 2
    NORTH = 3


class StepObserver(Protocol):
    """Receives each reset and step, as a sensor does, but adds nothing to the observation."""

    def reset(self, rows: np.ndarray, percepts: Percepts) -> None: ...

    def update(self, rows: np.ndarray, percepts: Percepts, actions: np.ndarray) -> None: ...


class Body:
    """Encodes raw observations and decodes action buffers into MiniGrid's actions, for a batch of agents.

    A subclass declares observables, and updates them from `percepts` and `controls.actions` in the hooks `initialize`,
    `on_episode_begin` and `on_step`.
    """

    def __init__(self, brain: BrainParameters, n_agents: int, profiler: Profiler | None = None) -> None:
        self.brain = brain
        self.n_agents = n_agents
        self.percepts = Percepts.create_empty(n_agents, _DEFAULT_VIEW_SIZE)
        self.controls = Controls(n_agents, brain.masks)
        self.observers: list[StepObserver] = []
        # Shape (n_agents, state_size). `InferencePolicy` replaces it, and `state_size` is 0 for a feedforward model.
        self.hidden_states = np.zeros((n_agents, 0), np.float32)
        self.initialize()
        self.sensors = self._build_sensors()
        self._build_actuators(profiler)
        self.layout = Layout([sensor.fields for sensor in self.sensors], self.coding)

    def initialize(self) -> None:
        """Set the initial value of each observable field. `self.n_agents` is the number of rows."""

    def on_episode_begin(self, rows: np.ndarray) -> None:
        """Handle the start of an episode for the agents whose indices are in `rows`."""

    def on_step(self, rows: np.ndarray) -> None:
        """Handle a step in which the agents whose indices are in `rows` executed `self.controls.actions`."""

    @observable(enum=Direction)
    def direction(self) -> np.ndarray:
        """The `direction` of MiniGrid's observation."""
        return self.percepts.directions

    @property
    def vector_observation_size(self) -> int:
        """The size of an observation without its action mask."""
        return self.layout.size - self.coding.mask_size

    def reset(self, rows: np.ndarray, percepts: Percepts) -> None:
        """Start an episode in `rows`, whose initial raw observations are in `percepts`."""
        self.percepts = percepts
        self.hidden_states[rows] = 0
        self.on_episode_begin(rows)
        for receiver in self.receivers:
            receiver.reset(rows)
        for observer in (*self.sensors, *self.observers):
            observer.reset(rows, percepts)
        self.controls.update_action_mask(rows, percepts.views)

    def update(self, rows: np.ndarray, percepts: Percepts) -> None:
        """Update the sensors and the action mask of `rows` from `percepts`, which followed `controls.actions`."""
        self.on_step(rows)
        for observer in (*self.sensors, *self.observers):
            observer.update(rows, percepts, self.controls.actions)
        self.controls.update_action_mask(rows, percepts.views)

    def observe(self) -> np.ndarray:
        """Return the sensors' outputs followed by the action mask, with one row for each agent.

        Each call allocates a new array, because stable-baselines3 stores observations by reference.
        """
        blocks = [sensor.output for sensor in self.sensors]
        if self._score_receiver is not None:
            np.logical_not(self._score_receiver.forbidden, out=self._score_mask)
        if self.action_spec.num_continuous_actions:
            blocks.append(self._continuous_mask)
        if self.action_spec.branch_sizes:
            blocks.append(self.actuators.write_action_mask().get_allowed_actions().view(np.uint8))
        return np.concatenate(blocks, axis=1)

    def act_until_next_decision(self, decision: ActionBuffers) -> Iterator[np.ndarray]:
        """Yield MiniGrid's actions for each step of a decision period. Call `update` after each step."""
        self.actuators.update_actions(decision)
        for step in range(self.brain.decision_period):
            if step > 0 and not self.brain.take_actions_between_decisions:
                yield self.controls.set_noop_actions(self.percepts.views)
            else:
                self.actuators.execute_actions()
                yield self.controls.resolve_actions()

    def _build_sensors(self) -> list[Sensor]:
        brain = self.brain
        if brain.stack > 1 and getattr(brain.sensor, "stack", 1) > 1:
            raise InputError("behavior.stack and sensor.stack would stack the view twice. Set only one of them.")
        child_sensors = [spec.build(Sensor, self.n_agents) for spec in brain.attached_sensors]
        main_sensors = brain.sensor.build(self.n_agents)
        sensors = [stack_sensor(sensor, brain.stack) for sensor in (*main_sensors, *child_sensors)]
        sensors += build_observable_sensors(self, self.n_agents, brain.observables)
        _require_unique_names("sensors", [sensor.name for sensor in sensors])
        return sorted(sensors, key=lambda sensor: sensor.name.casefold())

    def _build_actuators(self, profiler: Profiler | None) -> None:
        self.receivers = build_receivers(self.brain, self.controls)
        actuators = [
            VectorActuator(receiver, receiver.action_spec, name=receiver.name, profiler=profiler)
            for receiver in self.receivers
        ]
        _require_unique_names("actuators", [actuator.name for actuator in actuators])
        self.actuators = ActuatorManager(actuators, self.n_agents)
        self.action_spec = self.actuators.action_spec

        movement_receiver = self.receivers[0]
        self._score_receiver = movement_receiver if isinstance(movement_receiver, ScoreReceiver) else None
        score_columns = self.actuators.get_continuous_columns(actuators[0]) if self._score_receiver else range(0)
        self.coding = ActionCoding(self.action_spec, self.brain.actions, score_columns)
        # Of the continuous actions, only the scores can be masked. `_score_mask` is a view of their columns.
        self._continuous_mask = np.ones((self.n_agents, self.action_spec.num_continuous_actions), np.uint8)
        self._score_mask = self._continuous_mask.view(bool)[:, score_columns.start : score_columns.stop]


def build_body(brain: BrainParameters, n_agents: int, profiler: Profiler | None = None) -> Body:
    """Build the body that `brain` specifies, for `n_agents`. `profiler` receives the time spent in the actuators."""
    body_class = import_class(brain.body, Body) if brain.body else Body
    return body_class(brain, n_agents, profiler)


def _require_unique_names(component_type: str, names: list[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"Two {component_type} are named '{name}'. Each name must be unique.")
