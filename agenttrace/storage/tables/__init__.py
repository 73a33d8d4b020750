"""SQL for the tables that belong to a single feature."""
