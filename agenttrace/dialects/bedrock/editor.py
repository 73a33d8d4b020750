"""Builds requests in the Converse format."""

from collections.abc import Sequence

from agenttrace.dialects.editor import ConversationEditor, replace_nth_block, replace_text_blocks
from agenttrace.dialects.json_values import JsonObject, coerce_object, filter_objects, get_nested, omit_keys
from agenttrace.dialects.paths import replace_model_in_path
from agenttrace.dialects.types import ToolResult


class BedrockConverseEditor(ConversationEditor):
    def build_reply_entries(self, body: bytes) -> list[JsonObject]:
        blocks = filter_objects(get_nested(self._assemble_document(body), "output", "message", "content"))
        blocks = [block for block in blocks if block.get("text") != ""]
        return [{"role": "assistant", "content": blocks}] if blocks else []

    def build_result_entries(self, reply_entries: list[JsonObject], results: Sequence[ToolResult]) -> list[JsonObject]:
        blocks = [{"toolResult": _build_tool_result(result)} for result in results]
        return [{"role": "user", "content": blocks}] if blocks else []

    def build_user_entry(self, text: str) -> JsonObject:
        return {"role": "user", "content": [{"text": text}]}

    def replace_system_text(self, request: JsonObject, text: str) -> JsonObject:
        return {**request, "system": [{"text": text}]}

    def replace_entry_text(self, entry: JsonObject, text: str) -> JsonObject:
        return {**entry, "content": replace_text_blocks(entry.get("content"), _is_text_block, {"text": text})}

    def replace_tool_result(self, entry: JsonObject, index: int, text: str) -> JsonObject:
        blocks = replace_nth_block(
            entry.get("content"),
            lambda block: bool(coerce_object(block.get("toolResult"))),
            index,
            lambda block: {"toolResult": {**omit_keys(block["toolResult"], ("status",)), "content": [{"text": text}]}},
        )
        return {**entry, "content": blocks}

    def build_standalone_request(
        self, path: str, request: JsonObject, history: list[JsonObject], previous_requests: Sequence[JsonObject] = ()
    ) -> tuple[str, JsonObject]:
        request = {**request, "messages": history}
        if "guardrailConfig" in request:
            request["guardrailConfig"] = omit_keys(request["guardrailConfig"], ("streamProcessingMode",))
        return path.replace("/converse-stream", "/converse"), request

    def replace_model(self, path: str, request: JsonObject, model: str) -> tuple[str, JsonObject]:
        return replace_model_in_path(path, model), request


def _is_text_block(block: JsonObject) -> bool:
    return "text" in block or "citationsContent" in block or get_nested(block, "guardContent", "text") is not None


def _build_tool_result(result: ToolResult) -> JsonObject:
    # Only some models accept `status`, so it is sent only if the recorded result had one.
    status = {} if result.is_error is None else {"status": "error" if result.is_error else "success"}
    return {"toolUseId": result.call_id, "content": [{"text": result.text}], **status}
