"""`ungrounded_id`: the model used an id that does not appear in its context."""

import re

from agenttrace.domain.call import AnalyzedCall, ToolSpan
from agenttrace.enums import Decision, Operation, TraceVerdict
from agenttrace.findings.base import Finding, ResponseDetector
from agenttrace.findings.context_messages import get_block_text
from agenttrace.findings.identifiers import find_ids_in_text, find_ids_in_tool_call
from agenttrace.findings.tool_spans import build_answer_text

_MAX_CHECKED_IDS = 16
_ID_PREFIX = re.compile(r"[A-Za-z]+[-_]?(?=\d[\d-]{2,}$)")
_SYNTHETIC_DATA_REQUEST = re.compile(
    r"\b(?:make up|invent\b|random|fake|dummy|mock|sample|example|fictional|synthetic|imagine|pretend|template"
    r"|(?:generate|assign|pick|choose)\b.{0,40}?(?:ids?|data|json|numbers?|codes?|records?)\b)"
    r"|生成.{0,12}(?:id|号|数据)|随机|虚构|编造|示例|模拟|模板"
)


class UngroundedIdDetector(ResponseDetector):
    kind = "ungrounded_id"
    verdict = TraceVerdict.DEGRADED

    def detect(self, call: AnalyzedCall) -> Finding | None:
        candidates: list[tuple[str, ToolSpan | None]] = [
            (value, tool_span)
            for tool_span in call.result.requested_tools
            if not tool_span.tool_call.by_provider
            for value in find_ids_in_tool_call(tool_span.tool_call)
        ]
        if call.result.decision == Decision.ANSWER:
            # If no tool was used, an unlabeled code may well be a part number or a standard that the model knows.
            for value in find_ids_in_text(build_answer_text(call), include_unlabeled=bool(call.recent_tools)):
                candidates.append((value, None))
        if not candidates or not call.result.decision:
            return None
        ungrounded = next((item for item in candidates[:_MAX_CHECKED_IDS] if not _is_in_context(item[0], call)), None)
        if ungrounded is None or not _is_context_fully_recorded(call) or _requests_synthetic_data(call):
            return None
        value, source_span = ungrounded
        subject = "The call to {tool} at {steps} passes" if source_span else "The answer at {steps} contains"
        return Finding(
            cause=call.span_id,
            template=(
                subject + " an id{value} that does not appear in the context. "
                "The model may have invented it. Check that it exists."
            ),
            steps=[call.step],
            values={"tool": source_span.tool_call.name if source_span else None},
            quotes={"value": value},
        )


def _is_in_context(value: str, call: AnalyzedCall) -> bool:
    texts = [block.data for block in (*reversed(call.history), *call.request.fields.values())]
    needle = value.encode()
    for text in texts:
        if (index := text.find(needle)) >= 0 and not text[index + len(needle) : index + len(needle) + 1].isdigit():
            return True
    # Models reformat ids: "order 4471" becomes ORD-4471, and case and separators change.
    prefix = _ID_PREFIX.match(value)
    normalized = needle[prefix.end() if prefix else 0 :].lower().translate(None, b"-_")
    pattern = re.compile(rb"[-_, ]?".join([re.escape(bytes([byte])) for byte in normalized]) + rb"(?!\d)")
    return any(pattern.search(text.lower()) for text in texts)


def _is_context_fully_recorded(call: AnalyzedCall) -> bool:
    """Return whether the model read only recorded text: no media, and nothing that the provider stored or fetched."""
    request, options = call.request, call.request.options
    if options.conversation_id or (options.previous_reply_id and (not call.previous or len(request.fields) < 2)):
        return False
    messages = [call.result.reply.message, *[block.message for block in call.context if block.message]]
    if any(message.media or message.reference or message.has_provider_calls for message in messages):
        return False
    if request.dialect.operation != Operation.CHAT:
        return True
    options_block = next(iter(request.fields.values()))
    return not request.dialect.references_stored_context(options_block.data)


def _requests_synthetic_data(call: AnalyzedCall) -> bool:
    """Return whether the last user message requests invented data. Without tool use, the system prompt counts too."""
    blocks = [block for block in call.context if block.role == "user"][-1:]
    if not call.recent_tools and call.result.decision == Decision.ANSWER:
        blocks += [block for block in call.context if block.role == "system"]
    return any(_SYNTHETIC_DATA_REQUEST.search(get_block_text(block)[-2000:].lower()) for block in blocks)
