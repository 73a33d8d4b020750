"""Merges the chunks of a chat or legacy completion stream into one document. Only the first choice is kept."""

from collections.abc import Iterable
from typing import Any

from agenttrace.dialects.json_dialect import MergedResponse
from agenttrace.dialects.json_values import (
    FragmentBuffer,
    JsonObject,
    coerce_object,
    coerce_string,
    coerce_text,
    filter_objects,
    merge_non_null,
)
from agenttrace.dialects.openai.chat_tool_calls import OPAQUE_FIELDS, ToolCallMerger
from agenttrace.dialects.openai.content import join_text_parts

_TEXT_FIELDS = frozenset({"reasoning_content", "reasoning", "reasoning_text", "refusal"})


def merge_chunks(chunks: list[JsonObject]) -> MergedResponse:
    document: JsonObject = {}
    message = _MessageMerger()
    texts = message.texts
    finish_reason = first_output_index = None
    for chunk_index, chunk in enumerate(chunks):
        if chunk.get("usage") or "x_groq" in chunk or "error" in chunk:
            _merge_usage_and_error(document, chunk)
        choices = chunk.get("choices")
        for choice in choices if type(choices) is list else ():
            if type(choice) is not dict or choice.get("index"):
                continue
            delta = choice.get("delta")
            if type(delta) is not dict:
                delta = coerce_object(choice.get("message")) or {"content": choice.get("text")}
                if "message" in choice and choice.get("finish_reason") and delta.get("content") == "".join(texts):
                    texts.clear()  # The last chunk repeats the complete message.
            # Fast path: nearly every delta contains only a text fragment and, optionally, the role.
            if len(delta) == 1 + ("role" in delta) and type(text := delta.get("content")) is str:
                texts.append(text)
                has_output = text != ""
            else:
                has_output = message.add(delta)
            if has_output and first_output_index is None:
                first_output_index = chunk_index
            if choice.get("finish_reason"):
                finish_reason = choice["finish_reason"]
                _merge_usage_and_error(document, choice)  # Moonshot puts its usage here.
    document["id"] = _find_first_value(chunks, "id")
    document["model"] = _find_first_value(chunks, "model")
    document["service_tier"] = _find_first_value(reversed(chunks), "service_tier")
    document["choices"] = [{"message": message.to_json(), "finish_reason": finish_reason}]
    return MergedResponse(document, finish_reason is not None, first_output_index)


def _find_first_value(chunks: Iterable[JsonObject], key: str) -> Any:
    """Return the first non-empty value of `key` in `chunks`, or None."""
    # Azure's first chunk has an empty id and model.
    for chunk in chunks:
        if chunk.get(key):
            return chunk[key]
    return None


def _merge_usage_and_error(document: JsonObject, chunk: JsonObject) -> None:
    groq = coerce_object(chunk.get("x_groq"))
    if usage := coerce_object(chunk.get("usage") or groq.get("usage")):
        document["usage"] = merge_non_null(document.get("usage"), usage)
    if error := chunk.get("error") or groq.get("error"):
        document["error"] = error


class _MessageMerger:
    def __init__(self) -> None:
        self.texts: list[str] = []
        self._fields: JsonObject = {"role": "assistant"}
        self._reasoning_fragments: list[str] = []
        self._fragments = FragmentBuffer()
        self._tool_calls = ToolCallMerger()
        self._function_call = ToolCallMerger()

    def add(self, delta: JsonObject) -> bool:
        """Merge `delta`, and return whether it contained output."""
        has_output = False
        for key, value in delta.items():
            if key == "content":
                has_output |= self._add_content(value)
            elif value and key != "role":
                has_output |= self._add_field(key, value)
        return has_output

    def _add_content(self, content: Any) -> bool:
        if type(content) is not list:
            # Cloudflare sends a token that looks like a number as a number.
            self.texts.append(coerce_text(content))
            return self.texts[-1] != ""
        for part in filter_objects(content):
            if part.get("type") in ("thinking", "reasoning"):
                self._reasoning_fragments.append(join_text_parts(part.get("thinking") or part.get("summary")))
            else:
                self.texts.append(coerce_string(part.get("text")))
        return bool(content)

    def _add_field(self, key: str, value: Any) -> bool:
        if key in _TEXT_FIELDS:
            self._fragments.add(self._fields, key, value)
        elif key == "tool_calls":
            self._tool_calls.add_deltas(filter_objects(value))
        elif key == "function_call":
            self._function_call.add_deltas([{"id": key, "function": value}])
            return any(coerce_object(value).values())
        elif key == "audio":
            fragments = {name: fragment for name, fragment in coerce_object(value).items() if fragment}
            target = self._fields.setdefault(key, {})
            self._fragments.add_fields(target, fragments, ("transcript", "data"))
            return bool(fragments)
        elif key == "reasoning_details":
            for detail in filter_objects(value):
                self._add_reasoning_detail(detail)
        elif key in ("images", "executed_tools"):
            items = self._fields.setdefault(key, [])
            for item in filter_objects(value):
                # Groq sends a tool once when it starts and again with its output.
                if key == "executed_tools" and items and items[-1].get("index") == item.get("index"):
                    items.pop()
                items.append(item)
        else:
            if key in OPAQUE_FIELDS:
                self._fields[key] = value
            return False
        return True

    def _add_reasoning_detail(self, detail: JsonObject) -> None:
        details = self._fields.setdefault("reasoning_details", [])
        is_continuation = details and all(details[-1].get(key) == detail.get(key) for key in ("type", "index"))
        if not is_continuation or "data" in detail:
            details.append({})
        self._fragments.add_fields(details[-1], detail, ("text", "summary"))

    def to_json(self) -> JsonObject:
        self._fragments.flush()
        text = "".join(self.texts)
        tool_calls = self._tool_calls.to_json()
        if function_calls := self._function_call.to_json():
            self._fields["function_call"] = function_calls[0]["function"]
        if self._reasoning_fragments:
            reasoning = "".join(self._reasoning_fragments)
            thinking = {"type": "thinking", "thinking": [{"type": "text", "text": reasoning}]}
            self._fields["content"] = [thinking, {"type": "text", "text": text}]
        else:
            self._fields["content"] = text or (None if tool_calls else "")
        return {**self._fields, "tool_calls": tool_calls} if tool_calls else self._fields
