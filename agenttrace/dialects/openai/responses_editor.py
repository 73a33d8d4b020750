"""Builds requests in the Responses format."""

from collections.abc import Sequence

from agenttrace.dialects.editor import ConversationEditor, replace_content_text
from agenttrace.dialects.json_dialect import parse_role
from agenttrace.dialects.json_values import JsonObject, coerce_name, coerce_string, filter_objects, omit_keys
from agenttrace.dialects.openai.items import get_referenced_id, strip_redundant_id
from agenttrace.dialects.sse import parse_json_object
from agenttrace.dialects.types import ToolResult

_NON_STANDALONE_OPTIONS = ("previous_response_id", "conversation", "background", "background_options", "stream_options")


class OpenAIResponsesEditor(ConversationEditor):
    def get_history(self, request: JsonObject) -> list[JsonObject]:
        value = request.get("input")
        return [self.build_user_entry(value)] if type(value) is str else filter_objects(value)

    def resolve_references(self, history: list[JsonObject], reply_entries: list[JsonObject]) -> list[JsonObject]:
        items_by_id = {item["id"]: item for item in reply_entries if coerce_name(item.get("id"))}
        return [items_by_id.get(get_referenced_id(item), item) for item in history]

    def build_reply_entries(self, body: bytes) -> list[JsonObject]:
        items = filter_objects(self._assemble_document(body).get("output"))
        return [{key: value for key, value in item.items() if value is not None} for item in items]

    def build_result_entries(self, reply_entries: list[JsonObject], results: Sequence[ToolResult]) -> list[JsonObject]:
        call_types = {
            coerce_name(item.get("call_id") or item.get("id")): coerce_string(item.get("type"))
            for item in reply_entries
        }
        return [_build_output_item(call_types.get(result.call_id, "function_call"), result) for result in results]

    def replace_system_text(self, request: JsonObject, text: str) -> JsonObject:
        history = self.get_history(request)
        if not request.get("instructions"):
            # Many clients put the system prompt at the start of `input`. Codex puts it after its tools.
            for index, item in enumerate(history):
                if parse_role(item) == "system" and "content" in item:
                    history[index] = self.replace_entry_text(item, text)
                    return {**request, "input": history}
                if item.get("type") != "additional_tools":
                    break
        return {**request, "instructions": text}

    def replace_entry_text(self, entry: JsonObject, text: str) -> JsonObject:
        if "content" not in entry or entry.get("type") == "reasoning":
            raise LookupError("this type of item contains no text")
        block_type = "output_text" if parse_role(entry) == "assistant" else "input_text"
        return replace_content_text(strip_redundant_id(entry), text, block_type)

    def replace_tool_result(self, entry: JsonObject, index: int, text: str) -> JsonObject:
        item_type = coerce_string(entry.get("type"))
        if index or not item_type.endswith("_output") or "output" not in entry:
            raise LookupError("no such tool result")
        result = ToolResult(text, coerce_name(entry.get("call_id") or entry.get("id")))
        return {**omit_keys(entry, ("status",)), **_build_output_item(item_type.removesuffix("_output"), result)}

    def build_standalone_request(
        self, path: str, request: JsonObject, history: list[JsonObject], previous_requests: Sequence[JsonObject] = ()
    ) -> tuple[str, JsonObject]:
        items = [item for item in history if not _is_server_side_reasoning(item)]
        if len(items) < len(history):
            # The provider rejects an item that has an id unless the preceding reasoning item is also present.
            items = [item if item.get("type") == "reasoning" else strip_redundant_id(item) for item in items]
        return path, {**omit_keys(request, (*_NON_STANDALONE_OPTIONS, "stream")), "input": items}


def _is_server_side_reasoning(item: JsonObject) -> bool:
    """Return whether `item` is a reasoning item whose content only the provider has."""
    return item.get("type") == "reasoning" and not (item.get("encrypted_content") or item.get("content"))


def _build_output_item(call_type: str, result: ToolResult) -> JsonObject:
    item: JsonObject = {"type": f"{call_type}_output", "call_id": result.call_id, "output": result.text}
    if call_type == "apply_patch_call":
        item["status"] = "failed" if result.is_error else "completed"
    elif call_type == "local_shell_call":
        item["id"] = result.call_id
    elif call_type == "shell_call":
        outcome = {"type": "exit", "exit_code": 1 if result.is_error else 0}
        recorded = filter_objects([parse_json_object(line) for line in result.text.encode().splitlines()])
        is_recorded = recorded and all("outcome" in chunk for chunk in recorded)
        item["output"] = recorded if is_recorded else [{"stdout": result.text, "stderr": "", "outcome": outcome}]
    elif call_type == "mcp_approval_request":
        approval = parse_json_object(result.text.encode()) or {"approve": False, "reason": result.text}
        return {"type": "mcp_approval_response", "approval_request_id": result.call_id, **approval}
    return item
