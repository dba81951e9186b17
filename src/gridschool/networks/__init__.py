"""Encoders, and the catalogs that build an actor and its critics from a config."""
