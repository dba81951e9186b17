"""A stored model: its metadata, its weights and its ONNX form."""
