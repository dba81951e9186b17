"""Mixed precision. Entering an autocast context is slow, so it is skipped where it changes nothing."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor


def autocast_bfloat16(device: torch.device, enabled: bool) -> AbstractContextManager:
    """Compute matrix products on `device` in bfloat16, if `enabled`."""
    return torch.autocast(device.type, torch.bfloat16) if enabled else nullcontext()


def disable_autocast(inputs: Tensor) -> AbstractContextManager:
    """Compute in float32 on the device of `inputs`, for matrix products too small to gain from bfloat16."""
    device_type = inputs.device.type
    is_enabled = torch.amp.is_autocast_available(device_type) and torch.is_autocast_enabled(device_type)
    return torch.autocast(device_type, enabled=False) if is_enabled else nullcontext()
