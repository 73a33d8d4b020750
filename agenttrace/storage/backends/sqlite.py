"""The SQLite backend: one file in WAL mode, which several processes may share."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

lazy import sqlite_utils  # Slow to import, and needed only to apply migrations.

from agenttrace.storage.backends.base import ConnectionPurpose, Database, StoreUnavailableError
from agenttrace.storage.schema import MIGRATIONS, list_pending_migrations, read_statements
from agenttrace.utils.files import create_atomically

BUSY_TIMEOUT_SECONDS = 5
PAGE_SIZE_BYTES = 8192
_WAL_SUFFIXES = ("-wal", "-shm")
_DAMAGE_REMEDY = "Restore it from a backup, move it away to start a new store, or choose another directory with --data."
# The error codes that are raised as `StoreUnavailableError`.
_REMEDIES_BY_ERROR_CODE = {
    sqlite3.SQLITE_BUSY: "Another program has locked it; end that program's transaction.",
    sqlite3.SQLITE_FULL: "Free some disk space.",
    sqlite3.SQLITE_IOERR: "Check the disk and its free space.",
    sqlite3.SQLITE_READONLY: "Check the directory's permissions.",
    sqlite3.SQLITE_CANTOPEN: "Check the directory's permissions.",
    sqlite3.SQLITE_CORRUPT: _DAMAGE_REMEDY,
    sqlite3.SQLITE_NOTADB: "Move or rename that file, or choose another directory with --data.",
}

type _FileId = tuple[int, int] | None


class SqliteDatabase(Database):
    string_agg_function = "group_concat"

    def __init__(self, path: Path, purpose: ConnectionPurpose = "command") -> None:
        self.path = path
        self._purpose = purpose
        with self._translate_errors():
            self._connection, self._file_ids = _open_database(path, purpose)

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        if not self._connection.in_transaction and self._is_replaced():
            with suppress(StoreUnavailableError):  # The removed file is still readable.
                self.reconnect_if_replaced()
        try:
            return self._connection.execute(sql, parameters).fetchall()
        except sqlite3.DatabaseError:
            with self._translate_errors():  # Entered only on failure, to keep the context manager off the hot path.
                raise

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> int:
        self.reconnect_if_replaced()
        with self._translate_errors():
            return self._connection.execute(sql, parameters).rowcount

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        """Execute a statement for each of `rows`. Call this inside a transaction."""
        self._connection.executemany(sql, rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._translate_errors():
            self._connection.execute("BEGIN IMMEDIATE")
            if self._is_replaced():  # Checked under the lock, so that a file is never written after it was restored.
                self._connection.rollback()
                self.reconnect_if_replaced()
                self._connection.execute("BEGIN IMMEDIATE")
            with self._connection:
                yield

    def reconnect_if_replaced(self) -> None:
        if not self._connection.in_transaction and self._is_replaced():
            with self._translate_errors():
                self._replace_connection()

    def close(self) -> None:
        self._connection.close()

    def _is_replaced(self) -> bool:
        name, file_id = self._file_ids[0]
        return _get_file_id(name) != file_id

    def _replace_connection(self) -> None:
        """Switch to the file that is now at `path`. Until there is one, keep using the removed file."""
        if self.path.exists():
            self._remove_own_wal_files()
            self._take_connection(SqliteDatabase(self.path, self._purpose))

    def _remove_own_wal_files(self) -> None:
        """Remove this connection's WAL files, which SQLite would otherwise apply to the file that replaced its own."""
        for name, file_id in self._file_ids[1:]:
            if file_id and _get_file_id(name) == file_id:
                Path(name).unlink(missing_ok=True)

    def _take_connection(self, other: SqliteDatabase) -> None:
        """Close this connection, and continue with that of `other`, which must not be used afterwards."""
        self._connection.close()
        self.path, self._connection, self._file_ids = other.path, other._connection, other._file_ids

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            remedy = _REMEDIES_BY_ERROR_CODE.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
            if remedy is None:
                raise
            raise StoreUnavailableError(f"Cannot use {self.path}: {error}. {remedy}") from None
        except OSError as error:
            raise StoreUnavailableError(
                f"Cannot use {self.path}: {error.strerror}. Check the directory's permissions and free space."
            ) from None


