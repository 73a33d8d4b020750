"""The full-text search index, a SQLite file beside the store."""
