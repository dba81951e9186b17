"""A learned parser, from a mission's tokens to the binary features of each clause."""

import torch
from torch import Tensor, nn

from gridschool.babyai.mission_parser import CLAUSE_SIZE, MAX_CLAUSES
from gridschool.networks.instruction_encoder import append_context_sums
from gridschool.sensors.layout import N_WORD_CODES

_VALUE_SIZE = 24
_CONTEXT_SIZE = 8
_HIDDEN_SIZE = 48
# With these scales, the softmax and the outputs saturate within a few hundred updates.
_SLOT_LOGIT_SCALE = 2.0
_OUTPUT_LOGIT_SCALE = 4.0


class ClauseEncoder(nn.Module):
    """Routes each token's embedding to one of a clause's two slots, and predicts each clause from its slots.

    One layer of context sums cannot distinguish "A and B after you C" from "A after you B and C", so it has two.
    """

    def __init__(self) -> None:
        super().__init__()
        self.value_embedding = nn.Embedding(N_WORD_CODES, _VALUE_SIZE)
        self.context_embedding = nn.Embedding(N_WORD_CODES, _CONTEXT_SIZE)
        nn.init.normal_(self.value_embedding.weight, std=_VALUE_SIZE**-0.5)
        nn.init.normal_(self.context_embedding.weight, std=0.05)
        self.context_mlp = _build_mlp(3 * _CONTEXT_SIZE, _CONTEXT_SIZE)
        self.slot_mlp = _build_mlp(6 * _CONTEXT_SIZE, 2 * MAX_CLAUSES)
        self.clause_head = nn.Linear(2 * _VALUE_SIZE, CLAUSE_SIZE)

    def forward(self, tokens: Tensor) -> Tensor:
        """Return the features' logits: (batch, tokens) -> (batch, MAX_CLAUSES * CLAUSE_SIZE)."""
        tokens = tokens.long()
        token_mask = (tokens > 0)[..., None]
        context = append_context_sums(self.context_embedding(tokens) * token_mask)
        second_context = append_context_sums(self.context_mlp(context).tanh() * token_mask / 2)
        slot_weights = (_SLOT_LOGIT_SCALE * self.slot_mlp(torch.cat([context, second_context], 2))).softmax(2)
        slots = torch.bmm(slot_weights.transpose(1, 2), self.value_embedding(tokens) * token_mask)
        return _OUTPUT_LOGIT_SCALE * self.clause_head(slots.flatten(1).unflatten(1, (MAX_CLAUSES, -1))).flatten(1)


def _build_mlp(in_features: int, out_features: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(in_features, _HIDDEN_SIZE), nn.ReLU(), nn.Linear(_HIDDEN_SIZE, out_features))
