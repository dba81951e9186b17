import numpy as np
import pytest

from gridschool.evaluation.return_calibration import CalibrationData


def compute_scores(probabilities):
    """Return the scores of two critics, each a monotonic function of `probabilities`."""
    return np.stack([probabilities**4, 7 + probabilities])


def test_prediction_is_calibrated_for_monotonic_scores():
    rng = np.random.default_rng(0)
    query_probabilities = np.array([0.1, 0.5, 0.9])
    probabilities = rng.choice(query_probabilities, 6000)
    data = CalibrationData(np.zeros(6000, int), compute_scores(probabilities), rng.random(6000) < probabilities)
    samples = data.predict_returns(0, compute_scores(query_probabilities))
    for critic_samples in samples:
        assert critic_samples.mean(axis=1) == pytest.approx(query_probabilities, abs=0.04)


@pytest.mark.parametrize(("step", "expected_return"), [(0, 1), (20, 0.5), (99, 0.025)])
def test_prediction_uses_decisions_at_similar_steps(step, expected_return):
    steps = np.repeat(np.arange(40), 50)
    data = CalibrationData(steps, scores=np.zeros((1, len(steps))), returns=1 - steps / 40)
    assert data.predict_returns(step, np.zeros((1, 1))).mean() == pytest.approx(expected_return, abs=0.02)
