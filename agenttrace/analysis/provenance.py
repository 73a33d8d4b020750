"""Finds where a value entered a session's context and where the model used it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from agenttrace.dialects.types import Message
from agenttrace.domain.call import AnalyzedCall, ToolSpan
from agenttrace.utils import jsonio

_EXCERPT_MARGIN_CHARACTERS = 60


@dataclass(slots=True, frozen=True)
class Occurrence:
    """One occurrence of a value. The field names are keys in the output of `agenttrace why --json`."""

    step: int
    trace_id: str
    source: str
    """In the context: `system`, `user`, `assistant`, `tool` or `tools` (definitions). In a reply: `model` or `tool`."""
    message: int | None
    """The 1-based index of the message in the context, or None for a reply."""
    tool: str | None
    """The tool whose result, arguments or definition contains the value."""
    asked_at: int | None
    """For a tool result, the step that called the tool."""
    excerpt: str


class _MessageMatch(NamedTuple):
    source: str
    tool_name: str | None
    tool_call_id: str | None
    excerpt: str


def find_occurrences(calls: list[AnalyzedCall], value: str) -> list[Occurrence]:
    """Return each message or reply that introduced `value` into a trace, in step order. Matching ignores case."""
    # Structured results are stored as JSON, in which `value` may be escaped.
    variants = {value, json.dumps(value, ensure_ascii=False)[1:-1], json.dumps(value)[1:-1]}
    pattern = re.compile("|".join(map(re.escape, sorted(variants))), re.IGNORECASE)
    occurrences: list[Occurrence] = []
    for call in calls:
        occurrences += _search_context(call, pattern)
        occurrences += _search_reply(call, pattern)
    return list(dict.fromkeys(occurrences))  # A retry repeats its request, which produces duplicates.


def _search_context(call: AnalyzedCall, pattern: re.Pattern[str]) -> Iterator[Occurrence]:
    # An edited message introduces the value only if its old version did not contain it.
    edited = [new for old, new in call.changes.changed if not (old.message and _search_message(old.message, pattern))]
    previous = call.previous
    for block in (*call.changes.added, *edited):
        if previous and block.role == "assistant" and _search_message(previous.result.reply.message, pattern):
            continue  # The client resent the previous reply, which has its own occurrence.
        if block.message and (match := _search_message(block.message, pattern)):
            tool_span = _find_source_span(call, match)
            yield Occurrence(
                step=call.step,
                trace_id=call.trace.id,
                source=match.source,
                message=len(call.context) - call.context[::-1].index(block),
                tool=tool_span.tool_call.name if tool_span else match.tool_name,
                asked_at=tool_span.step if tool_span else None,
                excerpt=match.excerpt,
            )


def _find_source_span(call: AnalyzedCall, match: _MessageMatch) -> ToolSpan | None:
    """Return the tool span whose result contains `match`, found by id or else by name, or None if there is none."""
    if match.tool_call_id:
        for tool_span in reversed(call.recent_tools):
            if tool_span.tool_call.id == match.tool_call_id:
                return tool_span
    if match.source == "tool":
        for tool_span in call.answered_tools:
            if tool_span.tool_call.name == match.tool_name:
                return tool_span
    return None


def _search_reply(call: AnalyzedCall, pattern: re.Pattern[str]) -> Iterator[Occurrence]:
    if match := _search_message(call.result.reply.message, pattern):
        is_provider_result = match.source == "tool"  # The provider ran the tool during this step.
        yield Occurrence(
            step=call.step,
            trace_id=call.trace.id,
            source="tool" if is_provider_result else "model",
            message=None,
            tool=match.tool_name,
            asked_at=call.step if is_provider_result else None,
            excerpt=match.excerpt,
        )


def _search_message(message: Message, pattern: re.Pattern[str]) -> _MessageMatch | None:
    """Return the match in the first part of `message` that contains `pattern`, or None if no part does."""
    role = "user" if message.role == "tool" else message.role
    parts = [("tool", result.name, result.call_id, result.text) for result in message.tool_results]
    for tool_call in message.tool_calls:
        parts.append((role, tool_call.name, None, jsonio.dumps(tool_call.arguments).decode()))
    parts += [(role, None, None, message.text), (role, None, None, message.reasoning)]
    parts += [("tools", tool.name, None, jsonio.dumps(tool).decode()) for tool in message.tools]
    for source, tool_name, tool_call_id, text in parts:
        if match := pattern.search(text):
            start = max(match.start() - _EXCERPT_MARGIN_CHARACTERS, 0)
            end = match.end() + _EXCERPT_MARGIN_CHARACTERS
            excerpt = ("…" if start else "") + " ".join(text[start:end].split()) + ("…" if end < len(text) else "")
            return _MessageMatch(source, tool_name, tool_call_id, excerpt)
    return None
