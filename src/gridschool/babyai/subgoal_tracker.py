"""The subgoal tracker (`memory.agenda`): the clauses of the mission, and the index of the active one."""

import torch
from torch import Tensor, nn

from gridschool.babyai.clause_encoder import ClauseEncoder
from gridschool.babyai.config import TRACKER_STATE_SIZE, RecipeModelConfig
from gridschool.babyai.mission_parser import CLAUSE_SIZE, MAX_CLAUSES, VERBS
from gridschool.babyai.path_integrator import PathIntegrator
from gridschool.networks.encoder import Conditioner
from gridschool.networks.optimizer_groups import declare_optimizer_group
from gridschool.networks.recurrent import GruCore
from gridschool.sensors.layout import Layout

# The tracker's state ends with the active clause's index and the probability that this clause is complete.
_INDEX_COLUMN = -2
_PROBABILITY_COLUMN = -1
_TERMINATION_HIDDEN_SIZE = 32
_TERMINATION_BIAS = -4.0
_ADVANCE_THRESHOLD = 0.5
# Advancing from the last clause restarts the mission, so its threshold is higher.
_LAST_CLAUSE_THRESHOLD = 0.97
# With this floor for each step, the tracker leaves a clause whose completion it missed after about 350 steps.
_MIN_TERMINATION_PROBABILITY = 0.002
# At the queries' high scale, the many units of the hidden state would outweigh the clause's few features.
_HIDDEN_STATE_SCALE = 0.15


