"""The base of the stable-baselines3 policies whose networks a catalog builds."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from torch import Tensor, nn

from gridschool.networks.actor_critic import ActorCritic
from gridschool.networks.auxiliary import AuxiliaryBatch, AuxiliaryLoss
from gridschool.networks.catalog import Catalog
from gridschool.networks.config import ModelConfig
from gridschool.sensors.layout import Layout

type AuxiliaryLossFactory = Callable[[ActorCritic], AuxiliaryLoss]


class NetworkPolicy(BasePolicy):
    """A policy with an `ActorCritic` as its `network`. It reads action masks from the observation.

    Args:
        observation_space: The space of the flat observation.
        action_space: A `Discrete` or a `Box`.
        catalog: Builds the network. The default depends on the policy's class and on the model config.
        layout: The observation's fields.
        config_class: The class of the model config.
        extra_losses: Build the auxiliary losses that are added to the catalog's.
        use_sde: Must be false.
        model_config: The fields of the model config.
    """

    default_catalog: ClassVar[type[Catalog]]

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        catalog: type[Catalog] | None = None,
        layout: Layout | None = None,
        config_class: type[ModelConfig] = ModelConfig,
        extra_losses: Sequence[AuxiliaryLossFactory] = (),
        use_sde: bool = False,
        **model_config: Any,
    ) -> None:
        # The next constructor in a subclass's MRO may be one that builds networks of its own.
        BasePolicy.__init__(self, observation_space, action_space, squash_output=isinstance(action_space, spaces.Box))
        if use_sde:
            raise ValueError("use_sde must be false, since a catalog's actors have no state-dependent exploration")
        self.config = config_class.from_kwargs(**model_config)
        catalog = catalog or self.config.get_catalog_class() or self.default_catalog
        builder = catalog(observation_space, action_space, self.config, layout)
        self.network = builder.build()
        losses = [build_loss(self.network) for build_loss in extra_losses]
        self.auxiliary_losses: Any = nn.ModuleList(losses + builder.build_auxiliary_losses(self.network))
        self._constructor_kwargs = {
            "catalog": catalog,
            "layout": layout,
            "config_class": config_class,
            "extra_losses": extra_losses,
            **model_config,
        }

    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: np.ndarray | None = None,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """Return the actions for one `observation` or a batch, and the next hidden state.

        Args:
            observation: The flat observation.
            state: The hidden state that the previous call returned, or `None` for zeros. It stays `None` for a
                feedforward network.
            episode_start: True for each environment whose hidden state must be reset.
            deterministic: Whether to take the most probable action.
            action_masks: Ignored, since the observation has the mask.
        """
        self.set_training_mode(False)
        observations, is_batch = self.obs_to_tensor(observation)
        states = torch.zeros(len(observations), self.network.state_size, device=self.device)
        if state is not None:
            states[:] = torch.as_tensor(state[0])
        if episode_start is not None:
            states[torch.as_tensor(episode_start, dtype=torch.bool).reshape(-1)] = 0
        with torch.no_grad():
            outputs, states = self.network(observations, states, greedy=deterministic)

        actions = outputs.cpu().numpy()
        if self.squash_output:
            actions = self.unscale_action(actions)
        next_state = (states.cpu().numpy(),) if self.network.state_size else None
        return actions if is_batch else actions[0, ...], next_state

    def compute_auxiliary_losses(self, batch: AuxiliaryBatch) -> tuple[Tensor, Tensor] | None:
        """Return the weighted and the unweighted sum of the auxiliary losses for which `batch` has the targets."""
        terms = [term for term in self.auxiliary_losses if batch.targets.keys() >= set(term.required_targets)]
        if not terms:
            return None
        losses = torch.stack([term(batch) for term in terms])
        weighted_losses = torch.stack([term.coefficient * loss for term, loss in zip(terms, losses, strict=True)])
        return weighted_losses.sum(), losses.sum()

    def load_network(self, network: ActorCritic) -> None:
        """Copy the weights of `network`."""
        self.network.load_state_dict(network.state_dict())

    def set_training_mode(self, mode: bool) -> None:
        if self.network.training != mode:
            self.network.train(mode)

    def _predict(self, observation: Any, deterministic: bool = False, action_masks: Any = None) -> Tensor:
        return self.network(observation, greedy=deterministic)[0]

    def _get_constructor_parameters(self) -> dict[str, Any]:
        spaces_ = {"observation_space": self.observation_space, "action_space": self.action_space}
        return spaces_ | {"lr_schedule": self._dummy_schedule} | self._constructor_kwargs
