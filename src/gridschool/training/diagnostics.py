"""Measures how well a TQC's critics predict the return, at the first step of the validation episodes."""

from collections.abc import Sequence

import numpy as np

from gridschool.evaluation.return_calibration import CalibrationData


def compute_critic_diagnostics(levels: Sequence[CalibrationData]) -> dict[str, float]:
    """Return the `critics/` metrics of `levels` by two-fold cross-validation, which needs two episodes each."""
    if len(levels[0].returns) < 2:
        return {}
    calibration_folds = [_select_fold(level, fold) for level in levels for fold in (0, 1)]
    validation_folds = [_select_fold(level, fold) for level in levels for fold in (1, 0)]
    forecasts = [
        calibration.predict_returns(0, validation.scores)
        for calibration, validation in zip(calibration_folds, validation_folds, strict=True)
    ]
    predicted_returns = np.concatenate([forecast.mean(2) for forecast in forecasts], axis=1)
    returns = np.concatenate([fold.returns for fold in validation_folds])
    metrics = {
        "critics/predicted_return": predicted_returns.mean(),
        "critics/realised_return": returns.mean(),
        "critics/quantile_spread": np.mean([forecast.std(2).mean() for forecast in forecasts]),
        "critics/raw_score": np.mean([fold.scores.mean() for fold in validation_folds]),
    }
    if len(predicted_returns) > 1:
        metrics["critics/disagreement"] = predicted_returns.std(0).mean()
    if returns.var() > 1e-12:
        metrics["critics/explained_variance"] = 1 - np.mean((returns - predicted_returns.mean(0)) ** 2) / returns.var()
    return {key: float(value) for key, value in metrics.items()}


def _select_fold(data: CalibrationData, fold: int) -> CalibrationData:
    return CalibrationData(data.steps[fold::2], data.scores[:, fold::2], data.returns[fold::2])