def _get_file_id(name: str) -> _FileId:
    """Return the device and inode numbers of a file, or None if it does not exist."""
    try:
        status = os.stat(name)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _open_database(path: Path, purpose: ConnectionPurpose) -> tuple[sqlite3.Connection, list[tuple[str, _FileId]]]:
    """Connect to `path`, creating it if necessary. Also return the name and id of that file and of its WAL files."""
    names = [str(path), *(f"{path}{suffix}" for suffix in _WAL_SUFFIXES)]
    # Listed first, because those of a database that another process is creating appear only after it.
    wal_names = list(filter(os.path.exists, names[1:]))
    if not path.exists():
        for name in wal_names:  # SQLite would apply them to the new database.
            Path(name).unlink(missing_ok=True)
        _create_database(path)
    file_id = _get_file_id(names[0])
    connection = _connect_to_file(path, purpose)
    file_ids = [(name, _get_file_id(name)) for name in names]
    if file_ids[0][1] != file_id:  # It was replaced meanwhile, so it is unknown which file is open.
        connection.close()
        return _open_database(path, purpose)
    return connection, file_ids


def _connect_to_file(path: Path, purpose: ConnectionPurpose) -> sqlite3.Connection:
    connection = sqlite3.connect(
        _build_uri(path),
        # A full writer queue blocks traffic, so the writer times out sooner and falls back to the spool.
        timeout=BUSY_TIMEOUT_SECONDS * (0.4 if purpose == "writer" else 1),
        isolation_level=None,
        check_same_thread=False,
        cached_statements=512,
        uri=True,
    )
    try:
        # With NORMAL, a process crash loses nothing. A power loss may lose the last commits, but never corrupts.
        connection.executescript(
            "PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 33554432; PRAGMA wal_autocheckpoint = 2000;"
            "PRAGMA cache_size = -8000; PRAGMA secure_delete = FAST"
        )
        if purpose == "writer":
            # A multi-row statement copies the pages that it changes to a statement journal. Keep that in memory.
            connection.execute("PRAGMA temp_store = MEMORY")
        _upgrade_schema(connection, path)
    except BaseException:
        connection.close()
        raise
    return connection


def _upgrade_schema(connection: sqlite3.Connection, path: Path) -> None:
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = '_sqlite_migrations'").fetchall():
        # A database is created atomically, so this one was truncated or belongs to another program.
        problem = "it is not an AgentTrace database" if path.stat().st_size else "the file is empty"
        raise StoreUnavailableError(f"Cannot use {path}: {problem}. {_DAMAGE_REMEDY}")
    applied_migrations = [name for (name,) in connection.execute("SELECT name FROM _sqlite_migrations")]
    if list_pending_migrations(applied_migrations, path):
        with connection:  # Serializes concurrent processes; the later ones find nothing left to apply.
            connection.execute("BEGIN IMMEDIATE")
            _apply_migrations(connection)
    # A backup made with VACUUM INTO is not in WAL mode. If it is busy or read-only, a later connection converts it.
    with suppress(sqlite3.OperationalError):
        connection.execute("PRAGMA journal_mode = WAL")


def _build_uri(path: Path) -> str:
    """Return the URI for `path`. Readers need a WAL file, so without one a read-only directory implies `immutable`."""
    is_immutable = not os.access(path.parent, os.W_OK) and not path.with_name(f"{path.name}-wal").exists()
    return path.absolute().as_uri() + ("?immutable=1" if is_immutable else "?mode=rw")


def _create_database(path: Path) -> None:
    """Create the database atomically, so that processes that start concurrently never see a partial schema."""
    with (
        create_atomically(path, mode=0o600, overwrite=False) as temporary_path,
        closing(sqlite3.connect(temporary_path, isolation_level=None)) as connection,
    ):
        connection.executescript(
            f"PRAGMA page_size = {PAGE_SIZE_BYTES}; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA synchronous = OFF"
        )
        _apply_migrations(connection)
        connection.executescript("PRAGMA synchronous = NORMAL; PRAGMA journal_mode = WAL")


def _apply_migrations(connection: sqlite3.Connection) -> None:
    def run_migration(path: Path, database: sqlite_utils.Database) -> None:
        for statement in read_statements(path):
            database.execute(statement)

    migrations = sqlite_utils.Migrations("agenttrace")
    for name, path in MIGRATIONS.items():
        migrations(name=name)(partial(run_migration, path))  # type: ignore[type-var]
    migrations.apply(sqlite_utils.Database(connection, execute_plugins=False))
