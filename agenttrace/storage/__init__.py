"""The store: its schema, database backends, write path, lookups and maintenance."""
