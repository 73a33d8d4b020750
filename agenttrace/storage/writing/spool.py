"""The spool: an on-disk queue of masked write units, used while the store is unavailable.

It is a separate SQLite file, so it is ordered, survives crashes and can be shared. Any process on the machine that
can reach the store drains it, including the units of processes that have died.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from agenttrace.storage.backends.base import StoreUnavailableError
from agenttrace.storage.writing.spool_format import encode_batch
from agenttrace.storage.writing.write_unit import WriteUnit

MAX_SPOOL_BYTES = 1024**3
_MAX_READ_BYTES = 1024**2
_SCHEMA_SQL = """
    PRAGMA auto_vacuum = FULL; PRAGMA secure_delete = ON;
    CREATE TABLE IF NOT EXISTS batches (position INTEGER PRIMARY KEY AUTOINCREMENT, writer TEXT, data BLOB)
"""


class SpooledBatch(NamedTuple):
    position: int
    writer_id: str
    data: bytes
    """The input of `spool_format.decode_batch`."""


class Spool:
    """Every method raises `StoreUnavailableError` if the file is unusable."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def add(self, writer_id: str, units: list[WriteUnit]) -> list[WriteUnit]:
        """Append `units` as one batch, and return those that were omitted because they cannot be serialized."""
        data, rejected_units = encode_batch(units)
        with self._open_connection() as connection:
            if self.path.stat().st_size + len(data) > MAX_SPOOL_BYTES:
                raise StoreUnavailableError(f"{self.path} is full.")
            connection.execute("INSERT INTO batches (writer, data) VALUES (?, ?)", [writer_id, data])
        return rejected_units

    def read_oldest_batches(self) -> list[SpooledBatch]:
        """Return the oldest batches, up to a size that suits one transaction."""
        batches: list[SpooledBatch] = []
        size_bytes = 0
        if self.path.exists():
            with self._open_connection() as connection:
                for row in connection.execute("SELECT position, writer, data FROM batches ORDER BY position LIMIT 100"):
                    batches.append(SpooledBatch(*row))
                    size_bytes += len(batches[-1].data)
                    if size_bytes > _MAX_READ_BYTES:
                        break
        return batches

    def remove_batches(self, last_position: int) -> bool:
        """Remove the batches up to and including `last_position`, and return whether any remain."""
        with self._open_connection() as connection:
            connection.execute("DELETE FROM batches WHERE position <= ?", [last_position])
            return bool(connection.execute("SELECT 1 FROM batches LIMIT 1").fetchall())

    @contextmanager
    def _open_connection(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.touch(0o600)
            with closing(sqlite3.connect(self.path, isolation_level=None)) as connection:
                connection.executescript(_SCHEMA_SQL)
                yield connection
        except (OSError, sqlite3.DatabaseError) as error:
            raise StoreUnavailableError(f"Cannot use {self.path}: {error}.") from None
