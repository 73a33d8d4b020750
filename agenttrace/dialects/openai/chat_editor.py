"""Builds requests in the Chat Completions format."""

import re
from collections.abc import Sequence
from itertools import dropwhile
from urllib.parse import quote

from agenttrace.dialects.editor import ConversationEditor, replace_content_text
from agenttrace.dialects.json_dialect import parse_role
from agenttrace.dialects.json_values import (
    JsonObject,
    coerce_object,
    coerce_text,
    filter_objects,
    get_first_choice,
    omit_keys,
)
from agenttrace.dialects.types import ToolResult

TOOL_RESULT_ROLES = ("tool", "function")

# DeepSeek, Moonshot, OpenRouter and Google reject a tool call that is resent without its reasoning.
_RESENT_FIELDS = ("refusal", "reasoning_content", "reasoning", "reasoning_details", "reasoning_opaque", "extra_content")
_AZURE_DEPLOYMENT_PATTERN = re.compile(r"(?<=/openai/deployments/)[^/]+")


class OpenAIChatEditor(ConversationEditor):
    def build_reply_entries(self, body: bytes) -> list[JsonObject]:
        message = coerce_object(get_first_choice(self._assemble_document(body).get("choices")).get("message"))
        content = message.get("content")
        entry: JsonObject = {"role": "assistant", "content": coerce_text(content) if type(content) is dict else content}
        entry |= {key: message[key] for key in _RESENT_FIELDS if message.get(key)}
        if tool_calls := filter_objects(message.get("tool_calls")):
            entry["tool_calls"] = [_build_resent_tool_call(tool_call) for tool_call in tool_calls]
        if coerce_object(message.get("function_call")).get("name"):
            entry["function_call"] = message["function_call"]
        if coerce_object(message.get("audio")).get("id"):
            entry["audio"] = {"id": message["audio"]["id"]}
        return [entry] if len(entry) > 2 or content else []

    def build_result_entries(self, reply_entries: list[JsonObject], results: Sequence[ToolResult]) -> list[JsonObject]:
        if any("function_call" in entry for entry in reply_entries):
            return [{"role": "function", "name": result.name, "content": result.text} for result in results]
        return [{"role": "tool", "tool_call_id": result.call_id, "content": result.text} for result in results]

    def replace_system_text(self, request: JsonObject, text: str) -> JsonObject:
        history = self.get_history(request)
        remaining = list(dropwhile(lambda entry: parse_role(entry) == "system", history))
        role = history[0]["role"] if len(remaining) < len(history) else "system"
        return {**request, "messages": [{"role": role, "content": text}, *remaining]}

    def replace_entry_text(self, entry: JsonObject, text: str) -> JsonObject:
        if entry.get("role") in TOOL_RESULT_ROLES:
            raise LookupError("a tool result contains no other text")
        return replace_content_text(omit_keys(entry, ("refusal",)), text)

    def replace_tool_result(self, entry: JsonObject, index: int, text: str) -> JsonObject:
        if index or entry.get("role") not in TOOL_RESULT_ROLES:
            raise LookupError("no such tool result")
        return {**entry, "content": text}

    def build_standalone_request(
        self, path: str, request: JsonObject, history: list[JsonObject], previous_requests: Sequence[JsonObject] = ()
    ) -> tuple[str, JsonObject]:
        return path, {**omit_keys(request, ("stream", "stream_options")), "messages": history}

    def replace_model(self, path: str, request: JsonObject, model: str) -> tuple[str, JsonObject]:
        return super().replace_model(_AZURE_DEPLOYMENT_PATTERN.sub(quote(model, safe=""), path), request, model)

    def build_auth_header(self, path: str, api_key: str) -> tuple[str, str]:
        if "api-version=" in path or "/deployments/" in path:  # Azure
            return "api-key", api_key
        return super().build_auth_header(path, api_key)


def _build_resent_tool_call(tool_call: JsonObject) -> JsonObject:
    other_fields = omit_keys(tool_call, ("index", "function", "custom"))
    other_fields = {key: value for key, value in other_fields.items() if value is not None}
    if coerce_object(tool_call.get("custom")).get("name"):
        return {**other_fields, "type": "custom", "custom": tool_call["custom"]}
    function = coerce_object(tool_call.get("function"))
    arguments = coerce_text(function.get("arguments")) or "{}"
    return {**other_fields, "type": "function", "function": {"name": function.get("name"), "arguments": arguments}}
