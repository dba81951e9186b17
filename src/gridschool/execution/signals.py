"""Turns SIGINT, SIGTERM and Slurm's timeout signal into `Interrupted`, at a point where the run can be resumed."""

import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from gridschool.utils.errors import Interrupted

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# submitit configures Slurm to send this before it ends a job, and handles it by requeueing the job.
_REQUEUE_SIGNAL = getattr(signal, "SIGUSR2", None)
_SLURM_SIGNAL_TIMEOUT_SECONDS = 120


class SignalHandler:
    """Raises `Interrupted` for the first stop signal, either immediately or at the end of `defer_signals`.

    Attributes:
        received: The numbers of the signals received so far.
    """

    def __init__(self) -> None:
        self.received: list[int] = []
        self._is_deferring = False

    @property
    def is_urgent(self) -> bool:
        """Whether a second SIGINT has asked to stop without saving."""
        return self.received.count(signal.SIGINT) > 1

    @contextmanager
    def catch_signals(self) -> Iterator[None]:
        """Handle the stop signals inside the block. On exit, forward a requeue signal to submitit."""
        submitit_signals = _find_submitit_signals()
        try:
            with install_signal_handlers([*STOP_SIGNALS, *submitit_signals], self._handle_signal):
                yield
        finally:
            if _REQUEUE_SIGNAL in self.received:
                signal.raise_signal(_REQUEUE_SIGNAL)
            elif submitit_signals and signal.SIGTERM in self.received:
                # The job was either canceled or preempted, and only Slurm's next signal shows which.
                time.sleep(_SLURM_SIGNAL_TIMEOUT_SECONDS)

    @contextmanager
    def defer_signals(self) -> Iterator[None]:
        """Delay `Interrupted` until the block exits. A second SIGINT still raises immediately."""
        self._is_deferring = True
        try:
            yield
        finally:
            self._is_deferring = False
        self._raise_if_received()

    @contextmanager
    def allow_signals(self) -> Iterator[None]:
        """Suspend `defer_signals` for the block, and first raise for a signal that it has deferred."""
        self._is_deferring = False
        try:
            self._raise_if_received()
            yield
        finally:
            self._is_deferring = True

    def _raise_if_received(self) -> None:
        if self.received:
            raise Interrupted(self.received[0])

    def _handle_signal(self, signal_number: int, _frame: Any) -> None:
        is_first = not self.received
        is_repeated_sigint = signal_number == signal.SIGINT and signal_number in self.received
        self.received.append(signal_number)
        if is_repeated_sigint or (is_first and not self._is_deferring):
            raise Interrupted(signal_number)


@contextmanager
def install_signal_handlers(signal_numbers: Sequence[int], handler: Callable[[int, Any], None]) -> Iterator[None]:
    """Install `handler` for `signal_numbers` until the block exits. Outside the main thread, this does nothing."""
    previous_handlers = {}
    if threading.current_thread() is threading.main_thread():
        previous_handlers = {number: signal.signal(number, handler) for number in signal_numbers}
    try:
        yield
    finally:
        for number, previous_handler in previous_handlers.items():
            signal.signal(number, previous_handler or signal.SIG_DFL)


def _find_submitit_signals() -> list[int]:
    """Return the requeue signal if submitit has installed its handler, and otherwise an empty list."""
    if _REQUEUE_SIGNAL is None:
        return []
    handler_module = getattr(signal.getsignal(_REQUEUE_SIGNAL), "__module__", "")
    return [_REQUEUE_SIGNAL] if "submitit" in handler_module else []
