"""Critic ensembles, whose members are evaluated together in batched matrix products."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from gridschool.networks.distributions import MASKED_LOGIT, compute_short_softmax
from gridschool.networks.run_axis import StackableModule

ACTIVATIONS: dict[str, type[nn.Module]] = {
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
    "elu": nn.ELU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
}
# With this inverse temperature, a score that is 0.5 higher makes an action about 50 times as likely.
_INVERSE_TEMPERATURE = 8.0


class QEncoder(StackableModule):
    """Concatenates the encoded observation and a continuous action. A discrete critic gets no action.

    Args:
        encoder: Encodes the trunk's features.
        score_groups: The ranges of an action within which the highest score is executed. If it is empty, the entire
            action is one group.
        action_scale: Multiplies the action. Near 1, the few scores have little weight among the many features.
    """

    def __init__(self, encoder: nn.Module, score_groups: Sequence[range] = (), action_scale: float = 1.0) -> None:
        super().__init__()
        self.encoder = encoder
        self._action_scale = action_scale
        self._score_groups = [slice(group.start, group.stop) for group in score_groups]

    def forward(self, features: Tensor, actions: Tensor | None, action_mask: Tensor | None) -> Tensor:
        features = self.encoder(features)
        if actions is None:
            return features
        if action_mask is not None:
            # Only the highest valid score is executed, so the critic reads a differentiable argmax.
            logits = torch.where(action_mask, actions * _INVERSE_TEMPERATURE, MASKED_LOGIT)
            actions = actions.clone() if self._score_groups else compute_short_softmax(logits)
            for columns in self._score_groups:
                actions[:, columns] = compute_short_softmax(logits[:, columns])
        return torch.cat([features, actions * self._action_scale], 1)


class StackedLinear(nn.Module):
    """Several linear layers of one shape, from (layers, batch, in) to (layers, batch, out)."""

    row_axis = 1

    def __init__(self, layers: Sequence[nn.Linear]) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.stack([layer.weight.detach().T for layer in layers]))
        self.bias = nn.Parameter(torch.stack([layer.bias.detach()[None] for layer in layers]))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, inputs, self.weight)


class ModuleEnsemble(nn.ModuleList):
    """Applies each module to its slice of the first axis, for modules that cannot be stacked."""

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.stack([module(batch) for module, batch in zip(self, inputs, strict=True)])


def stack_modules(modules: Sequence[nn.Module]) -> nn.Module:
    """Return one module that computes all `modules`, which have the same architecture, along a new first axis."""
    first = modules[0]
    if type(first) is nn.Sequential:
        return nn.Sequential(*map(stack_modules, zip(*modules, strict=True)))
    if type(first) is nn.Linear and first.bias is not None:
        return StackedLinear(modules)  # type: ignore[arg-type]
    if type(first) in ACTIVATIONS.values():
        return first
    return ModuleEnsemble(modules)


class Critics(StackableModule):
    """An ensemble of Q critics, each with one of `encoders` and of `heads`. It returns (critics, batch, outputs)."""

    def __init__(self, encoders: Sequence[nn.Module], heads: Sequence[nn.Module]) -> None:
        super().__init__()
        self.n_critics = len(heads)
        # Encoders without parameters all compute the same function, so one suffices.
        self.encoders = nn.ModuleList(encoders if list(encoders[0].parameters()) else encoders[:1])
        self.heads = stack_modules(heads)

    def forward(self, features: Tensor, actions: Tensor | None = None, action_mask: Tensor | None = None) -> Tensor:
        encoded = [encoder(features, actions, action_mask) for encoder in self.encoders]
        inputs = encoded[0].expand(self.n_critics, -1, -1) if len(encoded) == 1 else torch.stack(encoded)
        return self.heads(inputs).float()
