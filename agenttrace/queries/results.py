"""The result types of the list queries. Encoded as JSON, each is a documented output, so field order matters.

A result subclasses the row type of its table, so a new column appears in it without a change here. A column that is
not part of the output is redeclared as `UNSET`, which msgspec omits.
"""

import time
from typing import Any, NotRequired, TypedDict, cast

from msgspec import UNSET, Struct, UnsetType, field
from msgspec.structs import asdict, astuple

from agenttrace.enums import EventType, SessionSource, TraceStatus
from agenttrace.storage.rows import CallRow, EventRow, SessionRow, SpanRow, TraceRow
from agenttrace.storage.status import resolve_stale_call
from agenttrace.utils import jsonio
from agenttrace.utils.formatting import format_cost, format_count, format_duration


class EventSummary(TypedDict):
    """An event's columns, preceded by the keys of its `data`. Those vary by kind, so this cannot be a struct."""

    nearest_id: NotRequired[str | None]
    """For a replay miss, the most similar recorded call."""
    id: str
    session_id: str
    trace_id: str | None
    span_id: str | None
    at: float
    type: EventType
    kind: str
    message: str


class _SessionColumns(SessionRow, array_like=False):
    # In a `kw_only` class the field would lose its position, and rows could not be passed as tuples, which is faster.
    routes: UnsetType = UNSET  # type: ignore[assignment]


class SessionSummary(_SessionColumns, kw_only=True):
    """A session with the totals of its calls. `title`, `agent` and `user` are those of its first trace."""

    status: TraceStatus
    title: str
    agent: str | None
    user: str | None
    error: str | None
    duration_s: float
    calls: int
    retries: int
    errors: int
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    reasoning_tokens: int
    estimated_calls: int
    cost_usd: float | None
    """The cost of the priced calls. None if that is zero and a call is unpriced."""
    unpriced_calls: int
    model: str | None
    findings: list[EventSummary]


class _TraceColumns(TraceRow, array_like=False):
    end_user: UnsetType = UNSET  # type: ignore[assignment]
    state: UnsetType = UNSET  # type: ignore[assignment]
    verdict: UnsetType = UNSET  # type: ignore[assignment]


class TraceSummary(_TraceColumns, kw_only=True):
    """A trace with the same totals as `SessionSummary`. They are repeated because a struct has only one base."""

    status: TraceStatus
    source: SessionSource
    user: str | None
    duration_s: float
    calls: int
    retries: int
    errors: int
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    reasoning_tokens: int
    estimated_calls: int
    cost_usd: float | None
    unpriced_calls: int
    model: str | None
    findings: list[EventSummary]


class CallSummary(CallRow, array_like=False):
    end_user: UnsetType = UNSET  # type: ignore[assignment]
    stream: bool = False
    user: str | None = None


class RequestedToolCall(Struct):
    id: str | None
    name: str
    arguments: Any


class CallWithReply(CallSummary, kw_only=True):
    """A call as the `calls` command lists it. The defaults apply if its reply is not stored."""

    text: str | None = None
    reasoning: str | None = None
    tool_calls: list[RequestedToolCall] = field(default_factory=list)
    raw_usage: Any = None


class SpanSummary(SpanRow, array_like=False):
    changes: dict[str, int] | None = None  # type: ignore[assignment]
    """The result of `ContextChanges.compute_totals`."""


def summarize_call(row: CallRow) -> CallSummary:
    summary = CallSummary(*astuple(resolve_stale_call(row, time.time())))
    summary.end_user = UNSET
    summary.user = row.end_user
    summary.stream = bool(row.stream)
    return summary


def summarize_event(row: EventRow) -> EventSummary:
    columns = asdict(row)
    return cast(EventSummary, {**jsonio.loads(columns.pop("data")), **columns})


def get_span_values(row: SpanRow) -> tuple[Any, ...]:
    """Return the positional arguments from which `SpanSummary` or a subclass of it is built."""
    if row.changes is None:
        return astuple(row)
    summary = SpanSummary(*astuple(row))
    summary.changes = jsonio.loads(row.changes) if row.changes else None
    return astuple(summary)


def format_totals(summary: SessionSummary | TraceSummary) -> str:
    """Return the call count, tokens, cost and duration of `summary` on one line."""
    calls = format_count(summary.calls, "call") + (f" ({summary.retries:,} retried)" if summary.retries else "")
    prefix = "~" if summary.estimated_calls else ""
    cached = f" ({summary.cache_read_tokens:,} cached)" if summary.cache_read_tokens else ""
    tokens = f"{prefix}{summary.input_tokens:,} tokens in{cached}, {prefix}{summary.output_tokens:,} out"
    cost = format_cost(summary.cost_usd, summary.unpriced_calls)
    return " · ".join([calls, tokens, cost, format_duration(summary.duration_s)])
