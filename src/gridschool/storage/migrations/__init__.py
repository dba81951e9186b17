"""Upgrades the files of previous releases."""
