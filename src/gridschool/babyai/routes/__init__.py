"""The `routes` sensor, which encodes shortest paths on the agent's map."""
