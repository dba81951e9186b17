"""TQC's truncation and its quantile Huber loss (Kuznetsov et al. 2020, arXiv 2005.04269), with CPU kernels."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gridschool.utils.jit import jit


def truncate_quantiles(quantiles: Tensor, drop_per_critic: int) -> Tensor:
    """Pool all critics' quantiles, sort them, and drop the highest.

    (critics, batch, quantiles) -> (batch, critics * (quantiles - drop_per_critic))
    """
    n_critics, batch_size, n_quantiles = quantiles.shape
    pooled = quantiles.transpose(0, 1).reshape(batch_size, -1)
    # NumPy sorts short rows many times faster than torch does on a CPU.
    ordered = torch.from_numpy(np.sort(pooled.numpy(), axis=1)) if pooled.is_cpu else pooled.sort(1).values
    return ordered[:, : n_critics * (n_quantiles - drop_per_critic)]


def compute_quantile_huber_loss(quantiles: Tensor, targets: Tensor, threshold: float) -> Tensor:
    """Return the mean of |tau - [d < 0]| * huber(d) / threshold, over each d = target - quantile.

    `quantiles` is (critics, batch, quantiles), with tau at the midpoints of equal intervals; `targets` is (batch,
    targets). huber(d) is d^2 / 2 up to `threshold` and linear beyond. A threshold of 1 gives sb3-contrib's loss.
    """
    if quantiles.is_cpu:
        return _QuantileHuberLoss.apply(quantiles, targets, threshold)
    return compute_pairwise_loss(quantiles, targets, threshold)


def compute_pairwise_loss(quantiles: Tensor, targets: Tensor, threshold: float) -> Tensor:
    """Compute `compute_quantile_huber_loss` from the array of all differences, which is fast only on a GPU."""
    n_quantiles = quantiles.shape[2]
    taus = (torch.arange(n_quantiles, device=quantiles.device)[:, None] + 0.5) / n_quantiles
    errors = targets[:, None] - quantiles[..., None]
    losses = nn.functional.smooth_l1_loss(errors, torch.zeros_like(errors), reduction="none", beta=threshold)
    return (torch.where(errors < 0, 1 - taus, taus) * losses).mean()


class _QuantileHuberLoss(torch.autograd.Function):
    """Computes loss and gradient in one pass, with no intermediate (critics, batch, quantiles, targets) array."""

    @staticmethod
    def forward(ctx: Any, quantiles: Tensor, targets: Tensor, threshold: float) -> Tensor:
        batch_last = quantiles.detach().transpose(1, 2).contiguous().numpy()
        target_array = targets.T.contiguous().numpy()
        loss, gradient = _compute_loss_and_gradient(batch_last, target_array, np.float32(threshold))
        ctx.gradient = torch.from_numpy(gradient).transpose(1, 2).contiguous()
        return quantiles.new_tensor(loss)

    @staticmethod
    def backward(ctx: Any, output_gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.gradient * output_gradient, None, None


# With a signature it compiles on import, before the training timer starts.
# The fastmath flags exclude those that assume finite values, so that a diverged loss is detected.
@jit("(f4[:, :, ::1], f4[:, ::1], f4)", fastmath={"contract", "reassoc", "nsz", "arcp"})
def _compute_loss_and_gradient(
    quantiles: np.ndarray, targets: np.ndarray, threshold: np.float32
) -> tuple[float, np.ndarray]:
    n_critics, n_quantiles, batch_size = quantiles.shape
    gradient = np.zeros(quantiles.shape, np.float32)
    losses = np.zeros(batch_size, np.float32)
    scale = 1 / (threshold * quantiles.size * len(targets))
    for critic in range(n_critics):
        for quantile in range(n_quantiles):
            tau = (quantile + 0.5) / n_quantiles
            underestimate_weight = np.float32(tau * scale)
            overestimate_weight = np.float32((1 - tau) * scale)
            for target in range(len(targets)):
                # The batch is the innermost axis, so this loop is vectorized.
                for sample in range(batch_size):
                    error = targets[target, sample] - quantiles[critic, quantile, sample]
                    clipped = min(max(error, -threshold), threshold)
                    slope = (overestimate_weight if error < 0 else underestimate_weight) * clipped
                    gradient[critic, quantile, sample] -= slope
                    losses[sample] += slope * (error - np.float32(0.5) * clipped)
    return float(losses.sum()), gradient
