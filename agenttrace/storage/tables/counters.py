"""Named counters that all processes of a store share."""

from agenttrace.storage.backends.base import Database

DELETIONS = "deletions"
"""Incremented by each transaction that deletes content. A recorder clears its caches when the value changes."""

LOST_CALLS = "lost"
"""The number of calls that were answered but could not be recorded."""

RECORDERS = "recorders"
"""Incremented when a new source starts writing calls that a `serve` proxy may have to link to."""


def read_counter(db: Database, name: str) -> int:
    """Return the counter's value, or 0 if it has never been incremented."""
    return int(db.query_value("SELECT value FROM counters WHERE name = ?", [name]) or 0)


def increment_counter(db: Database, name: str, amount: int = 1) -> None:
    db.execute(
        "INSERT INTO counters (name, value) VALUES (?, ?) "
        "ON CONFLICT (name) DO UPDATE SET value = counters.value + excluded.value",
        [name, amount],
    )
