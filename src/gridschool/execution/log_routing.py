"""Sends the package's log records to the run that is working, since a process may have several open."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

_logger = logging.getLogger("gridschool")


@contextmanager
def detach_from_root_logger() -> Iterator[None]:
    """Enable the package's informational records, and stop their propagation to the root logger."""
    previous_level = _logger.level
    previous_propagate = _logger.propagate
    _logger.setLevel(previous_level or logging.INFO)
    _logger.propagate = False
    try:
        yield
    finally:
        _logger.setLevel(previous_level)
        _logger.propagate = previous_propagate


@contextmanager
def attach_handlers(handlers: Sequence[logging.Handler]) -> Iterator[None]:
    """Pass the package's records to `handlers` inside the block."""
    for handler in handlers:
        _logger.addHandler(handler)
    try:
        yield
    finally:
        for handler in handlers:
            _logger.removeHandler(handler)
