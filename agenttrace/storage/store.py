"""A store: its database, its data directory, and the secret key that makes fingerprints and placeholders stable."""

import hmac
import logging
from contextlib import closing
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from agenttrace.errors import AgentTraceError
from agenttrace.settings import Settings
from agenttrace.storage.backends.base import ConnectionPurpose, Database
from agenttrace.storage.backends.sqlite import SqliteDatabase
from agenttrace.storage.data_directory import create_data_directory
from agenttrace.storage.key_file import (
    KEY_FILE,
    compute_key_check,
    create_key_file,
    has_used_key,
    parse_key,
    read_key_file,
    verify_key,
)
from agenttrace.storage.restoration.database import RestoringDatabase
from agenttrace.storage.restoration.files import FileRestorer
lazy from agenttrace.storage.backends.postgres import PostgresConnector, PostgresDatabase

logger = logging.getLogger(__name__)

DATABASE_FILE = "agenttrace.db"


class StoreNotFoundError(AgentTraceError):
    """The data directory contains no database."""


class Store:
    """Opens a store. Read-only commands omit `create`, so that a mistyped location is an error, not an empty list."""

    def __init__(self, settings: Settings, *, create: bool = False) -> None:
        self.data_directory = settings.data_directory
        """The directory for local files. With SQLite, these include the database and the key."""
        self._settings = settings
        self._should_create = create
        self._database_path = self.data_directory / DATABASE_FILE
        self._file_restorer: FileRestorer | None = None
        logger.debug("Store: %s", settings.data if settings.uses_postgres else self.data_directory)
        if settings.uses_postgres:
            self.key = _get_configured_key(settings)
            create_data_directory(self.data_directory, "the setting `local_data`")
            return
        if create:
            create_data_directory(self.data_directory)
        else:
            require_database_file(self.data_directory)
        self.key = self._load_key()

    def enable_restoration(self) -> FileRestorer:
        """Make later connections restore the data directory if it is removed, and save its current files for that."""
        if self._file_restorer:
            self._file_restorer.save_files()
        else:
            self._file_restorer = FileRestorer(self.data_directory, None if self._settings.uses_postgres else self.key)
        return self._file_restorer

    def connect(self, purpose: ConnectionPurpose = "command") -> Database:
        """Open a new connection. Each thread needs its own."""
        settings = self._settings
        if not settings.uses_postgres:
            return self._connect_to_sqlite(purpose)
        try:  # The first use of `PostgresConnector` imports psycopg.
            connector = PostgresConnector(
                settings.data, settings.database_password, compute_key_check(self.key), self._should_create
            )
        except ImportError:
            raise AgentTraceError(
                "A PostgreSQL store needs the `postgres` extra. Reinstall AgentTrace with that extra, "
                "or add `psycopg[binary]` to its environment."
            ) from None
        return PostgresDatabase(connector, purpose)

    @property
    def spool_path(self) -> Path:
        """The spool file. Its name depends on the key and the database, because stores may share a data directory."""
        database = urlsplit(self._settings.data).path if self._settings.uses_postgres else "sqlite"
        digest = hmac.digest(self.key, f"spool {database}".encode(), "sha256")
        return self.data_directory / f"spool-{digest.hex()[:12]}.db"

    @cached_property
    def db(self) -> Database:
        """The connection for the thread that opened the store."""
        return self.connect()

    def close(self) -> None:
        if "db" in vars(self):
            self.db.close()

    def _connect_to_sqlite(self, purpose: ConnectionPurpose) -> Database:
        if self._file_restorer:
            path = self._file_restorer.restore_files() / DATABASE_FILE
            db: Database = RestoringDatabase(path, purpose, self._file_restorer)
        else:
            db = SqliteDatabase(self._database_path, purpose)
        try:
            verify_key(db, self.key, self.data_directory / KEY_FILE, should_save=self._should_create)
        except BaseException:
            db.close()
            raise
        return db

    def _load_key(self) -> bytes:
        """Read the key file. Create it only if no database depends on an earlier key."""
        path = self.data_directory / KEY_FILE
        if not path.exists():
            is_key_required = False
            if self._database_path.exists():
                with closing(SqliteDatabase(self._database_path)) as db:
                    is_key_required = has_used_key(db)
            # A process that starts concurrently creates the key before the database, so it is read below in any case.
            if not is_key_required:
                create_key_file(path)
        return read_key_file(path)


def require_database_file(directory: Path) -> Path:
    """Return the path of the SQLite database in `directory`, or raise `StoreNotFoundError`."""
    if not (path := directory / DATABASE_FILE).exists():
        raise StoreNotFoundError(
            f"Nothing is recorded in {directory}. Record with `agenttrace run -- COMMAND`, "
            "try `agenttrace demo`, or choose another directory with --data."
        )
    return path


def _get_configured_key(settings: Settings) -> bytes:
    if key := parse_key(settings.secret_key or ""):
        return key
    reason = "`secret_key` is not 64 hex digits" if settings.secret_key else "A PostgreSQL store needs `secret_key`"
    raise AgentTraceError(
        f"{reason}. Set AGENTTRACE_SECRET_KEY to the key that the store's other proxies use; for a moved store, to the "
        "contents of the old data directory's `key` file; for a new store, to the output of `openssl rand -hex 32`."
    )
