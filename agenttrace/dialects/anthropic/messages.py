"""Parses requests and responses of the Messages API."""

from typing import Any

from agenttrace.dialects.anthropic.editor import AnthropicEditor
from agenttrace.dialects.anthropic.stream import merge_events
from agenttrace.dialects.anthropic.usage import parse_usage
from agenttrace.dialects.base import compile_final_event_patterns
from agenttrace.dialects.json_dialect import CountTokensMixin, JsonDialect, MergedResponse, MessageBuilder, parse_role
from agenttrace.dialects.json_values import (
    JsonObject,
    coerce_count,
    coerce_name,
    coerce_object,
    coerce_string,
    filter_objects,
    omit_keys,
    parse_tool_arguments,
)
from agenttrace.dialects.normalization import CACHE_MARKER_KEYS, normalize_content, normalize_system_content
from agenttrace.dialects.openai.usage import parse_reported_cost
from agenttrace.dialects.paths import parse_model_from_path
from agenttrace.dialects.sse import parse_json_object
from agenttrace.dialects.types import Message, Reply, RequestOptions, ToolCall, ToolDefinition
from agenttrace.enums import FinishReason, Operation

_FINISH_REASONS: dict[str, FinishReason] = {
    "max_tokens": FinishReason.LENGTH,
    "model_context_window_exceeded": FinishReason.LENGTH,
    "server_timeout": FinishReason.LENGTH,
    "pause_turn": FinishReason.PAUSED,
    "compaction": FinishReason.PAUSED,
    "refusal": FinishReason.REFUSAL,
}
_MEDIA_TYPES = {"image": "image", "document": "file", "container_upload": "file"}


class AnthropicDialect(JsonDialect):
    name = "anthropic"
    final_event_patterns = compile_final_event_patterns(b'message_stop"')
    operation = Operation.CHAT
    history_field = "messages"
    content_fields = ("tools", "system")

    def __init__(self) -> None:
        self.editor = AnthropicEditor(self.assemble_document)

    def parse_options(self, path: str, options: JsonObject) -> RequestOptions:
        thread = coerce_object(options.get("thread"))
        return RequestOptions(
            coerce_name(options.get("model")) or parse_model_from_path(path),
            options.get("stream") is True or "/invoke-with-response-stream" in path,
            coerce_count(options.get("max_tokens")) or None,
            _parse_end_user(coerce_string(coerce_object(options.get("metadata")).get("user_id"))),
            previous_reply_id=coerce_name(thread.get("previous_message_id")),
            provider_stores_reply=bool(thread),
        )

    def parse_entry(self, entry: Any) -> Message:
        if type(entry) is not dict:
            return super().parse_entry(entry)
        return _parse_blocks(entry.get("content")).build(parse_role(entry))

    def parse_content_field(self, field: str, value: Any) -> Message:
        if field == "tools":
            return Message("system", tools=tuple(map(_parse_tool_definition, filter_objects(value))))
        return _parse_blocks(value).build("system")

    def merge_stream(self, events: list[JsonObject]) -> MergedResponse:
        return merge_events(events)

    def parse_document(self, document: JsonObject) -> Reply:
        builder = _parse_blocks(document.get("content"))
        reply_id = coerce_name(document.get("id"))
        reply = Reply(builder.build("assistant"), reply_id, coerce_name(document.get("model")))
        reply.referable_ids = (reply.id,) if reply.id else ()
        reply.raw_finish = reason = coerce_name(document.get("stop_reason"))
        if reason:
            default = FinishReason.TOOL_CALLS if builder.has_client_tool_calls() else FinishReason.STOP
            reply.finish = _FINISH_REASONS.get(reason, default)
        if raw_usage := coerce_object(document.get("usage")):
            reply.raw_usage = raw_usage
            reply.usage = parse_usage(raw_usage)
            reply.reported_cost_usd = parse_reported_cost(raw_usage)
            # Fast mode has its own prices, so it is treated as a service tier.
            is_fast_mode = raw_usage.get("speed") == "fast"
            reply.service_tier = "fast" if is_fast_mode else coerce_name(raw_usage.get("service_tier"))
        return reply

    def normalize_value(self, value: Any, field: str | None) -> Any:
        return normalize_system_content(value) if field == "system" else super().normalize_value(value, field)

    def normalize_entry(self, entry: JsonObject) -> JsonObject:
        if "content" in entry:
            entry["content"] = normalize_content(entry["content"])
            for block in filter_objects(entry["content"]):  # `normalize_content` has copied these blocks.
                if block.get("type") == "tool_result" and "content" in block:
                    block["content"] = normalize_content(block["content"])
        return entry


class AnthropicCountTokensDialect(CountTokensMixin, AnthropicDialect):
    name = "anthropic-count-tokens"


def _parse_end_user(user_id: str) -> str | None:
    """Return `user_id` without the session id that Claude Code embeds in it, as a JSON field or as a suffix.

    Otherwise every session would count as a new user.
    """
    user_fields = parse_json_object(user_id.encode()) if user_id.startswith("{") else None
    if user_fields and "device_id" in user_fields:
        return coerce_name(user_fields.get("account_uuid") or user_fields["device_id"])
    return (user_id.partition("_session_")[0] if "_account_" in user_id else user_id) or None


def _parse_tool_definition(tool: JsonObject) -> ToolDefinition:
    name = coerce_string(tool.get("name") or tool.get("mcp_server_name") or tool.get("type"))
    return ToolDefinition(name, coerce_string(tool.get("description")), tool.get("input_schema"))


def _parse_blocks(content: Any) -> MessageBuilder:
    builder = MessageBuilder()
    if type(content) is not list:
        builder.add_text(content)
    for block in filter_objects(content):
        block_type = coerce_string(block.get("type"))
        if block_type == "text":
            builder.add_text(block.get("text"))
        elif block_type in ("thinking", "compaction"):
            # Like reasoning, a compaction summary is written by the model and hidden from the user.
            builder.add_reasoning(block.get("thinking") or block.get("content"))
        elif block_type.endswith("tool_use"):
            name = coerce_string(block.get("name"))
            arguments = parse_tool_arguments(block.get("input"))
            by_provider = block_type != "tool_use"
            builder.tool_calls.append(ToolCall(name, coerce_name(block.get("id")), arguments, by_provider))
        elif block_type.endswith("tool_result"):
            _add_result_block(builder, block)
        elif block_type in _MEDIA_TYPES:
            builder.media.append(_MEDIA_TYPES[block_type])
        elif block_type == "search_result":
            for passage in filter_objects(block.get("content")):
                builder.add_text(passage.get("text"))
    return builder


def _add_result_block(builder: MessageBuilder, block: JsonObject) -> None:
    value = block.get("content")
    content = MessageBuilder()
    parts: list[Any] = value if type(value) is list else [value]
    for part in parts:
        part_type = coerce_string(coerce_object(part).get("type"))
        if part_type in _MEDIA_TYPES:
            content.media.append(_MEDIA_TYPES[part_type])
        elif part_type == "text":
            content.add_text(part.get("text"))
        else:
            content.add_text(omit_keys(part, ("encrypted_content", *CACHE_MARKER_KEYS)))
    is_error = block["is_error"] if type(block.get("is_error")) is bool else None
    if is_error is None and block.get("type") != "tool_result":
        is_error = coerce_string(coerce_object(value).get("type")).endswith("_error")
    builder.add_tool_result(content, coerce_name(block.get("tool_use_id")), None, is_error)
