"""Converts a network's output, which is either discrete or continuous, to the actuators' action buffers."""

from functools import cache
from itertools import product

import torch
from torch import Tensor, nn

from gridschool.actuators import ActionCoding
from gridschool.networks.distributions import MASKED_LOGIT


class ActionDecoder(nn.Module):
    """Decodes actions and action masks as `coding` specifies."""

    combinations: Tensor

    def __init__(self, coding: ActionCoding) -> None:
        super().__init__()
        self._is_discrete = coding.kind == "discrete"
        self._is_direct = coding.is_direct
        self._n_continuous = coding.spec.num_continuous_actions
        self._branches = [slice(columns.start, columns.stop) for columns in coding.branches]
        combinations = list(product(*map(range, coding.spec.branch_sizes))) if self._is_discrete else []
        self.register_buffer("combinations", torch.tensor(combinations, dtype=torch.int64), persistent=False)

    def decode_mask(self, mask: Tensor) -> Tensor:
        """Convert the actuators' `mask` to the network's. A combination is valid if each of its actions is."""
        if self._is_direct or not self._is_discrete:
            return mask.bool()
        branch_masks = [mask[:, branch][:, self.combinations[:, index]] for index, branch in enumerate(self._branches)]
        return torch.stack(branch_masks).amin(0).bool()

    def forward(self, outputs: Tensor, mask: Tensor) -> tuple[Tensor | None, Tensor | None]:
        """Return the continuous actions (batch, n) and the discrete ones (batch, branches), or `None` for either."""
        if self._is_discrete:
            return None, self.combinations[outputs]
        if self._is_direct:
            return outputs, None
        scores = torch.where(mask.bool(), outputs, MASKED_LOGIT)
        discrete = torch.stack([scores[:, branch].argmax(1) for branch in self._branches], 1)
        continuous = outputs[:, : self._n_continuous] if self._n_continuous else None
        return continuous, discrete


@cache
def get_decoder(coding: ActionCoding) -> ActionDecoder:
    """Return the shared CPU decoder for `coding`."""
    return ActionDecoder(coding)
