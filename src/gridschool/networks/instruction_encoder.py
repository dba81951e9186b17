"""Encodes a mission from its tokens."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from gridschool.networks.run_axis import StackableModule, concatenate_runs
from gridschool.sensors.layout import N_WORD_CODES

EMBEDDING_SIZE = 32
_LEAN_EMBEDDING_SIZE = 16
_SLOT_COUNT = 4
# A gate switches once its logit has changed by several units. This scale gets there in hundreds of updates.
_GATE_SCALE = 4.0


def append_context_sums(embeddings: Tensor) -> Tensor:
    """Concatenate to each token's embedding the sums of those before it and after it, which encode the word order.

    (batch, tokens, size) -> (batch, tokens, 3 * size)
    """
    prefix_sums = embeddings.cumsum(1)
    return torch.cat([embeddings, prefix_sums - embeddings, prefix_sums[:, -1:] - prefix_sums], 2)


class InstructionEncoder(nn.Module):
    """Sums the token embeddings into `n_slots` slots, with gates that an MLP computes from each token's context.

    It is sensitive to word order, as a recurrent encoder is, but needs no loop over the tokens.
    """

    def __init__(self, n_slots: int = _SLOT_COUNT) -> None:
        super().__init__()
        hidden_size = 8 * n_slots
        self.out_features = n_slots * EMBEDDING_SIZE
        self.embedding = nn.Embedding(N_WORD_CODES, EMBEDDING_SIZE)
        nn.init.normal_(self.embedding.weight, std=EMBEDDING_SIZE**-0.5)
        self.gates = nn.Sequential(
            nn.Linear(3 * EMBEDDING_SIZE, hidden_size), nn.ReLU(), nn.Linear(hidden_size, n_slots)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        """(batch, tokens) -> (batch, out_features)"""
        return _encode_missions(self._encode, tokens, run_count=1)

    def _encode(self, tokens: Tensor) -> Tensor:
        embeddings = self.embedding(tokens) * (tokens > 0)[..., None]
        gates = self.gates(append_context_sums(embeddings)).sigmoid()
        return torch.bmm(gates.transpose(1, 2), embeddings).flatten(1)


class LeanInstructionEncoder(StackableModule):
    """Sums the token embeddings into slots. Each token also opens or closes the slots' gates for those after it.

    A word such as "next" or "then" can so separate the descriptions before and after it.
    """

    def __init__(self) -> None:
        super().__init__()
        self.out_features = _SLOT_COUNT * _LEAN_EMBEDDING_SIZE
        # A row has a token's embedding, and then its terms of the gates' logits.
        self.table = nn.Parameter(torch.randn(N_WORD_CODES, _LEAN_EMBEDDING_SIZE + _SLOT_COUNT) * EMBEDDING_SIZE**-0.5)

    def forward(self, tokens: Tensor) -> Tensor:
        """(batch, tokens) -> (batch, out_features)"""
        return _encode_missions(self._encode, tokens, len(self.runs))

    def _encode(self, tokens: Tensor) -> Tensor:
        table = concatenate_runs([run.table for run in self.runs])
        rows = nn.functional.embedding(tokens, table) * (tokens % N_WORD_CODES > 0)[..., None]
        embeddings, gate_terms = rows.split([_LEAN_EMBEDDING_SIZE, _SLOT_COUNT], 2)
        gates = (gate_terms.cumsum(1) * _GATE_SCALE).sigmoid()
        # Unlike a matrix product, this sum rounds alike whatever padding the other missions of the batch need.
        return (gates[..., None] * embeddings[:, :, None]).flatten(2).sum(1)


def _encode_missions(encode: Callable[[Tensor], Tensor], tokens: Tensor, run_count: int) -> Tensor:
    """Apply `encode` to `tokens`, whose ids are first offset by `N_WORD_CODES` for each preceding run."""
    if not tokens.is_cpu or torch.jit.is_tracing() or len(tokens) == 1:
        return encode(_offset_tokens(tokens, run_count))
    # A batch has few distinct missions, mostly far shorter than the field. A CPU encodes each once and unpadded.
    max_length = max(1, int(np.count_nonzero(tokens.numpy().max(0))))
    missions = _offset_tokens(tokens[:, :max_length], run_count).numpy()
    keys = missions.astype(np.uint32).view(f"S{4 * max_length}")[:, 0]
    _, unique_indices, inverse_indices = np.unique(keys, return_index=True, return_inverse=True)
    return encode(torch.from_numpy(missions[unique_indices])).index_select(0, torch.from_numpy(inverse_indices))


def _offset_tokens(tokens: Tensor, run_count: int) -> Tensor:
    if run_count == 1:
        return tokens.long()
    offsets = torch.arange(run_count, device=tokens.device) * N_WORD_CODES
    return (tokens.long().unflatten(0, (run_count, -1)) + offsets[:, None, None]).flatten(0, 1)
