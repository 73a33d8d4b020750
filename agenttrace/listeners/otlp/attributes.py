"""Builds the attributes of exported spans.

They follow OpenTelemetry's GenAI conventions v1.41, plus those that Phoenix (`openinference.*`, `llm.*`, `input.value`)
and Langfuse (`langfuse.*`) need. Messages are JSON strings, which is the only form that Phoenix reads.
"""

from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from agenttrace.dialects import get_dialect_by_name
from agenttrace.dialects.types import Message
from agenttrace.domain.call import AnalyzedCall
from agenttrace.enums import CallOutcome, Operation, SpanStatus, ToolTiming
from agenttrace.queries.lists import TOKEN_COLUMNS
from agenttrace.queries.results import TraceSummary
from agenttrace.storage.rows import CallRow, SpanRow
from agenttrace.utils import jsonio

type Attributes = dict[str, Any]
"""Attributes whose value is None are not exported."""

_OPERATION_NAMES = {Operation.CHAT: "chat", Operation.COMPLETION: "text_completion", Operation.EMBEDDINGS: "embeddings"}
_OPENINFERENCE_SPAN_KINDS = {Operation.CHAT: "LLM", Operation.COMPLETION: "LLM", Operation.EMBEDDINGS: "EMBEDDING"}
_PROVIDER_NAMES_BY_HOST_SUFFIX = {
    "api.openai.com": "openai",
    "api.anthropic.com": "anthropic",
    "generativelanguage.googleapis.com": "gcp.gemini",
    "aiplatform.googleapis.com": "gcp.vertex_ai",
    ".amazonaws.com": "aws.bedrock",
    ".azure.com": "azure.ai.openai",
    "api.mistral.ai": "mistral_ai",
    "api.x.ai": "x_ai",
}
_SAMPLING_OPTIONS = ("temperature", "top_p", "top_k", "seed", "frequency_penalty", "presence_penalty")


def build_trace_attributes(trace: TraceSummary) -> tuple[str, Attributes]:
    """Return the name and attributes of the span that represents `trace`."""
    return f"invoke_agent {trace.agent or ''}".strip(), {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": trace.agent,
        "openinference.span.kind": "AGENT",
        "langfuse.observation.type": "agent",
        "agenttrace.status": trace.status,
        "agenttrace.auxiliary": trace.auxiliary,
        "agenttrace.source": trace.source,
        # Not under gen_ai.usage, because backends would add them to the usage of the model spans.
        "agenttrace.total.calls": trace.calls,
        "agenttrace.total.cost_usd": trace.cost_usd,
        "agenttrace.total.unpriced_calls": trace.unpriced_calls,
        **{f"agenttrace.total.{name}": getattr(trace, name) for name in TOKEN_COLUMNS},
    }


def build_model_attributes(span: SpanRow, attempts: Sequence[CallRow]) -> tuple[str, Attributes]:
    """Return the name and attributes of a model span. Tokens and cost are summed over `attempts`."""
    call_row = attempts[-1]
    operation = get_dialect_by_name(call_row.dialect).operation
    host = urlsplit(call_row.priced_as).hostname or ""
    costs = [attempt.cost_usd for attempt in attempts if attempt.cost_usd is not None]
    cost = sum(costs) if call_row.cost_usd is not None else None
    finish_reason = (call_row.finish_reason or "stop") if call_row.outcome == CallOutcome.OK else "error"
    attributes = {
        "gen_ai.operation.name": _OPERATION_NAMES.get(operation, operation),
        "gen_ai.provider.name": _get_provider_name(host) or call_row.upstream,
        "gen_ai.request.model": call_row.model,
        "gen_ai.request.stream": bool(call_row.stream),
        "gen_ai.response.model": call_row.model,
        "gen_ai.response.finish_reasons": [finish_reason],
        "gen_ai.response.time_to_first_chunk": call_row.first_token_ms and call_row.first_token_ms / 1000,
        "gen_ai.agent.name": span.agent,
        "gen_ai.usage.cost": cost,
        "llm.cost.total": cost,
        "langfuse.observation.cost_details": None if cost is None else _encode_json({"total": cost}),
        "openinference.span.kind": _OPENINFERENCE_SPAN_KINDS.get(operation, "CHAIN"),
        "server.address": host or None,
        "http.response.status_code": call_row.status,
        "error.type": _get_error_type(call_row),
        "agenttrace.step": span.step,
        "agenttrace.decision": span.decision,
        "agenttrace.attempts": len(attempts),
        "agenttrace.usage_source": call_row.usage_source,
    }
    if any(attempt.usage_source for attempt in attempts):
        token_counts = [sum(getattr(attempt, column) or 0 for attempt in attempts) for column in TOKEN_COLUMNS]
        attributes |= _build_usage_attributes(*token_counts)
    return f"{attributes['gen_ai.operation.name']} {call_row.model or ''}".strip(), attributes


