"""Supervised training of the clause encoder. A student's own episodes have too few missions, and the hard ones late."""

from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gridschool.babyai.clause_encoder import ClauseEncoder
from gridschool.babyai.mission_parser import CLAUSE_SIZE, MAX_CLAUSES
from gridschool.babyai.mission_sensor import encode_mission
from gridschool.levels import Level
from gridschool.sensors.tokenizer import encode_words
from gridschool.worlds import EnvBackend, make_backend
from gridschool.worlds.level_probe import get_level_properties

_EPISODES_PER_ROUND = 256
_MAX_ROUNDS = 64
# Sampling from a level stops after a round with fewer new missions than this.
_MIN_NEW_MISSIONS = 32
_MAX_EXPLORATION_STEPS = 100
_BATCH_SIZE = 64
_LEARNING_RATE = 1e-2
_MAX_UPDATES = 6000
_CHECK_INTERVAL = 200
_CHECK_BATCH_SIZE = 512


class MissionDataset(NamedTuple):
    """Distinct missions: their tokens, and the parser's features of their clauses."""

    tokens: np.ndarray
    clauses: np.ndarray


def collect_mission_dataset(
    levels: Sequence[Level], backend_name: str, first_seed: int, max_words: int
) -> MissionDataset:
    """Sample the missions of `levels`.

    Args:
        levels: The levels of the run.
        backend_name: The value of `world.name`.
        first_seed: The run's first training seed.
        max_words: The length to which the tokens are padded.
    """
    rows = np.arange(_EPISODES_PER_ROUND)
    # A dict serves as an ordered set.
    missions: dict[str, None] = {}
    for level in levels:
        with closing(make_backend(backend_name, [level], len(rows))) as backend:
            backend.seed(first_seed)
            for _ in range(_MAX_ROUNDS):
                previous_count = len(missions)
                backend.reset(rows, np.zeros_like(rows))
                missions |= dict.fromkeys(backend.percepts.missions)
                if get_level_properties(level).changes_mission:
                    missions |= _collect_later_missions(backend, rows)
                if len(missions) - previous_count < _MIN_NEW_MISSIONS:
                    break
    tokens = [list(encode_words(mission, max_words)) for mission in missions]
    clauses = [list(encode_mission(mission)[: MAX_CLAUSES * CLAUSE_SIZE]) for mission in missions]
    return MissionDataset(np.array(tokens, np.uint8), np.array(clauses, np.uint8))


def _collect_later_missions(backend: EnvBackend, rows: np.ndarray) -> dict[str, None]:
    """Return the missions that appear while `rows` take random actions."""
    rng = np.random.default_rng(0)
    action_count = get_level_properties(backend.levels[0]).n_actions
    missions: dict[str, None] = {}
    for _ in range(_MAX_EXPLORATION_STEPS):
        result = backend.step(rows, rng.integers(action_count, size=backend.n_agents))
        missions |= dict.fromkeys(backend.percepts.missions)
        rows = rows[~result.ended[rows]]
    return missions


def pretrain_clause_encoder(encoder: ClauseEncoder, dataset: MissionDataset, generator: torch.Generator) -> None:
    """Fit `encoder` until it predicts every clause of `dataset` exactly. `generator` samples the minibatches."""
    tokens = torch.as_tensor(dataset.tokens, device=generator.device)
    clauses = torch.as_tensor(dataset.clauses, device=generator.device)
    tokens = tokens[:, : tokens.count_nonzero(1).max()]
    optimizer = torch.optim.Adam(encoder.parameters(), _LEARNING_RATE, betas=(0.9, 0.98), fused=True)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, _MAX_UPDATES)
    for update in range(1, _MAX_UPDATES + 1):
        indices = torch.randint(len(tokens), (_BATCH_SIZE,), generator=generator, device=generator.device)
        loss = nn.functional.binary_cross_entropy_with_logits(encoder(tokens[indices]), clauses[indices].float())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        scheduler.step()
        if update % _CHECK_INTERVAL == 0 and _is_exact(encoder, tokens, clauses):
            return


@torch.no_grad()
def _is_exact(encoder: ClauseEncoder, tokens: Tensor, clauses: Tensor) -> bool:
    batches = zip(tokens.split(_CHECK_BATCH_SIZE), clauses.split(_CHECK_BATCH_SIZE), strict=True)
    return all(torch.equal(encoder(inputs) > 0, expected > 0) for inputs, expected in batches)