class SubgoalTracker(Conditioner):
    """Conditions the encoder on one clause at a time, so that what the policy learns for one clause holds for all.

    The hidden state consists of the GRU's, the path integrator's if there is one, and the tracker's. The clause encoder
    fills the tracker's on an episode's first step. On each step, the termination head gives the probability that the
    active clause has just been completed, and these probabilities accumulate. The first clause follows the last, since
    an episode that continues shows that the tracker advanced too early.
    """

    def __init__(self, layout: Layout, config: RecipeModelConfig) -> None:
        super().__init__()
        gru_size = config.memory_size
        self._gru_size = gru_size
        self._token_columns = layout.columns["words"]
        self._non_rotating_columns = slice(gru_size // 2, gru_size)
        self._integrator_columns = slice(gru_size, -TRACKER_STATE_SIZE)

        self.clause_encoder = ClauseEncoder()
        self.path_integrator = PathIntegrator(layout) if config.path_integration else None
        context_size = CLAUSE_SIZE + (self.path_integrator.out_features if self.path_integrator else 0)
        self.out_features = context_size + gru_size - gru_size // 2
        self.feature_projection = nn.Linear(context_size, config.features_dim, bias=False)
        output_layer = nn.Linear(_TERMINATION_HIDDEN_SIZE, 1)
        nn.init.constant_(output_layer.bias, _TERMINATION_BIAS)
        self.termination_head = nn.Sequential(
            nn.Linear(config.features_dim + gru_size, _TERMINATION_HIDDEN_SIZE), nn.ReLU(), output_layer
        )
        # Its scales are tuned for Adam's step size.
        declare_optimizer_group(self, "adam")

    def forward(self, tokens: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:
        clause = _select_clause(states)
        pose = [self.path_integrator(states[:, self._integrator_columns])] if self.path_integrator else []
        memory = torch.cat([*pose, states[:, self._non_rotating_columns]], 1) * _HIDDEN_STATE_SCALE
        return torch.cat([clause, memory], 1), self.feature_projection(torch.cat([clause, *pose], 1))

    @torch.no_grad()
    def prepare_state(self, observations: Tensor, states: Tensor) -> Tensor:
        """Return `states` with the last action of `observations` integrated, and with each new mission's clauses."""
        tracker_states = states[:, -TRACKER_STATE_SIZE:]
        tokens = observations[:, self._token_columns]
        is_empty = tracker_states.amax(1) == 0
        if torch.jit.is_tracing() or not states.is_cpu:
            # An exported graph cannot branch on the data, and a GPU would have to be waited for.
            tracker_states = tracker_states + is_empty[:, None] * self._encode_mission(tokens)
        elif is_empty.any():
            rows = is_empty.nonzero()[:, 0]
            tracker_states = tracker_states.index_add(0, rows, self._encode_mission(tokens[rows]))

        integrator_states = states[:, self._integrator_columns]
        if self.path_integrator:
            integrator_states = self.path_integrator.integrate_motion(observations, integrator_states)
        return torch.cat([states[:, : self._gru_size], integrator_states, tracker_states], 1)

    @torch.no_grad()
    def advance_state(self, states: Tensor, features: Tensor) -> Tensor:
        """Return the columns of `states` that follow the GRU's, after a step that gave these `features`."""
        index = states[:, _INDEX_COLUMN]
        probability = states[:, _PROBABILITY_COLUMN]
        is_last = _is_last_clause(states)
        step_probability = self.termination_head(features)[:, 0].float().sigmoid()
        probability = probability + (1 - probability) * step_probability.clamp(min=_MIN_TERMINATION_PROBABILITY)

        advances = probability > torch.where(is_last, _LAST_CLAUSE_THRESHOLD, _ADVANCE_THRESHOLD)
        index = torch.where(advances, (index + 1) * ~is_last, index)
        progress = torch.stack([index, probability * ~advances], 1)
        return torch.cat([states[:, self._gru_size : _INDEX_COLUMN], progress], 1)

    def compute_termination_loss(self, states: Tensor, features: Tensor, active_clauses: Tensor) -> Tensor:
        """Return the loss for predicting from `features` that the clause in `states` is not among `active_clauses`.

        The last clause is excluded. Completing it ends the episode, so it would only give negative examples.
        """
        is_complete = active_clauses != states[:, _INDEX_COLUMN]
        weights = (~_is_last_clause(states)).float()
        logits = self.termination_head(features)[:, 0]
        return nn.functional.binary_cross_entropy_with_logits(logits, is_complete.float(), weight=weights)

    @staticmethod
    def set_active_clauses(states: Tensor, active_clauses: Tensor) -> None:
        """Point `states`, in place, at `active_clauses`."""
        states[:, _INDEX_COLUMN] = active_clauses
        states[:, _PROBABILITY_COLUMN] = 0

    def _encode_mission(self, tokens: Tensor) -> Tensor:
        return nn.functional.pad((self.clause_encoder(tokens) > 0).float(), (0, -_INDEX_COLUMN))


class SubgoalCore(GruCore):
    """A GRU that also carries the state of the encoder's `tracker`. `GruCore` documents the other arguments."""

    def __init__(
        self, in_features: int, config: RecipeModelConfig, last_action_column: int | None, tracker: SubgoalTracker
    ) -> None:
        super().__init__(in_features, config.memory_size, last_action_column)
        self.size = config.state_size
        # The tracker is a submodule of the encoder, and must not be registered twice.
        self._prepare_state = tracker.prepare_state
        self._advance_state = tracker.advance_state

    def prepare_state(self, observations: Tensor, states: Tensor) -> Tensor:
        return self._prepare_state(observations, states)

    def forward(
        self, features: Tensor, observations: Tensor, states: Tensor, episode_starts: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        features, gru_states = super().forward(features, observations, states[:, : self.hidden_size], episode_starts)
        if episode_starts is None:
            tracker_states = self._advance_state(states, features)
        else:
            # Each step of a sequence has the tracker state that it was collected with.
            tracker_states = states[:, self.hidden_size :]
        return features, torch.cat([gru_states, tracker_states], 1)


def _select_clause(states: Tensor, offset: int = 0) -> Tensor:
    """Return the features of the clause `offset` after the active one. They are zeros past the mission's end."""
    is_selected = torch.arange(MAX_CLAUSES, device=states.device) == states[:, _INDEX_COLUMN, None] + offset
    clauses = states[:, -TRACKER_STATE_SIZE:_INDEX_COLUMN].unflatten(1, (MAX_CLAUSES, -1))
    return (is_selected[..., None] * clauses).sum(1)


def _is_last_clause(states: Tensor) -> Tensor:
    return _select_clause(states, offset=1)[:, : len(VERBS)].amax(1) == 0
