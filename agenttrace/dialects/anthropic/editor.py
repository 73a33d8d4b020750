"""Builds requests in the Messages format."""

from collections.abc import Sequence

from agenttrace.dialects.editor import ConversationEditor, replace_content_text, replace_nth_block
from agenttrace.dialects.json_values import JsonObject, coerce_string, filter_objects, omit_keys
from agenttrace.dialects.paths import parse_model_from_path, replace_model_in_path
from agenttrace.dialects.types import ToolResult

_THREAD_STORED_FIELDS = ("system", "tools")


class AnthropicEditor(ConversationEditor):
    def build_reply_entries(self, body: bytes) -> list[JsonObject]:
        # The provider returns empty text blocks but rejects them in a request.
        content = self._assemble_document(body).get("content")
        blocks = [block for block in filter_objects(content) if block.get("text") != ""]
        return [{"role": "assistant", "content": blocks}] if blocks else []

    def build_result_entries(self, reply_entries: list[JsonObject], results: Sequence[ToolResult]) -> list[JsonObject]:
        blocks = [
            {"type": "tool_result", "tool_use_id": result.call_id, "content": result.text}
            | ({} if result.is_error is None else {"is_error": result.is_error})
            for result in results
        ]
        return [{"role": "user", "content": blocks}] if blocks else []

    def replace_system_text(self, request: JsonObject, text: str) -> JsonObject:
        return {**request, "system": text}

    def replace_entry_text(self, entry: JsonObject, text: str) -> JsonObject:
        return replace_content_text(entry, text)

    def replace_tool_result(self, entry: JsonObject, index: int, text: str) -> JsonObject:
        blocks = replace_nth_block(
            entry.get("content"),
            lambda block: coerce_string(block.get("type")).endswith("tool_result"),
            index,
            lambda block: {**omit_keys(block, ("is_error",)), "content": text},
        )
        return {**entry, "content": blocks}

    def build_standalone_request(
        self, path: str, request: JsonObject, history: list[JsonObject], previous_requests: Sequence[JsonObject] = ()
    ) -> tuple[str, JsonObject]:
        inherited = {
            key: previous[key] for previous in previous_requests for key in _THREAD_STORED_FIELDS if key in previous
        }
        path = path.replace(":streamRawPredict", ":rawPredict").replace("/invoke-with-response-stream", "/invoke")
        return path, {**inherited, **omit_keys(request, ("stream", "thread")), "messages": history}

    def replace_model(self, path: str, request: JsonObject, model: str) -> tuple[str, JsonObject]:
        if parse_model_from_path(path):
            return replace_model_in_path(path, model), request
        return super().replace_model(path, request, model)

    def build_auth_header(self, path: str, api_key: str) -> tuple[str, str]:
        # Vertex, Bedrock and subscription logins (OAuth) use a bearer token.
        if parse_model_from_path(path) or api_key.startswith("sk-ant-oat"):
            return super().build_auth_header(path, api_key)
        return "x-api-key", api_key
