"""Recurrent cores, which carry a hidden state from one step to the next."""

import torch
from torch import Tensor, nn

from gridschool.networks.precision import disable_autocast
from gridschool.networks.run_axis import StackableModule
from gridschool.worlds.base import LEFT, RIGHT

# Chrono initialization: each unit starts with a time scale of 1 to this many steps (arXiv 1804.11188).
_MAX_TIME_SCALE = 32


class RecurrentCore(nn.Module):
    """The module between the encoder and the heads. Return a subclass from `Catalog.build_memory` to replace the GRU.

    Attributes:
        size: The size of the hidden state, which is all zeros when an episode starts.
    """

    size: int

    def prepare_state(self, observations: Tensor, states: Tensor) -> Tensor:
        """Return `states` as the encoder and `forward` are to read them, given the batch's `observations`."""
        return states

    def forward(
        self, features: Tensor, observations: Tensor, states: Tensor, episode_starts: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Return the features for the heads, and the hidden state after each step.

        A batch of sequences is flattened in time-major order, so that `rows = steps * batch`.

        Args:
            features: (rows, in_features), from the encoder.
            observations: (rows, observation_size).
            states: (rows, size), the stored hidden state before each step. A sequence is unrolled from its first.
            episode_starts: (steps, batch), true where the hidden state must be reset. `None` for a single step.
        """
        raise NotImplementedError


class IdentityCore(RecurrentCore):
    """The core of a feedforward network, whose hidden state is empty."""

    size = 0

    def forward(
        self, features: Tensor, observations: Tensor, states: Tensor | None, episode_starts: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        return features, features.new_empty(features.shape[0], 0, dtype=torch.float32)


class GruCore(RecurrentCore, StackableModule):
    """A gated recurrent unit (Cho et al. 2014, arXiv 1406.1078), whose state is concatenated to the features.

    Unlike `nn.GRUCell`, it projects the inputs of all steps in one matrix product.

    Args:
        in_features: The size of the encoder's output.
        hidden_size: The size of the hidden state.
        last_action_column: Where the one-hot last action starts in an observation. If it is given, half of the state is
            rotation-equivariant: it forms one group for each side of the agent, and a turn shifts the groups.
    """

    permutations: Tensor

    def __init__(self, in_features: int, hidden_size: int, last_action_column: int | None) -> None:
        super().__init__()
        self.size = hidden_size
        self.hidden_size = hidden_size
        self._last_action_column = last_action_column
        self.input_projection = nn.Linear(in_features, 3 * hidden_size)
        self.hidden_projection = nn.Linear(hidden_size, 3 * hidden_size)
        with torch.no_grad():
            self.input_projection.bias[hidden_size : 2 * hidden_size].uniform_(1, _MAX_TIME_SCALE).log_()

        group_size = hidden_size // 8
        rotating, fixed = torch.arange(hidden_size).tensor_split([4 * group_size])
        # The order of the units after no turn, a left turn and a right turn.
        permutations = [torch.cat([rotating.roll(turn * group_size), fixed]) for turn in (0, 1, -1)]
        self.register_buffer("permutations", torch.stack(permutations), persistent=False)

    def forward(
        self, features: Tensor, observations: Tensor, states: Tensor, episode_starts: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        inputs = self.input_projection(features).float()
        permutations = self._select_permutations(observations)
        with disable_autocast(features):
            if episode_starts is None:
                states = self._step(inputs, states, permutations)
            else:
                states = self._unroll(inputs, states, permutations, episode_starts)
        return torch.cat([features, states], 1), states

    def _select_permutations(self, observations: Tensor) -> Tensor | None:
        column = self._last_action_column
        if column is None:
            return None
        turns = observations[:, column + LEFT] + 2 * observations[:, column + RIGHT]
        return self.permutations.index_select(0, turns.long())

    def _unroll(self, inputs: Tensor, states: Tensor, permutations: Tensor | None, episode_starts: Tensor) -> Tensor:
        step_count, batch_size = episode_starts.shape
        run_count = len(self.runs)

        def split_steps(rows: Tensor) -> tuple[Tensor, ...]:
            # Each run's rows are time-major.
            return rows.unflatten(0, (run_count, step_count, -1)).transpose(0, 1).flatten(1, 2).unbind()

        keep_masks = (~episode_starts)[..., None].float()
        step_permutations = (None,) * step_count if permutations is None else split_steps(permutations)
        state = states.unflatten(0, (run_count, -1))[:, : batch_size // run_count].flatten(0, 1)
        outputs = []
        for step_inputs, keep_mask, permutation in zip(split_steps(inputs), keep_masks, step_permutations, strict=True):
            state = self._step(step_inputs, state * keep_mask, permutation)
            outputs.append(state)
        return torch.stack(outputs).unflatten(1, (run_count, -1)).transpose(0, 1).flatten(0, 2)

    def _step(self, inputs: Tensor, states: Tensor, permutation: Tensor | None) -> Tensor:
        if permutation is not None:
            states = states.gather(1, permutation)
        sizes = [2 * self.hidden_size, self.hidden_size]
        input_gates, input_candidate = inputs.split(sizes, 1)
        hidden_gates, hidden_candidate = self.hidden_projection(states).split(sizes, 1)
        reset_gate, update_gate = (input_gates + hidden_gates).sigmoid().chunk(2, 1)
        return torch.addcmul(input_candidate, reset_gate, hidden_candidate).tanh().lerp(states, update_gate)
