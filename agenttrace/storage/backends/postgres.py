"""The PostgreSQL backend. It accepts the same queries as the SQLite backend, and returns the same Python types.

A `PostgresDatabase` survives server outages. After it detects one, statements fail immediately while a background
thread reconnects, so only the first statement waits for a timeout.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from agenttrace.errors import AgentTraceError
from agenttrace.storage.backends import postgres_sql
from agenttrace.storage.backends.base import KEY_CHECK_COUNTER, ConnectionPurpose, Database, StoreUnavailableError
from agenttrace.storage.schema import MIGRATIONS, list_pending_migrations, read_statements

STATEMENT_TIMEOUT_SECONDS: dict[ConnectionPurpose, float | None] = {"command": None, "writer": 15, "recorder": 5}
"""Client-side statement timeouts. A command's query may be slow, so only the TCP timeouts apply to it."""

_RECONNECT_INTERVAL_SECONDS = 0.25
_DEFAULT_CONNECTION_OPTIONS = {
    "application_name": "agenttrace",
    "connect_timeout": 2,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 10_000,
}
# The timeout stops a suspended proxy from holding the write lock. JIT compilation costs more than our short queries.
_SESSION_SETUP_SQL = "SET idle_in_transaction_session_timeout = '60s'; SET jit = off; SET client_encoding = 'UTF8'"
_WRITE_LOCK_SQL = "SELECT pg_advisory_xact_lock(hashtext('agenttrace'), hashtext(current_schema()))"
_SERVER_ERRORS = (
    psycopg.OperationalError,
    psycopg.InterfaceError,
    psycopg.InternalError,
    psycopg.errors.InsufficientPrivilege,
    psycopg.errors.UndefinedTable,
)
# libpq reports no SQLSTATE for a failed login, so it is recognized by the server's message.
_LOGIN_FAILURE_PHRASES = ("password", "does not exist", "pg_hba.conf", "permission denied")


class _TimeoutConnection(psycopg.Connection[tuple[Any, ...]]):
    """A connection with a client-side timeout, which also expires if the server is unresponsive."""

    timeout_seconds: float | None = None

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        return super().wait(gen, interval, timeout or self.timeout_seconds)


@dataclass(frozen=True)
class PostgresConnector:
    """Opens connections, applies pending migrations, and verifies the secret key."""

    url: str
    """The URL without its password."""
    password: str | None = field(repr=False)
    key_check: int
    create_schema: bool

    def open_connection(self, purpose: ConnectionPurpose) -> _TimeoutConnection:
        """Return a connection. Raise `StoreUnavailableError` for an outage, or `AgentTraceError` for bad settings."""
        connection = self._connect_to_server()
        try:
            connection.timeout_seconds = STATEMENT_TIMEOUT_SECONDS["writer"]
            postgres_sql.register_adapters(connection.adapters)
            connection.execute(_SESSION_SETUP_SQL)
            if purpose == "recorder":
                # Outside transactions, the recorder writes only cluster coordination state, and calls wait for it.
                connection.execute("SET synchronous_commit = off")
            self._upgrade_schema(connection)
            self._verify_key(connection)
        except BaseException as error:
            connection.close()
            if isinstance(error, psycopg.OperationalError):
                raise self.build_unavailable_error(error) from None
            if isinstance(error, psycopg.Error):
                remedy = "Use a dedicated database or schema in which the user is allowed to create tables."
                raise AgentTraceError(f"Cannot set up {self.url}: {_format_cause(error)}. {remedy}") from None
            raise
        connection.timeout_seconds = STATEMENT_TIMEOUT_SECONDS[purpose]
        return connection

    def build_unavailable_error(self, error: psycopg.Error) -> StoreUnavailableError:
        remedy = "Check that the server is running and reachable."
        return StoreUnavailableError(f"Cannot use {self.url}: {_format_cause(error)}. {remedy}")

    def _connect_to_server(self) -> _TimeoutConnection:
        try:
            options: dict[str, Any] = _DEFAULT_CONNECTION_OPTIONS | conninfo_to_dict(self.url, password=self.password)
            conninfo = make_conninfo(**options)
            return _TimeoutConnection.connect(conninfo, autocommit=True, cursor_factory=psycopg.RawCursor)
        except psycopg.ProgrammingError as error:
            raise AgentTraceError(f"{self.url} is not a valid PostgreSQL URL: {_format_cause(error)}.") from None
        except psycopg.OperationalError as error:
            if any(phrase in str(error) for phrase in _LOGIN_FAILURE_PHRASES):
                remedy = "Check the user, password and database in the URL. `createdb` creates a new database."
                raise AgentTraceError(f"Cannot log in to {self.url}: {_format_cause(error)}. {remedy}") from None
            raise self.build_unavailable_error(error) from None

    def _upgrade_schema(self, connection: _TimeoutConnection) -> None:
        applied_migrations = _list_applied_migrations(connection)
        if not applied_migrations and not self.create_schema:
            raise AgentTraceError(
                f"Nothing is recorded in {self.url}. Record with `agenttrace serve`, "
                "copy a SQLite store with `agenttrace move`, or choose another store with --data."
            )
        if not list_pending_migrations(applied_migrations, self.url):
            return
        connection.timeout_seconds = None
        with connection.transaction():
            connection.execute(_WRITE_LOCK_SQL)
            connection.execute("CREATE TABLE IF NOT EXISTS agenttrace_migrations (name TEXT PRIMARY KEY)")
            for name in list_pending_migrations(_list_applied_migrations(connection), self.url):
                connection.execute(";\n".join(map(postgres_sql.translate_ddl, read_statements(MIGRATIONS[name]))))
                connection.execute("INSERT INTO agenttrace_migrations VALUES ($1)", [name])
            connection.execute(
                "INSERT INTO counters (name, value) VALUES ($1, $2) ON CONFLICT DO NOTHING",
                [KEY_CHECK_COUNTER, self.key_check],
            )

    def _verify_key(self, connection: _TimeoutConnection) -> None:
        rows = connection.execute("SELECT value FROM counters WHERE name = $1", [KEY_CHECK_COUNTER]).fetchall()
        if rows != [(self.key_check,)]:
            raise AgentTraceError(
                f"{self.url} was recorded under another key, so fingerprints and masked values would not match. "
                "Set AGENTTRACE_SECRET_KEY to the key that its other proxies use, or choose an empty database."
            )


