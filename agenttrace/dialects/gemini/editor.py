"""Builds requests in the Gemini format."""

from collections.abc import Sequence

from agenttrace.dialects.editor import ConversationEditor, replace_nth_block, replace_text_blocks
from agenttrace.dialects.gemini.parts import coerce_object_list, get_field, resolve_field_name
from agenttrace.dialects.json_values import JsonObject, coerce_object, filter_objects, get_first_choice, omit_keys
from agenttrace.dialects.paths import replace_model_in_path
from agenttrace.dialects.sse import parse_json_object
from agenttrace.dialects.types import ToolResult


class GeminiEditor(ConversationEditor):
    def get_history(self, request: JsonObject) -> list[JsonObject]:
        # `role` is optional for a single content but required in a list of several.
        return [{"role": "user", **entry} for entry in coerce_object_list(request.get("contents"))]

    def build_reply_entries(self, body: bytes) -> list[JsonObject]:
        content = coerce_object(get_first_choice(self._assemble_document(body).get("candidates")).get("content"))
        parts = [part for part in filter_objects(content.get("parts")) if part != {"text": ""}]
        return [{"role": "model", "parts": parts}] if parts else []

    def build_result_entries(self, reply_entries: list[JsonObject], results: Sequence[ToolResult]) -> list[JsonObject]:
        parts = [
            {"functionResponse": {"name": result.name, "response": _build_response(result)} | _build_id_field(result)}
            for result in results
        ]
        return [{"role": "user", "parts": parts}] if parts else []

    def build_user_entry(self, text: str) -> JsonObject:
        return {"role": "user", "parts": [{"text": text}]}

    def replace_system_text(self, request: JsonObject, text: str) -> JsonObject:
        return {**request, resolve_field_name(request, "systemInstruction"): {"parts": [{"text": text}]}}

    def replace_entry_text(self, entry: JsonObject, text: str) -> JsonObject:
        parts = coerce_object_list(entry.get("parts"))
        return {**entry, "parts": replace_text_blocks(parts, _is_visible_text, {"text": text})}

    def replace_tool_result(self, entry: JsonObject, index: int, text: str) -> JsonObject:
        def replace_response(part: JsonObject) -> JsonObject:
            key = resolve_field_name(part, "functionResponse")
            return {**part, key: {**omit_keys(part[key], ("parts",)), "response": _build_response(ToolResult(text))}}

        parts = coerce_object_list(entry.get("parts"))
        return {**entry, "parts": replace_nth_block(parts, _is_function_response, index, replace_response)}

    def build_standalone_request(
        self, path: str, request: JsonObject, history: list[JsonObject], previous_requests: Sequence[JsonObject] = ()
    ) -> tuple[str, JsonObject]:
        endpoint, _, query = path.replace(":streamGenerateContent", ":generateContent").partition("?")
        query = "&".join(pair for pair in query.split("&") if pair != "alt=sse")
        return f"{endpoint}?{query}" if query else endpoint, {**request, "contents": history}

    def replace_model(self, path: str, request: JsonObject, model: str) -> tuple[str, JsonObject]:
        return replace_model_in_path(path, model), omit_keys(request, ("model",))

    def build_auth_header(self, path: str, api_key: str) -> tuple[str, str]:
        is_oauth_token = api_key.startswith("ya29.")
        return super().build_auth_header(path, api_key) if is_oauth_token else ("x-goog-api-key", api_key)


def _is_visible_text(part: JsonObject) -> bool:
    return part.get("text") is not None and not part.get("thought")


def _is_function_response(part: JsonObject) -> bool:
    return bool(coerce_object(get_field(part, "functionResponse")))


def _build_id_field(result: ToolResult) -> JsonObject:
    return {"id": result.call_id} if result.call_id else {}


def _build_response(result: ToolResult) -> JsonObject:
    """Return the result as an object, which the API requires. A result that is a JSON object is sent unchanged."""
    recorded = parse_json_object(result.text.encode())
    return {"error" if result.is_error else "output": result.text} if recorded is None else recorded
