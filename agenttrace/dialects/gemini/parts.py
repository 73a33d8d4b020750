"""Parses the parts of a Gemini content. In a request, each field name may be in camel case or snake case."""

import re
from functools import cache
from typing import Any

from agenttrace.dialects.json_dialect import MessageBuilder
from agenttrace.dialects.json_values import (
    JsonObject,
    coerce_name,
    coerce_object,
    coerce_string,
    filter_objects,
    omit_keys,
    parse_tool_arguments,
)
from agenttrace.dialects.types import ToolCall, ToolDefinition

_CODE_EXECUTION_TOOL = "code_execution"


@cache
def _to_snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)


def resolve_field_name(value: JsonObject, name: str) -> str:
    """Return the key under which `value` has the field `name`, which is given in camel case."""
    snake_name = _to_snake_case(name)
    return snake_name if snake_name in value else name


def get_field(value: JsonObject, name: str) -> Any:
    return value.get(resolve_field_name(value, name))


def coerce_object_list(value: Any) -> list[JsonObject]:
    """Return `value` as a list of objects. The API accepts a single object wherever it accepts a list."""
    return [value] if type(value) is dict else filter_objects(value)


def parse_parts(content: Any) -> MessageBuilder:
    builder = MessageBuilder()
    if type(content) is not dict:
        builder.add_text(content)
    for part in coerce_object_list(coerce_object(content).get("parts")):
        if part.get("text") is None:
            _add_non_text_part(builder, part)
        elif part.get("thought"):
            builder.add_reasoning(part["text"])
        else:
            builder.add_text(part["text"])
    return builder


def _add_non_text_part(builder: MessageBuilder, part: JsonObject) -> None:
    if raw_call := coerce_object(get_field(part, "functionCall")):
        name = coerce_string(raw_call.get("name"))
        arguments = parse_tool_arguments(raw_call.get("args"))
        builder.tool_calls.append(ToolCall(name, coerce_name(raw_call.get("id")), arguments))
    elif result := coerce_object(get_field(part, "functionResponse")):
        # The API reserves the key `error` for a failed function call.
        is_error = True if coerce_object(result.get("response")).get("error") else None
        _add_result(builder, result, result.get("response"), coerce_name(result.get("name")), is_error)
    elif code := coerce_object(get_field(part, "executableCode")):
        call_id = coerce_name(code.get("id"))
        builder.tool_calls.append(ToolCall(_CODE_EXECUTION_TOOL, call_id, omit_keys(code, ("id",)), by_provider=True))
    elif result := coerce_object(get_field(part, "codeExecutionResult")):
        is_error = result.get("outcome") not in ("OUTCOME_OK", 1, None)
        _add_result(builder, result, result.get("output"), _CODE_EXECUTION_TOOL, is_error)
    elif raw_call := coerce_object(get_field(part, "toolCall")):
        call_id = coerce_name(raw_call.get("id"))
        builder.tool_calls.append(
            ToolCall(_get_tool_type(raw_call), call_id, raw_call.get("args") or {}, by_provider=True)
        )
    elif result := coerce_object(get_field(part, "toolResponse")):
        _add_result(builder, result, result.get("response"), _get_tool_type(result), None)
    else:
        builder.media += _parse_media_types(part)


def _get_tool_type(value: JsonObject) -> str:
    return coerce_string(get_field(value, "toolType")).lower()


def _add_result(
    builder: MessageBuilder, result: JsonObject, value: Any, name: str | None, is_error: bool | None
) -> None:
    content = MessageBuilder()
    content.add_text(value)
    content.media = [
        media_type for part in filter_objects(result.get("parts")) for media_type in _parse_media_types(part)
    ]
    builder.add_tool_result(content, coerce_name(result.get("id")), name, is_error)


def _parse_media_types(part: JsonObject) -> list[str]:
    data = coerce_object(get_field(part, "inlineData") or get_field(part, "fileData"))
    media_type = coerce_string(get_field(data, "mimeType")).partition("/")[0]
    return [media_type if media_type in ("image", "audio", "video") else "file"] if data else []


def parse_tool_definitions(tools: Any) -> list[ToolDefinition]:
    definitions: list[ToolDefinition] = []
    for tool in coerce_object_list(tools):
        for key, value in tool.items():
            if key in ("functionDeclarations", "function_declarations"):
                definitions += map(_parse_tool_definition, coerce_object_list(value))
            elif value is not None:
                definitions.append(ToolDefinition(key))
    return definitions


def _parse_tool_definition(function: JsonObject) -> ToolDefinition:
    parameters = function.get("parameters") or get_field(function, "parametersJsonSchema")
    return ToolDefinition(coerce_string(function.get("name")), coerce_string(function.get("description")), parameters)
