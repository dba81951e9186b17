"""The network that every policy consists of."""

from torch import Tensor, nn

from gridschool.networks.action_decoder import ActionDecoder
from gridschool.networks.distributions import MaskedCategorical, NoiseSource, SquashedGaussian
from gridschool.networks.encoder import ObservationEncoder
from gridschool.networks.optimizer_groups import declare_optimizer_group
from gridschool.networks.recurrent import RecurrentCore
from gridschool.networks.run_axis import StackableModule
from gridschool.sensors.layout import Layout


class Actor(StackableModule):
    """An encoder and a head, which outputs logits if `discrete`, and otherwise means and log standard deviations."""

    def __init__(self, encoder: nn.Module, head: nn.Module, discrete: bool) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head
        self.discrete = discrete

    def forward(self, features: Tensor, action_mask: Tensor | None) -> SquashedGaussian | MaskedCategorical:
        outputs = self.head(self.encoder(features))
        return MaskedCategorical(outputs, action_mask) if self.discrete else SquashedGaussian(outputs)


class ActorCritic(StackableModule):
    """A trunk and a recurrent core, and the actor and critics that read their features.

    Args:
        trunk: The shared encoder, or `nn.Identity` if actor and critics have one each.
        memory: The recurrent core.
        actor: Maps features and an action mask to a distribution.
        critic: The value head, or the ensemble of Q critics.
        layout: The observation's fields, which locate its action mask. Without it, every action is valid.
        n_features: The size of the core's output.
    """

    def __init__(
        self,
        trunk: nn.Module,
        memory: RecurrentCore,
        actor: Actor,
        critic: nn.Module,
        layout: Layout | None,
        n_features: int,
    ) -> None:
        super().__init__()
        self.trunk = trunk
        self.memory = declare_optimizer_group(memory, "muon")
        self.actor = actor
        self.critic = critic
        self.decoder = ActionDecoder(layout.coding) if layout else None
        self.n_features = n_features
        self.state_size = memory.size
        self._mask_columns = layout.columns["mask"] if layout else None

    def get_action_mask(self, observations: Tensor) -> Tensor | None:
        """Return the action mask of `observations`, which is true where an action is valid."""
        return self.decoder.decode_mask(observations[:, self._mask_columns]) if self.decoder else None

    def encode(
        self, observations: Tensor, states: Tensor | None = None, episode_starts: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the features of each observation, and the hidden state after it.

        `RecurrentCore.forward` gives the shapes of the arguments. A feedforward network needs no `states`.
        """
        return encode_observations(self.trunk, self.memory, observations, states, episode_starts)

    def forward(
        self,
        observations: Tensor,
        states: Tensor | None = None,
        greedy: bool = False,
        generator: NoiseSource = None,
    ) -> tuple[Tensor, Tensor]:
        """Return an action and the next hidden state for each observation.

        Args:
            observations: (batch, observation_size).
            states: (batch, state_size).
            greedy: Whether to take the distribution's mode.
            generator: Samples the actions otherwise.
        """
        features, states = self.encode(observations, states)
        distribution = self.actor(features, self.get_action_mask(observations))
        actions = distribution.mode() if greedy else distribution.sample(generator)
        return actions, states


def run_trunk(trunk: nn.Module, observations: Tensor, states: Tensor | None) -> Tensor:
    """Return the features of `observations`. Only a `trunk` with a conditioner takes the hidden `states`."""
    if isinstance(trunk, ObservationEncoder) and trunk.conditioner:
        return trunk(observations, states)
    return trunk(observations)


def encode_observations(
    trunk: nn.Module, core: nn.Module, observations: Tensor, states: Tensor | None, episode_starts: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Run `trunk` and `core`, as `ActorCritic.encode` does."""
    if states is not None and isinstance(core, RecurrentCore):
        states = core.prepare_state(observations, states)
    return core(run_trunk(trunk, observations, states), observations, states, episode_starts)
