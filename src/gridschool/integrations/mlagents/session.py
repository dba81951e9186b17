"""A training run with ML-Agents' trainer, which holds the learner and the model in another process."""

import logging
from collections import deque
from contextlib import closing
from statistics import fmean
from typing import Any

import numpy as np

from gridschool.config.run_spec import RunSpec
from gridschool.integrations.mlagents.academy import Academy
from gridschool.integrations.mlagents.connection import Connection
from gridschool.integrations.mlagents.messages import QUIT, UnityMessage
from gridschool.integrations.sb3.vec_env import AgentVecEnv
from gridschool.training.budget import Budget
from gridschool.training.episode_statistics import EpisodeStatistics
from gridschool.training.training_run import ProgressDisplay, RunWriter
from gridschool.utils.errors import RunError
from gridschool.utils.profiler import Profiler
from gridschool.worlds import make_backend

log = logging.getLogger(__name__)

_LOG_INTERVAL_STEPS = 5000
# The number of recent episodes that the status line summarizes.
_STATUS_WINDOW_SIZE = 200


class MlAgentsSession:
    """Steps the agents on the trainer's commands, enforces the run's budget, and records episode statistics."""

    def __init__(self, run_spec: RunSpec, run_writer: RunWriter, progress: ProgressDisplay, profiler: Profiler) -> None:
        assert run_spec.remote_trainer is not None
        config = run_spec.config
        self._trainer_config = run_spec.remote_trainer
        self._run_writer = run_writer
        self._progress = progress
        self._profiler = profiler
        world = make_backend(config.world.name, run_spec.training_levels, config.train.n_envs)
        self._env = AgentVecEnv(world, run_spec.behavior, profiler)
        self._env.seed(config.seed)
        self._budget = Budget(config.train)
        self._statistics = EpisodeStatistics(self._env)
        self._stopped_by: str | None = None
        self._last_logged_step = 0
        self._recent_infos: deque[dict[str, Any]] = deque(maxlen=_STATUS_WINDOW_SIZE)

    def run(self) -> None:
        """Serve the trainer until it shuts down or the run's budget is exhausted."""
        config = self._trainer_config
        budget = self._budget
        with closing(Connection(config.host, config.port, config.connect_seconds, self._profiler)) as connection:
            trainer_version = connection.perform_handshake(config.connect_seconds)
            log.info(f"Connected to ML-Agents {trainer_version} at {connection.address}.")
            budget.start_timer()
            try:
                self._stopped_by = self._serve_commands(connection)
            finally:
                budget.stop_timer()
                self._progress.hide_progress()
                self._record_statistics()
        reason = "The trainer closed" if self._stopped_by == "trainer" else f"Reached {self._stopped_by}"
        log.info(
            f"{reason} after {budget.env_steps:,} steps and {budget.train_seconds:.1f} s: {self._format_status()}."
        )

    def get_summary(self) -> dict[str, Any]:
        """Return the session's entries for `result.json`."""
        trainer_seconds = round(self._profiler.span("trainer").seconds, 3)
        return self._budget.get_totals() | {"stopped_by": self._stopped_by, "trainer_seconds": trainer_seconds}

    def close(self) -> None:
        self._env.close()

    def _serve_commands(self, connection: Connection) -> str:
        """Execute the trainer's commands. Return "trainer" if it shut down, or the key of the exhausted limit."""
        agent = self._env.agent
        budget = self._budget
        academy = Academy(self._env, self._trainer_config.send_statistics)
        # The trainer sends its first command in response to an empty message.
        message = UnityMessage()
        while True:
            response = connection.exchange_messages(message, self._trainer_config.answer_seconds)
            if response is None or response.rl_input.command == QUIT:
                break
            message = academy.handle_command(response.rl_input)
            budget.env_steps = agent.env_steps
            budget.episodes = agent.episode_count
            self._statistics.add(academy.dones, academy.infos)
            self._recent_infos.extend(academy.infos[row] for row in np.flatnonzero(academy.dones))
            progress_fraction, limit_key = budget.get_nearest_limit()
            if progress_fraction >= 1:
                return limit_key
            if budget.env_steps >= self._last_logged_step + _LOG_INTERVAL_STEPS:
                self._record_statistics()
                status = f"{budget.env_steps:,} steps | {self._format_status()}"
                self._progress.show_progress(progress_fraction if limit_key else None, status)
        if not budget.env_steps:
            raise RunError(
                "The trainer closed before the first step. See its output for the cause. Its config needs an entry "
                f"for the behavior '{agent.behavior.name}'."
            )
        return "trainer"

    def _record_statistics(self) -> None:
        self._last_logged_step = self._budget.env_steps
        if means := self._statistics.pop_means():
            self._run_writer.record(self._budget.get_totals() | means)

    def _format_status(self) -> str:
        infos = self._recent_infos
        if not infos:
            return "no episode has ended"
        if all("is_success" in info for info in infos):
            success_rate = fmean(info["is_success"] for info in infos)
            return f"{success_rate:.1%} success in the last {len(infos)} episodes"
        mean_return = fmean(info["episode"]["r"] for info in infos)
        return f"a mean return of {mean_return:.3f} in the last {len(infos)} episodes"
