"""Paged lists of sessions, traces and calls.

Totals are summed from the calls of the rows on a page. They are never stored, so they cannot become inconsistent.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from msgspec import UNSET
from msgspec.structs import astuple

from agenttrace.enums import CallOutcome, SessionSource, TraceStatus
from agenttrace.queries.filters import PAGE_SIZE, QueryFilters, WhereBuilder, build_calls_where
from agenttrace.queries.paging import fetch_page
from agenttrace.queries.results import (
    CallWithReply,
    RequestedToolCall,
    SessionSummary,
    TraceSummary,
    summarize_call,
    summarize_event,
)
from agenttrace.storage.backends.base import Database, format_qmarks
from agenttrace.storage.lookups import load_payloads
from agenttrace.storage.payload import Payload
from agenttrace.storage.rows import CallRow, EventRow, SessionRow, TraceRow, format_column_list
from agenttrace.storage.status import (
    CALL_NOT_200_SQL,
    CALL_NOT_OK_SQL,
    SESSION_NOT_OK_SQL,
    TRACE_NOT_OK_SQL,
    build_session_status_sql,
    build_trace_status_sql,
)

TOKEN_COLUMNS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "reasoning_tokens")
TOTALS_SQL = {
    "calls": "COUNT(*)",
    "retries": "COUNT(CASE WHEN attempt > 1 THEN 1 END)",
    "errors": "COUNT(CASE WHEN outcome IN ('error', 'aborted', 'refused') THEN 1 END)",
    **{column: f"CAST(COALESCE(SUM({column}), 0) AS BIGINT)" for column in TOKEN_COLUMNS},
    "estimated_calls": "COUNT(CASE WHEN usage_source = 'estimated' THEN 1 END)",
    "cost_usd": "SUM(cost_usd)",
    "unpriced_calls": "COUNT(CASE WHEN cost_usd IS NULL AND outcome <> 'pending' THEN 1 END)",
}
"""The aggregate over `calls` for each field that `SessionSummary`, `TraceSummary` and `GroupStats` share."""

type ListResult = SessionSummary | TraceSummary | CallWithReply
type PageQuery[T] = Callable[[Database, QueryFilters], list[T]]


def iter_all_pages[T: ListResult](list_page: PageQuery[T], db: Database, filters: QueryFilters) -> Iterator[T]:
    """Yield every result of `list_page`, oldest first, reading one page at a time."""
    filters = replace(filters, oldest_first=True, limit=PAGE_SIZE)
    while page := list_page(db, filters):
        yield from page
        filters = replace(filters, after=(page[-1].started_at, page[-1].id))


def list_sessions(db: Database, filters: QueryFilters) -> list[SessionSummary]:
    status_sql = build_session_status_sql(time.time())
    where = WhereBuilder("s", filters)
    where.add_condition("s.id = ?", filters.session_id)
    where.add_condition(f"{status_sql} = ?", filters.status)
    if filters.status not in (None, TraceStatus.COMPLETED):
        where.clauses.append(SESSION_NOT_OK_SQL)
    where.add_call_filters("c.session_id = s.id")
    select_sql = f"SELECT {status_sql}, {format_column_list(SessionRow, 's')} FROM sessions s"
    rows = fetch_page(db, select_sql, where, "session_id")
    sessions = SessionRow.from_tuples([row[1:] for row in rows])
    session_ids = [session.id for session in sessions]

    first_traces: dict[str, TraceRow] = {}
    first_errors: dict[str, str] = {}
    traces = db.select_in(TraceRow, "session_id", session_ids)
    for trace in sorted(traces, key=lambda trace: (bool(trace.auxiliary), trace.started_at)):
        first_traces.setdefault(trace.session_id, trace)
        if trace.error:
            first_errors.setdefault(trace.session_id, trace.error)

    totals = _load_totals(db, "session_id", session_ids, session_ids)
    summaries = []
    for session, row in zip(sessions, rows, strict=True):
        first_trace = first_traces.get(session.id)
        summary = SessionSummary(
            *astuple(session),
            status=TraceStatus(row[0]),
            title=first_trace.title if first_trace else "",
            agent=first_trace.agent if first_trace else None,
            user=first_trace.end_user if first_trace else None,
            error=first_errors.get(session.id),
            duration_s=(session.ended_at or session.updated_at) - session.started_at,
            **totals[session.id],
        )
        summary.routes = UNSET
        summaries.append(summary)
    return summaries


def list_traces(db: Database, filters: QueryFilters) -> list[TraceSummary]:
    status_sql = build_trace_status_sql(time.time())
    where = WhereBuilder("t", filters)
    where.add_condition("t.session_id = ?", filters.session_id)
    where.add_condition("t.id = ?", filters.trace_id)
    where.add_condition(f"{status_sql} = ?", filters.status)
    if filters.status not in (None, TraceStatus.COMPLETED):
        where.clauses.append(TRACE_NOT_OK_SQL)
    where.add_call_filters("c.session_id = t.session_id AND c.trace_id = t.id")
    where.clauses.append("s.id = t.session_id")
    # CROSS JOIN stops SQLite from using `sessions` as the outer loop.
    select_sql = (
        f"SELECT {status_sql}, s.source, {format_column_list(TraceRow, 't')} FROM traces t CROSS JOIN sessions s"
    )
    rows = fetch_page(db, select_sql, where, "trace_id")
    traces = TraceRow.from_tuples([row[2:] for row in rows])

    session_ids = list({trace.session_id for trace in traces})
    totals = _load_totals(db, "trace_id", [trace.id for trace in traces], session_ids)
    summaries = []
    for trace, row in zip(traces, rows, strict=True):
        summary = TraceSummary(
            *astuple(trace),
            status=TraceStatus(row[0]),
            source=SessionSource(row[1]),
            user=trace.end_user,
            duration_s=trace.updated_at - trace.started_at,
            **totals[trace.id],
        )
        summary.end_user = summary.state = summary.verdict = UNSET
        summaries.append(summary)
    return summaries


def list_calls(db: Database, filters: QueryFilters) -> list[CallWithReply]:
    where = build_calls_where(filters)
    if filters.status and filters.status not in (CallOutcome.OK, "200"):
        where.clauses.append(CALL_NOT_200_SQL if filters.status.isdecimal() else CALL_NOT_OK_SQL)
    sql = f"SELECT {format_column_list(CallRow, 'c')} FROM calls c {where.to_sql()}"
    rows = CallRow.from_tuples(db.query(sql, where.parameters))
    payloads = load_payloads(db, [row.id for row in rows])
    return [_build_call_with_reply(row, payloads.get(row.id)) for row in rows]


def parse_totals(values: Sequence[Any]) -> dict[str, Any]:
    """Return the values of the aggregates in `TOTALS_SQL` as keyword arguments for a result type."""
    totals = dict(zip(TOTALS_SQL, values, strict=True))
    if totals["unpriced_calls"] and not totals["cost_usd"]:
        totals["cost_usd"] = None
    return totals


def _build_call_with_reply(row: CallRow, payload: Payload | None) -> CallWithReply:
    call = CallWithReply(*astuple(summarize_call(row)))
    if payload and (reply := payload.reply):
        call.text = reply.message.text
        call.reasoning = reply.message.reasoning or None
        call.tool_calls = [
            RequestedToolCall(tool_call.id, tool_call.name, tool_call.arguments)
            for tool_call in reply.message.tool_calls
            if not tool_call.by_provider
        ]
        call.raw_usage = reply.raw_usage
    return call


def _load_totals(
    db: Database, owner_column: str, owner_ids: Sequence[str], session_ids: Sequence[str]
) -> dict[str, dict[str, Any]]:
    """Return the totals, `model` and `findings` of each session or trace in `owner_ids`, as keyword arguments."""
    if not owner_ids:
        return {}
    condition = f"session_id IN ({format_qmarks(session_ids)})"
    parameters = list(session_ids)
    if owner_column == "trace_id" and len(session_ids) < 20:
        # One long session may contain many pages of traces.
        condition += f" AND trace_id IN ({format_qmarks(owner_ids)})"
        parameters += owner_ids
    aggregates = ", ".join(TOTALS_SQL.values())
    sql = f"SELECT {owner_column}, MAX(model), {aggregates} FROM calls WHERE {condition} GROUP BY 1"
    rows = {row[0]: row for row in db.query(sql, parameters)}
    empty_row = (None, None, *[0] * len(TOTALS_SQL))
    totals = {}
    for owner_id in owner_ids:
        row = rows.get(owner_id, empty_row)
        fields = totals[owner_id] = parse_totals(row[2:])
        fields["model"] = row[1]
        fields["findings"] = []
    for event in db.select(EventRow, f"WHERE {condition} AND type = 'finding' ORDER BY at", parameters):
        if (owner_id := getattr(event, owner_column)) in totals:
            totals[owner_id]["findings"].append(summarize_event(event))
    return totals
