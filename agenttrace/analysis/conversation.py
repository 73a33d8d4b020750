"""Advances a conversation by one call: applies the request's changes and tool results, then the reply's decision."""

import re

from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from agenttrace.analysis import text_tool_calls
from agenttrace.analysis.summaries import summarize_reply
from agenttrace.analysis.tool_status import classify_tool_result
from agenttrace.dialects.json_values import coerce_name, coerce_object
from agenttrace.dialects.types import Message, Reply, ToolCall, ToolResult
from agenttrace.domain.blocks import Block, build_server_reply_block
from agenttrace.domain.call import AnalyzedCall, CallPosition, CallResult, LinkedCall, ParsedCall, ToolSpan
from agenttrace.domain.context_diff import ContextChanges, compare_contexts
from agenttrace.enums import CallOutcome, Decision, FinishReason, Operation, ToolStatus, TraceState
from agenttrace.utils.formatting import make_excerpt

MAX_RECENT_TOOLS = 128

_HANDOFF_TOOL_NAME = re.compile(r"(?:transfer|handoff|hand_off|transfer_back)_to_(.+)", re.IGNORECASE)
# In some frameworks the model returns its final answer by calling such a tool, and the client sends no result.
_FINAL_TOOL_PREFIXES = ("final_result", "final_answer", "complete_task")
_GENERATING_OPERATIONS = (Operation.CHAT, Operation.COMPLETION)
_DECISION_BY_FINISH_REASON = {
    FinishReason.REFUSAL: Decision.REFUSE,
    FinishReason.LENGTH: Decision.CUT_OFF,
    FinishReason.PAUSED: Decision.WAIT,
    FinishReason.QUEUED: Decision.WAIT,
}
_NON_FINAL_DECISIONS = (Decision.CALL_TOOLS, Decision.HAND_OFF, Decision.WAIT)

type _ProviderResults = dict[str | None, list[ToolResult]]


def build_linked_call(
    parsed: ParsedCall, position: CallPosition, stored_history: list[Block] | None = None
) -> AnalyzedCall:
    """Return the call at `position`, with a pending result, and mark its predecessor as continued.

    `stored_history` is the complete history of a call that is loaded without its predecessor.
    """
    request, previous = parsed.request, position.previous
    content_blocks = [block for block in request.fields.values() if block.message]
    answered_tools: tuple[ToolSpan, ...] = ()
    recent_tools = answered_tools
    if previous is None:
        history = stored_history or request.history
        changes = ContextChanges(content_blocks + history)
    else:
        previous.is_continued = True
        previous.previous = None
        if request.options.previous_reply_id or request.options.conversation_id:
            # The provider stores the history, so the request contains only the new entries.
            history = [*previous.history, build_server_reply_block(previous.result.reply.message), *request.history]
            changes = compare_contexts(previous.history, history)
        else:
            history = request.history
            changes = compare_contexts(previous.context, content_blocks + history)
        answered_tools = _pair_results(previous.result.requested_tools, history, parsed.id, position.span_started_at)
        recent_tools = (previous.recent_tools + answered_tools)[-MAX_RECENT_TOOLS:]
    # The arguments are positional, because this runs for every call and keyword arguments take three times as long.
    return AnalyzedCall(
        parsed.id,
        parsed.started_at,
        parsed.source,
        parsed.priced_as,
        request,
        parsed.match_key,
        parsed.identity,
        parsed.key_fingerprint,
        parsed.key_alias,
        position.trace,
        position.span_id,
        position.span_started_at,
        position.step,
        position.attempt,
        position.agent,
        position.previous_id,
        position.depth,
        history,
        changes,
        answered_tools,
        recent_tools,
        previous,
    )


