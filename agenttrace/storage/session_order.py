"""Keeps sessions in the order in which they were recorded, even if the system clock stepped back between them.

A session's *order key* is its start time in microseconds. If an earlier session has a later start time, the key is
raised above that session's, and stored in the `counters` table.
"""

from contextlib import suppress

from agenttrace.storage.backends.base import Database, StoreUnavailableError
from agenttrace.utils.clock import get_timestamp

_NAME_PREFIX = "order "
_RAISED_KEYS_SQL = f"FROM counters WHERE name > '{_NAME_PREFIX}' AND name < '{_NAME_PREFIX}~'"

ORDER_KEY_SQL = f"COALESCE((SELECT value FROM counters WHERE name = '{_NAME_PREFIX}' || sessions.id), started_at * 1e6)"
"""The order key of a row of `sessions`."""
RAISED_SESSION_IDS_SQL = f"SELECT SUBSTR(name, {len(_NAME_PREFIX) + 1}) {_RAISED_KEYS_SQL}"


class SessionOrder:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._min_key = 0
        """The highest key of the sessions that certainly precede every new one."""
        self._max_own_key = 0
        with suppress(StoreUnavailableError):
            self._min_key = self._read_max_key()

    def add_session(self, session_id: str, started_at: float) -> None:
        """Raise the key of a new session if necessary. Unless the clock has stepped back, this makes no query."""
        if self._max_own_key > get_timestamp() * 1e6:
            self._min_key = max(self._min_key, self._max_own_key)
        key = int(started_at * 1e6)
        if key <= self._min_key:
            key = self._min_key = self._min_key + 1
            with suppress(StoreUnavailableError), self._db.transaction():
                sql = "INSERT INTO counters (name, value) VALUES (?, ?) ON CONFLICT (name) DO NOTHING"
                self._db.execute(sql, [_NAME_PREFIX + session_id, key])
        self._max_own_key = max(self._max_own_key, key)

    def _read_max_key(self) -> int:
        started_at = self._db.query_value("SELECT MAX(started_at) FROM sessions") or 0
        return max(int(started_at * 1e6), int(self._db.query_value(f"SELECT MAX(value) {_RAISED_KEYS_SQL}") or 0))
