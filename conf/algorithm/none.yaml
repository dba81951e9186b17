# No trainer is connected, so behavior.model or else a heuristic acts.
name: none
