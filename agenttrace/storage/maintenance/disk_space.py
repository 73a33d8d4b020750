"""Reclaims and erases the space of deleted rows in a SQLite file. With PostgreSQL, these functions do nothing."""

from agenttrace.errors import AgentTraceError
from agenttrace.storage.backends.base import Database
from agenttrace.storage.backends.sqlite import SqliteDatabase
from agenttrace.storage.maintenance.garbage_collection import open_throttled_transaction

_PAGES_PER_TRANSACTION = 1000


def get_database_size(db: Database) -> int | None:
    """Return the size in bytes that the file has after a checkpoint, or None for PostgreSQL."""
    if not isinstance(db, SqliteDatabase):
        return None
    return int(db.query_value("PRAGMA page_count") * db.query_value("PRAGMA page_size"))


def enable_secure_delete(db: Database) -> None:
    if isinstance(db, SqliteDatabase):
        db.query("PRAGMA secure_delete = ON")


def release_free_pages(db: Database, *, has_pruned: bool) -> None:
    """Shrink the file by its free pages, in short transactions, and remove pruned text from the write-ahead log."""
    if not isinstance(db, SqliteDatabase):
        return
    free_page_count = db.query_value("PRAGMA freelist_count")
    for released_count in range(0, free_page_count, _PAGES_PER_TRANSACTION):
        with open_throttled_transaction(db):
            # `sqlite3` steps a statement without result columns only once, and each step frees one page.
            for _ in range(min(_PAGES_PER_TRANSACTION, free_page_count - released_count)):
                db.execute("PRAGMA incremental_vacuum(1)")
    if free_page_count or has_pruned:
        _truncate_wal(db)


def vacuum_database(db: Database) -> None:
    """Rewrite the file. `secure_delete` is not enough, because rows that moved between pages leave copies behind."""
    if isinstance(db, SqliteDatabase):
        db.execute("VACUUM")
        if not _truncate_wal(db):
            raise AgentTraceError(
                f"The content is deleted, but another program is reading {db.path}, so the write-ahead log still "
                "contains a copy. Close that program, and run this command again."
            )


def _truncate_wal(db: SqliteDatabase) -> bool:
    """Checkpoint and truncate the write-ahead log. Return False if another connection prevented that."""
    db.query("PRAGMA wal_checkpoint(PASSIVE)")  # Does most of the work without blocking writers.
    return any(not db.query_value("PRAGMA wal_checkpoint(TRUNCATE)") for _ in range(3))