def build_result(
    call: AnalyzedCall,
    reply: Reply,
    *,
    outcome: CallOutcome,
    ended_at: float | None,
    status: int | None,
    error: str | None,
    first_token_ms: float | None,
    last_chunk_at: float | None = None,
) -> CallResult:
    """Return the result of `call`, deriving its tool spans, decision and summary from `reply`.

    If the stream is still open, the tool spans start at `last_chunk_at`.
    """
    message = reply.message
    # A stream that was indexed before it ended has its tool spans already, and sub-agents may refer to them.
    requested_tools = call.result.requested_tools
    if message.tool_calls and message.tool_calls != call.result.reply.message.tool_calls:
        provider_results = _group_provider_results(message)
        replied_at = ended_at or last_chunk_at or call.started_at
        tool_spans = [
            _build_tool_span(call, index, tool_call, provider_results, replied_at)
            for index, tool_call in enumerate(message.tool_calls)
        ]
        for early_span, tool_span in zip(requested_tools, tool_spans, strict=False):
            tool_span.has_child = early_span.has_child
        requested_tools = tuple(tool_spans)
    next_agent = find_handoff_target(message)
    has_decision = outcome == CallOutcome.OK and call.request.dialect.operation in _GENERATING_OPERATIONS
    decision = _classify_decision(reply, next_agent) if has_decision else None
    summary = make_excerpt(error) if error else summarize_reply(call.request, message, decision, next_agent)
    return CallResult(outcome, ended_at, status, error, reply, first_token_ms, requested_tools, decision, summary)


def update_trace(call: AnalyzedCall) -> None:
    """Update the trace and the session of `call`. The latest call's outcome and decision set the trace's state."""
    trace, result = call.trace, call.result
    updated_at = max(result.ended_at or call.started_at, call.ordered_at)
    trace.session.updated_at = max(trace.session.updated_at, updated_at)
    # Clocks differ between proxies, and list queries assume that no call starts before its trace or session.
    if call.started_at < trace.started_at:
        trace.started_at = call.started_at
    if call.started_at < trace.session.started_at:
        trace.session.started_at = call.started_at
    if updated_at < trace.updated_at or call.is_retried or call.is_continued:
        return
    trace.updated_at = updated_at
    trace.error = result.error
    if result.outcome in (CallOutcome.ERROR, CallOutcome.REFUSED):
        trace.state = TraceState.FAILED
    elif result.outcome == CallOutcome.ABORTED:
        trace.state = TraceState.INCOMPLETE
    elif result.outcome == CallOutcome.PENDING or result.decision in _NON_FINAL_DECISIONS:
        trace.state = TraceState.RUNNING
    else:
        trace.state = TraceState.COMPLETED


def find_handoff_target(message: Message) -> str | None:
    """Return the name of the agent to which `message` hands off, or None if it contains no handoff."""
    for tool_call in message.tool_calls:
        if match := _HANDOFF_TOOL_NAME.fullmatch(tool_call.name):
            arguments = coerce_object(tool_call.arguments)
            # A handoff may have a reason or a summary as an argument, but `transfer_to_account(amount=5)` is a payment.
            if not any("amount" in name.lower() for name in arguments):
                return (coerce_name(arguments.get("agent_name")) or match[1])[:80]
    return None


def compute_tool_span_id(call_id: str, position: int) -> str:
    """Return a deterministic span id, so that any process that receives the tool's result can close the span."""
    return call_id[:3] + xxh3_64_hexdigest(f"{call_id}/{position}".encode())[3:]


def _classify_decision(reply: Reply, next_agent: str | None) -> Decision:
    if reply.finish in _DECISION_BY_FINISH_REASON:
        return _DECISION_BY_FINISH_REASON[reply.finish]
    if next_agent:
        return Decision.HAND_OFF
    tool_names = [tool_call.name for tool_call in reply.message.tool_calls if not tool_call.by_provider]
    if tool_names and not any(name.startswith(_FINAL_TOOL_PREFIXES) for name in tool_names):
        return Decision.CALL_TOOLS
    return Decision.ANSWER


def _group_provider_results(message: Message) -> _ProviderResults:
    """Group the results of provider-run tools by call id, or by tool name if they have no id.

    Results without ids are in the order of their calls. Each list is reversed, so that `pop` returns the next one.
    """
    results: _ProviderResults = {}
    for result in reversed(message.tool_results):
        results.setdefault(result.call_id or result.name, []).append(result)
    return results


