import signal

import pytest

from gridschool.execution.signals import SignalHandler
from gridschool.utils.errors import Interrupted


@pytest.fixture
def handler():
    handler = SignalHandler()
    with handler.catch_signals():
        yield handler


def test_signal_raises_immediately_by_default(handler):
    with pytest.raises(Interrupted) as error:
        signal.raise_signal(signal.SIGTERM)
    assert error.value.args == (signal.SIGTERM,)


def test_deferred_signal_raises_after_the_block(handler):
    has_completed = False
    with pytest.raises(Interrupted), handler.defer_signals():
        signal.raise_signal(signal.SIGINT)
        has_completed = True
    assert has_completed


def test_second_sigint_is_not_deferred(handler):
    has_completed = False
    with pytest.raises(Interrupted), handler.defer_signals():
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)
        has_completed = True
    assert not has_completed


def test_previous_handler_is_restored():
    previous_handler = signal.getsignal(signal.SIGTERM)
    with SignalHandler().catch_signals():
        assert signal.getsignal(signal.SIGTERM) != previous_handler
    assert signal.getsignal(signal.SIGTERM) == previous_handler
