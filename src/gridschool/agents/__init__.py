"""Behavior parameters, the observation and action pipeline (`Body`), the three policies and `Agent`."""
