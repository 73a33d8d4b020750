"""Restores a removed SQLite database from a connection that still has it open.

Any number of connections, in any number of processes, may do this concurrently. A writer checks that the file is in
place after it has taken the write lock, so a removed database no longer changes once one of them has locked it. The
first one merges it into the database that is now at its path, and records that there. The others only reconnect.
"""

import logging
import os
import shlex
import sqlite3
import time
from pathlib import Path

from agenttrace.storage.backends.base import ConnectionPurpose, Database, format_qmarks
from agenttrace.storage.backends.sqlite import SqliteDatabase
from agenttrace.storage.restoration.files import REMOVAL_GRACE_SECONDS, FileRestorer
from agenttrace.storage.tables import audit, counters

logger = logging.getLogger(__name__)

_REMOVAL_ID_COUNTER = "removal_id"
"""A random number that identifies a removed database. One that it was merged into has the counter `restored:<id>`."""
_LIST_TABLES_SQL = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB '*sqlite_*'"


class RestoringDatabase(SqliteDatabase):
    def __init__(self, path: Path, purpose: ConnectionPurpose, file_restorer: FileRestorer) -> None:
        self._file_restorer = file_restorer
        self._has_waited = False
        super().__init__(path, purpose)

    def _replace_connection(self) -> None:
        if not self._has_waited:
            self._has_waited = True
            time.sleep(REMOVAL_GRACE_SECONDS)
        removed_path = self.path
        path = self._file_restorer.restore_files() / removed_path.name
        source = self._connection
        sql = "INSERT INTO counters (name, value) VALUES (?, ?) ON CONFLICT DO NOTHING"
        source.execute(sql, [_REMOVAL_ID_COUNTER, int.from_bytes(os.urandom(7))])
        with source:
            source.execute("BEGIN IMMEDIATE")
            self._remove_own_wal_files()
            target = SqliteDatabase(path, self._purpose)
            try:
                with target.transaction():
                    _merge_database(self, source, target)
            except BaseException:
                target.close()
                raise
        # This connection keeps the merged file open, so it can be restored in turn if it is removed at once.
        self._take_connection(target)
        self._file_restorer.restore_permissions()
        self._has_waited = False
        if self._purpose != "writer":  # Each proxy has one writer, so it reports each removal once.
            return
        if self._file_restorer.is_stashed:
            logger.warning(
                "%s is in a git stash. Until the stash is applied, the store is available with `--data %s`.",
                removed_path,
                shlex.quote(str(path.parent)),
            )
        elif path.parent in removed_path.parents:
            logger.warning("%s was removed while recording. It has been restored, with all of its sessions.", path)
        else:
            logger.warning(
                "%s was removed while recording, and the directory now has a store with another key. All sessions "
                "have been restored to a separate store, in which recording continues. Open it with `--data %s`.",
                removed_path,
                shlex.quote(str(path.parent)),
            )


def _merge_database(source: Database, source_connection: sqlite3.Connection, target: SqliteDatabase) -> None:
    """Copy all rows of `source` over those of `target`, unless that was done already. Both must be in a transaction."""
    restored_counter = f"restored:{counters.read_counter(source, _REMOVAL_ID_COUNTER)}"
    if counters.read_counter(target, restored_counter):
        return
    # Two hash chains cannot be interleaved, so the entries that only `target` has are appended to the restored chain.
    new_audit_rows = [
        row
        for row in target.select(audit.AuditRow, "ORDER BY position")
        if not source.query("SELECT 1 FROM audit WHERE position = ? AND hash = ?", [row.position, row.hash])
    ]
    target.execute("DELETE FROM audit")
    target.execute("DELETE FROM counters WHERE name = ?", [audit.ROW_COUNTER])
    for (table,) in source.query(_LIST_TABLES_SQL):
        rows = source_connection.execute(f"SELECT * FROM {table}")
        columns = [column for column, *_ in rows.description]
        target.execute_many(
            f"INSERT OR REPLACE INTO {table} ({', '.join(columns)}) VALUES ({format_qmarks(columns)})", rows
        )
    if new_audit_rows:
        audit.append_to_chain(target, new_audit_rows)
    target.execute("DELETE FROM counters WHERE name = ?", [_REMOVAL_ID_COUNTER])
    counters.increment_counter(target, restored_counter)
    counters.increment_counter(target, counters.RECORDERS)
