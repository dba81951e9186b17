"""Clause attention (`memory.pointing`): the hidden state attends to one clause of the mission."""

import torch
from torch import Tensor, nn

from gridschool.babyai.mission_parser import CLAUSE_SIZE, MAX_CLAUSES
from gridschool.networks.encoder import Conditioner
from gridschool.networks.instruction_encoder import EMBEDDING_SIZE, InstructionEncoder
from gridschool.networks.optimizer_groups import declare_optimizer_group

# The attention is sharper in the policy than in its loss, so that it does not blend two clauses.
_INVERSE_TEMPERATURE = 2.0
_MISSION_SCALE = 0.25
_LOGIT_SCALE = 4.0
# Most clause features are 0, so their mean loss is small compared with the attention's.
_PARSING_LOSS_COEF = 4.0
_ATTENTION_LOSS_COEF = 0.2


class ClauseAttention(Conditioner):
    """Encodes the tokens into a slot for each clause, and selects one slot from the previous hidden state.

    Trained by the reward, the attention collapses to one slot and the encoding stays poor. So each of the two is
    trained only by its own supervised loss.
    """

    out_features = CLAUSE_SIZE

    def __init__(self, memory_size: int, features_dim: int) -> None:
        super().__init__()
        self._non_rotating_size = memory_size // 2
        self.instruction_encoder = declare_optimizer_group(InstructionEncoder(2 * MAX_CLAUSES), "adam")
        self.scores = nn.Linear(self._non_rotating_size, MAX_CLAUSES)
        with torch.no_grad():
            self.scores.weight.mul_(0.3)
            self.scores.bias.copy_(-torch.arange(MAX_CLAUSES))
        self.mission_projection = nn.Linear(MAX_CLAUSES * CLAUSE_SIZE, features_dim, bias=False)
        self.clause_projection = nn.Linear(self.out_features, features_dim, bias=False)
        self.index_projection = nn.Linear(MAX_CLAUSES, features_dim, bias=False)
        self.clause_head = nn.Linear(2 * EMBEDDING_SIZE, CLAUSE_SIZE)

    def forward(self, tokens: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            mission = self._compute_clause_logits(tokens).sigmoid()
            weights = (self._score_clauses(states) * _INVERSE_TEMPERATURE).softmax(1)
        clause = (weights[..., None] * mission.unflatten(1, (MAX_CLAUSES, -1))).sum(1)
        features = self.clause_projection(clause) + self.index_projection(weights)
        return clause, features + _MISSION_SCALE * self.mission_projection(mission)

    def compute_parsing_loss(self, tokens: Tensor, clauses: Tensor) -> Tensor:
        """Return the loss for predicting the parser's `clauses` from the missions' `tokens`."""
        logits = self._compute_clause_logits(tokens)
        return _PARSING_LOSS_COEF * nn.functional.binary_cross_entropy_with_logits(logits, clauses.float())

    def compute_attention_loss(self, states: Tensor, active_clauses: Tensor) -> Tensor:
        """Return the loss for predicting `active_clauses` from the hidden `states`."""
        return _ATTENTION_LOSS_COEF * nn.functional.cross_entropy(self._score_clauses(states), active_clauses.long())

    def _score_clauses(self, states: Tensor) -> Tensor:
        return self.scores(states[:, -self._non_rotating_size :])

    def _compute_clause_logits(self, tokens: Tensor) -> Tensor:
        slots = self.instruction_encoder(tokens).unflatten(1, (MAX_CLAUSES, -1))
        return _LOGIT_SCALE * self.clause_head(slots).flatten(1)
