"""Merges the chunks of a Gemini stream into one document. Only the first candidate is kept."""

import re
from typing import Any

from agenttrace.dialects.json_dialect import MergedResponse
from agenttrace.dialects.json_values import (
    FragmentBuffer,
    JsonObject,
    coerce_object,
    coerce_string,
    filter_objects,
    get_first_choice,
    merge_non_null,
    omit_keys,
)
from agenttrace.dialects.repeated_calls import drop_repeated_calls

_PATH_SEGMENT_PATTERN = re.compile(r"""\.([^.\[]+)|\[(\d{1,9})\]|\[['"]([^'"]*)['"]\]""")
_MAX_PATH_SEGMENTS = 64


def merge_chunks(chunks: list[JsonObject]) -> MergedResponse:
    document: JsonObject = {}
    candidate: JsonObject = {}
    usage: JsonObject = {}
    parts = _PartMerger()
    first_output_index = None
    for chunk_index, raw_chunk in enumerate(chunks):
        chunk = coerce_object(raw_chunk.get("response")) or raw_chunk
        document.update(chunk)
        # A full count replaces the previous one, which may have had more fields. Some chunks contain only the tier.
        chunk_usage = coerce_object(chunk.get("usageMetadata"))
        usage = chunk_usage if chunk_usage.get("promptTokenCount") else merge_non_null(usage, chunk_usage)
        chunk_candidate = get_first_choice(chunk.get("candidates"))
        candidate.update({key: value for key, value in chunk_candidate.items() if value})
        for part in filter_objects(coerce_object(chunk_candidate.get("content")).get("parts")):
            if first_output_index is None and part.get("text") != "":
                first_output_index = chunk_index
            parts.add(part)
    candidate["content"] = {"role": "model", "parts": parts.build_parts()}
    block_reason = coerce_object(document.get("promptFeedback")).get("blockReason")
    is_complete = bool(candidate.get("finishReason") or block_reason)
    document |= {"candidates": [candidate], "usageMetadata": usage}
    return MergedResponse(document, is_complete, first_output_index)


class _PartMerger:
    def __init__(self) -> None:
        self._parts: list[JsonObject] = []
        self._fragments = FragmentBuffer()
        self._open_call: JsonObject | None = None

    def add(self, part: JsonObject) -> None:
        previous = self._parts[-1] if self._parts else {}
        # A signature ends its part, and must be resent to the provider on that same part.
        can_append_text = "text" in part and "text" in previous and "thoughtSignature" not in previous
        if type(part.get("functionCall")) is dict:
            self._add_function_call(part)
        elif can_append_text and _is_same_text_type(part, previous):
            self._fragments.add_fields(previous, part, ("text",))
        else:
            self._parts.append(part)

    def _add_function_call(self, part: JsonObject) -> None:
        """Add a function call or a fragment of one. Vertex can stream arguments as values at JSON paths."""
        fragment = part["functionCall"]
        if self._open_call is None or fragment.get("name"):
            self._open_call = omit_keys(fragment, ("partialArgs", "willContinue"))
            self._parts.append({**part, "functionCall": self._open_call})
        for argument in filter_objects(fragment.get("partialArgs")):
            self._set_argument(self._open_call, argument)
        if not fragment.get("willContinue"):
            self._open_call = None

    def _set_argument(self, function_call: Any, argument: JsonObject) -> None:
        """Store the value of `argument` at its `jsonPath`, creating containers as needed. Strings are appended."""
        segments = _PATH_SEGMENT_PATTERN.findall(coerce_string(argument.get("jsonPath")))[:_MAX_PATH_SEGMENTS]
        container: Any = function_call
        key: Any = "args"
        for name, index, quoted_name in segments:
            container_type = list if index else dict
            if type(container[key] if type(container) is list else container.get(key)) is not container_type:
                container[key] = container_type()
            container = container[key]
            key = min(int(index), len(container)) if index else name or quoted_name
            if key == len(container):
                container.append(None)
        text = argument.get("stringValue")
        if type(text) is not str:
            container[key] = argument.get("numberValue", argument.get("boolValue"))
        elif type(container) is list:
            container[key] = coerce_string(container[key]) + text
        else:
            self._fragments.add(container, key, text)

    def build_parts(self) -> list[JsonObject]:
        self._fragments.flush()
        return drop_repeated_calls(self._parts, "id", lambda part: part.get("functionCall"))


def _is_same_text_type(part: JsonObject, other: JsonObject) -> bool:
    """Return whether both parts are reasoning or both are visible text."""
    return bool(part.get("thought")) == bool(other.get("thought"))
