"""Sensors, which encode observations. They depend only on the agent's views, missions and actions."""
