"""Parses requests and responses of the Chat Completions API."""

from typing import Any

from agenttrace.dialects.base import compile_final_event_patterns
from agenttrace.dialects.json_dialect import JsonDialect, MergedResponse, MessageBuilder, parse_role
from agenttrace.dialects.json_values import (
    JsonObject,
    coerce_count,
    coerce_name,
    coerce_object,
    coerce_string,
    filter_objects,
    get_first_choice,
    get_nested,
    parse_tool_arguments,
)
from agenttrace.dialects.normalization import normalize_content, normalize_system_content, strip_cache_markers
from agenttrace.dialects.openai.chat_editor import TOOL_RESULT_ROLES, OpenAIChatEditor
from agenttrace.dialects.openai.chat_stream import merge_chunks
from agenttrace.dialects.openai.content import add_content, parse_tool_definitions
from agenttrace.dialects.openai.usage import build_reply_with_usage
from agenttrace.dialects.provider_errors import format_provider_error
from agenttrace.dialects.types import Message, Reply, RequestOptions, ToolCall
from agenttrace.enums import FinishReason, Operation

_FINISH_REASONS: dict[str, FinishReason] = {
    "length": FinishReason.LENGTH,
    "max_tokens": FinishReason.LENGTH,
    "model_length": FinishReason.LENGTH,
    "model_context_window_exceeded": FinishReason.LENGTH,
    "content_filter": FinishReason.REFUSAL,
    "sensitive": FinishReason.REFUSAL,
    "refusal": FinishReason.REFUSAL,
}
_ERROR_FINISH_REASONS = ("error", "network_error", "insufficient_system_resource")


class OpenAIChatDialect(JsonDialect):
    name = "openai-chat"
    final_event_patterns = compile_final_event_patterns(rb'finish_reason"\s*:\s*"[^"]')
    operation = Operation.CHAT
    history_field: str | None = "messages"
    content_fields: tuple[str, ...] = ("tools", "functions")

    def __init__(self) -> None:
        self.editor = OpenAIChatEditor(self.assemble_document)

    def parse_options(self, path: str, options: JsonObject) -> RequestOptions:
        return parse_common_options(path, options)

    def parse_entry(self, entry: Any) -> Message:
        if type(entry) is not dict:
            return super().parse_entry(entry)
        if entry.get("role") not in TOOL_RESULT_ROLES:
            return _parse_message(entry).build(parse_role(entry))
        builder = MessageBuilder()
        content = add_content(MessageBuilder(), entry.get("content"))
        builder.add_tool_result(content, coerce_name(entry.get("tool_call_id")), coerce_name(entry.get("name")), None)
        return builder.build("tool")

    def parse_content_field(self, field: str, value: Any) -> Message:
        return Message("system", tools=tuple(parse_tool_definitions(value)))

    def merge_stream(self, events: list[JsonObject]) -> MergedResponse:
        return merge_chunks(events)

    def parse_document(self, document: JsonObject) -> Reply:
        choice = get_first_choice(document.get("choices"))
        message = coerce_object(choice.get("message")) or {"content": choice.get("text")}
        builder = _parse_message(message)
        reply = build_reply_with_usage(document, builder.build("assistant"))
        reply.raw_finish = reason = coerce_name(choice.get("finish_reason"))
        if reason in _ERROR_FINISH_REASONS:
            reply.error = format_provider_error(choice.get("error") or f"The provider's finish reason is {reason}")
        elif reason:
            # Several providers report `stop` after a tool call.
            default = FinishReason.TOOL_CALLS if builder.has_client_tool_calls() else FinishReason.STOP
            reply.finish = FinishReason.REFUSAL if message.get("refusal") else _FINISH_REASONS.get(reason, default)
        elif not choice:
            reply.error = _parse_nonstandard_error(document)
        return reply

    def normalize_entry(self, entry: JsonObject) -> JsonObject:
        if type(entry.get("tool_calls")) is list:
            entry["tool_calls"] = strip_cache_markers(entry["tool_calls"])
        if "content" in entry:
            normalize = normalize_system_content if parse_role(entry) == "system" else normalize_content
            entry["content"] = normalize(entry["content"])
        return entry


def parse_common_options(path: str, options: JsonObject) -> RequestOptions:
    """Parse the options that all OpenAI endpoints share."""
    get = options.get
    return RequestOptions(
        # Azure has a deployment name in the path, which makes `model` optional.
        coerce_name(get("model")) or path.partition("/deployments/")[2].partition("/")[0] or None,
        get("stream") is True,
        coerce_count(get("max_completion_tokens") or get("max_tokens") or get("max_output_tokens")) or None,
        coerce_name(get("user") or get("safety_identifier")),
    )


def _parse_nonstandard_error(document: JsonObject) -> str | None:
    """Return the error of a 200 response that has no `error` key, or None."""
    if get_nested(document, "base_resp", "status_code"):  # MiniMax
        return format_provider_error(document["base_resp"].get("status_msg") or document["base_resp"])
    return format_provider_error(document) if document.get("object") == "error" else None  # vLLM, Mistral


def _parse_message(entry: JsonObject) -> MessageBuilder:
    builder = add_content(MessageBuilder(), entry.get("content"))
    if len(entry) <= 2 and "content" in entry and "role" in entry:  # Fast path: there are no other fields.
        return builder
    get = entry.get
    if get("refusal"):
        builder.add_text(entry["refusal"])
    if not builder.reasoning:
        builder.add_reasoning(
            get("reasoning_content") or get("reasoning") or get("reasoning_text") or _join_reasoning_details(entry)
        )
    for raw_call in filter_objects(get("tool_calls")):
        builder.tool_calls.append(_parse_tool_call(raw_call))
    if get("function_call") and coerce_object(entry["function_call"]).get("name"):
        builder.tool_calls.append(_parse_tool_call({"function": entry["function_call"]}))
    if get("audio") and coerce_object(entry["audio"]).get("id"):
        builder.media.append("audio")
        builder.add_text(None if builder.parts else entry["audio"].get("transcript"))
    if get("images"):  # OpenRouter
        add_content(builder, filter_objects(entry["images"]))
    for tool in filter_objects(get("executed_tools")):  # Groq
        name = coerce_string(tool.get("name") or tool.get("type"))
        builder.tool_calls.append(ToolCall(name, None, parse_tool_arguments(tool.get("arguments")), by_provider=True))
        builder.add_tool_result(add_content(MessageBuilder(), tool.get("output")), None, name, None)
    return builder


def _join_reasoning_details(entry: JsonObject) -> str:
    details = filter_objects(entry.get("reasoning_details"))
    return "".join([coerce_string(detail.get("text") or detail.get("summary")) for detail in details])


def _parse_tool_call(raw_call: JsonObject) -> ToolCall:
    call_id = coerce_name(raw_call.get("id"))
    custom = coerce_object(raw_call.get("custom"))
    if custom.get("name"):
        return ToolCall(coerce_string(custom["name"]), call_id, parse_tool_arguments(custom.get("input")))
    function = coerce_object(raw_call.get("function"))
    return ToolCall(coerce_string(function.get("name")), call_id, parse_tool_arguments(function.get("arguments")))
