"""Converts stored traces and spans to OpenTelemetry spans. The ids are the stored ones, so exporting is idempotent."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

from cachetools import FIFOCache
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from agenttrace.domain.call import AnalyzedCall, find_tool_span
from agenttrace.enums import EventType, SpanStatus, SpanType, TraceStatus
from agenttrace.listeners.otlp.attributes import (
    Attributes,
    build_common_attributes,
    build_io_attributes,
    build_model_attributes,
    build_model_content_attributes,
    build_tool_attributes,
    build_tool_content_attributes,
    build_trace_attributes,
)
from agenttrace.queries.call_loader import CallLoader
from agenttrace.queries.filters import QueryFilters
from agenttrace.queries.lists import list_traces
from agenttrace.queries.results import TraceSummary
from agenttrace.storage import lookups
from agenttrace.storage.backends.base import Database
from agenttrace.storage.rows import EventRow, SpanRow

_MAX_CACHED_CALLS = 16
_SCOPE = InstrumentationScope("agenttrace")
_ERROR_STATUSES = {
    *(SpanStatus.ERROR, SpanStatus.ABORTED, SpanStatus.REFUSED),
    *(TraceStatus.FAILED, TraceStatus.LOOP_DETECTED, TraceStatus.BUDGET_EXCEEDED),
}
# The fields of a W3C `traceparent` header.
_TRACEPARENT_TRACE_ID = slice(3, 35)
_TRACEPARENT_SPAN_ID = slice(36, 52)


def build_resource() -> Resource:
    """Return a resource named `agenttrace`, unless OTEL_SERVICE_NAME or OTEL_RESOURCE_ATTRIBUTES overrides that."""
    return Resource.create({"service.name": "agenttrace"}).merge(OTELResourceDetector().detect())


class OtlpSpanBuilder:
    """Builds the spans of one session. It caches what it reads, so create a new one for each export."""

    def __init__(self, db: Database, session_id: str, resource: Resource, include_content: bool) -> None:
        self._db = db
        self._session_id = session_id
        self._resource = resource
        self._includes_content = include_content
        self._events_by_span_id: defaultdict[str | None, list[EventRow]] = defaultdict(list)
        for event in lookups.get_session_events(db, session_id):
            self._events_by_span_id[event.span_id].append(event)
        self._call_cache: FIFOCache[str, AnalyzedCall] = FIFOCache(_MAX_CACHED_CALLS)
        self._loader = CallLoader(db, self._call_cache.get)
        self.get_trace = cache(self._load_trace)
        self._get_otel_trace_id = cache(self._compute_otel_trace_id)

    def build_trace_span(self, trace: TraceSummary) -> ReadableSpan:
        """Return the `invoke_agent` span that is the parent of the model spans of `trace`."""
        name, attributes = build_trace_attributes(trace)
        if self._includes_content:
            attributes |= build_io_attributes(trace.title, self._load_last_reply_text(trace))
        attributes |= build_common_attributes(trace, [finding["kind"] for finding in trace.findings])
        parent_id = trace.parent_span_id or (trace.traceparent and trace.traceparent[_TRACEPARENT_SPAN_ID])
        time_range = trace.started_at, trace.updated_at
        status = self._build_status(trace.status, trace.error)
        return self._build_span(trace, trace.id, parent_id, name, attributes, time_range, status)

    def build_spans(self, rows: Iterable[SpanRow]) -> Iterator[ReadableSpan]:
        """Yield a span for each row, skipping rows whose trace or calls are not in the store."""
        for row in rows:
            if (trace := self.get_trace(row.trace_id)) and (span := self._convert_row(row, trace)):
                yield span

    def _convert_row(self, row: SpanRow, trace: TraceSummary) -> ReadableSpan | None:
        if row.kind == SpanType.TOOL:
            name, attributes = build_tool_attributes(row)
            if self._includes_content:
                attributes |= self._load_tool_content_attributes(row)
            parent_id = row.parent_id or row.trace_id
            kind = SpanKind.INTERNAL
            status = self._build_status(row.status, row.result)
        elif attempts := lookups.get_span_attempts(self._db, row):
            name, attributes = build_model_attributes(row, attempts)
            if self._includes_content and (call := self._load_call(row.call_id)):
                attributes |= build_model_content_attributes(call)
            parent_id = row.trace_id
            kind = SpanKind.CLIENT
            status = self._build_status(row.status, attempts[-1].error)
        else:
            return None
        events = self._events_by_span_id.get(row.id, [])
        finding_kinds = [event.kind for event in events if event.type == EventType.FINDING]
        attributes |= build_common_attributes(trace, finding_kinds)
        time_range = row.started_at, row.ended_at or row.started_at
        return self._build_span(trace, row.id, parent_id, name, attributes, time_range, status, kind, events)

    def _build_span(
        self,
        trace: TraceSummary,
        span_id: str,
        parent_id: str | None,
        name: str,
        attributes: Attributes,
        time_range: tuple[float, float],
        status: Status,
        kind: SpanKind = SpanKind.INTERNAL,
        events: Iterable[EventRow] = (),
    ) -> ReadableSpan:
        started_at, ended_at = time_range
        return ReadableSpan(
            name,
            self._build_span_context(trace.id, span_id),
            self._build_span_context(trace.id, parent_id) if parent_id else None,
            self._resource,
            {key: value for key, value in attributes.items() if value is not None},
            [self._build_event(event) for event in events],
            kind=kind,
            status=status,
            start_time=_to_nanoseconds(started_at),
            end_time=_to_nanoseconds(ended_at),
            instrumentation_scope=_SCOPE,
        )

    def _build_span_context(self, trace_id: str, span_id: str) -> SpanContext:
        return SpanContext(self._get_otel_trace_id(trace_id), int(span_id, 16), False, TraceFlags(TraceFlags.SAMPLED))

    def _build_event(self, event: EventRow) -> Event:
        attributes = {"kind": event.kind}
        if self._includes_content:  # Messages may quote the conversation, so they count as content.
            attributes["message"] = event.message
        return Event(f"agenttrace.{event.type}", attributes, _to_nanoseconds(event.at))

    def _build_status(self, status: SpanStatus | TraceStatus, error_message: str | None) -> Status:
        if status in _ERROR_STATUSES:
            return Status(StatusCode.ERROR, error_message if self._includes_content and error_message else status)
        return Status(StatusCode.OK if status in (SpanStatus.OK, TraceStatus.COMPLETED) else StatusCode.UNSET)

    def _load_tool_content_attributes(self, row: SpanRow) -> Attributes:
        """Use the complete arguments and result if the calls are stored, otherwise the excerpts in `row`."""
        tool_span = find_tool_span(row.id, self._load_call(row.call_id), self._load_call(row.result_call_id))
        arguments = tool_span.tool_call.arguments if tool_span else row.summary
        result = tool_span.result.text if tool_span and tool_span.result else row.result
        return build_tool_content_attributes(arguments, result)

    def _load_last_reply_text(self, trace: TraceSummary) -> str | None:
        call = self._load_call(lookups.get_last_call_id(self._db, self._session_id, trace.id))
        return (call.result.reply.message.text or None) if call else None

    def _load_call(self, call_id: str | None) -> AnalyzedCall | None:
        if not call_id:
            return None
        if call_id not in self._call_cache and (call := self._loader.load_call(call_id)):
            self._call_cache[call_id] = call
        return self._call_cache.get(call_id)

    def _load_trace(self, trace_id: str) -> TraceSummary | None:
        return next(iter(list_traces(self._db, QueryFilters(session_id=self._session_id, trace_id=trace_id))), None)

    def _compute_otel_trace_id(self, trace_id: str) -> int:
        """Return the id that a root trace and its sub-agents share. It is the caller's, if it sent a `traceparent`."""
        trace = self.get_trace(trace_id)
        visited_ids = set()
        while trace and trace.parent_span_id and trace.id not in visited_ids:
            visited_ids.add(trace.id)
            parent_row = lookups.get_row_by_id(self._db, SpanRow, trace.parent_span_id)
            trace = (self.get_trace(parent_row.trace_id) if parent_row else None) or trace
        if trace and trace.traceparent:
            return int(trace.traceparent[_TRACEPARENT_TRACE_ID], 16)
        return int(self._session_id + (trace.id if trace else trace_id), 16)


def _to_nanoseconds(timestamp: float) -> int:
    """Round to microseconds first, since a float timestamp has no finer precision."""
    return round(timestamp * 1e6) * 1000
