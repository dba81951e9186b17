"""Custom callback: logs the fraction of training actions that move forward."""

from stable_baselines3.common.callbacks import BaseCallback

from gridschool.worlds.base import FORWARD


class ForwardShare(BaseCallback):
    def __init__(self) -> None:
        super().__init__()
        self.forward_moves = 0

    def _on_step(self) -> bool:
        self.forward_moves += int((self.locals["actions"] == FORWARD).sum())
        self.logger.record("actions/forward_share", self.forward_moves / self.num_timesteps)
        return True
