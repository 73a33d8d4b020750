"""Parses requests and responses of the Converse API."""

from typing import Any

from agenttrace.dialects.base import compile_final_event_patterns
from agenttrace.dialects.bedrock.editor import BedrockConverseEditor
from agenttrace.dialects.bedrock.service import BedrockMixin
from agenttrace.dialects.bedrock.stream import merge_events
from agenttrace.dialects.json_dialect import JsonDialect, MergedResponse, MessageBuilder, parse_role
from agenttrace.dialects.json_values import (
    JsonObject,
    coerce_count,
    coerce_name,
    coerce_object,
    coerce_string,
    filter_objects,
    get_nested,
    omit_keys,
    parse_tool_arguments,
)
from agenttrace.dialects.paths import parse_model_from_path
from agenttrace.dialects.types import Message, Reply, RequestOptions, ToolCall, ToolDefinition, Usage
from agenttrace.enums import FinishReason, Operation

_FINISH_REASONS: dict[str, FinishReason | None] = {
    "max_tokens": FinishReason.LENGTH,
    "model_context_window_exceeded": FinishReason.LENGTH,
    "guardrail_intervened": FinishReason.REFUSAL,
    "content_filtered": FinishReason.REFUSAL,
    "refusal": FinishReason.REFUSAL,
    "malformed_model_output": None,
    "malformed_tool_use": None,
}
_MEDIA_TYPES = {"image": "image", "document": "file", "video": "video", "audio": "audio"}
_IS_ERROR_BY_STATUS = {"error": True, "success": False}


class BedrockConverseDialect(BedrockMixin, JsonDialect):
    name = "bedrock"
    final_event_patterns = compile_final_event_patterns(b'stopReason"')
    operation = Operation.CHAT
    history_field = "messages"
    content_fields = ("toolConfig", "system")

    def __init__(self) -> None:
        self.editor = BedrockConverseEditor(self.assemble_document)

    def parse_options(self, path: str, options: JsonObject) -> RequestOptions:
        max_output_tokens = coerce_count(get_nested(options, "inferenceConfig", "maxTokens"))
        return RequestOptions(parse_model_from_path(path), "/converse-stream" in path, max_output_tokens or None)

    def parse_entry(self, entry: Any) -> Message:
        if type(entry) is not dict:
            return super().parse_entry(entry)
        return _parse_blocks(entry.get("content")).build(parse_role(entry))

    def parse_content_field(self, field: str, value: Any) -> Message:
        if field == "system":
            return _parse_blocks(value).build("system")
        tools = filter_objects(get_nested(value, "tools"))
        specs = filter_objects([tool.get("toolSpec") or tool.get("systemTool") for tool in tools])
        return Message("system", tools=tuple(map(_parse_tool_definition, specs)))

    def merge_stream(self, events: list[JsonObject]) -> MergedResponse:
        return merge_events(events)

    def parse_document(self, document: JsonObject) -> Reply:
        builder = _parse_blocks(get_nested(document, "output", "message", "content"))
        # The response names the model only if a prompt router chose it.
        model = coerce_name(get_nested(document, "trace", "promptRouter", "invokedModelId"))
        reply = Reply(builder.build("assistant"), model=model)
        reply.service_tier = coerce_name(get_nested(document, "serviceTier", "type"))
        reply.raw_finish = reason = coerce_name(document.get("stopReason"))
        if reason:
            default = FinishReason.TOOL_CALLS if builder.has_client_tool_calls() else FinishReason.STOP
            reply.finish = _FINISH_REASONS.get(reason, default)
        if raw_usage := coerce_object(document.get("usage")):
            reply.raw_usage = raw_usage
            reply.usage = _parse_usage(raw_usage)
        return reply

    def normalize_value(self, value: Any, field: str | None) -> Any:
        if field is None:
            return omit_keys(value, ("requestMetadata",))
        if field == "system":
            return _strip_cache_points(value)
        key = "tools" if field == "toolConfig" else "content"
        return {**value, key: _strip_cache_points(value[key])} if key in coerce_object(value) else value


def _strip_cache_points(blocks: Any) -> Any:
    if type(blocks) is not list:
        return blocks
    return [block for block in blocks if coerce_object(block).keys() != {"cachePoint"}]


def _parse_tool_definition(spec: JsonObject) -> ToolDefinition:
    parameters = get_nested(spec, "inputSchema", "json")
    return ToolDefinition(coerce_string(spec.get("name")), coerce_string(spec.get("description")), parameters)


def _parse_usage(raw_usage: JsonObject) -> Usage | None:
    """Return the usage, or None if it has no `inputTokens`. That count excludes cache reads and writes."""
    # Test for the key, because zero is a real count when a guardrail blocks the call before it reaches the model.
    if "inputTokens" not in raw_usage:
        return None
    read_tokens = coerce_count(raw_usage.get("cacheReadInputTokens"))
    write_tokens = coerce_count(raw_usage.get("cacheWriteInputTokens"))
    details = filter_objects(raw_usage.get("cacheDetails"))
    write_1h_tokens = sum(coerce_count(detail.get("inputTokens")) for detail in details if detail.get("ttl") == "1h")
    input_tokens = coerce_count(raw_usage.get("inputTokens")) + read_tokens + write_tokens
    output_tokens = coerce_count(raw_usage.get("outputTokens"))
    return Usage(input_tokens, output_tokens, read_tokens, write_tokens, min(write_1h_tokens, write_tokens))


def _parse_blocks(blocks: Any) -> MessageBuilder:
    builder = MessageBuilder()
    for block in filter_objects(blocks):
        if tool_use := coerce_object(block.get("toolUse")):
            name = coerce_string(tool_use.get("name"))
            arguments = parse_tool_arguments(tool_use.get("input"))
            by_provider = tool_use.get("type") == "server_tool_use"
            builder.tool_calls.append(ToolCall(name, coerce_name(tool_use.get("toolUseId")), arguments, by_provider))
        elif result := coerce_object(block.get("toolResult")):
            content = MessageBuilder()
            for part in filter_objects(result.get("content")):
                _add_content_block(content, part)
            is_error = _IS_ERROR_BY_STATUS.get(coerce_string(result.get("status")))
            builder.add_tool_result(content, coerce_name(result.get("toolUseId")), None, is_error)
        else:
            _add_content_block(builder, block)
    return builder


def _add_content_block(builder: MessageBuilder, block: JsonObject) -> None:
    """Add a block that is neither a tool call nor a tool result."""
    for block_type, value in block.items():
        if block_type in ("text", "json"):
            builder.add_text(value)
        elif block_type == "reasoningContent":
            builder.add_reasoning(get_nested(value, "reasoningText", "text"))
        elif block_type == "guardContent":
            builder.add_text(get_nested(value, "text", "text"))
        elif block_type in ("citationsContent", "searchResult"):
            for passage in filter_objects(get_nested(value, "content")):
                builder.add_text(passage.get("text"))
        elif block_type in _MEDIA_TYPES:
            builder.media.append(_MEDIA_TYPES[block_type])
