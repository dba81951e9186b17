"""Truncated Quantile Critics (Kuznetsov et al. 2020, arXiv 2005.04269), as a subclass of sb3-contrib's `TQC`."""

from typing import Any, ClassVar

from sb3_contrib import TQC
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from torch import Tensor

from gridschool.algorithms.off_policy import OffPolicyLearner
from gridschool.algorithms.off_policy_config import TqcConfig
from gridschool.algorithms.policy import CatalogPolicy
from gridschool.algorithms.quantile_loss import compute_quantile_huber_loss, truncate_quantiles
from gridschool.algorithms.registry import register_algorithm
from gridschool.networks.value_transform import ValueTransform


@register_algorithm(TqcConfig)
class Tqc(OffPolicyLearner, TQC):
    """With the default values of its additional arguments, its gradients equal `TQC`'s.

    Args:
        huber_threshold: The loss is quadratic for errors below it.
        return_knee: The return above which the value transform is logarithmic, or `None` for no transform.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {"MlpPolicy": CatalogPolicy}

    def __init__(
        self, *args: Any, huber_threshold: float = 1.0, return_knee: float | None = None, **kwargs: Any
    ) -> None:
        self.huber_threshold = huber_threshold
        self.value_transform = ValueTransform(return_knee)
        super().__init__(*args, **kwargs)

    def compute_critic_loss(
        self, batch: ReplayBufferSamples, outputs: Tensor, next_outputs: Tensor, entropy_bonus: Tensor | float = 0.0
    ) -> Tensor:
        next_quantiles = truncate_quantiles(next_outputs, self.top_quantiles_to_drop_per_net)
        next_returns = self.value_transform.invert(next_quantiles + entropy_bonus)
        targets = self.value_transform.transform(self._compute_targets(batch, next_returns))
        return compute_quantile_huber_loss(outputs, targets, self.huber_threshold)

    def compute_mean_value(self, outputs: Tensor) -> Tensor:
        return outputs.mean()
