# Train the algorithm. With algorithm=none, evaluate behavior.model if it is set, or else behavior.heuristic.
type: default
