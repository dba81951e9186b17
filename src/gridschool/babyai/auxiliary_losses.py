"""The auxiliary losses of the BabyAI recipe. A teacher with the `routes` sensor supplies their targets."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gridschool.babyai.auxiliary_targets import ACTIVE_CLAUSE, IS_FRONT_FREE
from gridschool.babyai.clause_attention import ClauseAttention
from gridschool.babyai.pretraining import MissionDataset, pretrain_clause_encoder
from gridschool.babyai.subgoal_tracker import SubgoalTracker
from gridschool.networks.actor_critic import ActorCritic
from gridschool.networks.auxiliary import AuxiliaryBatch, AuxiliaryLoss

_MISSION_BATCH_SIZE = 64


class SubgoalTrackerLoss(AuxiliaryLoss):
    """Trains the tracker's termination head and path integrator, after pretraining its clause encoder on `missions`."""

    required_targets = (ACTIVE_CLAUSE, IS_FRONT_FREE)

    def __init__(self, network: ActorCritic, missions: MissionDataset, coefficient: float) -> None:
        super().__init__()
        self.coefficient = coefficient
        self._missions = missions

    def forward(self, batch: AuxiliaryBatch) -> Tensor:
        tracker: SubgoalTracker = _get_conditioner(batch.network)
        loss = tracker.compute_termination_loss(batch.hidden_states, batch.features, batch.targets[ACTIVE_CLAUSE])
        if tracker.path_integrator:
            loss = loss + tracker.path_integrator.compute_gate_loss(batch.observations, batch.targets[IS_FRONT_FREE])
        return loss

    def pretrain(self, network: ActorCritic, generator: torch.Generator) -> None:
        pretrain_clause_encoder(_get_conditioner(network).clause_encoder, self._missions, generator)

    def force_states(self, network: ActorCritic, hidden_states: Tensor, targets: Mapping[str, np.ndarray]) -> None:
        # The teacher's action targets are valid only for the clause that it works on.
        active_clauses = torch.as_tensor(targets[ACTIVE_CLAUSE], device=hidden_states.device)
        SubgoalTracker.set_active_clauses(hidden_states, active_clauses)


class ClauseAttentionLoss(AuxiliaryLoss):
    """Trains clause attention to select the active clause, and its instruction encoder to parse `missions`."""

    required_targets = (ACTIVE_CLAUSE,)

    def __init__(self, network: ActorCritic, missions: MissionDataset, coefficient: float) -> None:
        super().__init__()
        self.coefficient = coefficient
        self._missions = missions

    def forward(self, batch: AuxiliaryBatch) -> Tensor:
        attention: ClauseAttention = _get_conditioner(batch.network)
        indices = batch.rng.permutation(len(self._missions.tokens))[:_MISSION_BATCH_SIZE]
        tokens = torch.as_tensor(self._missions.tokens[indices], device=batch.features.device)
        clauses = torch.as_tensor(self._missions.clauses[indices], device=batch.features.device)
        parsing_loss = attention.compute_parsing_loss(tokens, clauses)
        return parsing_loss + attention.compute_attention_loss(batch.hidden_states, batch.targets[ACTIVE_CLAUSE])


def _get_conditioner(network: ActorCritic) -> Any:
    return network.trunk.conditioner
