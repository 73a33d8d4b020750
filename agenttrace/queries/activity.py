"""Queries that let a live view detect changes, and reread only the steps that changed."""

import time
from collections import defaultdict
from collections.abc import Sequence

from agenttrace.enums import CallOutcome
from agenttrace.storage.backends.base import Database, format_qmarks
from agenttrace.storage.rows import CallRow, SpanRow
from agenttrace.storage.status import resolve_stale_call

STEPS_PER_SEGMENT = 100
"""Changes are detected for each segment of this many consecutive steps."""

_CHECKSUM_SQL = {
    "spans": "SUM(ended_at - started_at), SUM(LENGTH(status) + LENGTH(summary) + COALESCE(LENGTH(result), 0))",
    "calls": "SUM(latency_ms), SUM(cost_usd), COUNT(CASE WHEN outcome = 'pending' THEN 1 END)",
}

type SegmentChecksum = list[object]


def compute_segment_checksums(db: Database, session_id: str) -> dict[int, SegmentChecksum]:
    """Return, by segment index, values that change when a span or call in the segment does.

    They do not depend on the time of a write, so a delayed write is detected too.
    """
    checksums: dict[int, SegmentChecksum] = defaultdict(list)
    for table, aggregates in _CHECKSUM_SQL.items():
        sql = f"SELECT step / {STEPS_PER_SEGMENT}, COUNT(*), {aggregates} FROM {table} WHERE session_id = ? GROUP BY 1"
        for segment_index, *values in db.query(sql, [session_id]):
            checksums[segment_index] += values
    # No row changes when a proxy is killed during a call, but the call eventually leaves this list.
    for row in list_in_flight_calls(db, [session_id]):
        checksums[row.step // STEPS_PER_SEGMENT].append(row.id)
    return dict(checksums)


def load_segment_rows(
    db: Database, session_id: str, first_segment: int, last_segment: int
) -> tuple[list[SpanRow], list[CallRow]]:
    """Return the spans and calls from `first_segment` to `last_segment`, inclusive."""
    where = "WHERE session_id = ? AND step >= ? AND step < ?"
    parameters = [session_id, first_segment * STEPS_PER_SEGMENT, (last_segment + 1) * STEPS_PER_SEGMENT]
    spans = db.select(SpanRow, f"{where} ORDER BY step, kind, position, started_at", parameters)
    now = time.time()
    call_rows = db.select(CallRow, f"{where} ORDER BY step, attempt", parameters)
    return spans, [resolve_stale_call(row, now) for row in call_rows]


def list_in_flight_calls(db: Database, session_ids: Sequence[str]) -> list[CallRow]:
    """Return the pending calls of the sessions, oldest first, except those whose proxy has stopped writing."""
    if not session_ids:
        return []
    clause = f"WHERE session_id IN ({format_qmarks(session_ids)}) AND outcome = 'pending' ORDER BY started_at"
    now = time.time()
    rows = db.select(CallRow, clause, session_ids)
    return [row for row in rows if resolve_stale_call(row, now).outcome == CallOutcome.PENDING]
