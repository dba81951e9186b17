# Shortest paths on the agent's map. The sensor does the path planning for the policy.
name: routes
n_objects: 2  # Number of nearest objects in the observation.
