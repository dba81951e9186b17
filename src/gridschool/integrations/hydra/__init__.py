"""Composes configs and launches jobs with Hydra."""
