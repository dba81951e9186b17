"""Imitation: behavior cloning of demonstrations, or DAgger (Ross et al. 2011, arXiv 1011.0686) with a live teacher."""

from typing import ClassVar

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import BasePolicy

from gridschool.algorithms.on_policy import OnPolicyLearner
from gridschool.algorithms.on_policy_config import ImitationConfig
from gridschool.algorithms.ppo import PpoPolicy
from gridschool.algorithms.registry import register_algorithm


@register_algorithm(ImitationConfig)
class Imitation(OnPolicyLearner):
    """Minimizes the teacher's loss and the auxiliary losses alone. Its critic is not trained."""

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {"MlpPolicy": PpoPolicy}

    def collect(self, callback: BaseCallback) -> bool:
        if self.teacher is None:
            raise ValueError("Imitation needs the `teacher` argument to train")
        return super().collect(callback)
