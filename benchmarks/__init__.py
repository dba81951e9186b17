"""Benchmarks of gridschool against stable-baselines3, sb3-contrib and plain environments. Run with `make bench`."""

# Hyperparameter tuning used other seeds.
SEEDS = (1, 2, 3)
