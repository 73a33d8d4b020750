"""The `secret_locators` table, with which any process can recognize the secrets that were masked in a session."""

from collections.abc import Sequence

from msgspec.structs import astuple, replace

from agenttrace.privacy.rules.propagation import is_guessable_secret
from agenttrace.privacy.secret_index import MAX_LOCATORS, SecretIndex, SecretLocator
from agenttrace.storage.backends.base import Database
from agenttrace.storage.inserts import insert_table_rows
from agenttrace.storage.rows import Row
from agenttrace.storage.tables import counters

_POSITION_COUNTER = "secret_locators"


class SecretLocatorRow(Row):
    """A `SecretLocator` of one session. Write these rows only through `append_locators`."""

    table = "secret_locators"
    session_id: str
    tag: str
    anchor_hash: int
    anchor_end: int
    size: int
    learned_at: float
    position: int = 0
    """Increases in the order of commits, so that a reader can poll for new rows."""

    def to_locator(self) -> SecretLocator:
        return SecretLocator(*astuple(self)[1:-1])


def append_locators(db: Database, rows: Sequence[SecretLocatorRow]) -> None:
    """Number and insert `rows`. Call this inside a transaction."""
    start = counters.read_counter(db, _POSITION_COUNTER) + 1
    counters.increment_counter(db, _POSITION_COUNTER, len(rows))
    insert_table_rows(db, [replace(row, position=position) for position, row in enumerate(rows, start)])


class LocatorLoader:
    """Adds stored locators to an index."""

    def __init__(self, index: SecretIndex) -> None:
        self._index = index
        self._last_position = 0
        self._has_skipped_rows = False

    @property
    def is_complete(self) -> bool:
        """Whether the index has every locator that was stored at the last `load_recent`."""
        return not (self._has_skipped_rows or self._index.has_evicted)

    def load_recent(self, db: Database) -> set[str]:
        """Load the newest rows that were stored since the last call. Return the sessions of the new locators."""
        clause = f"WHERE position > ? ORDER BY position DESC LIMIT {MAX_LOCATORS}"
        if rows := db.select(SecretLocatorRow, clause, [self._last_position]):
            self._last_position = rows[0].position
            self._has_skipped_rows |= len(rows) == MAX_LOCATORS
        return {row.session_id for row in reversed(rows) if self._index.add_locator(row.to_locator())}

    def load_session(self, db: Database, session_id: str) -> int:
        """Load the rows of one session, and return their number."""
        rows = db.select(SecretLocatorRow, "WHERE session_id = ?", [session_id])
        for row in rows:
            self._index.add_locator(row.to_locator())
        return len(rows)


def find_session_values(db: Database, index: SecretIndex, session_id: str, data: bytes) -> frozenset[bytes]:
    """Return the indexed values in `data`, except for guessable ones that only other sessions have identified.

    Those are coincidences. Masking one in a reply would prevent a replay that has no sealed values.
    """
    sql = "SELECT 1 FROM secret_locators WHERE session_id = ? AND tag = ?"
    return frozenset(
        value
        for value in index.find_values(data)
        if not is_guessable_secret(value) or db.query(sql, [session_id, index.compute_tag(value)])
    )
