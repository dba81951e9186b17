# The 7x7 partial observation and the last action, without a map.
name: view
n_objects: 12  # Number of nearest objects in the observation.
stack: 1  # Number of consecutive views to stack.
