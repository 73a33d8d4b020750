"""Parses the items of the Responses API, which make up both a request's `input` and a response's `output`."""

from typing import Any

from agenttrace.dialects.json_dialect import MessageBuilder, parse_role
from agenttrace.dialects.json_values import (
    JsonObject,
    coerce_name,
    coerce_object,
    coerce_string,
    coerce_text,
    filter_objects,
    parse_tool_arguments,
)
from agenttrace.dialects.openai.content import add_content, parse_tool_definitions
from agenttrace.dialects.types import Role, ToolCall

_CLIENT_CALL_TYPES = frozenset(
    {"function_call", "custom_tool_call", "computer_call", "local_shell_call", "shell_call", "apply_patch_call"}
    | {"mcp_approval_request"}
)
_UNSUFFIXED_CALL_TYPES = ("mcp_approval_request", "program")
_CONFIGURATION_TYPES = ("additional_tools", "configuration_update", "compaction_trigger")
_ARGUMENT_FIELDS = ("arguments", "input", "action", "actions", "operation")
_INLINE_ARGUMENT_FIELDS = ("code", "queries", "revised_prompt", "file_id", "video_id")


def get_referenced_id(item: JsonObject) -> str | None:
    """Return the id that `item` refers to, or None if it is not a reference. A reference may omit its `type`."""
    item_type = item.get("type")
    return (
        coerce_name(item.get("id"))
        if item_type == "item_reference" or (item_type is None and "role" not in item)
        else None
    )


def add_item(builder: MessageBuilder, item: JsonObject) -> Role:
    """Add `item` to `builder`, and return the item's role."""
    item_type = coerce_string(item.get("type"))
    if item_type in ("message", "", "agent_message"):  # Codex agents exchange `agent_message` items.
        add_content(builder, item.get("content"))
        return parse_role(item)
    if item_type in _CONFIGURATION_TYPES:
        builder.tools += parse_tool_definitions(item.get("tools"))
        return "system"
    if item_type == "reasoning":
        for part in filter_objects(item.get("content")) or filter_objects(item.get("summary")):
            builder.add_reasoning(part.get("text"))
    elif item_type.endswith("_call") or item_type in _UNSUFFIXED_CALL_TYPES:
        _add_tool_call(builder, item_type, item)
    elif item_type.endswith("_output") or item_type == "mcp_approval_response":
        _add_tool_output(builder, item)
        return "assistant" if _is_server_tool_output(item_type, item) else "tool"
    return "assistant"


def _add_tool_call(builder: MessageBuilder, item_type: str, item: JsonObject) -> None:
    name = coerce_string(item.get("name")) or item_type.removesuffix("_call")
    tool_call = ToolCall(name, coerce_name(item.get("call_id") or item.get("id")), _parse_arguments(item))
    tool_call.by_provider = _is_server_tool_call(item_type, item)
    builder.tool_calls.append(tool_call)
    # A call without `call_id` is not followed by an output item, and contains its own result.
    status = item.get("status")
    result = item.get("error") or item.get("output") or item.get("outputs") or item.get("results")
    if tool_call.by_provider and "call_id" not in item and (result or status in ("completed", "failed")):
        content = MessageBuilder()
        content.add_text(result)
        builder.add_tool_result(content, tool_call.id, name, status == "failed" or bool(item.get("error")))
    if item_type == "image_generation_call" and item.get("result"):
        builder.media.append("image")


def _parse_arguments(item: JsonObject) -> Any:
    for key in _ARGUMENT_FIELDS:
        if item.get(key) is not None:
            return parse_tool_arguments(item[key])
    return {key: item[key] for key in _INLINE_ARGUMENT_FIELDS if item.get(key)}


def _is_server_tool_call(item_type: str, item: JsonObject) -> bool:
    if item.get("execution"):
        return bool(item["execution"] == "server")
    if item_type == "shell_call":
        return coerce_string(coerce_object(item.get("environment")).get("type")).startswith("container")
    # xAI reports its server-side searches as custom tool calls.
    return item_type not in _CLIENT_CALL_TYPES or coerce_string(item.get("call_id")).startswith("xs_call")


def _is_server_tool_output(item_type: str, item: JsonObject) -> bool:
    if item_type == "shell_call_output":
        # Only the provider-assigned id distinguishes the output of a hosted shell from that of a local one.
        return coerce_string(item.get("id")).startswith("sho_")
    return item.get("execution") == "server" or item_type in ("program_output", "clock_call_output")


def _add_tool_output(builder: MessageBuilder, item: JsonObject) -> None:
    output = item.get("output", item.get("result"))
    content = MessageBuilder()
    if "tools" in item:
        definitions = parse_tool_definitions(item["tools"])
        builder.tools += definitions
        content.add_text(coerce_text([tool.name for tool in definitions]))
    elif "approve" in item:
        content.add_text({key: item[key] for key in ("approve", "reason") if key in item})
    else:
        add_content(content, [output] if coerce_object(output).get("type") == "computer_screenshot" else output)
    call_id = coerce_name(item.get("call_id") or item.get("approval_request_id") or item.get("id"))
    is_error = True if item.get("status") == "failed" else None
    builder.add_tool_result(content, call_id, coerce_name(item.get("name")), is_error)


def strip_redundant_id(item: JsonObject) -> JsonObject:
    """Return `item` without its `id` if it is self-contained. Otherwise the id refers to server-side content."""
    is_self_contained = "role" in item or item.get("call_id") or item.get("encrypted_content")
    if "id" in item and (is_self_contained or item.get("type") in ("agent_message", "additional_tools")):
        return {key: value for key, value in item.items() if key != "id"}
    return item
