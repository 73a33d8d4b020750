"""Builds the audit log's rows for calls to sensitive tools."""

from agenttrace.analysis.sensitive_tools import SensitiveToolMatcher, extract_audit_target
from agenttrace.analysis.summaries import get_arguments_summary
from agenttrace.dialects.types import ToolCall
from agenttrace.domain.call import AnalyzedCall, ToolSpan
from agenttrace.enums import CallOutcome, CallSource, SessionSource, ToolTiming
from agenttrace.settings.audit import AuditSettings
from agenttrace.storage.packing import unpack
from agenttrace.storage.rows import Row, SessionRow, SpanRow
from agenttrace.storage.tables.audit import AuditRow
from agenttrace.storage.tables.tool_runs import ToolRunRow
from agenttrace.utils import jsonio
from agenttrace.utils.formatting import make_excerpt


class AuditRowBuilder:
    def __init__(self, settings: AuditSettings) -> None:
        self._sensitive_tools = SensitiveToolMatcher(settings)

    def build_call_rows(self, call: AnalyzedCall) -> list[AuditRow]:
        """Return rows for the sensitive tools that `call` requests or has results for. The log ignores duplicates."""
        # The tool calls of a replayed reply were logged when it was recorded.
        tool_spans = list(call.answered_tools) if (call.previous or call).source == CallSource.LIVE else []
        if call.source == CallSource.LIVE and not call.is_retried:
            # A tool call whose arguments were truncated cannot have been run.
            tool_spans += [
                tool_span
                for tool_span in call.result.requested_tools
                if call.result.outcome == CallOutcome.OK or isinstance(tool_span.tool_call.arguments, dict)
            ]
        return [
            _build_requested_tool_row(tool_span, call)
            for tool_span in tool_spans
            if tool_span.tool_call in self._sensitive_tools
        ]

    def build_unrequested_tool_rows(self, rows: list[Row]) -> list[AuditRow]:
        """Return rows for the sensitive tool calls in `rows` that a tool reported and no model requested."""
        session_row = next((row for row in rows if isinstance(row, SessionRow)), None)
        # Until a replay has gone live, its tools are answered from the recording and do not run.
        if not session_row or (session_row.source != SessionSource.LIVE and session_row.forked_at is None):
            return []
        actor = session_row.name or "unknown"
        arguments_by_span_id = {row.span_id: row.arguments for row in rows if isinstance(row, ToolRunRow)}
        audit_rows = []
        for row in rows:
            if isinstance(row, SpanRow) and row.timing == ToolTiming.MEASURED and row.call_id is None:
                tool_call = ToolCall(row.name, None, jsonio.loads(unpack(arguments_by_span_id.get(row.id, b"{}"))))
                if tool_call in self._sensitive_tools:
                    audit_rows.append(_build_unrequested_tool_row(row, extract_audit_target(tool_call), actor))
        return audit_rows


def _build_requested_tool_row(tool_span: ToolSpan, call: AnalyzedCall) -> AuditRow:
    tool_name = make_excerpt(tool_span.tool_call.name, 200)
    actor = call.responsible_user or call.agent or call.key_alias or call.key_fingerprint or "unknown"
    return AuditRow(
        at=float(tool_span.ended_at or tool_span.started_at),
        actor=make_excerpt(actor, 200),
        target=extract_audit_target(tool_span.tool_call),
        result=tool_span.status,
        tool=tool_name,
        session_id=call.trace.session.id,
        step=tool_span.step,
        span_id=tool_span.span_id,
        # All attempts share a model span, so a retry that requests the same tool has the same subject.
        subject=f"{tool_span.model_span_id}/{tool_span.position}/{tool_name}",
        detail=_format_detail(get_arguments_summary(tool_span), tool_span.result.text if tool_span.result else None),
    )


def _build_unrequested_tool_row(span_row: SpanRow, target: str, actor: str) -> AuditRow:
    return AuditRow(
        at=float(span_row.started_at),
        actor=actor,
        target=target,
        result=span_row.status,
        tool=span_row.name,
        session_id=span_row.session_id,
        span_id=span_row.id,
        subject=span_row.id,
        detail=_format_detail(span_row.summary, span_row.result),
    )


def _format_detail(arguments: str, result: str | None) -> str:
    return arguments if result is None else f"{arguments} → {make_excerpt(result, 80)}"
