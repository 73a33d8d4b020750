"""Reduces sessions to summaries or ids, in short transactions."""

from collections.abc import Iterator, Sequence
from itertools import batched
from typing import Literal

from msgspec.structs import astuple

from agenttrace.enums import ContentLevel
from agenttrace.storage.backends.base import Database, format_qmarks
from agenttrace.storage.content_removal import strip_payload, strip_row_text
from agenttrace.storage.inserts import insert_rows
from agenttrace.storage.maintenance.garbage_collection import BATCH_SIZE, mark_gc_candidates, open_throttled_transaction
from agenttrace.storage.rows import CallRow, EventRow, PayloadRow, Row, SessionRow, SpanRow, TraceRow
from agenttrace.storage.tables import counters
from agenttrace.storage.tables.tool_runs import delete_tool_runs

type RetentionTier = Literal[ContentLevel.SUMMARY, ContentLevel.IDS]

_ROW_TYPES_WITH_TEXT: tuple[type[Row], ...] = (SessionRow, TraceRow, SpanRow, CallRow, EventRow)
_RECORD_PRUNING_SQL = (
    "INSERT INTO prunings (session_id, kept, through, swept) VALUES (?, ?, ?, 0) "
    "ON CONFLICT (session_id) DO UPDATE SET kept = excluded.kept, through = excluded.through, swept = 0"
)


def prune_sessions(db: Database, sessions: Sequence[SessionRow], tier: RetentionTier, reason: str) -> set[str]:
    """Reduce `sessions` to `tier`, and return the ids of those that were pruned.

    A session that has been updated since its `updated_at` is skipped. A replay reports `reason` as the cause of its
    miss. Call `collect_garbage` afterwards to delete the artifacts and links.
    """
    pruned_through = _remove_session_content(db, sessions, tier, reason)
    session_ids = list(pruned_through)
    has_tool_runs_sql = f"SELECT 1 FROM tool_runs WHERE session_id IN ({format_qmarks(session_ids)}) LIMIT 1"
    if session_ids and db.query(has_tool_runs_sql, session_ids):
        for session_id in session_ids:
            with open_throttled_transaction(db):
                delete_tool_runs(db, session_id)
                counters.increment_counter(db, counters.DELETIONS)
    if tier == ContentLevel.IDS:
        for updates in batched(_iter_text_removal_updates(db, session_ids), BATCH_SIZE, strict=False):
            with open_throttled_transaction(db):
                for sql, parameters in updates:
                    db.execute(sql, parameters)
    # Completion is recorded last, so that the next run repeats an interrupted one.
    with open_throttled_transaction(db):
        for session_id, updated_at in pruned_through.items():
            if tier == ContentLevel.IDS:
                db.execute("DELETE FROM secret_locators WHERE session_id = ?", [session_id])
            db.execute(_RECORD_PRUNING_SQL, [session_id, tier, updated_at])
    return set(session_ids)


def _remove_session_content(
    db: Database, sessions: Sequence[SessionRow], tier: RetentionTier, reason: str
) -> dict[str, float]:
    """Remove the content of each call, and return the stored `updated_at` of each session that was not skipped."""
    expected_update_times = {session.id: session.updated_at for session in sessions}
    # Newest first, so that the remaining histories are always readable, and no new call can continue them.
    rows = db.query(
        "SELECT s.id, s.updated_at, c.id FROM sessions s LEFT JOIN calls c ON c.session_id = s.id "
        f"WHERE s.id IN ({format_qmarks(sessions)}) ORDER BY s.id, c.step DESC",
        list(expected_update_times),
    )
    pruned_through: dict[str, float] = {}
    for batch in batched(rows, BATCH_SIZE, strict=False):
        with open_throttled_transaction(db):
            for session_id, updated_at, _ in batch:
                expected_update_time = expected_update_times.pop(session_id, None)
                if expected_update_time is not None and _set_content_level(db, session_id, expected_update_time, tier):
                    pruned_through[session_id] = updated_at
            if call_ids := [call_id for session_id, _, call_id in batch if call_id and session_id in pruned_through]:
                _remove_call_content(db, call_ids, reason)
    return pruned_through


def _set_content_level(db: Database, session_id: str, max_updated_at: float, tier: RetentionTier) -> bool:
    """Lower the session's content level to `tier`. Return False if it was updated after `max_updated_at`."""
    level = "'ids'" if tier == ContentLevel.IDS else "CASE WHEN kept = 'whole' THEN 'summary' ELSE kept END"
    sql = f"UPDATE sessions SET kept = {level} WHERE id = ? AND updated_at <= ?"
    return bool(db.execute(sql, [session_id, max_updated_at]))


def _remove_call_content(db: Database, call_ids: list[str], reason: str) -> None:
    where = f"WHERE call_id IN ({format_qmarks(call_ids)})"
    payload_rows = db.select(PayloadRow, where, call_ids)
    hashes = [digest for (digest,) in db.query(f"SELECT artifact FROM contents {where}", call_ids)]
    hashes += [row.response for row in payload_rows if row.response]
    db.execute(f"DELETE FROM contents {where}", call_ids)
    # Delete and reinsert, because SQLite frees no page when an UPDATE shrinks a row.
    db.execute(f"DELETE FROM payloads {where}", call_ids)
    insert_rows(db, [strip_payload(row, reason) for row in payload_rows])
    if hashes:
        mark_gc_candidates(db, hashes)


def _iter_text_removal_updates(db: Database, session_ids: list[str]) -> Iterator[tuple[str, list[object]]]:
    """Yield UPDATE statements with their parameters. They set only text columns; a recorder may write the others."""
    for row_type in _ROW_TYPES_WITH_TEXT:
        for row in db.select_in(row_type, "id" if row_type is SessionRow else "session_id", session_ids):
            old_values = astuple(row)
            new_values = astuple(strip_row_text(row, lambda text: ""))
            columns = zip(row_type.__struct_fields__, old_values, new_values, strict=True)
            if changes := {column: new for column, old, new in columns if new != old}:
                assignments = ", ".join(f"{column} = ?" for column in changes)
                yield f"UPDATE {row_type.table} SET {assignments} WHERE id = ?", [*changes.values(), old_values[0]]