def _build_tool_span(
    call: LinkedCall, index: int, tool_call: ToolCall, provider_results: _ProviderResults, replied_at: float
) -> ToolSpan:
    """Return the span of `tool_call`. If the provider ran the tool, move its result from `provider_results`."""
    span_id = compute_tool_span_id(call.id, index)
    tool_span = ToolSpan(span_id, call.span_id, call.id, call.step, index, tool_call, replied_at)
    if tool_call.by_provider:
        tool_span.started_at = call.started_at
        tool_span.ended_at = replied_at
        results = provider_results.get(tool_call.id or tool_call.name)
        if not results and not tool_call.id:
            results = provider_results.get(None)
        if results:
            tool_span.result = results.pop()
            tool_span.status = ToolStatus.ERROR if tool_span.result.is_error else ToolStatus.OK
        else:
            tool_span.status = ToolStatus.UNKNOWN
    elif tool_call.name.startswith(_FINAL_TOOL_PREFIXES):
        tool_span.status = ToolStatus.OK
        tool_span.ended_at = replied_at
    return tool_span


def _pair_results(
    requested_tools: tuple[ToolSpan, ...], history: list[Block], call_id: str, answered_at: float
) -> tuple[ToolSpan, ...]:
    """Return a copy, with its result, of each of `requested_tools` that has a result in `history`."""
    pending_spans = [tool_span for tool_span in requested_tools if not tool_span.tool_call.by_provider]
    if not pending_spans:
        return ()
    blocks = _get_blocks_since_reply(history, pending_spans)
    results = [result for block in blocks if block.message for result in block.message.tool_results]
    results = results or text_tool_calls.parse_tool_results(blocks, len(pending_spans))
    results_by_id = {result.call_id: result for result in results if result.call_id}
    pending_ids = {tool_span.tool_call.id for tool_span in pending_spans if tool_span.tool_call.id}
    if len(pending_ids) < len(pending_spans):
        # Some ids are missing or duplicated, so none of them is used.
        results_by_id = {}
        pending_ids = set()
    unmatched_results = [result for result in results if result.call_id not in pending_ids]
    answered_spans = []
    for tool_span in pending_spans:
        tool_call = tool_span.tool_call
        result = results_by_id.get(tool_call.id or "")
        if result is None:
            # Gemini has no ids, and some clients generate their own, so match by name, in order.
            result = next((result for result in unmatched_results if result.name in (tool_call.name, None)), None)
            if result is None:
                continue
            unmatched_results.remove(result)
        answered_spans.append(_copy_with_result(tool_span, result, call_id, answered_at))
    return tuple(answered_spans)


def _copy_with_result(tool_span: ToolSpan, result: ToolResult, call_id: str, answered_at: float) -> ToolSpan:
    """Return a completed copy of `tool_span`. Another branch may send a different result for the original."""
    result = replace(result, name=tool_span.tool_call.name)
    return ToolSpan(
        tool_span.span_id,
        tool_span.model_span_id,
        tool_span.call_id,
        tool_span.step,
        tool_span.position,
        tool_span.tool_call,
        tool_span.started_at,
        classify_tool_result(result),
        result,
        call_id,
        max(tool_span.started_at, answered_at),
        tool_span.has_child,
        tool_span.arguments_summary,
    )


def _get_blocks_since_reply(history: list[Block], pending_spans: list[ToolSpan]) -> list[Block]:
    """Return the entries of `history` that follow the reply that requested `pending_spans`."""
    first_id = pending_spans[0].tool_call.id
    last_reply_index = None
    for index in range(len(history) - 1, max(len(history) - 4 * len(pending_spans) - 8, -1), -1):
        message = history[index].message
        if message and message.role == "assistant":
            if last_reply_index is None:
                last_reply_index = index
            # Some clients resend parallel calls as separate messages, each followed by its result.
            if first_id and any(tool_call.id == first_id for tool_call in message.tool_calls):
                return history[index + 1 :]
    return history[-len(pending_spans) :] if last_reply_index is None else history[last_reply_index + 1 :]
