"""The base class and helpers of the dialects whose JSON format is known.

A stream is first merged into the document that the provider would have sent without streaming, so one parser handles
both. The same parser handles history entries, so a reply parses identically when a client resends it.
"""

import re
from abc import ABC, abstractmethod
from codecs import BOM_UTF8
from contextlib import suppress
from typing import Any

from msgspec import Struct

from agenttrace.dialects.base import Dialect
from agenttrace.dialects.json_values import JsonObject, coerce_string, coerce_text, omit_keys
from agenttrace.dialects.normalization import CACHE_MARKER_KEYS, METADATA_KEYS, strip_cache_markers
from agenttrace.dialects.parse_limits import MAX_TOOL_CALLS, discard_if_too_deep, exceeds_parse_limits
from agenttrace.dialects.provider_errors import format_provider_error
from agenttrace.dialects.sse import ParsedStream, parse_array_stream, parse_json_object, parse_sse
from agenttrace.dialects.types import Message, Reply, Role, ToolCall, ToolDefinition, ToolResult
from agenttrace.enums import FinishReason, Operation

_JSON_START_PATTERN = re.compile(rb"\s*([{\[])")


class MergedResponse(Struct):
    """A response document, as received or as merged from a stream."""

    document: JsonObject
    is_complete: bool = False
    first_output_index: int | None = None
    """The index of the first event that contains output."""


class JsonDialect(Dialect, ABC):
    """A dialect whose responses are JSON documents or streams of JSON events."""

    @abstractmethod
    def parse_document(self, document: JsonObject) -> Reply:
        """Parse a non-streamed response document."""

    def merge_stream(self, events: list[JsonObject]) -> MergedResponse:
        """Merge `events` into one document. An error event is stored under the document's `error` key."""
        return MergedResponse(events[-1] if events else {}, is_complete=bool(events))

    def parse_reply(self, status: int, body: bytes) -> Reply:
        if status < 300 and not exceeds_parse_limits(body):
            with suppress(RecursionError):
                return _apply_parse_limits(self._parse_success(body))
        return super().parse_reply(status, body)

    def _parse_success(self, body: bytes) -> Reply:
        text = body.removeprefix(BOM_UTF8)
        merged, stream = self._merge_body(text)
        reply = self.parse_document(merged.document)
        reply.complete = merged.is_complete
        if error := merged.document.get("error"):
            reply.error = format_provider_error(error)
        if stream is not None:
            reply.streamed = bool(stream.events) or stream.has_done_marker
            reply.complete = merged.is_complete or stream.has_done_marker
            if merged.first_output_index is not None:
                reply.first_token_offset = stream.get_end_offset(merged.first_output_index) + len(body) - len(text)
            if reply.usage and not reply.complete and reply.raw_finish is None:
                reply.usage.partial = True
        if reply.complete and not (reply.raw_finish or reply.error):
            reply.finish = _infer_finish_reason(reply.message)
        return reply

    def normalize_value(self, value: Any, field: str | None) -> Any:
        if field is None:
            return omit_keys(value, METADATA_KEYS)
        if field != self.history_field or type(value) is not dict:
            return strip_cache_markers(value)
        return self.normalize_entry(omit_keys(value, CACHE_MARKER_KEYS))

    def normalize_entry(self, entry: JsonObject) -> JsonObject:
        """Implement `normalize_value` for a history entry. `entry` is a shallow copy and may be mutated."""
        return entry

    def assemble_document(self, body: bytes) -> JsonObject:
        """Return the document that the provider would have sent for `body` without streaming."""
        return self._merge_body(body.removeprefix(BOM_UTF8))[0].document

    def _merge_body(self, body: bytes) -> tuple[MergedResponse, ParsedStream | None]:
        # Detect the framing from the body: some streams have no content type, and some servers ignore `stream`.
        json_start = _JSON_START_PATTERN.match(body)
        if json_start and json_start[1] == b"{":
            document = parse_json_object(body)
            return MergedResponse(document or {}, is_complete=document is not None), None
        stream = parse_array_stream(body) if json_start else parse_sse(body)
        return self.merge_stream(stream.events), stream


def _apply_parse_limits(reply: Reply) -> Reply:
    reply.raw_usage = discard_if_too_deep(reply.raw_usage)
    reply.message.tool_calls = reply.message.tool_calls[:MAX_TOOL_CALLS]
    for tool_call in reply.message.tool_calls:
        tool_call.arguments = discard_if_too_deep(tool_call.arguments)
    return reply


def _infer_finish_reason(message: Message) -> FinishReason | None:
    """Infer the finish reason from the content, because some providers never send one."""
    if any(not tool_call.by_provider for tool_call in message.tool_calls):
        return FinishReason.TOOL_CALLS
    return FinishReason.STOP if message.parts else None


class CountTokensMixin(Dialect):
    """Adapts a dialect to its token-counting endpoint. The count is not parsed as usage, because it is not billed."""

    operation = Operation.COUNT_TOKENS

    def __init__(self) -> None:
        self.editor = None

    def parse_reply(self, status: int, body: bytes) -> Reply:
        return Dialect.parse_reply(self, status, body)


class MessageBuilder:
    """Accumulates parsed content blocks into a `Message`."""

    __slots__ = ("media", "parts", "reasoning", "tool_calls", "tool_results", "tools")

    def __init__(self) -> None:
        self.parts: list[str] = []
        self.reasoning: list[str] = []
        self.tool_calls: list[ToolCall] = []
        self.tool_results: list[ToolResult] = []
        self.tools: list[ToolDefinition] = []
        self.media: list[str] = []

    def add_text(self, text: object) -> None:
        if text is not None and text != "":
            self.parts.append(coerce_text(text))

    def add_reasoning(self, text: object) -> None:
        if reasoning := coerce_string(text):
            self.reasoning.append(reasoning)

    def add_tool_result(
        self, content: MessageBuilder, call_id: str | None, name: str | None, is_error: bool | None
    ) -> None:
        """Add a tool result made of the text of `content`. The attachments of `content` are added to the message."""
        self.tool_results.append(ToolResult("\n".join(content.parts), call_id, name, is_error))
        self.media += content.media

    def has_client_tool_calls(self) -> bool:
        return any(not tool_call.by_provider for tool_call in self.tool_calls)

    def build(self, role: Role) -> Message:
        return Message(
            "tool" if self.tool_results and role != "assistant" else role,
            tuple(self.parts),
            "\n\n".join(self.reasoning),
            tuple(self.tool_calls),
            tuple(self.tool_results),
            tuple(self.tools),
            tuple(self.media),
        )


_ROLES_BY_WIRE_NAME: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "model": "assistant",
}


def parse_role(entry: JsonObject) -> Role:
    return _ROLES_BY_WIRE_NAME.get(coerce_string(entry.get("role")), "user")
