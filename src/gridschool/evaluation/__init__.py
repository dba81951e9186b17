"""Evaluation on fixed seeds: scores, episode logs, return calibration and videos."""
