"""The SQLite and PostgreSQL implementations of `Database`."""
