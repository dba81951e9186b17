"""Statistics, tables, figures and videos from run directories."""
