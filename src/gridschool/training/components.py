"""The objects that one run trains with, and their joint state."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gridschool.agents.body import Body
from gridschool.agents.checkpoint import get_agent_state, restore_agent
from gridschool.integrations.sb3.adapter import Sb3Learner
from gridschool.integrations.sb3.callbacks import UserCallbackList
from gridschool.integrations.sb3.vec_env import AgentVecEnv
from gridschool.levels import Curriculum
from gridschool.training.bonus import BonusReward
from gridschool.utils.object_state import restore_attributes, serialize_attributes


@dataclass(frozen=True)
class TrainingComponents:
    """What the `Trainer` drives.

    Attributes:
        env: The training environment, without its reward wrappers.
        learner: The model, which steps `env` through those wrappers.
        curriculum: Decides which levels are trained on.
        callbacks: The user's callbacks.
        bonus_wrapper: The reward wrapper of the bonus, if there is one.
        teacher_body: The sensors and hidden state of the teacher, if it is a model.
    """

    env: AgentVecEnv
    learner: Sb3Learner
    curriculum: Curriculum
    callbacks: UserCallbackList
    bonus_wrapper: BonusReward | None = None
    teacher_body: Body | None = None

    def sync_level_probabilities(self) -> None:
        """Let the environment sample levels as the curriculum currently specifies."""
        self.env.agent.level_probabilities = self.curriculum.compute_episode_probabilities()

    def state_dict(self) -> dict[str, Any]:
        level_sampler = self.curriculum.chooser
        return {
            "curriculum": self.curriculum.state_dict(),
            "level_sampler": None if level_sampler is None else serialize_attributes(level_sampler),
            "callbacks": self.callbacks.state_dict(),
            "agent": get_agent_state(self.env.agent),
            "bonus": None if self.bonus_wrapper is None else self.bonus_wrapper.state_dict(),
            "teacher_hidden_states": None if self.teacher_body is None else self.teacher_body.hidden_states,
            "learner": self.learner.state_dict(),
        }

    def load_state_dict(self, state: Mapping[str, Any], fallback_seed: int) -> bool:
        """Restore `state`, and return whether its episodes in progress could be replayed.

        If not, new episodes start, with seeds from `fallback_seed` on.
        """
        self.curriculum.load_state_dict(state["curriculum"])
        self.sync_level_probabilities()
        episodes_restored = restore_agent(self.env.agent, state["agent"], fallback_seed)
        if self.bonus_wrapper is not None:
            self.bonus_wrapper.load_state_dict(state["bonus"], episodes_restored)
        if self.teacher_body is not None and episodes_restored and state["teacher_hidden_states"] is not None:
            self.teacher_body.hidden_states[:] = state["teacher_hidden_states"]
        self.callbacks.load_state_dict(state["callbacks"])
        if self.curriculum.chooser is not None:
            restore_attributes(self.curriculum.chooser, state["level_sampler"])
        self.learner.load_state_dict(state["learner"], self.env.agent.observations)
        if not episodes_restored:
            self.learner.truncate_episodes()
        return episodes_restored

    def close(self) -> None:
        self.env.close()
        self.callbacks.close()
