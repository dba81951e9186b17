"""Demonstrations: collecting episodes, storing them as a Minari dataset, and replaying them."""
