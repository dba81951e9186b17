"""The training loop of a batch of runs: collect, update, and then each run's hooks."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol

from gridschool.algorithms.collector import collect_rollouts
from gridschool.algorithms.run_batch import RunBatch
from gridschool.training.training_run import StopSignals, TrainingRun
from gridschool.utils.errors import Interrupted


class TrainingJob(Protocol):
    """A run, with what the `Trainer` needs to keep it apart from the others.

    Attributes:
        is_open: Whether it has neither finished nor failed.
    """

    training: TrainingRun
    is_open: bool

    def activate(self) -> AbstractContextManager[None]:
        """Return a context for this job's work. An exception inside it closes the job, and may be suppressed."""

    def finish(self) -> None:
        """Do what follows training, and close the job."""


class Trainer:
    """Trains `jobs` together until each has stopped. A single run is a batch of one.

    Args:
        jobs: Started runs. If there are several, they have built-in learners whose tensors have the same shapes.
        signals: Tells whether the process has been asked to stop.
    """

    def __init__(self, jobs: Sequence[TrainingJob], signals: StopSignals) -> None:
        self._jobs = list(jobs)
        self._signals = signals
        self._runs: RunBatch | None = None

    def train(self) -> None:
        """Train and finish every job. After a signal, each writes a checkpoint before `Interrupted` is raised."""
        with self._signals.defer_signals():
            while True:
                self._jobs = [job for job in self._jobs if job.is_open and self._run_hooks(job)]
                if not self._jobs:
                    return
                with self._share_timer():
                    if len(self._jobs) == 1:
                        self._train_single_run(self._jobs[0])
                    else:
                        self._train_batch()

    def _run_hooks(self, job: TrainingJob) -> bool:
        """Return whether `job` continues. Otherwise it is finished now, while the others wait."""
        try:
            with job.activate():
                if job.training.run_hooks():
                    return True
                job.training.write_outputs()
                with self._signals.allow_signals():
                    job.finish()
        except Interrupted:
            # The other jobs still write their checkpoints.
            if self._signals.is_urgent:
                raise
        return False

    def _train_single_run(self, job: TrainingJob) -> None:
        """Call the learner's own methods, which a subclass may override. A built-in's make a batch of one."""
        with job.activate():
            training = job.training
            training.learner.collect(training.callback)
            if training.end_rollout():
                training.learner.update()

    def _train_batch(self) -> None:
        jobs: dict[Any, TrainingJob] = {job.training.learner.model: job for job in self._jobs}
        runs = self._runs = self._runs.select(list(jobs)) if self._runs else RunBatch(list(jobs))
        rollouts = [learner.start_rollout(job.training.callback) for learner, job in jobs.items()]
        collect_rollouts(runs, rollouts, isolate=lambda learner: jobs[learner].activate())

        learners = []
        for rollout, job in zip(rollouts, self._jobs, strict=True):
            rollout.report_end()
            if job.is_open and job.training.end_rollout():
                learners.append(rollout.model)
        if learners:
            learners[0].update_runs(runs.select(learners)).record()

    @contextmanager
    def _share_timer(self) -> Iterator[None]:
        """Charge each job an equal fraction of the block's time."""
        budgets = [job.training.budget for job in self._jobs]
        for budget in budgets:
            budget.start_timer(fraction=1 / len(budgets))
        try:
            yield
        finally:
            for budget in budgets:
                budget.stop_timer()
