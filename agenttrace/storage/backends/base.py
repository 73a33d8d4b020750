"""The interface of a database backend. Queries use `?` placeholders, and SQL that every backend accepts."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from itertools import batched
from typing import Any, ClassVar, Literal

from agenttrace.errors import AgentTraceError
from agenttrace.storage.rows import Row, format_column_list

KEY_CHECK_COUNTER = "key_check"
"""The row of `counters` that stores the check value of the store's secret key."""
_MAX_IN_LIST_LENGTH = 500

type ConnectionPurpose = Literal["command", "writer", "recorder"]
"""The user of a connection, which determines its timeouts."""


class StoreUnavailableError(AgentTraceError):
    """The database is locked, full or unreachable, so the same statement may succeed later."""


class Database(ABC):
    """A connection, for use by one thread at a time."""

    string_agg_function: ClassVar[str]
    """The backend's name for the aggregate function that joins strings with a separator."""

    @abstractmethod
    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        """Return all result rows at once, because an open cursor would block checkpoints of the write-ahead log."""

    @abstractmethod
    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> int:
        """Execute a statement, and return the number of rows that it changed."""

    @abstractmethod
    def transaction(self) -> AbstractContextManager[None]:
        """Return a context manager for a write transaction. These are serialized across all connections to a store."""

    @abstractmethod
    def close(self) -> None: ...

    def reconnect_if_replaced(self) -> None:  # noqa: B027
        """Reconnect if the database is a file that has been removed or replaced. Every statement also does this."""

    def query_value(self, sql: str, parameters: Sequence[Any] = ()) -> Any:
        """Return the first column of the first result row, or None if there are no rows."""
        rows = self.query(sql, parameters)
        return rows[0][0] if rows else None

    def select[R: Row](self, row_type: type[R], clause: str, parameters: Sequence[Any] = ()) -> list[R]:
        """Return complete rows of one table, as in `select(CallRow, "WHERE id = ?", [call_id])`."""
        sql = f"SELECT {format_column_list(row_type)} FROM {row_type.table} {clause}"
        return row_type.from_tuples(self.query(sql, parameters))

    def select_in[R: Row](self, row_type: type[R], column: str, values: Sequence[Any]) -> list[R]:
        """Return the rows whose `column` is in `values`, which may be arbitrarily long."""
        rows: list[R] = []
        for batch in batched(values, _MAX_IN_LIST_LENGTH, strict=False):
            rows += self.select(row_type, f"WHERE {column} IN ({format_qmarks(batch)})", batch)
        return rows


def format_qmarks(values: Sequence[object]) -> str:
    """Return one `?` placeholder for each item of `values`, separated by commas."""
    return ",".join("?" * len(values))
