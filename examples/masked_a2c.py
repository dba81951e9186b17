"""Custom algorithm: stable-baselines3's A2C with gridschool's networks and action masks."""

from typing import ClassVar

from stable_baselines3 import A2C

from gridschool.algorithms.ppo import PpoPolicy


class MaskedA2c(A2C):
    policy_aliases: ClassVar[dict] = {"MlpPolicy": PpoPolicy}
