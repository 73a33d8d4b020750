"""Builds the span of a reported tool call: the span that a model requested if one matches, otherwise a new one."""

from collections import OrderedDict
from collections.abc import Callable
from operator import itemgetter
from typing import Any, NamedTuple

from agenttrace.analysis.summaries import summarize_arguments
from agenttrace.analysis.tool_matching import score_tool_call_match
from agenttrace.analysis.tool_reports import ReportedResult
from agenttrace.analysis.tool_status import classify_tool_result
from agenttrace.dialects.types import ToolCall, ToolResult
from agenttrace.domain.call import AnalyzedCall, ToolSpan, Trace
from agenttrace.enums import SpanStatus, SpanType, ToolTiming
from agenttrace.recording.rows.builders import build_tool_span_row
from agenttrace.storage.rows import MeasuredSpanRow
from agenttrace.utils.formatting import make_excerpt
from agenttrace.utils.ids import generate_id

_MAX_PENDING_TOOL_CALLS = 2048


class RequestedTool(NamedTuple):
    tool_span: ToolSpan
    trace: Trace


class RequestedToolRegistry:
    """The tool calls that models have requested, and for which no report or result has arrived."""

    def __init__(self) -> None:
        self._pending: OrderedDict[str, RequestedTool] = OrderedDict()

    def update_from_call(self, call: AnalyzedCall) -> None:
        """Remove the tool calls that `call` has results for, and add those that its reply requests."""
        if not (call.answered_tools or call.result.requested_tools):
            return
        for tool_span in call.answered_tools:
            self._pending.pop(tool_span.span_id, None)
        # Reversed, so that a search from the end finds the latest reply first, and its tool calls in order.
        for tool_span in reversed(call.result.requested_tools):
            if not tool_span.tool_call.by_provider:
                self._pending[tool_span.span_id] = RequestedTool(tool_span, call.trace)
        while len(self._pending) > _MAX_PENDING_TOOL_CALLS:
            self._pending.popitem(last=False)

    def claim_match(
        self, name: str, arguments: Any, is_eligible: Callable[[RequestedTool], bool]
    ) -> RequestedTool | None:
        """Remove and return the eligible tool call that best matches `name` and `arguments`, or None if none does."""
        matches = [
            (score, span_id)
            for span_id, candidate in reversed(self._pending.items())
            if is_eligible(candidate)
            and (score := score_tool_call_match(candidate.tool_span.tool_call, name, arguments))
        ]
        if not matches:
            return None
        _, span_id = max(matches, key=itemgetter(0))
        return self._pending.pop(span_id)


def build_requested_span_row(requested_tool: RequestedTool) -> MeasuredSpanRow:
    row = build_tool_span_row(requested_tool.tool_span, requested_tool.trace)
    return MeasuredSpanRow(*[getattr(row, name) for name in row.__struct_fields__])


def build_unrequested_span_row(
    name: str, arguments: Any, trace: Trace, parent: MeasuredSpanRow | None
) -> MeasuredSpanRow:
    """Return a new span row with the step of `parent`, the enclosing tool's span, or step 0 if there is none."""
    return MeasuredSpanRow(
        id=generate_id(),
        session_id=trace.session.id,
        trace_id=trace.id,
        parent_id=parent.id if parent else None,
        kind=SpanType.TOOL,
        step=parent.step if parent else 0,
        name=make_excerpt(name, 200),
        status=SpanStatus.UNANSWERED,
        started_at=0,
        summary=summarize_arguments(ToolCall(name, None, arguments)),
    )


def apply_measurement(
    span_row: MeasuredSpanRow, result: ReportedResult, started_at: float, duration_seconds: float
) -> None:
    """Set the result and the times that the tool reported on `span_row`."""
    tool_status = classify_tool_result(ToolResult(result.text, name=span_row.name, is_error=result.is_error))
    span_row.status = SpanStatus(tool_status)
    span_row.result = make_excerpt(result.text)
    span_row.exception = result.exception
    span_row.started_at = started_at
    span_row.ended_at = started_at + duration_seconds
    span_row.timing = ToolTiming.MEASURED
