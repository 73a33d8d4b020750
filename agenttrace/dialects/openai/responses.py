"""Parses requests and responses of the Responses API."""

from typing import Any

from agenttrace.dialects.base import compile_final_event_patterns
from agenttrace.dialects.json_dialect import CountTokensMixin, JsonDialect, MergedResponse, MessageBuilder
from agenttrace.dialects.json_values import (
    JsonObject,
    coerce_name,
    coerce_object,
    coerce_text,
    filter_objects,
    omit_keys,
)
from agenttrace.dialects.normalization import normalize_content
from agenttrace.dialects.openai.chat import parse_common_options
from agenttrace.dialects.openai.content import parse_tool_definitions
from agenttrace.dialects.openai.items import add_item, get_referenced_id, strip_redundant_id
from agenttrace.dialects.openai.responses_editor import OpenAIResponsesEditor
from agenttrace.dialects.openai.responses_stream import merge_events
from agenttrace.dialects.openai.usage import build_reply_with_usage
from agenttrace.dialects.types import Message, Reply, RequestOptions
from agenttrace.enums import FinishReason, Operation


class OpenAIResponsesDialect(JsonDialect):
    name = "openai-responses"
    final_event_patterns = compile_final_event_patterns(rb'response\.(?:completed|incomplete|failed|cancelled|done)"')
    operation = Operation.CHAT
    history_field = "input"
    content_fields = ("instructions", "tools", "input")
    has_http_fallback = True

    def __init__(self) -> None:
        self.editor = OpenAIResponsesEditor(self.assemble_document)

    def parse_options(self, path: str, options: JsonObject) -> RequestOptions:
        parsed = parse_common_options(path, options)
        conversation = options.get("conversation")
        parsed.previous_reply_id = coerce_name(options.get("previous_response_id"))
        parsed.conversation_id = coerce_name(conversation) or coerce_name(coerce_object(conversation).get("id"))
        parsed.provider_stores_reply = options.get("store") is not False
        return parsed

    def parse_entry(self, entry: Any) -> Message:
        if type(entry) is not dict:
            return super().parse_entry(entry)
        if reference := get_referenced_id(entry):
            return Message("assistant", reference=reference)
        builder = MessageBuilder()
        return builder.build(add_item(builder, entry))

    def parse_content_field(self, field: str, value: Any) -> Message:
        if field == "tools":
            return Message("system", tools=tuple(parse_tool_definitions(value)))
        if field == "input":
            return self.parse_entry(value)
        return Message("system", (coerce_text(value),) if value else ())

    def merge_stream(self, events: list[JsonObject]) -> MergedResponse:
        return merge_events(events)

    def parse_document(self, document: JsonObject) -> Reply:
        # A compaction response also contains the user's messages.
        items = [item for item in filter_objects(document.get("output")) if item.get("role") in (None, "assistant")]
        builder = MessageBuilder()
        for item in items:
            add_item(builder, item)
        reply = build_reply_with_usage(document, builder.build("assistant"))
        if reply.id:
            # The linker indexes only the first few ids, so messages must precede the searches that led to them.
            ranked = sorted(items, key=lambda item: item.get("type") not in ("message", "reasoning"))
            item_ids = (coerce_name(item.get("id")) for item in ranked)
            reply.referable_ids = (reply.id, *filter(None, item_ids))
        status = coerce_name(document.get("status"))
        reply.raw_finish = coerce_name(coerce_object(document.get("incomplete_details")).get("reason")) or status
        if status in ("failed", "cancelled"):
            reply.error = f"The response has the status {status}"
        elif status:
            reply.finish = _map_finish_reason(status, reply.raw_finish, builder, items)
        return reply

    def normalize_entry(self, entry: JsonObject) -> JsonObject:
        item = strip_redundant_id(omit_keys(entry, ("internal_chat_message_metadata_passthrough",)))
        for key in ("content", "output"):
            if key in item:
                item[key] = normalize_content(item[key])
        return item


class OpenAICompactionDialect(OpenAIResponsesDialect):
    """The compaction endpoint, which is billed like a model call but is not a step of the conversation."""

    name = "openai-compaction"
    operation = Operation.OTHER
    has_http_fallback = False

    def __init__(self) -> None:
        self.editor = None


class OpenAICountTokensDialect(CountTokensMixin, OpenAIResponsesDialect):
    name = "openai-count-tokens"
    has_http_fallback = False


def _map_finish_reason(
    status: str, reason: str | None, builder: MessageBuilder, items: list[JsonObject]
) -> FinishReason:
    if status in ("queued", "in_progress"):
        return FinishReason.QUEUED
    if status == "incomplete":
        return FinishReason.REFUSAL if reason == "content_filter" else FinishReason.LENGTH
    if builder.has_client_tool_calls():
        return FinishReason.TOOL_CALLS
    is_refusal = any(part.get("type") == "refusal" for item in items for part in filter_objects(item.get("content")))
    return FinishReason.REFUSAL if is_refusal else FinishReason.STOP
