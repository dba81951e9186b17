# Evaluate behavior.model, without training.
type: inference_only
