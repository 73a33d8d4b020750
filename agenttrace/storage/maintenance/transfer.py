"""Copies a SQLite store into PostgreSQL. Tables are discovered at run time, so a new one needs no change here."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from agenttrace.errors import AgentTraceError
from agenttrace.storage.backends.base import Database, format_qmarks
from agenttrace.storage.inserts import insert_values

_MAX_BATCH_ROWS = 512
_MAX_BATCH_BYTES = 16 * 1024 * 1024
_TRANSIENT_TABLES = ("peers", "step_claims", "writers")
"""The state of running proxies, which is not copied."""


class TableSchema(NamedTuple):
    name: str
    columns: list[str]
    """The primary key's columns, followed by the others."""
    key_column_count: int

    @property
    def key_columns(self) -> list[str]:
        return self.columns[: self.key_column_count]


class TableCopyResult(NamedTuple):
    table: str
    row_count: int
    verified_count: int
    """The number of copied rows that were then found in the target."""


def copy_store(source: Database, target: Database) -> Iterator[TableCopyResult]:
    """Copy each table and yield its result. Existing rows are overwritten, so an interrupted copy can be repeated."""
    _require_unused_target(source, target)
    for table in _iter_tables(source):
        assignments = ", ".join(f"{column} = excluded.{column}" for column in table.columns[table.key_column_count :])
        action = f"UPDATE SET {assignments}" if assignments else "NOTHING"
        conflict_clause = f"({', '.join(table.key_columns)}) DO {action}"
        row_count = verified_count = 0
        for batch in _iter_batches(source, table):
            with target.transaction():
                insert_values(target, table.name, ", ".join(table.columns), batch, conflict_clause)
            row_count += len(batch)
            verified_count += _count_existing_rows(target, table, batch)
        yield TableCopyResult(table.name, row_count, verified_count)


def _require_unused_target(source: Database, target: Database) -> None:
    """Raise if `target` has data of its own. Stores cannot be merged, since each has its own audit chain and totals."""
    latest_sessions = target.query("SELECT id, updated_at FROM sessions ORDER BY updated_at DESC LIMIT 1")
    exists_sql = "SELECT 1 FROM sessions WHERE id = ? AND updated_at >= ?"
    is_copy_of_source = all(source.query(exists_sql, row) for row in latest_sessions)
    if not is_copy_of_source or target.query("SELECT 1 FROM peers"):
        raise AgentTraceError(
            "That PostgreSQL store is already in use, and two stores cannot be merged. "
            "Use an empty database, and run this command before starting a proxy on it."
        )


def _iter_tables(source: Database) -> Iterator[TableSchema]:
    for (name,) in source.query("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name"):
        if not name.startswith(("sqlite_", "_sqlite_")) and name not in _TRANSIENT_TABLES:
            columns = source.query("SELECT name, pk FROM pragma_table_info(?) ORDER BY pk = 0, pk, cid", [name])
            key_column_count = sum(key_position > 0 for _, key_position in columns)
            yield TableSchema(name, [column for column, _ in columns], key_column_count)


def _iter_batches(source: Database, table: TableSchema) -> Iterator[list[tuple[Any, ...]]]:
    """Yield the table's rows in key order. Row sizes are queried first, because a single row may be 100 MB."""
    key_list = ", ".join(table.key_columns)
    size_sql = " + ".join(f"COALESCE(LENGTH({column}), 0)" for column in table.columns)
    cursor: tuple[Any, ...] = ()
    while True:
        where = f"WHERE ({key_list}) > ({format_qmarks(cursor)})" if cursor else ""
        remaining_rows = f"FROM {table.name} {where} ORDER BY {key_list}"
        row_count = batch_bytes = 0
        for (row_bytes,) in source.query(f"SELECT {size_sql} {remaining_rows} LIMIT {_MAX_BATCH_ROWS}", cursor):
            if batch_bytes < _MAX_BATCH_BYTES:
                row_count += 1
                batch_bytes += row_bytes
        batch = source.query(f"SELECT {', '.join(table.columns)} {remaining_rows} LIMIT {row_count}", cursor)
        if not batch:
            return
        yield batch
        cursor = batch[-1][: table.key_column_count]


def _count_existing_rows(target: Database, table: TableSchema, batch: list[tuple[Any, ...]]) -> int:
    placeholders = ", ".join([f"({format_qmarks(table.key_columns)})"] * len(batch))
    sql = f"SELECT COUNT(*) FROM {table.name} WHERE ({', '.join(table.key_columns)}) IN (VALUES {placeholders})"
    return int(target.query_value(sql, [value for row in batch for value in row[: table.key_column_count]]))
