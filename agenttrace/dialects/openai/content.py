"""Parses content parts and tool definitions, which are nearly identical in Chat Completions and Responses."""

from typing import Any

from agenttrace.dialects.json_dialect import MessageBuilder
from agenttrace.dialects.json_values import JsonObject, coerce_list, coerce_object, coerce_string, filter_objects
from agenttrace.dialects.types import ToolDefinition

_MEDIA_TYPES = {
    "image_url": "image",
    "input_image": "image",
    "image": "image",
    "computer_screenshot": "image",
    "input_audio": "audio",
    "output_audio": "audio",
    "audio_url": "audio",
    "video_url": "video",
    "input_video": "video",
    "video": "video",
    "file": "file",
    "file_url": "file",
    "input_file": "file",
    "document": "file",
    "document_url": "file",
}


def add_content(builder: MessageBuilder, content: Any) -> MessageBuilder:
    """Add `content`, which is a string or a list of parts, to `builder`, and return `builder`."""
    if type(content) is not list:
        builder.add_text(content)  # Cloudflare returns structured output as an object.
        return builder
    for part in content:
        part_type = coerce_string(coerce_object(part).get("type"))
        if not part_type:
            builder.add_text(coerce_object(part).get("text", part))
        elif part_type in _MEDIA_TYPES:
            builder.media.append(_MEDIA_TYPES[part_type])
        elif part_type in ("thinking", "reasoning", "reasoning_text"):  # Mistral, Databricks
            builder.add_reasoning(join_text_parts(part.get("thinking") or part.get("summary") or part.get("text")))
        else:
            builder.add_text(part.get("text") or part.get("refusal"))
    return builder


def join_text_parts(value: Any) -> str:
    return coerce_string(value) or "".join(coerce_string(part.get("text")) for part in filter_objects(value))


def parse_tool_definitions(tools: Any) -> list[ToolDefinition]:
    """Parse `tools`, flattening namespaces, because a tool call names the tool without its namespace."""
    return [
        _parse_tool_definition(member)
        for tool in filter_objects(tools)
        for member in (filter_objects(tool.get("tools")) if coerce_list(tool.get("tools")) else [tool])
    ]


def _parse_tool_definition(tool: JsonObject) -> ToolDefinition:
    tool_type = coerce_string(tool.get("type"))
    fields = coerce_object(tool.get(tool_type or "function")) or tool
    name = coerce_string(fields.get("name") or fields.get("server_label")) or tool_type
    parameters = fields.get("parameters", fields.get("format"))
    return ToolDefinition(name, coerce_string(fields.get("description")), parameters)
