"""Calibrates the outputs of TQC's critics into a distribution of the return.

The critics are trained to rank actions, and their outputs are not return predictions: they are expectiles, on a
transformed value scale, of truncated targets with an entropy bonus. So their mean is used only as a score, and the
predicted distribution consists of the observed returns of decisions with similar scores.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gridschool.evaluation.evaluator import Evaluator, StepBatch
from gridschool.inference.torch_model import Model
from gridschool.levels import Level
from gridschool.worlds.seeds import FIRST_CALIBRATION_SEED

# Of the decisions at a similar step, a prediction uses this fraction: those with the nearest scores.
_NEIGHBOR_FRACTION = 0.25
_MIN_NEIGHBORS = 20


@dataclass(frozen=True)
class CalibrationData:
    """The decisions of evaluation episodes.

    Attributes:
        steps: The index of each decision within its episode.
        scores: The critics' scores, with the shape (critics, decisions).
        returns: The discounted return from each decision.
    """

    steps: np.ndarray
    scores: np.ndarray
    returns: np.ndarray

    def predict_returns(self, step: int, scores: np.ndarray) -> np.ndarray:
        """Predict the distribution of the return for a batch of decisions.

        Args:
            step: The index of the decisions within their episodes.
            scores: The critics' scores, with the shape (critics, batch).

        Returns:
            Equally probable returns, with the shape (critics, batch, samples).
        """
        # The reward and the time limit depend on the step count, so only decisions at a similar step are comparable.
        distances = np.abs(self.steps - step)
        max_distance = max(step // 8, np.sort(distances)[:_MIN_NEIGHBORS][-1])
        is_comparable = distances <= max_distance
        returns = self.returns[is_comparable]
        neighbor_count = min(len(returns), max(_MIN_NEIGHBORS, round(_NEIGHBOR_FRACTION * len(returns))))
        samples = []
        for reference_scores, query_scores in zip(self.scores[:, is_comparable], scores, strict=True):
            order = np.argsort(reference_scores, kind="stable")
            sorted_scores = reference_scores[order]
            left = np.searchsorted(sorted_scores, query_scores, side="left")
            right = np.searchsorted(sorted_scores, query_scores, side="right")
            # Any window within a run of equal scores is valid, so the queries are spread evenly over the run.
            centers = left + (right - left) * (np.arange(len(query_scores)) + 0.5) / len(query_scores)
            starts = np.clip(np.round(centers - neighbor_count / 2).astype(int), 0, len(returns) - neighbor_count)
            samples.append(returns[order][starts[:, None] + np.arange(neighbor_count)])
        return np.stack(samples)


@dataclass(frozen=True)
class _RecordedStep:
    step: int
    episode_indices: np.ndarray
    rewards: np.ndarray
    scores: np.ndarray | None


class CriticRecorder:
    """A `StepCallback` that records all rewards, and the critics' scores for each episode's first `n_steps` steps."""

    def __init__(self, model: Model, n_steps: int) -> None:
        self._model = model
        self._n_steps = n_steps
        self._records: list[_RecordedStep] = []

    def __call__(self, batch: StepBatch) -> None:
        scores = None
        if batch.step < self._n_steps:
            scores = self._model.compute_critic_scores(batch.observations, batch.hidden_states, batch.actions)
        self._records.append(_RecordedStep(batch.step, batch.episode_indices, batch.rewards, scores))

    def get_data_by_level(self, level_count: int, episode_count: int, gamma: float) -> list[CalibrationData]:
        """Return the data of each level, given `episode_count` episodes for each and the discount factor `gamma`."""
        return [
            self._build_calibration_data(range(index * episode_count, (index + 1) * episode_count), gamma)
            for index in range(level_count)
        ]

    def _build_calibration_data(self, episode_range: range, gamma: float) -> CalibrationData:
        returns_to_go = np.zeros(episode_range.stop)
        steps = []
        scores = []
        returns = []
        for record in reversed(self._records):
            is_selected = (record.episode_indices >= episode_range.start) & (
                record.episode_indices < episode_range.stop
            )
            indices = record.episode_indices[is_selected]
            returns_to_go[indices] = record.rewards[is_selected] + gamma * returns_to_go[indices]
            if record.scores is not None:
                steps.append(np.full(len(indices), record.step))
                scores.append(record.scores[:, is_selected])
                returns.append(returns_to_go[indices])
        return CalibrationData(np.concatenate(steps), np.concatenate(scores, axis=1), np.concatenate(returns))


def collect_calibration_data(
    evaluator: Evaluator, model: Model, levels: Sequence[Level], episode_count: int, n_steps: int, gamma: float
) -> list[CalibrationData]:
    """Run episodes on the seed range that is reserved for calibration, and return the data of each level.

    Args:
        evaluator: An evaluator whose behavior uses `model`.
        model: The model whose critics are calibrated.
        levels: The levels to run.
        episode_count: The number of episodes for each level.
        n_steps: The number of decisions to score at the start of each episode.
        gamma: The discount factor of the returns.
    """
    recorder = CriticRecorder(model, n_steps)
    evaluator.run_episodes(levels, episode_count, FIRST_CALIBRATION_SEED, step_callback=recorder)
    return recorder.get_data_by_level(len(levels), episode_count, gamma)
