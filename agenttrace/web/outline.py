"""A session's tree with only the fields that the viewer's rows show, updated by rereading only the changed steps."""

import secrets
from collections import defaultdict
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from agenttrace.enums import (
    AuxiliaryPurpose,
    CallOutcome,
    Decision,
    EventType,
    SpanStatus,
    SpanType,
    ToolTiming,
    TraceStatus,
    UsageSource,
)
from agenttrace.queries import activity
from agenttrace.queries.activity import SegmentChecksum
from agenttrace.queries.filters import QueryFilters
from agenttrace.queries.lists import iter_all_pages, list_traces
from agenttrace.queries.results import EventSummary, SessionSummary, TraceSummary, summarize_event
from agenttrace.queries.tree import SessionTree
from agenttrace.storage import lookups
from agenttrace.storage.backends.base import Database
from agenttrace.storage.rows import CallRow, SpanRow
from agenttrace.utils.sequences import encode_slices

_MAX_VERSIONS = 8


class OutlineAttempt(Struct, omit_defaults=True, gc=False, kw_only=True):
    start: int
    end: int
    first_token: int | None = None
    outcome: CallOutcome


class OutlineTrace(Struct, omit_defaults=True, gc=False, kw_only=True):
    auxiliary: AuxiliaryPurpose | None = None
    user: str | None = None
    error: str | None = None
    calls: int = 0
    errors: int = 0
    retries: int = 0
    cost_usd: float | None
    unpriced_calls: int = 0


class OutlineRow(Struct, omit_defaults=True, gc=False):
    """A trace or span. Times are milliseconds since the start of the session."""

    id: str
    kind: SpanType | Literal["trace"]
    name: str
    status: SpanStatus | CallOutcome | TraceStatus
    start: int
    end: int | None
    summary: str
    depth: int = 0
    step: int | None = None
    decision: Decision | None = None
    branch_of: int | None = None
    attempts: tuple[OutlineAttempt, ...] = ()
    tokens: int | None = None
    """Input plus output tokens or, for a tool span, the estimated tokens of its result."""
    estimated: bool = False
    replayed: bool = False
    result: str | None = None
    timing: ToolTiming | None = None
    trace: OutlineTrace | None = None


class OutlineVersion(Struct):
    version: str


class OutlineUpdate(OutlineVersion):
    session: SessionSummary
    events: list[EventSummary]
    rows: list[OutlineRow | tuple[int, int]]
    """Each entry is a row, or the start and end of a slice of the rows that the client has."""


@dataclass(slots=True)
class _Segment:
    checksum: SegmentChecksum
    spans: list[SpanRow]
    rows: dict[str, OutlineRow]


