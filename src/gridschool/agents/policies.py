"""The remote, inference and heuristic policies. As in ML-Agents, `request_decision` precedes `decide_action`."""

from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from gridschool.actuators import ActionBuffers
from gridschool.agents.body import Body
from gridschool.agents.heuristics import Heuristic
from gridschool.inference.mlagents_onnx import MlAgentsModel
from gridschool.inference.protocols import InferenceDevice, InferenceModel


class Policy(Protocol):
    def request_decision(self, observations: np.ndarray, rows: np.ndarray) -> None:
        """Request actions for the active `rows`. `observations` has a row for every agent, active or not."""

    def decide_action(self) -> ActionBuffers:
        """Return the actions for the last request."""


class _BufferedPolicy:
    """The base class of policies that write their actions into one preallocated `ActionBuffers`."""

    def __init__(self, body: Body) -> None:
        self._body = body
        self._buffers = ActionBuffers.zeros(body.action_spec, body.n_agents)
        self._continuous_buffer = self._buffers.continuous_actions.values
        self._discrete_buffer = self._buffers.discrete_actions.values
        self._mask_columns = body.layout.columns["mask"]
        # The buffer that takes the network's actions unchanged, or `None` if they need decoding.
        self._direct_buffer = None
        if body.coding.is_direct:
            self._direct_buffer = self._discrete_buffer if body.coding.kind == "discrete" else self._continuous_buffer

    def request_decision(self, observations: np.ndarray, rows: np.ndarray) -> None:
        self._observations = observations
        self._rows = rows

    def _write_actions(self, rows: np.ndarray | slice, actions: np.ndarray) -> None:
        """Decode a network's `actions`, which are all discrete or all continuous, into `rows` of the two buffers."""
        if self._direct_buffer is not None:
            self._direct_buffer[rows] = actions.reshape(-1, self._direct_buffer.shape[1])
            return
        import torch  # noqa: PLC0415 (start-up cost)

        from gridschool.networks.action_decoder import get_decoder  # noqa: PLC0415 (start-up cost)

        mask = torch.from_numpy(self._observations[rows, self._mask_columns])
        continuous, discrete = get_decoder(self._body.coding)(torch.from_numpy(actions), mask)
        if continuous is not None:
            self._continuous_buffer[rows] = continuous.numpy()
        if discrete is not None:
            self._discrete_buffer[rows] = discrete.numpy()


class RemotePolicy(_BufferedPolicy):
    """Holds the actions that a trainer has set until the agent's next step consumes them."""

    def __init__(self, body: Body) -> None:
        super().__init__(body)
        self._has_pending_actions = False

    def set_actions(self, actions: ArrayLike) -> None:
        """Set the next step's `actions`: one element of `body.coding.to_space()` for each agent."""
        self._write_actions(slice(None), np.asarray(actions))
        self._has_pending_actions = True

    def set_action_buffers(self, continuous: ArrayLike, discrete: ArrayLike) -> None:
        """Set the next step's actions in the actuators' format. An argument is ignored if its buffer is empty."""
        for buffer, actions in ((self._continuous_buffer, continuous), (self._discrete_buffer, discrete)):
            if buffer.size:
                buffer[...] = np.asarray(actions).reshape(buffer.shape)
        self._has_pending_actions = True

    def decide_action(self) -> ActionBuffers:
        if not self._has_pending_actions:
            raise RuntimeError("No actions are pending: call set_actions or set_action_buffers before each step")
        self._has_pending_actions = False
        return self._buffers


class InferencePolicy(_BufferedPolicy):
    """Runs a model, starting from zero hidden states. It has a private generator, so training's is not advanced.

    Attributes:
        input_states: The hidden states of the active rows before the last decision.
        actions: The network's actions for the active rows in the last decision.
    """

    def __init__(self, model: InferenceModel, body: Body, device: InferenceDevice, seed: int, greedy: bool) -> None:
        super().__init__(body)
        self._policy_function = model.make_policy_function(device, seed, greedy)
        self._has_decoded_output = isinstance(model, MlAgentsModel)
        body.hidden_states = np.zeros((body.n_agents, model.metadata.network.state_size), np.float32)

    def decide_action(self) -> ActionBuffers:
        # A slice avoids copying the observations when all rows are active.
        rows = slice(None) if len(self._rows) == len(self._observations) else self._rows
        self.input_states = self._body.hidden_states[self._rows]
        self.actions, next_states = self._policy_function(self._observations[rows], self.input_states)
        self._body.hidden_states[rows] = next_states
        if self._has_decoded_output:
            continuous_size = self._continuous_buffer.shape[1]
            self._continuous_buffer[rows] = self.actions[:, :continuous_size]
            self._discrete_buffer[rows] = self.actions[:, continuous_size:]
        else:
            self._write_actions(rows, self.actions)
        return self._buffers


class HeuristicPolicy(_BufferedPolicy):
    """Gets MiniGrid actions from a heuristic, and lets each actuator encode them in its action spec."""

    def __init__(self, heuristic: Heuristic, body: Body) -> None:
        super().__init__(body)
        self.heuristic = heuristic

    def decide_action(self) -> ActionBuffers:
        self.heuristic.suggest_actions(self._rows, self._body.controls)
        self._buffers.clear()
        self._body.actuators.apply_heuristic(self._buffers)
        return self._buffers
