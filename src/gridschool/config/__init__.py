"""The schema of a config, its resolution and its validation."""
