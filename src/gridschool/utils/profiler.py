"""Named wall-time spans, with an overhead low enough to stay enabled."""

from collections import defaultdict
from time import perf_counter


class Span:
    """A context manager that accumulates its call count and its elapsed time."""

    __slots__ = ("_start_time", "calls", "seconds")

    def __init__(self) -> None:
        self.calls = 0
        self.seconds = 0.0
        self._start_time = 0.0

    def __enter__(self) -> None:
        self._start_time = perf_counter()

    def __exit__(self, *exception: object) -> None:
        self.seconds += perf_counter() - self._start_time
        self.calls += 1


class Profiler:
    """A collection of spans by name."""

    def __init__(self) -> None:
        self.spans: defaultdict[str, Span] = defaultdict(Span)

    def span(self, name: str) -> Span:
        """Return the span called `name`, which is created on first use."""
        return self.spans[name]
