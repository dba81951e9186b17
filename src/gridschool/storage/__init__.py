"""Run and sweep directories, checkpoints, and the migrations of their formats."""
