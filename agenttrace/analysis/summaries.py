"""One-line summaries of model spans and tool spans."""

from typing import Any

from agenttrace.dialects.types import Message, ToolCall
from agenttrace.domain.call import ToolSpan
from agenttrace.domain.request import ParsedRequest
from agenttrace.enums import Decision, Operation
from agenttrace.utils import jsonio
from agenttrace.utils.formatting import make_excerpt

_MAX_VALUE_CHARACTERS = 80


def summarize_reply(request: ParsedRequest, message: Message, decision: Decision | None, next_agent: str | None) -> str:
    if decision == Decision.HAND_OFF:
        return next_agent or ""
    client_tool_calls = [tool_call for tool_call in message.tool_calls if not tool_call.by_provider]
    if decision == Decision.CALL_TOOLS:
        return make_excerpt(", ".join([tool_call.name for tool_call in client_tool_calls]))
    if client_tool_calls and not message.parts:
        return summarize_arguments(client_tool_calls[-1])
    if message.parts or request.dialect.operation == Operation.CHAT:
        return make_excerpt(message.text)
    return make_excerpt(f"{request.method} {request.path}")


def get_arguments_summary(tool_span: ToolSpan) -> str:
    """Return the summary of the span's arguments, and cache it in `tool_span`."""
    if tool_span.arguments_summary is None:
        tool_span.arguments_summary = summarize_arguments(tool_span.tool_call)
    return tool_span.arguments_summary


def summarize_arguments(tool_call: ToolCall) -> str:
    arguments = tool_call.arguments
    if isinstance(arguments, dict):
        return make_excerpt(", ".join([f"{name}={_format_value(value)}" for name, value in arguments.items()]))
    return "" if arguments is None else make_excerpt(_format_value(arguments))


def _format_value(value: Any) -> str:
    return jsonio.dumps(make_excerpt(value, _MAX_VALUE_CHARACTERS) if isinstance(value, str) else value).decode()
