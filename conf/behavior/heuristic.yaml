# Evaluate behavior.heuristic, without training.
type: heuristic_only
