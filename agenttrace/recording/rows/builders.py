"""Converts calls, traces and sessions to rows."""

from agenttrace.analysis.summaries import get_arguments_summary
from agenttrace.domain.call import AnalyzedCall, Event, Session, ToolSpan, Trace
from agenttrace.domain.tokens import estimate_tokens
from agenttrace.enums import SpanStatus, SpanType, ToolTiming
from agenttrace.storage.rows import CallRow, EventRow, SessionRow, SpanRow, TraceRow
from agenttrace.utils import jsonio
from agenttrace.utils.formatting import make_excerpt
from agenttrace.utils.ids import generate_id

_MAX_NAME_CHARACTERS = 200
_SPAN_STATUSES = {status.value: status for status in SpanStatus}
"""Converts a `CallOutcome` or a `ToolStatus` several times faster than calling `SpanStatus`."""


def build_session_row(session: Session) -> SessionRow:
    return SessionRow(
        session.id,
        session.started_at,
        session.updated_at,
        session.source,
        session.name,
        session.client_id,
        session.origin_id,
        session.forked_at,
        steps=session.steps,
    )


def build_trace_row(trace: Trace) -> TraceRow:
    return TraceRow(
        trace.id,
        trace.session.id,
        trace.started_at,
        trace.updated_at,
        trace.parent_span_id,
        trace.auxiliary,
        trace.agent,
        None if trace.session.is_experiment else trace.end_user,
        trace.title,
        trace.traceparent,
        trace.state,
        trace.verdict,
        trace.error,
    )


def build_model_span_row(call: AnalyzedCall, parent_span_id: str | None) -> SpanRow:
    reasoning = call.result.reply.message.reasoning
    return SpanRow(
        call.span_id,
        call.trace.session.id,
        call.trace.id,
        parent_span_id,
        SpanType.MODEL,
        call.step,
        _sanitize_name(call.model) or call.request.dialect.name,
        _SPAN_STATUSES[call.result.outcome],
        call.span_started_at,
        call.result.ended_at,
        call.result.summary,
        call.id,
        call.agent,
        call.result.decision,
        make_excerpt(reasoning, 200) if reasoning else None,
        jsonio.dumps(call.changes.compute_totals()).decode(),
    )


def build_tool_span_row(tool_span: ToolSpan, trace: Trace) -> SpanRow:
    return SpanRow(
        tool_span.span_id,
        trace.session.id,
        trace.id,
        tool_span.model_span_id,
        SpanType.TOOL,
        tool_span.step,
        _sanitize_name(tool_span.tool_call.name) or "",
        _SPAN_STATUSES[tool_span.status],
        tool_span.started_at,
        tool_span.ended_at,
        get_arguments_summary(tool_span),
        tool_span.call_id,
        position=tool_span.position,
        tool_call_id=_sanitize_name(tool_span.tool_call.id),
        result=make_excerpt(tool_span.result.text, 80) if tool_span.result else None,
        result_call_id=tool_span.result_call_id,
        result_tokens=estimate_tokens(tool_span.result.text) if tool_span.result else None,
        timing=ToolTiming.PROVIDER if tool_span.tool_call.by_provider else ToolTiming.INFERRED,
    )


def build_call_row(call: AnalyzedCall, now: float) -> CallRow:
    """Return the row of `call`. If it has not ended, its latency is measured up to `now`."""
    request = call.request
    row = CallRow(
        call.id,
        call.trace.session.id,
        call.trace.id,
        call.span_id,
        call.step,
        call.attempt,
        call.started_at,
        call.source,
        request.upstream,
        call.priced_as,
        request.method,
        request.path,
        request.dialect.name,
        call.match_key,
        call.previous_id,
        None,
        call.key_fingerprint,
        call.key_alias,
        None if call.trace.session.is_experiment else _sanitize_name(call.user),
        call.agent,
        _sanitize_name(call.model),
        int(call.result.reply.streamed or request.options.stream),
        call.result.status,
        call.result.outcome,
        call.result.error,
        _sanitize_name(call.result.reply.raw_finish),
        round(((call.result.ended_at or now) - call.started_at) * 1000, 1),
        call.result.first_token_ms,
        usage_source=call.billing.usage_source,
        cost_usd=call.billing.cost_usd,
        cost_source=call.billing.cost_source,
    )
    if usage := call.billing.usage:
        row.input_tokens = usage.input_tokens
        row.output_tokens = usage.output_tokens
        row.cache_read_tokens = usage.cache_read_tokens
        row.cache_write_tokens = usage.cache_write_tokens
        row.reasoning_tokens = usage.reasoning_tokens
    return row


def build_event_row(event: Event, call: AnalyzedCall) -> EventRow:
    return EventRow(
        generate_id(),
        call.trace.session.id,
        call.trace.id,
        event.span_id or call.span_id,
        call.result.ended_at or call.started_at,
        event.type,
        event.kind,
        event.message,
        jsonio.dumps(event.data).decode(),
    )


def _sanitize_name(name: str | None) -> str | None:
    """Return a name from a client or provider, shortened and made printable, since list queries display it."""
    if name is None or (len(name) < _MAX_NAME_CHARACTERS and name.isprintable()):
        return name
    return make_excerpt(name, _MAX_NAME_CHARACTERS)
