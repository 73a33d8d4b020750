"""Merges the events of a Responses stream into one document."""

from typing import Any

from agenttrace.dialects.json_dialect import MergedResponse
from agenttrace.dialects.json_values import FragmentBuffer, JsonObject, coerce_object, coerce_string
from agenttrace.dialects.repeated_calls import drop_repeated_calls

# The terminal event types, each with the status to use if the response has none.
_TERMINAL_STATUSES = {f"response.{status}": status for status in ("completed", "incomplete", "failed", "cancelled")}
_TERMINAL_STATUSES["response.done"] = "completed"

# For each delta that appends to a part: the item type, the item's list of parts, the part type and its field.
_PART_DELTAS = {
    "response.output_text.delta": ("message", "content", "output_text", "text"),
    "response.refusal.delta": ("message", "content", "refusal", "refusal"),
    "response.reasoning_text.delta": ("reasoning", "content", "reasoning_text", "text"),
    "response.reasoning_summary_text.delta": ("reasoning", "summary", "summary_text", "text"),
}
_FIELD_DELTAS = {
    "response.function_call_arguments.delta": "arguments",
    "response.mcp_call_arguments.delta": "arguments",
    "response.custom_tool_call_input.delta": "input",
    "response.code_interpreter_call_code.delta": "code",
}


def merge_events(events: list[JsonObject]) -> MergedResponse:
    document: JsonObject = {}
    status = error = first_output_index = None
    for event_index, event in enumerate(events):
        if first_output_index is None and _has_output(event):
            first_output_index = event_index
        if "response" in event:
            document = coerce_object(event["response"]) or document
            status = _TERMINAL_STATUSES.get(coerce_string(event.get("type")), status)
        elif "delta" not in event and (event.get("type") == "error" or event.get("error")):
            error = event.get("error") or event
    # The terminal event normally repeats all output, but the ChatGPT backend omits it.
    output = (status and document.get("output")) or _OutputMerger().merge_items(events)
    document = {**document, "output": output, "error": document.get("error") or error}
    document["status"] = status and (document.get("status") or status)
    return MergedResponse(document, status is not None, first_output_index)


def _has_output(event: JsonObject) -> bool:
    item = coerce_object(event.get("item"))
    if item.get("type") in ("message", "reasoning"):
        return bool(item.get("content") or item.get("summary"))
    return bool(event.get("delta") or (item and item.get("type") != "mcp_list_tools"))


class _OutputMerger:
    """Rebuilds a response's `output` from item events and deltas."""

    def __init__(self) -> None:
        self._items: list[JsonObject] = []
        self._open_item_indexes: dict[int | str, int] = {}
        self._parts: dict[tuple[int, str, str], JsonObject] = {}
        self._fragments = FragmentBuffer()

    def merge_items(self, events: list[JsonObject]) -> list[JsonObject]:
        for event in events:
            event_type = coerce_string(event.get("type"))
            if event_type == "response.output_item.added":
                self._start_item(event, coerce_object(event.get("item")))
            elif event_type == "response.output_item.done":
                self._finish_item(event, coerce_object(event.get("item")))
            elif event_type in _PART_DELTAS:
                self._add_part_delta(event, *_PART_DELTAS[event_type])
            elif event_type in _FIELD_DELTAS:
                index = self._open_item_indexes.get(_get_item_key(event))
                if index is not None:
                    self._fragments.add(self._items[index], _FIELD_DELTAS[event_type], event.get("delta"))
        self._fragments.flush()
        return drop_repeated_calls(self._items, "call_id")

    def _start_item(self, event: JsonObject, item: JsonObject) -> int:
        self._open_item_indexes[_get_item_key(event)] = index = len(self._items)
        self._items.append(item)
        return index

    def _finish_item(self, event: JsonObject, item: JsonObject) -> None:
        index = self._open_item_indexes.pop(_get_item_key(event), None)
        if index is None:
            self._items.append(item)
        else:
            self._items[index] = item

    def _add_part_delta(self, event: JsonObject, item_type: str, list_name: str, part_type: str, field: str) -> None:
        index = self._open_item_indexes.get(_get_item_key(event))
        if index is None:
            role = {"role": "assistant"} if item_type == "message" else {}
            index = self._start_item(event, {"type": item_type, **role})
        key = (index, part_type, str(event.get("content_index", event.get("summary_index"))))
        if key not in self._parts:
            item = self._items[index]
            if type(item.get(list_name)) is not list:
                item[list_name] = []
            item[list_name].append(self._parts.setdefault(key, {"type": part_type}))
        self._fragments.add(self._parts[key], field, event.get("delta"))


def _get_item_key(event: JsonObject) -> int | str:
    """Return the event's `output_index`, or an empty string if the server sends none.

    The item id cannot serve as the key, because Copilot changes it from event to event.
    """
    index: Any = event.get("output_index")
    return index if type(index) is int else ""
