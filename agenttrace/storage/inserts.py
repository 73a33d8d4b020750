"""Multi-row INSERT statements, and the conflict resolution of each table.

These functions only insert. `writing.batch_writer` lists the row types that need more than that.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import Any

from msgspec.structs import astuple

from agenttrace.storage.backends.base import Database, format_qmarks
from agenttrace.storage.packing import pack
from agenttrace.storage.rows import (
    ArtifactRow,
    MeasuredSpanRow,
    Row,
    SessionRow,
    SpanRow,
    TraceRow,
    format_column_list,
)

# Statements have only these row counts, so that each is prepared once.
_STATEMENT_ROW_COUNTS = (64, 16, 4, 1)
_MEASURED_COLUMNS = ("status", "started_at", "ended_at", "result", "timing", "exception")


def _format_overwrite(columns: Iterable[str]) -> str:
    return ", ".join(f"{column} = excluded.{column}" for column in columns)


def _format_conditional_update(table: str, column: str, condition: str, new_value: str | None = None) -> str:
    """Return an assignment that applies only if `condition` is true. `new_value` defaults to the inserted value."""
    return f"{column} = CASE WHEN {condition} THEN {new_value or f'excluded.{column}'} ELSE {table}.{column} END"


def _format_keep_minimum(table: str, column: str) -> str:
    return _format_conditional_update(table, column, f"excluded.{column} < {table}.{column}")


def _format_keep_maximum(table: str, column: str) -> str:
    return _format_conditional_update(table, column, f"excluded.{column} > {table}.{column}")


def _format_upsert(*assignments: str) -> str:
    return f"(id) DO UPDATE SET {', '.join(assignments)}"


_IS_NEWER_TRACE_SQL = "excluded.updated_at >= traces.updated_at"

# Another process may have written the same row, so these merges never replace stored data with older or missing data.
_MERGE_CLAUSES: dict[type[Row], str] = {
    SessionRow: _format_upsert(
        _format_keep_maximum("sessions", "updated_at"),
        _format_keep_maximum("sessions", "steps"),
        _format_keep_minimum("sessions", "started_at"),
        *(
            f"{column} = COALESCE(excluded.{column}, sessions.{column})"
            for column in ("origin_id", "forked_at", "routes", "ended_at", "exit_code")
        ),
    ),
    TraceRow: _format_upsert(
        _format_keep_minimum("traces", "started_at"),
        _format_keep_maximum("traces", "updated_at"),
        _format_conditional_update("traces", "state", _IS_NEWER_TRACE_SQL),
        _format_conditional_update("traces", "error", _IS_NEWER_TRACE_SQL),
        *(
            _format_conditional_update(
                "traces", column, _IS_NEWER_TRACE_SQL, f"COALESCE(excluded.{column}, traces.{column})"
            )
            for column in ("verdict", "end_user")
        ),
    ),
    # Measured values take precedence over inferred ones, and a span without a result never replaces one with a result.
    SpanRow: _format_upsert(
        _format_overwrite(column for column in SpanRow.__struct_fields__[1:] if column not in _MEASURED_COLUMNS),
        *(
            f"{column} = CASE WHEN spans.timing = 'measured' THEN spans.{column} ELSE excluded.{column} END"
            for column in _MEASURED_COLUMNS
        ),
    )
    + " WHERE excluded.result_call_id IS NOT NULL OR spans.result_call_id IS NULL",
    MeasuredSpanRow: _format_upsert(_format_overwrite(_MEASURED_COLUMNS)),
}


def group_rows_by_type(rows: Iterable[Row]) -> dict[type[Row], list[Row]]:
    groups: dict[type[Row], list[Row]] = {}
    for row in rows:
        groups.setdefault(type(row), []).append(row)
    return groups


def insert_rows(db: Database, rows: Iterable[Row]) -> None:
    """Insert rows of any types, within the caller's transaction."""
    for group in group_rows_by_type(rows).values():
        insert_table_rows(db, group)


def insert_table_rows(db: Database, rows: Sequence[Row]) -> None:
    """Insert rows of a single type. If that type is updated on conflict, only the last row with each key is used."""
    if not rows:
        return
    row_type = type(rows[0])
    values = list(map(astuple, rows))
    if update_clause := _build_update_clause(row_type):
        values = list({row_values[0]: row_values for row_values in values}.values())
    insert_values(db, row_type.table, format_column_list(row_type), values, update_clause or "DO NOTHING")


def insert_artifacts(db: Database, artifacts: Mapping[str, bytes]) -> None:
    """Compress and insert `artifacts`, which maps hashes to contents."""
    insert_table_rows(db, [ArtifactRow(digest, len(data), pack(data)) for digest, data in artifacts.items()])


def insert_values(
    db: Database, table: str, column_list: str, values: Sequence[Sequence[Any]], conflict_clause: str
) -> None:
    """Insert one row for each item of `values`. `conflict_clause` is the SQL after `ON CONFLICT`."""
    start = 0
    for row_count in _STATEMENT_ROW_COUNTS:
        while len(values) - start >= row_count:
            statement = _build_insert_statement(table, column_list, row_count, conflict_clause)
            db.execute(statement, list(chain.from_iterable(values[start : start + row_count])))
            start += row_count


@cache
def _build_update_clause(row_type: type[Row]) -> str | None:
    """Return the `DO UPDATE` clause for `row_type`, or None if a conflicting row is ignored."""
    if row_type.replaces_on_conflict:
        key, *columns = row_type.__struct_fields__
        return f"({key}) DO UPDATE SET {_format_overwrite(columns)}"
    return _MERGE_CLAUSES.get(row_type)


@cache
def _build_insert_statement(table: str, column_list: str, row_count: int, conflict_clause: str) -> str:
    placeholders = ",".join([f"({format_qmarks(column_list.split(','))})"] * row_count)
    return f"INSERT INTO {table} ({column_list}) VALUES {placeholders} ON CONFLICT {conflict_clause}"
