"""The training loop with its budget, validation, rewards and saved state."""
