"""Merges the events of a Messages stream into one document."""

from agenttrace.dialects.json_dialect import MergedResponse
from agenttrace.dialects.json_values import (
    FragmentBuffer,
    JsonObject,
    coerce_count,
    coerce_object,
    coerce_string,
    filter_objects,
    merge_non_null,
    omit_keys,
    parse_tool_arguments,
)
from agenttrace.dialects.repeated_calls import drop_repeated_calls

# The field that each type of delta appends to. It has the same name in the delta and in the block.
_FIELDS_BY_DELTA_TYPE = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


def merge_events(events: list[JsonObject]) -> MergedResponse:
    merged = MergedResponse({})
    content = _ContentMerger()
    for event_index, event in enumerate(events):
        event_type = event.get("type")
        has_output = False
        if event_type == "content_block_delta":
            has_output = content.add_delta(coerce_count(event.get("index")), coerce_object(event.get("delta")))
        elif event_type == "content_block_start":
            block = coerce_object(event.get("content_block"))
            has_output = content.start_block(coerce_count(event.get("index")), block)
        elif event_type == "message_start":
            merged.document = merge_non_null(merged.document, coerce_object(event.get("message")))
            # A tool call made by server-side code execution arrives complete in this event.
            for index, block in enumerate(filter_objects(merged.document.pop("content", None))):
                has_output |= content.start_block(index, block)
        elif event_type == "message_delta":
            usage = merge_non_null(merged.document.get("usage"), coerce_object(event.get("usage")))
            merged.document = {**merge_non_null(merged.document, coerce_object(event.get("delta"))), "usage": usage}
        elif event_type == "message_stop":
            merged.is_complete = True
        elif event_type == "error" or event.get("error"):
            merged.document["error"] = event.get("error") or event
        if has_output and merged.first_output_index is None:
            merged.first_output_index = event_index
    merged.document["content"] = content.build_blocks()
    return merged


class _ContentMerger:
    def __init__(self) -> None:
        self._blocks: list[JsonObject] = []
        self._blocks_by_index: dict[int, JsonObject] = {}
        self._fragments = FragmentBuffer()

    def start_block(self, index: int, block: JsonObject) -> bool:
        """Start the content block at `index`, and return whether it already contains output."""
        self._blocks_by_index[index] = block
        self._blocks.append(block)
        return bool(block.get("text") or block.get("thinking") or block.get("type") not in ("text", "thinking"))

    def add_delta(self, index: int, delta: JsonObject) -> bool:
        """Apply `delta` to the content block at `index`, and return whether it contained output."""
        delta_type = coerce_string(delta.get("type"))
        if index not in self._blocks_by_index:
            self.start_block(index, {"type": delta_type.removesuffix("_delta")})
        block = self._blocks_by_index[index]
        if field := _FIELDS_BY_DELTA_TYPE.get(delta_type):
            self._fragments.add(block, field, delta.get(field))
            return bool(delta.get(field))
        if delta_type == "citations_delta":
            if type(block.get("citations")) is not list:
                block["citations"] = []
            block["citations"].append(delta.get("citation"))
        else:
            self._fragments.add_fields(block, omit_keys(delta, ("type",)), ("content",))
        return False

    def build_blocks(self) -> list[JsonObject]:
        self._fragments.flush()
        for block in self._blocks:
            if arguments := block.pop("partial_json", None):
                block["input"] = parse_tool_arguments(arguments)
        return drop_repeated_calls(self._blocks, "id")
