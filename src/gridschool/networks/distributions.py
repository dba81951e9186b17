"""Action distributions."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from gridschool.networks.run_axis import concatenate_runs, split_runs

# A generator, one for each run of a stacked network, or `None` for the global one.
type NoiseSource = torch.Generator | Sequence[torch.Generator] | None

# stable-baselines3's bounds on the log standard deviation, and its epsilon in the tanh correction.
_LOG_STD_BOUNDS = (-20.0, 2.0)
_SQUASH_EPSILON = 1e-6
# It is finite, so that an invalid action's probability times its log probability is 0.
MASKED_LOGIT = -1e9


def compute_short_softmax(scores: Tensor) -> Tensor:
    """Return the softmax of `scores` over a short last axis. torch is ten times as fast over the first axis."""
    # The ONNX exporter mistranslates a negative axis here.
    last_axis = scores.ndim - 1
    return scores.movedim(last_axis, 0).softmax(0).movedim(0, last_axis).contiguous()


def _sample_noise(sample_like: Callable[..., Tensor], template: Tensor, generator: NoiseSource) -> Tensor:
    if generator is None:
        # The ONNX exporter rejects a `generator` argument, even `None`.
        return sample_like(template)
    generators = [generator] if isinstance(generator, torch.Generator) else generator
    parts = zip(split_runs(template, len(generators)), generators, strict=True)
    return concatenate_runs([sample_like(part, generator=run_generator) for part, run_generator in parts])


class SquashedGaussian:
    """tanh of a diagonal Gaussian (Haarnoja et al. 2018, arXiv 1801.01290, appendix C).

    Args:
        outputs: (batch, 2 * n_actions), the means and then the log standard deviations.
    """

    def __init__(self, outputs: Tensor) -> None:
        self.parameters = outputs.float()
        self.mean, log_std = self.parameters.chunk(2, dim=1)
        self.log_std = log_std.clamp(*_LOG_STD_BOUNDS)

    def mode(self) -> Tensor:
        return self.mean.tanh()

    def sample(self, generator: NoiseSource = None) -> Tensor:
        return self._sample_with_noise(generator)[0]

    def sample_with_log_prob(self, generator: NoiseSource = None) -> tuple[Tensor, Tensor]:
        """Return reparameterized actions, sampled with `generator`, and their log probabilities."""
        actions, noise = self._sample_with_noise(generator)
        standard_log_probs = noise.square().add_(math.log(2 * math.pi)).mul_(-0.5)
        log_probs = standard_log_probs - self.log_std - torch.log((1 + _SQUASH_EPSILON) - actions * actions)
        return actions, log_probs.sum(1)

    def _sample_with_noise(self, generator: NoiseSource) -> tuple[Tensor, Tensor]:
        noise = _sample_noise(torch.randn_like, self.mean, generator)
        return torch.addcmul(self.mean, noise, self.log_std.exp()).tanh(), noise


class MaskedCategorical:
    """A categorical distribution over the valid actions.

    Args:
        outputs: (batch, n_actions), the logits.
        action_mask: (batch, n_actions), true where an action is valid. `None` makes all valid.
    """

    def __init__(self, outputs: Tensor, action_mask: Tensor | None) -> None:
        logits = outputs.float()
        self.logits = logits if action_mask is None else torch.where(action_mask, logits, MASKED_LOGIT)
        self.parameters = self.logits

    def mode(self) -> Tensor:
        return self.logits.argmax(1)

    def sample(self, generator: NoiseSource = None) -> Tensor:
        # The Gumbel-max trick. Without the clamp, a draw of exactly 0 could select an invalid action.
        uniform = _sample_noise(torch.rand_like, self.logits, generator).clamp_(min=1e-20)
        return (self.logits - uniform.log_().neg_().log_()).argmax(1)

    def log_probs(self) -> Tensor:
        """Return the log probability of every action: (batch, n_actions)."""
        return self.logits.T.log_softmax(0).T
