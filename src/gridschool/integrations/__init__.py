"""One module or subpackage for each external library."""
