"""The interface of a teacher, and the auxiliary loss for predicting its features."""

from typing import Protocol

import numpy as np
from torch import Tensor, nn

from gridschool.networks.actor_critic import ActorCritic
from gridschool.networks.auxiliary import AuxiliaryBatch, AuxiliaryLoss

# Arrays by name, each with a row for every environment.
type TeacherTargets = dict[str, np.ndarray]

# A weight for each action. A row sums to the sample's weight, which is 0 where the teacher has no action.
ACTION_PROBS = "action_probs"
# Binary features of the teacher's own observation.
FEATURES = "features"
# The actions that must be taken in place of the student's, when demonstrations are replayed.
FORCED_ACTIONS = "forced_actions"


class Teacher(Protocol):
    def get_targets(self) -> TeacherTargets:
        """Return the targets of the current step, which include `ACTION_PROBS`. It is called once before each step."""


class FeaturePredictionLoss(AuxiliaryLoss):
    """Predicts the teacher's `feature_count` binary features from the student's, with a linear head."""

    required_targets = (FEATURES,)

    def __init__(self, network: ActorCritic, feature_count: int, coefficient: float) -> None:
        super().__init__()
        self.coefficient = coefficient
        self.head = nn.Linear(network.n_features, feature_count)

    def forward(self, batch: AuxiliaryBatch) -> Tensor:
        logits = self.head(batch.features)
        return nn.functional.binary_cross_entropy_with_logits(logits, batch.targets[FEATURES].float())
