"""The size of torch's thread pool."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def limit_torch_threads(count: int) -> Iterator[None]:
    """Set torch's thread count to `count`, and restore the previous count on exit."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)
