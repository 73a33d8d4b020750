"""The `imports` table, which lists the sessions that were imported from cassettes."""

from collections.abc import Sequence

from agenttrace.storage.backends.base import Database
from agenttrace.storage.rows import Row


class ImportRow(Row):
    table = "imports"
    session_id: str
    digest: str
    """The digest of the cassette's content."""
    key_id: str
    """The id of the key that masked the cassette's values."""


def find_imported_session(db: Database, digest: str) -> str | None:
    """Return the id of the session imported with `digest`, or None if there is none that has its full content."""
    session_id: str | None = db.query_value(
        "SELECT s.id FROM imports i JOIN sessions s ON s.id = i.session_id WHERE i.digest = ? AND s.kept = 'whole'",
        [digest],
    )
    return session_id


def get_import_key_ids(db: Database) -> dict[str, str]:
    """Return the key id of each imported session, by session id."""
    return dict(db.query("SELECT session_id, key_id FROM imports"))


def find_sessions_with_other_key(db: Database, key_id: str) -> set[str]:
    """Return the ids of the sessions that were masked with a key other than `key_id`."""
    return {session_id for session_id, import_key_id in get_import_key_ids(db).items() if import_key_id != key_id}


def has_id_conflict(db: Database, rows: Sequence[Row]) -> bool:
    """Return whether the id of any of `rows` already exists in its table."""
    ids_by_type: dict[type[Row], list[str]] = {}
    for row in rows:
        if row_id := getattr(row, "id", None):
            ids_by_type.setdefault(type(row), []).append(row_id)
    return any(db.select_in(row_type, "id", ids) for row_type, ids in ids_by_type.items())
