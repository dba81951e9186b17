"""`Agent`: steps a batch of environments with a remote, inference or heuristic policy."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np

from gridschool.agents.behavior import BehaviorParameters, BehaviorType, PolicyKind
from gridschool.agents.body import build_body
from gridschool.agents.heuristics import make_heuristic
from gridschool.agents.policies import HeuristicPolicy, InferencePolicy, Policy, RemotePolicy
from gridschool.inference.agent_spec import BrainParameters
from gridschool.inference.mlagents_onnx import MlAgentsOnnxFile
from gridschool.inference.protocols import InferenceDevice, InferenceModel
from gridschool.levels import Level
from gridschool.utils.errors import InputError, make_unknown_name_error
from gridschool.utils.profiler import Profiler
from gridschool.worlds import EnvBackend, StepResult
from gridschool.worlds.base import DROP
from gridschool.worlds.level_probe import get_level_properties
from gridschool.worlds.minigrid import MiniGridBackend
from gridschool.worlds.observation import require_known_cells


class Step(NamedTuple):
    """The result of one decision period.

    Attributes:
        outcome: The backend's results, accumulated over the period. Rewards are summed, and each row's `infos` are
            merged so that a later step's keys take precedence.
        done_rows: The indices of the rows whose episodes ended.
        last_observations: The terminal observation of each of `done_rows`, computed before the sensors were reset.
            It is `None` if no episode ended.
        backend_steps: The number of backend steps that each row took.
    """

    outcome: StepResult
    done_rows: np.ndarray
    last_observations: np.ndarray | None
    backend_steps: np.ndarray | int


def check_level_compatibility(brain: BrainParameters, levels: Sequence[Level]) -> None:
    """Raise `InputError` if the sensor of `brain` cannot encode one of `levels`, or a required no-op is missing."""
    needs_noop = brain.decision_period > 1 and not brain.take_actions_between_decisions
    for level in levels:
        properties = get_level_properties(level)
        if brain.has_built_in_sensor:
            require_known_cells(np.array(properties.max_codes, np.uint8), f"The level '{level.name}'")
        if needs_noop and properties.n_actions <= DROP:
            raise InputError(
                f"'{level.name}' has no no-op action, so it needs behavior.take_actions_between_decisions=true."
            )


def _make_behavior_property(field_name: str) -> Any:
    """Return a property that reads a field of `Agent.behavior`, and reloads the policy when it is set."""

    def get_value(agent: Agent) -> Any:
        return getattr(agent.behavior, field_name)

    def set_value(agent: Agent, value: Any) -> None:
        agent._update_behavior(**{field_name: value})

    return property(get_value, set_value)


class Agent:
    """A batch of agents, one for each row of an environment backend. `gridschool.make_agent` builds one.

    Setting `behavior_name`, `behavior_type`, `model` or `inference_device` reloads the policy.
    """

    policy: Policy
    policy_kind: PolicyKind
    behavior_name = _make_behavior_property("name")
    behavior_type = _make_behavior_property("behavior_type")
    model = _make_behavior_property("model")
    inference_device = _make_behavior_property("inference_device")

    def __init__(
        self,
        world: EnvBackend,
        behavior: BehaviorParameters,
        *,
        trainer_connected: bool = False,
        restart: bool = True,
        greedy: bool = False,
        policy_seed: int = 0,
        profiler: Profiler | None = None,
    ) -> None:
        """Build the agents.

        Args:
            world: The environment backend, with one row for each agent.
            behavior: The sensors, the actuators and the selection of the policy.
            trainer_connected: Whether a trainer supplies the actions through `RemotePolicy`.
            restart: Whether a row is reset automatically when its episode ends. Otherwise it becomes inactive.
            greedy: Whether a model takes its most probable action instead of sampling.
            policy_seed: The seed for the action sampling of a model or of the random heuristic.
            profiler: Receives the time spent in the policy, the backend, the sensors and the actuators.
        """
        check_level_compatibility(behavior.brain, world.levels)
        self.world = world
        self._trainer_connected = trainer_connected
        self._auto_reset = restart
        self._greedy = greedy
        self._policy_seed = policy_seed
        self._action_counts = np.array([get_level_properties(level).n_actions for level in world.levels])

        profiler = profiler or Profiler()
        self.body = build_body(behavior.brain, world.n_agents, profiler)
        self._policy_span = profiler.span("policy")
        self._world_span = profiler.span("world")
        self._sensor_span = profiler.span("sensors")

        # The probability of sampling each of `world.levels` for a new episode.
        self.level_probabilities = np.full(len(world.levels), 1 / len(world.levels))
        self.level_indices = np.zeros(world.n_agents, np.int64)
        # The rows that have an episode in progress.
        self.active_rows = np.zeros(0, np.int64)
        self.env_steps = 0
        self.episode_count = 0
        self._subscribers: list[Callable[[bool], None]] = []
        self._load_policy(behavior)
        self.seed(0)

    @property
    def is_in_heuristic_mode(self) -> bool:
        return self.policy_kind == "heuristic"

    def subscribe(self, on_policy_updated: Callable[[bool], None]) -> None:
        """Call `on_policy_updated(is_in_heuristic_mode)` after each reload of the policy."""
        self._subscribers.append(on_policy_updated)

    def set_model(
        self, name: str, model: InferenceModel | str | Path | None, inference_device: InferenceDevice = "burst"
    ) -> None:
        """Replace the model without interrupting the episodes. This is a no-op if all three values are unchanged.

        A different model starts with zero hidden states.

        Args:
            name: The behavior's new name.
            model: A loaded model, a run directory, an `.onnx` file, or `None` for no model.
            inference_device: "burst", "cpu" or "gpu", as for `behavior.inference_device`.

        Raises:
            InputError: The model is incompatible with the agent. The agent is unchanged.
        """
        if isinstance(model, str | Path):
            source = str(Path(model).expanduser().absolute())
            if source == getattr(self.model, "source", None):
                model = self.model
        if model is self.model and name == self.behavior_name and inference_device == self.inference_device:
            return
        self._update_behavior(name=name, model=model, inference_device=inference_device)

    def seed(self, first_seed: int) -> None:
        """Seed the following episodes with consecutive seeds from `first_seed`, and seed the level sampling."""
        self.world.seed(first_seed)
        self.rng = np.random.default_rng(first_seed)

    def reset(self, level_indices: np.ndarray | None = None) -> np.ndarray:
        """Start an episode in every row, and return the observations.

        Args:
            level_indices: For each row, an index into `world.levels`. By default the levels are sampled with
                `level_probabilities`.
        """
        self.active_rows = np.arange(self.world.n_agents)
        self.body.actuators.reset_data()
        self._reset_rows(self.active_rows, level_indices)
        self.policy.request_decision(self.observations, self.active_rows)
        return self.observations

    def step(self) -> Step:
        """Get one decision from the policy, and step the backend for one decision period."""
        rows = self.active_rows
        if not len(rows):
            raise RuntimeError("No episode is in progress: call reset first")
        with self._policy_span:
            decision = self.policy.decide_action()
        action_iterator = self.body.act_until_next_decision(decision)
        result = self._step_backend(rows, next(action_iterator))
        backend_steps: np.ndarray | int = 1
        if self.body.brain.decision_period > 1:
            backend_steps = self._finish_decision_period(rows, result, action_iterator)
        self.observations = self.body.observe()

        (done_rows,) = result.ended.nonzero()
        last_observations = None
        if len(done_rows):
            self.episode_count += len(done_rows)
            last_observations = self.observations[done_rows]
            if self._auto_reset:
                self._reset_rows(done_rows, None)
            else:
                self.active_rows = rows[~result.ended[rows]]
        self.policy.request_decision(self.observations, self.active_rows)
        return Step(result, done_rows, last_observations, backend_steps)

    def _step_backend(self, rows: np.ndarray, actions: np.ndarray) -> StepResult:
        self.env_steps += len(rows)
        with self._world_span:
            result = self.world.step(rows, actions)
        with self._sensor_span:
            self._check_views()
            self.body.update(rows, self.world.percepts)
        return result

    def _finish_decision_period(
        self, rows: np.ndarray, total: StepResult, action_iterator: Iterator[np.ndarray]
    ) -> np.ndarray:
        """Take the period's remaining steps, accumulate them in `total`, and return each row's step count.

        A row whose episode ends is not stepped again before the next decision.
        """
        step_counts = np.bincount(rows, minlength=self.world.n_agents)
        while True:
            rows = rows[~total.ended[rows]]
            # Advancing the iterator runs the actuators, so it needs an active row.
            actions = next(action_iterator, None) if len(rows) else None
            if actions is None:
                return step_counts
            step_counts[rows] += 1
            _accumulate_result(total, self._step_backend(rows, actions))

    def _reset_rows(self, rows: np.ndarray, level_indices: np.ndarray | None) -> None:
        level_count = len(self.level_probabilities)
        if level_indices is not None:
            self.level_indices[rows] = level_indices
        elif level_count > 1:
            self.level_indices[rows] = self.rng.choice(level_count, len(rows), p=self.level_probabilities)
        with self._world_span:
            self.world.reset(rows, self.level_indices[rows])
        with self._sensor_span:
            self._check_views()
            self._check_boxes(rows)
            self.body.controls.limit_actions(rows, self._action_counts[self.level_indices[rows]])
            self.body.reset(rows, self.world.percepts)
        self.observations = self.body.observe()

    def _check_views(self) -> None:
        """Reject custom object types and colors that did not occur while the level was probed."""
        if not self.world.is_builtin and self.body.brain.has_built_in_sensor:
            require_known_cells(self.world.percepts.views, "The level")

    def _check_boxes(self, rows: np.ndarray) -> None:
        """Reject a non-empty box that the level probe missed, since the masks could make the episode unsolvable."""
        world = self.world
        rules = self.body.controls.rules
        if world.is_builtin or not rules.enabled or rules.allow_opening_boxes or not isinstance(world, MiniGridBackend):
            return
        for row in rows.tolist():
            level = world.levels[self.level_indices[row]]
            if world.has_filled_box(row) and not get_level_properties(level).may_hide_in_boxes:
                raise InputError(
                    f"The level '{level.name}' has an object inside a box, and the masks forbid opening boxes. "
                    "Set level.may_hide_in_boxes=true."
                )

    def _update_behavior(self, **changes: Any) -> None:
        """Replace fields of `behavior` and reload the policy. If this raises, the agent is unchanged."""
        for key, literal_type in (("behavior_type", BehaviorType), ("inference_device", InferenceDevice)):
            if key in changes and changes[key] not in get_args(literal_type):
                raise make_unknown_name_error(key, str(changes[key]), get_args(literal_type))
        if isinstance(changes.get("model"), str | Path):
            changes["model"] = self._load_model(changes["model"])
        self._load_policy(replace(self.behavior, **changes))
        for subscriber in self._subscribers:
            subscriber(self.is_in_heuristic_mode)

    def _load_model(self, path: str | Path) -> InferenceModel:
        from gridschool.agents.loading import open_model  # noqa: PLC0415 (start-up cost)

        brain = self.behavior.brain
        model = open_model(path, trust=brain.get_import_paths())
        if isinstance(model, MlAgentsOnnxFile):
            return model.bind_agent_spec(brain, self.body.layout, self.world.levels)
        return model

    def _load_policy(self, behavior: BehaviorParameters) -> None:
        policy_kind = behavior.get_policy_kind(self._trainer_connected)
        body = self.body
        policy: Policy
        if policy_kind == "remote":
            policy = RemotePolicy(body)
        elif policy_kind == "inference" and behavior.model is not None:
            behavior.model.metadata.check_compatibility(behavior.brain)
            previous_states = body.hidden_states
            policy = InferencePolicy(behavior.model, body, behavior.inference_device, self._policy_seed, self._greedy)
            # Hidden states are valid only for the model that computed them.
            if previous_states.size and self.policy_kind == policy_kind and behavior.model is self.model:
                body.hidden_states = previous_states
        else:
            policy = HeuristicPolicy(make_heuristic(behavior.heuristic, self.world, self._policy_seed), body)

        self.behavior = behavior
        self.policy_kind = policy_kind
        self.policy = policy
        body.controls.rules = behavior.get_mask_rules(policy_kind)
        if len(self.active_rows):
            body.controls.update_action_mask(self.active_rows, self.world.percepts.views)
            self.observations = body.observe()
            policy.request_decision(self.observations, self.active_rows)


def _accumulate_result(total: StepResult, result: StepResult) -> None:
    """Add `result` to `total` in place."""
    total.rewards += result.rewards
    total.ended |= result.ended
    total.timed_out |= result.timed_out
    total.success += result.success
    for row, info in result.infos.items():
        total.infos.setdefault(row, {}).update(info)
