"""Statuses that are derived at query time, because nothing is written when a trace goes idle or a proxy is killed."""

from msgspec.structs import replace

from agenttrace.enums import CallOutcome, TraceStatus
from agenttrace.storage.rows import CallRow

TRACE_IDLE_TIMEOUT_SECONDS = 600
"""A trace that has waited this long for a tool result is `incomplete` until its next call."""

HEARTBEAT_SECONDS = 5
"""The interval at which a recorder rewrites the row of each call in flight."""

HEARTBEAT_TIMEOUT_SECONDS = 4 * HEARTBEAT_SECONDS
"""After this long without a heartbeat, the recorder of a pending call is presumed dead."""

# Conditions that every unsuccessful row meets, written exactly as in the partial indexes so that the planner uses
# them. Few rows are unsuccessful, so a status filter that includes one of these conditions reads few rows.
CALL_NOT_OK_SQL = "c.outcome <> 'ok'"
CALL_NOT_200_SQL = "c.status <> 200"
TRACE_NOT_OK_SQL = "(t.state <> 'completed' OR t.verdict IS NOT NULL)"
SESSION_NOT_OK_SQL = f"""s.id IN (
    SELECT t.session_id FROM traces t WHERE {TRACE_NOT_OK_SQL}
    UNION ALL SELECT id FROM sessions WHERE command IS NOT NULL AND COALESCE(exit_code, 1) <> 0
    UNION ALL SELECT id FROM sessions WHERE stopped IS NOT NULL)"""


def build_trace_status_sql(now: float) -> str:
    """Return a SQL expression for the `TraceStatus` of trace `t` in session `s`."""
    idle_cutoff = int(now - TRACE_IDLE_TIMEOUT_SECONDS)
    has_active_child = (
        "EXISTS (SELECT 1 FROM traces child WHERE child.session_id = t.session_id "
        f"AND child.parent_span_id IS NOT NULL AND child.updated_at >= {idle_cutoff})"
    )
    return f"""CASE
        WHEN t.verdict IN ('loop_detected', 'budget_exceeded') THEN t.verdict
        WHEN t.state = 'completed' THEN COALESCE(t.verdict, t.state)
        WHEN t.state <> 'running' THEN t.state
        WHEN s.ended_at IS NULL AND (t.updated_at >= {idle_cutoff} OR {has_active_child}) THEN 'running'
        ELSE 'incomplete' END"""


def build_session_status_sql(now: float) -> str:
    """Return a SQL expression for the status of session `s`. Auxiliary traces count only if it has no others."""
    rank_cases = " ".join(f"WHEN '{status}' THEN {rank}" for rank, status in enumerate(TraceStatus))
    trace_rank = f"CASE {build_trace_status_sql(now)} {rank_cases} END"
    max_rank = f"""(SELECT COALESCE(MAX(CASE WHEN t.auxiliary IS NULL THEN {trace_rank} END), MAX({trace_rank}), 0)
        FROM traces t WHERE t.session_id = s.id)"""
    idle_cutoff = int(now - TRACE_IDLE_TIMEOUT_SECONDS)
    is_command_running = f"s.command IS NOT NULL AND s.ended_at IS NULL AND s.updated_at >= {idle_cutoff}"
    status_cases = []
    for rank, status in enumerate(TraceStatus):
        if status in (TraceStatus.COMPLETED, TraceStatus.DEGRADED):
            status_cases.append(f"WHEN {rank} THEN CASE WHEN s.exit_code <> 0 THEN 'failed' ELSE '{status}' END")
        else:
            status_cases.append(f"WHEN {rank} THEN '{status}'")
    traces_status = f"CASE {max_rank} {' '.join(status_cases)} END"
    return f"COALESCE(s.stopped, CASE WHEN {is_command_running} THEN 'running' END, {traces_status})"


def resolve_stale_call(row: CallRow, now: float) -> CallRow:
    """Return an aborted copy of `call` if it is pending and its heartbeat has timed out, and otherwise `call`."""
    if (
        row.outcome == CallOutcome.PENDING
        and row.started_at + (row.latency_ms or 0) / 1000 < now - HEARTBEAT_TIMEOUT_SECONDS
    ):
        return replace(row, outcome=CallOutcome.ABORTED, error="The proxy was killed while this call was in flight.")
    return row