class PostgresDatabase(Database):
    """A reconnecting connection. Construction succeeds during an outage, so that a proxy can start."""

    string_agg_function = "string_agg"

    def __init__(self, connector: PostgresConnector, purpose: ConnectionPurpose) -> None:
        self._connector = connector
        self._purpose = purpose
        self._connection: _TimeoutConnection | None = None
        self._outage_reason: str | None = None
        """The latest connection error. It is set while the reconnect thread runs."""
        self._is_in_transaction = False
        self._closed_event = threading.Event()
        try:
            self._connection = connector.open_connection(purpose)
        except StoreUnavailableError as error:
            self._start_reconnect_thread(error)

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        return self._run_statement(sql, parameters, is_retryable=sql.startswith("SELECT")).fetchall()

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> int:
        return self._run_statement(sql, parameters).rowcount

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._run_statement(f"BEGIN; SET LOCAL synchronous_commit TO DEFAULT; {_WRITE_LOCK_SQL}", is_retryable=True)
        self._is_in_transaction = True
        try:
            yield
            if self._run_statement("COMMIT").statusmessage != "COMMIT":
                raise psycopg.DataError("a statement failed, so the transaction was rolled back")
        except BaseException:
            if self._connection:
                with suppress(StoreUnavailableError):
                    self._run_statement("ROLLBACK")
            raise
        finally:
            self._is_in_transaction = False

    def close(self) -> None:
        self._closed_event.set()
        self._close_connection()

    def _run_statement(
        self, sql: str, parameters: Sequence[Any] = (), *, is_retryable: bool = False
    ) -> psycopg.Cursor[tuple[Any, ...]]:
        """Execute `sql`. If `is_retryable` and the connection is broken outside a transaction, retry once."""
        if self._is_in_transaction and not self._connection:
            url = self._connector.url
            raise StoreUnavailableError(f"The connection to {url} was lost during a transaction. Try again.")
        connection = self._connection or self._reopen_connection()
        try:
            query = postgres_sql.translate_query(sql)
            return connection.execute(query, postgres_sql.replace_nul_characters(parameters))
        except psycopg.errors.ProgramLimitExceeded:
            raise  # An `OperationalError` that is caused by the row, not by the server.
        except _SERVER_ERRORS as error:
            has_timed_out = connection.info.transaction_status == psycopg.pq.TransactionStatus.ACTIVE
            is_broken = connection.broken
            self._close_connection()
            if is_broken and is_retryable and not self._is_in_transaction:
                # The server may have restarted since this connection was last used.
                return self._run_statement(sql, parameters)
            unavailable_error = self._connector.build_unavailable_error(error)
            if has_timed_out:
                self._start_reconnect_thread(unavailable_error)
            raise unavailable_error from None

    def _reopen_connection(self) -> _TimeoutConnection:
        if self._outage_reason:
            raise StoreUnavailableError(self._outage_reason)
        try:
            self._connection = self._connection or self._connector.open_connection(self._purpose)
        except AgentTraceError as error:
            self._start_reconnect_thread(error)
            raise StoreUnavailableError(str(error)) from None
        return self._connection

    def _start_reconnect_thread(self, error: AgentTraceError) -> None:
        self._outage_reason = str(error)
        threading.Thread(target=self._run_reconnect_loop, name="agenttrace-reconnect", daemon=True).start()

    def _run_reconnect_loop(self) -> None:
        while self._outage_reason and not self._closed_event.wait(_RECONNECT_INTERVAL_SECONDS):
            try:
                self._connection = self._connector.open_connection(self._purpose)
                self._outage_reason = None
            except AgentTraceError as error:
                self._outage_reason = str(error)
        if self._closed_event.is_set():
            self._close_connection()

    def _close_connection(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()


def _list_applied_migrations(connection: _TimeoutConnection) -> list[str]:
    exists_sql = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'agenttrace_migrations'"
    if not connection.execute(exists_sql).fetchall():
        return []
    return [name for (name,) in connection.execute("SELECT name FROM agenttrace_migrations")]


def _format_cause(error: psycopg.Error) -> str:
    """Return only the first line of `error`, because the other lines may quote row values."""
    return str(error).partition("\n")[0].strip().rstrip(".") or "the server is not responding"
