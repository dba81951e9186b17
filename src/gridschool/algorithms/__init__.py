"""The learners, one module each, and their configs, losses, buffers and collector."""
