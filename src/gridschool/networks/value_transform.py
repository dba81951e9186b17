"""The value transform, which maps returns to the scale of the critics' outputs."""

import math
from dataclasses import dataclass

from torch import Tensor

# A large entropy bonus compounds on the transformed scale, and would overflow the inverse.
_MAX_EXPONENT = 16.0


@dataclass(frozen=True)
class ValueTransform:
    """asinh(return / knee), normalized so that a return of 1 maps to 1. With `knee=None` it is the identity.

    Far from the goal, discounted returns and action gaps are both tiny. Above the knee the transform is logarithmic, so
    a wasted step costs the same at any distance. It is monotonic, so it preserves quantiles.
    """

    knee: float | None

    @property
    def normalizer(self) -> float:
        return 1.0 if self.knee is None else math.asinh(1 / self.knee)

    def transform(self, returns: Tensor) -> Tensor:
        """Map `returns` to the critics' scale."""
        if self.knee is None:
            return returns
        # torch's asinh and sinh are not vectorized, but log and exp are.
        magnitudes = returns.abs() / self.knee
        return (magnitudes + (magnitudes * magnitudes + 1).sqrt()).log().copysign(returns) / self.normalizer

    def invert(self, values: Tensor) -> Tensor:
        """Map `values` on the critics' scale to returns."""
        if self.knee is None:
            return values
        exponentials = (values * self.normalizer).clamp_(-_MAX_EXPONENT, _MAX_EXPONENT).exp_()
        return (exponentials - exponentials.reciprocal()) * (self.knee / 2)

    def add_advantages(self, outputs: Tensor, actions: Tensor, n_quantiles: int, advantage_scale: float) -> Tensor:
        """Return a dueling critic's quantiles for `actions`: the state's quantiles plus each action's advantage.

        (critics, batch, n_quantiles + n_actions) -> (critics, batch, n_quantiles)
        """
        indices = actions.reshape(1, -1, 1).expand(len(outputs), -1, -1)
        quantiles = outputs[..., :n_quantiles]
        advantages = (outputs[..., n_quantiles:] * advantage_scale).gather(2, indices)
        return quantiles + advantages / self.normalizer