class SessionOutline:
    """The cached outline of one session, with its recent versions."""

    def __init__(self) -> None:
        self._session: SessionSummary | None = None
        self._segments: dict[int, _Segment] = {}
        self._events: list[EventSummary] = []
        self._versions: dict[str, list[OutlineRow]] = {}

    def get_update(self, db: Database, session: SessionSummary, known_version: str | None) -> OutlineVersion:
        """Return an `OutlineUpdate` relative to `known_version`, or only the version if that one is current."""
        update = self.build_update(db, session, known_version)
        return OutlineVersion(update.version) if update.version == known_version else update

    def build_update(self, db: Database, session: SessionSummary, known_version: str | None = None) -> OutlineUpdate:
        """Return the outline, with its rows as slices of `known_version` if that version is still cached."""
        checksums = activity.compute_segment_checksums(db, session.id)
        event_rows = lookups.get_session_events(db, session.id)
        events = [summarize_event(row) for row in event_rows if row.type != EventType.RETRY]
        cached_checksums = {index: segment.checksum for index, segment in self._segments.items()}
        if (session, events, checksums) != (self._session, self._events, cached_checksums):
            self._refresh_segments(db, session, checksums)
            new_version = secrets.token_hex(8), self._build_rows(db, session)
            self._session = session
            self._events = events
            self._versions = dict([*self._versions.items(), new_version][-_MAX_VERSIONS:])
        version, rows = next(reversed(self._versions.items()))
        if version == known_version:
            return OutlineUpdate(version, session, events, [(0, len(rows))])
        known_rows = self._versions.get(known_version or "", [])
        return OutlineUpdate(version, session, events, encode_slices(rows, known_rows, attrgetter("id")))

    def _refresh_segments(self, db: Database, session: SessionSummary, checksums: dict[int, SegmentChecksum]) -> None:
        current = {index: cached for index, cached in self._segments.items() if cached.checksum == checksums.get(index)}
        stale = {index: _Segment(checksum, [], {}) for index, checksum in checksums.items() if index not in current}
        if stale:
            spans, call_rows = activity.load_segment_rows(db, session.id, min(stale), max(stale))
            attempts: dict[str, list[CallRow]] = defaultdict(list)
            for call_row in call_rows:
                attempts[call_row.span_id].append(call_row)
            for span in spans:
                if segment := stale.get(span.step // activity.STEPS_PER_SEGMENT):
                    segment.spans.append(span)
                    segment.rows[span.id] = _build_span_row(span, attempts.get(span.id, []), session.started_at)
        self._segments = dict(sorted((current | stale).items()))

    def _build_rows(self, db: Database, session: SessionSummary) -> list[OutlineRow]:
        spans = [span for segment in self._segments.values() for span in segment.spans]
        traces = iter_all_pages(list_traces, db, QueryFilters(session_id=session.id))
        rows = []
        for item, depth, branch_of in SessionTree(traces, spans).walk():
            if isinstance(item, SpanRow):
                cached_rows = self._segments[item.step // activity.STEPS_PER_SEGMENT].rows
                row = cached_rows[item.id]
                if row.depth != depth or row.branch_of != branch_of:
                    row = cached_rows[item.id] = replace(row, depth=depth, branch_of=branch_of)
            else:
                row = _build_trace_row(item, depth, session.started_at)
            rows.append(row)
        return rows


def _build_span_row(span: SpanRow, attempts: list[CallRow], session_start: float) -> OutlineRow:
    start = _compute_offset_ms(span.started_at, session_start)
    end = _compute_offset_ms(span.ended_at, session_start) if span.ended_at else None
    row = OutlineRow(span.id, span.kind, span.name, span.status, start, end, span.summary)
    row.step = span.step
    row.decision = span.decision
    row.result = span.result
    row.timing = span.timing
    row.tokens = span.result_tokens
    if attempts:
        row.status = attempts[-1].outcome
        row.replayed = bool(attempts[-1].replayed_from)
        row.attempts = tuple([_build_attempt(attempt, session_start) for attempt in attempts])
        if with_usage := [attempt for attempt in attempts if attempt.input_tokens is not None]:
            row.tokens = sum([(attempt.input_tokens or 0) + (attempt.output_tokens or 0) for attempt in with_usage])
            row.estimated = any(attempt.usage_source == UsageSource.ESTIMATED for attempt in with_usage)
    return row


def _build_attempt(call_row: CallRow, session_start: float) -> OutlineAttempt:
    start = _compute_offset_ms(call_row.started_at, session_start)
    end = start + round(call_row.latency_ms or 0)
    first_token = None if call_row.first_token_ms is None else start + round(call_row.first_token_ms)
    return OutlineAttempt(start=start, end=end, first_token=first_token, outcome=call_row.outcome)


def _build_trace_row(trace: TraceSummary, depth: int, session_start: float) -> OutlineRow:
    start = _compute_offset_ms(trace.started_at, session_start)
    end = _compute_offset_ms(trace.updated_at, session_start)
    row = OutlineRow(trace.id, "trace", trace.agent or "", trace.status, start, end, trace.title, depth)
    row.tokens = trace.input_tokens + trace.output_tokens
    row.estimated = bool(trace.estimated_calls)
    row.trace = OutlineTrace(
        auxiliary=trace.auxiliary,
        user=trace.user or None,
        error=trace.error or None,
        calls=trace.calls,
        errors=trace.errors,
        retries=trace.retries,
        cost_usd=trace.cost_usd,
        unpriced_calls=trace.unpriced_calls,
    )
    return row


def _compute_offset_ms(timestamp: float, session_start: float) -> int:
    return round((timestamp - session_start) * 1000)
