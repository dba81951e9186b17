"""Adapters for stable-baselines3's environments, policies and algorithms."""