def build_tool_attributes(span: SpanRow) -> tuple[str, Attributes]:
    """Return the name and attributes of a tool span."""
    return f"execute_tool {span.name}", {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": span.name,
        "gen_ai.tool.call.id": span.tool_call_id,
        "gen_ai.tool.type": "extension" if span.timing == ToolTiming.PROVIDER else "function",
        "openinference.span.kind": "TOOL",
        "langfuse.observation.type": "tool",
        "error.type": "tool_error" if span.status == SpanStatus.ERROR else None,
        "agenttrace.step": span.step,
        "agenttrace.status": span.status,
        "agenttrace.timing": span.timing,
    }


def build_common_attributes(trace: TraceSummary, finding_kinds: list[str]) -> Attributes:
    """Return the attributes that every span has. `gen_ai.conversation.id` is omitted: it is for providers' ids."""
    return {
        "session.id": trace.session_id,
        "user.id": trace.user,
        "agenttrace.trace_id": trace.id,
        "agenttrace.findings": finding_kinds or None,
        "langfuse.observation.level": "WARNING" if finding_kinds else None,
        "langfuse.observation.metadata.findings": ",".join(finding_kinds) or None,
    }


def build_model_content_attributes(call: AnalyzedCall) -> Attributes:
    context = [block.message for block in call.context if block.message]
    messages = [_convert_message(message) for message in context if not message.tools]
    tools = [
        {"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.parameters}
        for message in context
        for tool in message.tools
    ]
    reply_message = call.result.reply.message
    output = [_convert_message(reply_message) | {"finish_reason": call.result.reply.finish or "error"}]
    options = call.request.parse_raw_options()
    sampling = {name: options[name] for name in _SAMPLING_OPTIONS if isinstance(options.get(name), int | float)}
    return {
        "gen_ai.input.messages": _encode_json(messages),
        "gen_ai.output.messages": _encode_json(output),
        "gen_ai.tool.definitions": _encode_json(tools) if tools else None,
        "gen_ai.response.id": call.result.reply.id,
        **{f"gen_ai.request.{name}": value for name, value in sampling.items() if abs(value) < 2**63},
        **build_io_attributes(messages, output if reply_message.tool_calls else reply_message.text),
    }


def build_tool_content_attributes(arguments: Any, result: str | None) -> Attributes:
    attributes = {"gen_ai.tool.call.arguments": _encode_json(arguments), "gen_ai.tool.call.result": result}
    return attributes | build_io_attributes(arguments, result)


def build_io_attributes(input_value: Any, output_value: Any) -> Attributes:
    attributes = {}
    for prefix, value in (("input", input_value), ("output", output_value)):
        if value is not None:
            attributes[f"{prefix}.value"] = value if isinstance(value, str) else _encode_json(value)
            attributes[f"{prefix}.mime_type"] = "text/plain" if isinstance(value, str) else "application/json"
    return attributes


def _get_provider_name(host: str) -> str | None:
    return next((name for suffix, name in _PROVIDER_NAMES_BY_HOST_SUFFIX.items() if host.endswith(suffix)), None)


def _get_error_type(call_row: CallRow) -> str | None:
    if call_row.outcome == CallOutcome.OK:
        return None
    return str(call_row.status) if (call_row.status or 0) >= 400 else call_row.outcome


def _build_usage_attributes(
    input_tokens: int, output_tokens: int, cache_read_tokens: int, cache_write_tokens: int, reasoning_tokens: int
) -> Attributes:
    # Langfuse sums these values, so they must not overlap.
    disjoint_usage = {
        "input": max(input_tokens - cache_read_tokens - cache_write_tokens, 0),
        "input_cache_read": cache_read_tokens,
        "input_cache_creation": cache_write_tokens,
        "output": max(output_tokens - reasoning_tokens, 0),
        "output_reasoning": reasoning_tokens,
    }
    return {
        "gen_ai.usage.input_tokens": input_tokens,
        "gen_ai.usage.output_tokens": output_tokens,
        "gen_ai.usage.cache_read.input_tokens": cache_read_tokens or None,
        "gen_ai.usage.cache_creation.input_tokens": cache_write_tokens or None,
        "gen_ai.usage.reasoning.output_tokens": reasoning_tokens or None,
        "langfuse.observation.usage_details": _encode_json(disjoint_usage),
    }


def _convert_message(message: Message) -> dict[str, Any]:
    """Return `message` in the form of the GenAI conventions. Media are replaced with their kind in parentheses."""
    parts: list[dict[str, Any]] = [{"type": "reasoning", "content": message.reasoning}] if message.reasoning else []
    parts += [{"type": "text", "content": text} for text in (*message.parts, *(f"({kind})" for kind in message.media))]
    parts += [
        {"type": "tool_call", "id": tool_call.id, "name": tool_call.name, "arguments": tool_call.arguments}
        for tool_call in message.tool_calls
    ]
    parts += [
        {"type": "tool_call_response", "id": result.call_id, "response": result.text} for result in message.tool_results
    ]
    return {"role": message.role, "parts": parts}


def _encode_json(value: object) -> str:
    return jsonio.dumps(value).decode()
