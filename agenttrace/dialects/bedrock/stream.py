"""Merges the events of a Converse stream into one document. Events are identified by their fields, not their names."""

from agenttrace.dialects.json_dialect import MergedResponse
from agenttrace.dialects.json_values import (
    FragmentBuffer,
    JsonObject,
    coerce_count,
    coerce_object,
    filter_objects,
    get_nested,
    parse_tool_arguments,
)
from agenttrace.dialects.repeated_calls import drop_repeated_calls


def merge_events(events: list[JsonObject]) -> MergedResponse:
    document: JsonObject = {}
    blocks: dict[int, JsonObject] = {}
    fragments = FragmentBuffer()
    first_output_index = None
    for event_index, event in enumerate(events):
        if "delta" not in event and "start" not in event:
            document.update(event)
            continue
        block = blocks.setdefault(coerce_count(event.get("contentBlockIndex")), {})
        block.update(coerce_object(event.get("start")))
        delta = coerce_object(event.get("delta"))
        _apply_delta(block, delta, fragments)
        if first_output_index is None and (event.get("start") or any(delta.values())):
            first_output_index = event_index
    fragments.flush()
    content = [part for block in blocks.values() for part in _split_block(block)]
    content = drop_repeated_calls(content, "toolUseId", lambda part: part.get("toolUse"))
    document["output"] = {"message": {"role": "assistant", "content": content}}
    return MergedResponse(document, bool(document.get("stopReason")), first_output_index)


def _apply_delta(block: JsonObject, delta: JsonObject, fragments: FragmentBuffer) -> None:
    for block_type, value in delta.items():
        if block_type == "text":
            fragments.add(block, block_type, value)
            continue
        if type(block.get(block_type)) is not dict:
            block[block_type] = {}
        if block_type == "toolResult":
            if type(block[block_type].get("content")) is not list:
                block[block_type]["content"] = []
            block[block_type]["content"] += filter_objects(value)
        else:
            fragments.add_fields(block[block_type], coerce_object(value), ("input", "text"))


def _split_block(block: JsonObject) -> list[JsonObject]:
    """Return one block per content type. Some models stream reasoning and text under the same index."""
    parts: list[JsonObject] = []
    if reasoning := coerce_object(block.get("reasoningContent")):
        is_redacted = "redactedContent" in reasoning
        parts.append({"reasoningContent": reasoning if is_redacted else {"reasoningText": {"text": "", **reasoning}}})
    parts += [
        {block_type: block[block_type]} for block_type in ("text", "toolResult", "image") if block.get(block_type)
    ]
    if get_nested(block, "toolUse", "name"):
        parts.append({"toolUse": {**block["toolUse"], "input": parse_tool_arguments(block["toolUse"].get("input"))}})
    return parts
