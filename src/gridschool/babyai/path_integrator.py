"""Path integration (`memory.odometer`): the agent's pose relative to its start, from its own actions."""

import torch
from torch import Tensor, nn

from gridschool.sensors.layout import Layout
from gridschool.worlds.base import FORWARD, LEFT, RIGHT

# Each offset is encoded with one binary feature for each of these thresholds.
_THRESHOLDS = (-9.5, -6.5, -4.5, -2.5, -0.5, 0.5, 2.5, 4.5, 6.5, 9.5)
_N_HEADINGS = 4
# At this scale the gate's loss saturates early, and stops taking a part of the clipped gradient norm.
_GATE_LOGIT_SCALE = 10.0
# The state has the position, the one-hot heading, and whether the cell in front is free.
_STATE_SIZES = (2, _N_HEADINGS, 1)


class PathIntegrator(nn.Module):
    """Integrates turns and forward moves. Only the gate, which predicts whether a forward move succeeds, is learned."""

    thresholds: Tensor
    out_features = 4 * len(_THRESHOLDS) + _N_HEADINGS

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        width, height, channel_count = next(field.shape for field in layout.fields if field.name == "image")
        front_start = layout.columns["image"].start + (width // 2 * height + height - 2) * channel_count
        self._front_columns = slice(front_start, front_start + channel_count)
        self._last_action_column = layout.last_action_column
        self.gate = nn.Linear(channel_count, 1)
        nn.init.zeros_(self.gate.weight)
        nn.init.zeros_(self.gate.bias)
        self.register_buffer("thresholds", torch.tensor(_THRESHOLDS), persistent=False)

    def integrate_motion(self, observations: Tensor, states: Tensor) -> Tensor:
        """Return the integrator's `states` after the action that led to `observations`."""
        position, heading, was_free = states.split(_STATE_SIZES, 1)
        left, right, forward = (
            observations[:, self._last_action_column + action, None].float() for action in (LEFT, RIGHT, FORWARD)
        )
        # The initial state is all zeros, which stands for the first heading.
        heading = torch.cat([1 - heading[:, 1:].sum(1, keepdim=True), heading[:, 1:]], 1)
        heading = heading * (1 - left - right) + heading.roll(-1, 1) * left + heading.roll(1, 1) * right
        position = position + _to_direction(heading) * forward * was_free
        is_free = self.gate(observations[:, self._front_columns].float()) > 0
        return torch.cat([position, heading, is_free.float()], 1)

    def forward(self, states: Tensor) -> Tensor:
        """Encode the front cell in the start's frame, the start in the agent's frame, and the heading."""
        position, heading, _ = states.split(_STATE_SIZES, 1)
        direction = _to_direction(heading)
        lateral_offset = position[:, 1] * direction[:, 0] - position[:, 0] * direction[:, 1]
        forward_offset = (position * direction).sum(1, keepdim=True)
        offsets = torch.cat([position + direction, forward_offset, lateral_offset[:, None]], 1)
        encodings = (offsets[..., None] > self.thresholds).float() - (self.thresholds < 0).float()
        return torch.cat([encodings.flatten(1), heading], 1)

    def compute_gate_loss(self, observations: Tensor, is_front_free: Tensor) -> Tensor:
        """Return the loss for predicting `is_front_free` from `observations`."""
        logits = _GATE_LOGIT_SCALE * self.gate(observations[:, self._front_columns].float())[:, 0]
        return nn.functional.binary_cross_entropy_with_logits(logits, is_front_free.float())


def _to_direction(heading: Tensor) -> Tensor:
    """Convert a one-hot `heading` to a unit vector in the frame of the starting pose."""
    return heading[:, :2] - heading[:, 2:]
