"""Executes and resumes jobs, and handles their processes and signals."""
