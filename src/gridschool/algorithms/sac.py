"""Soft Actor-Critic (Haarnoja et al. 2018, arXiv 1801.01290), as a subclass of stable-baselines3's `SAC`."""

from typing import Any, ClassVar

from stable_baselines3 import SAC
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from torch import Tensor

from gridschool.algorithms.losses import compute_q_loss
from gridschool.algorithms.off_policy import OffPolicyLearner
from gridschool.algorithms.off_policy_config import SacConfig
from gridschool.algorithms.policy import CatalogPolicy
from gridschool.algorithms.registry import register_algorithm


class SacPolicy(CatalogPolicy):
    """TQC's networks with one output for each critic."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs["n_quantiles"] = 1
        super().__init__(*args, **kwargs)


@register_algorithm(SacConfig)
class Sac(OffPolicyLearner, SAC):
    """The targets and the actor use the minimum over the critics. Its gradients equal `SAC`'s."""

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {"MlpPolicy": SacPolicy}

    def compute_critic_loss(
        self, batch: ReplayBufferSamples, outputs: Tensor, next_outputs: Tensor, entropy_bonus: Tensor | float = 0.0
    ) -> Tensor:
        return compute_q_loss(outputs, self._compute_targets(batch, next_outputs.amin(0) + entropy_bonus))

    def compute_mean_value(self, outputs: Tensor) -> Tensor:
        return outputs.amin(0).mean()
