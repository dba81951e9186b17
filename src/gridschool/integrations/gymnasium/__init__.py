"""The gymnasium adapter for a single agent."""
