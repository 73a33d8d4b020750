"""Detection of failures that have no error status."""
