"""Counts a run's steps, episodes and training time against its limits."""

from collections.abc import Mapping
from time import perf_counter

from gridschool.config.run_config import EPISODES_KEY, SECONDS_KEY, STEPS_KEY, TrainConfig


class Budget:
    """The counters of a run whose limits are in `config`. Its timer starts stopped."""

    def __init__(self, config: TrainConfig) -> None:
        self.env_steps = 0
        self.episodes = 0
        self._config = config
        self._accumulated_seconds = 0.0
        self._timer_start: float | None = None
        self._time_fraction = 1.0

    @property
    def train_seconds(self) -> float:
        if self._timer_start is None:
            return self._accumulated_seconds
        return self._accumulated_seconds + (perf_counter() - self._timer_start) * self._time_fraction

    @property
    def steps_per_second(self) -> int:
        return round(self.env_steps / max(self.train_seconds, 1e-3))

    def get_nearest_limit(self) -> tuple[float, str]:
        """Return the largest used fraction of any limit, and that limit's key, which is empty if there is none."""
        usage = (
            (self.env_steps, self._config.total_steps, STEPS_KEY),
            (self.train_seconds, self._config.max_seconds, SECONDS_KEY),
            (self.episodes, self._config.max_episodes, EPISODES_KEY),
        )
        return max(((used / limit, key) for used, limit, key in usage if limit), default=(0.0, ""))

    def get_progress_fraction(self) -> float:
        return min(1.0, self.get_nearest_limit()[0])

    def start_timer(self, fraction: float = 1.0) -> None:
        """Count this `fraction` of the time from now on, since the runs of a batch share theirs."""
        self._time_fraction = fraction
        self._timer_start = perf_counter()

    def stop_timer(self) -> None:
        self._accumulated_seconds = self.train_seconds
        self._timer_start = None

    def get_totals(self) -> dict[str, float]:
        """Return the counters, as metrics and checkpoints store them."""
        return {"env_steps": self.env_steps, "episodes": self.episodes, "train_seconds": round(self.train_seconds, 3)}

    def load_totals(self, totals: Mapping[str, float]) -> None:
        self.env_steps = int(totals["env_steps"])
        self.episodes = int(totals["episodes"])
        self._accumulated_seconds = float(totals["train_seconds"])
