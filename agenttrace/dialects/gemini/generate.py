"""Parses the generateContent, countTokens and embedding endpoints."""

from http import HTTPStatus
from typing import Any

from agenttrace.dialects.base import compile_final_event_patterns
from agenttrace.dialects.gemini.editor import GeminiEditor
from agenttrace.dialects.gemini.parts import coerce_object_list, get_field, parse_parts, parse_tool_definitions
from agenttrace.dialects.gemini.stream import merge_chunks
from agenttrace.dialects.gemini.usage import parse_service_tier, parse_usage
from agenttrace.dialects.json_dialect import CountTokensMixin, JsonDialect, MergedResponse, parse_role
from agenttrace.dialects.json_values import (
    JsonObject,
    coerce_count,
    coerce_name,
    coerce_object,
    coerce_text,
    filter_objects,
    get_first_choice,
    omit_keys,
)
from agenttrace.dialects.paths import parse_model_from_path
from agenttrace.dialects.types import ErrorType, Message, Reply, RequestOptions, ToolCall, Usage
from agenttrace.enums import FinishReason, Operation
from agenttrace.utils import jsonio

# Google's older client libraries request enums as numbers.
_FINISH_REASONS_BY_NUMBER = {"1": "STOP", "2": "MAX_TOKENS", "3": "SAFETY", "4": "RECITATION", "5": "OTHER"}
_REFUSAL_SUFFIXES = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR", "LANGUAGE")
_RPC_STATUSES: dict[int, str] = {
    HTTPStatus.BAD_REQUEST: "FAILED_PRECONDITION",
    HTTPStatus.UNAUTHORIZED: "UNAUTHENTICATED",
    HTTPStatus.FORBIDDEN: "PERMISSION_DENIED",
    HTTPStatus.NOT_FOUND: "NOT_FOUND",
    HTTPStatus.TOO_MANY_REQUESTS: "RESOURCE_EXHAUSTED",
    HTTPStatus.INTERNAL_SERVER_ERROR: "INTERNAL",
    HTTPStatus.GATEWAY_TIMEOUT: "DEADLINE_EXCEEDED",
}


class _GoogleDialect(JsonDialect):
    """The options and error format that all of Google's endpoints share."""

    def parse_options(self, path: str, options: JsonObject) -> RequestOptions:
        max_output_tokens = get_field(coerce_object(get_field(options, "generationConfig")), "maxOutputTokens")
        model = parse_model_from_path(path) or coerce_name(options.get("model"))
        return RequestOptions(model, ":streamGenerateContent" in path, coerce_count(max_output_tokens) or None)

    def normalize_value(self, value: Any, field: str | None) -> Any:
        return value if field else omit_keys(value, ("labels",))

    def build_error_body(self, status: int, error_type: ErrorType, code: str, message: str) -> bytes:
        rpc_status = _RPC_STATUSES.get(status, "UNAVAILABLE" if status >= 500 else "INVALID_ARGUMENT")
        return jsonio.dumps({"error": {"code": status, "message": message, "status": rpc_status, "type": error_type}})


class GeminiDialect(_GoogleDialect):
    name = "gemini"
    final_event_patterns = compile_final_event_patterns(rb'Reason"\s*:')
    operation = Operation.CHAT
    history_field = "contents"
    content_fields = ("systemInstruction", "system_instruction", "tools", "contents")

    def __init__(self) -> None:
        self.editor = GeminiEditor(self.assemble_document)

    def parse_entry(self, entry: Any) -> Message:
        return parse_parts(entry).build(parse_role(coerce_object(entry)))

    def parse_content_field(self, field: str, value: Any) -> Message:
        if field == "tools":
            return Message("system", tools=tuple(parse_tool_definitions(value)))
        return self.parse_entry(value) if field == "contents" else parse_parts(value).build("system")

    def merge_stream(self, events: list[JsonObject]) -> MergedResponse:
        return merge_chunks(events)

    def parse_document(self, document: JsonObject) -> Reply:
        document = coerce_object(document.get("response")) or document  # Code Assist wraps the document.
        candidate = get_first_choice(document.get("candidates"))
        builder = parse_parts(candidate.get("content"))
        queries = coerce_object(candidate.get("groundingMetadata")).get("webSearchQueries")
        if queries and not any(tool_call.name.startswith("google_search") for tool_call in builder.tool_calls):
            builder.tool_calls.insert(0, ToolCall("google_search", None, {"queries": queries}, by_provider=True))
        model = coerce_name(document.get("modelVersion"))
        reply = Reply(builder.build("assistant"), coerce_name(document.get("responseId")), model)
        if block_reason := coerce_object(document.get("promptFeedback")).get("blockReason"):
            reply.finish = FinishReason.REFUSAL
            reply.raw_finish = coerce_text(block_reason)
        elif reason := coerce_text(candidate.get("finishReason") or None):
            reply.raw_finish = _FINISH_REASONS_BY_NUMBER.get(reason, reason)
            reply.finish = _map_finish_reason(reply.raw_finish, builder.has_client_tool_calls())
        if raw_usage := coerce_object(document.get("usageMetadata")):
            reply.raw_usage = raw_usage
            reply.usage = parse_usage(raw_usage)
            reply.service_tier = parse_service_tier(raw_usage)
        return reply


class GeminiCountTokensDialect(CountTokensMixin, GeminiDialect):
    name = "gemini-count-tokens"


class GeminiEmbeddingsDialect(_GoogleDialect):
    name = "gemini-embeddings"
    operation = Operation.EMBEDDINGS
    content_fields = ("content", "requests", "instances")

    def parse_content_field(self, field: str, value: Any) -> Message:
        contents = [value] if field == "content" else [item.get("content") for item in coerce_object_list(value)]
        builders = [parse_parts(content) for content in contents]
        media = tuple(media_type for builder in builders for media_type in builder.media)
        return Message("user", tuple(text for builder in builders for text in builder.parts), media=media)

    def parse_document(self, document: JsonObject) -> Reply:
        raw_usage = coerce_object(document.get("usageMetadata"))
        # Vertex reports a separate count for each input.
        embeddings = [coerce_object(item.get("embeddings")) for item in filter_objects(document.get("predictions"))]
        statistics = [coerce_object(embedding.get("statistics")) for embedding in embeddings]
        token_count = sum(coerce_count(get_field(item, "tokenCount")) for item in statistics)
        usage = Usage(token_count) if token_count else parse_usage(raw_usage)
        return Reply(Message("assistant"), usage=usage, raw_usage=raw_usage or None)


def _map_finish_reason(reason: str, has_client_tool_calls: bool) -> FinishReason | None:
    """Return None if generation failed, as on a malformed function call, which is neither an answer nor a refusal."""
    if reason == "MAX_TOKENS":
        return FinishReason.LENGTH
    if reason.endswith(_REFUSAL_SUFFIXES):
        return FinishReason.REFUSAL
    if has_client_tool_calls:
        return FinishReason.TOOL_CALLS
    return FinishReason.STOP if reason == "STOP" else None
