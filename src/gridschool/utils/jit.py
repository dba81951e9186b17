"""Just-in-time compilation with numba."""

from collections.abc import Callable
from typing import Any

from numba import njit


def jit(*signature: str, **options: Any) -> Callable[[Any], Any]:
    """Return numba's `njit` decorator, with a disk cache if numba finds a writable directory.

    The compiled function releases the GIL, so a learner's update can run concurrently.
    """

    def decorate(function: Any) -> Any:
        try:
            return njit(*signature, cache=True, nogil=True, **options)(function)
        except RuntimeError:
            # Neither the installation nor the home directory is writable, so every process compiles.
            return njit(*signature, nogil=True, **options)(function)

    return decorate
