"""The teachers. They may use privileged information, since only their targets reach the student's training."""

from collections.abc import Callable

import numpy as np
import torch

from gridschool.agents.agent import Agent
from gridschool.agents.behavior import BehaviorParameters
from gridschool.agents.body import build_body
from gridschool.agents.bot import BotPlanner
from gridschool.agents.policies import InferencePolicy
from gridschool.algorithms.teacher import ACTION_PROBS, FEATURES, FORCED_ACTIONS, TeacherTargets
from gridschool.demonstrations.replay_backend import ReplayBackend
from gridschool.inference.torch_model import Model
from gridschool.networks.actor_critic import ActorCritic
from gridschool.worlds import N_ACTIONS, Percepts
from gridschool.worlds.minigrid import MiniGridBackend
from gridschool.worlds.observation import require_known_cells

_ONE_HOT_ACTIONS = np.eye(N_ACTIONS, dtype=np.float32)


class RecordedTeacher:
    """The actions of the demonstrations that `backend` replays."""

    def __init__(self, backend: ReplayBackend) -> None:
        self._backend = backend

    def get_targets(self) -> TeacherTargets:
        actions = self._backend.next_actions.copy()
        return {ACTION_PROBS: _ONE_HOT_ACTIONS[actions], FORCED_ACTIONS: actions}


class BotTeacher:
    """MiniGrid's `BabyAIBot`, which replans after each action of `student` in `backend`."""

    def __init__(self, student: Agent, backend: MiniGridBackend) -> None:
        self._planner = BotPlanner(backend)
        self._action_probs = np.zeros((backend.n_agents, N_ACTIONS), np.float32)
        student.body.observers.append(self)

    def get_targets(self) -> TeacherTargets:
        return {ACTION_PROBS: self._action_probs.copy()}

    def reset(self, rows: np.ndarray, percepts: Percepts) -> None:
        for row in rows.tolist():
            self._planner.reset(row)
            self._plan_action(row, None)

    def update(self, rows: np.ndarray, percepts: Percepts, actions: np.ndarray) -> None:
        for row in rows.tolist():
            self._plan_action(row, actions.item(row))

    def _plan_action(self, row: int, previous_action: int | None) -> None:
        action = self._planner.plan_action(row, previous_action)
        self._action_probs[row] = 0 if action is None else _ONE_HOT_ACTIONS[action]


class ModelTeacher:
    """A trained model, whose own sensors and hidden state follow the episodes of `student`.

    Args:
        student: The agent that is trained.
        behavior: The model, with its sensors and actuators.
        provides_features: Whether the targets include the binary features of the model's observation.

    Attributes:
        body: The model's sensors and actuators.
        annotators: Each changes or extends the targets of a step in place.
    """

    def __init__(self, student: Agent, behavior: BehaviorParameters, provides_features: bool) -> None:
        model = behavior.model
        assert model is not None
        self.body = build_body(behavior.brain, student.world.n_agents)
        self.annotators: list[Callable[[TeacherTargets], None]] = []
        self._provides_features = provides_features
        self._policy = InferencePolicy(model, self.body, "burst", seed=0, greedy=True)
        # Only a torch network with a distribution over MiniGrid's own actions has probabilities to give.
        is_categorical = self.body.coding.is_direct and self.body.coding.kind == "discrete"
        self._network = model.network if is_categorical and isinstance(model, Model) else None
        # A student with a custom sensor may be on a level that the teacher's built-in sensor would misread.
        self._checks_views = behavior.brain.has_built_in_sensor and not student.body.brain.has_built_in_sensor
        student.body.observers.append(self)

    def reset(self, rows: np.ndarray, percepts: Percepts) -> None:
        self._check_views(percepts)
        self.body.reset(rows, percepts)

    def update(self, rows: np.ndarray, percepts: Percepts, actions: np.ndarray) -> None:
        self._check_views(percepts)
        self.body.controls.actions[:] = actions
        self.body.update(rows, percepts)

    def get_targets(self) -> TeacherTargets:
        observations = self.body.observe()
        if self._network is None:
            targets = {ACTION_PROBS: _ONE_HOT_ACTIONS[self._select_actions(observations)]}
        else:
            targets = {ACTION_PROBS: self._compute_action_probabilities(self._network, observations)}
        if self._provides_features:
            targets[FEATURES] = observations[:, self.body.layout.binary_feature_columns].astype(np.uint8)
        for annotate in self.annotators:
            annotate(targets)
        return targets

    def _check_views(self, percepts: Percepts) -> None:
        if self._checks_views:
            require_known_cells(percepts.views, "The level that train.teacher observes")

    def _select_actions(self, observations: np.ndarray) -> np.ndarray:
        self._policy.request_decision(observations, np.arange(len(observations)))
        return next(self.body.act_until_next_decision(self._policy.decide_action()))

    @torch.inference_mode()
    def _compute_action_probabilities(self, network: ActorCritic, observations: np.ndarray) -> np.ndarray:
        inputs = torch.from_numpy(observations)
        features, states = network.encode(inputs, torch.from_numpy(self.body.hidden_states))
        self.body.hidden_states[:] = states.numpy()
        return network.actor(features, network.get_action_mask(inputs)).log_probs().exp().numpy()
