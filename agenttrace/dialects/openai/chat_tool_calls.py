"""Merges the tool call deltas of a chat stream."""

from agenttrace.dialects.json_values import (
    JsonObject,
    coerce_name,
    coerce_object,
    coerce_string,
    coerce_text,
    parse_tool_arguments,
)
from agenttrace.dialects.sse import parse_json_object

OPAQUE_FIELDS = frozenset({"extra_content", "thought_signature", "reasoning_opaque", "encrypted_content"})


class _PartialToolCall:
    def __init__(self, chunk_number: int) -> None:
        self.chunk_number = chunk_number
        """The chunk in which the call started, counting only chunks with tool call deltas."""
        self.id: str | None = None
        self.call_type = "function"
        self.name = ""
        self.arguments: list[str] = []
        self.opaque_fields: JsonObject = {}

    def is_ended_by(self, name: str, fragment: str) -> bool:
        """Return whether a delta with this `name` and argument `fragment` starts another tool call.

        When neither the id nor the index distinguishes them, a name that follows complete arguments starts a new call.
        """
        if not (name and self.name and self.arguments):
            return False
        if name != self.name:
            return True
        may_be_complete = fragment.startswith("{") and self.arguments[-1].endswith("}")
        return may_be_complete and parse_json_object("".join(self.arguments).encode()) is not None

    def is_repeated_by(self, name: str, fragment: str) -> bool:
        """Return whether a delta with this `name` and argument `fragment` contains the complete call again."""
        if name not in ("", self.name) or not self.arguments:
            return False
        if self.call_type == "custom":
            return bool(name) and len(self.arguments) > 1 and fragment == "".join(self.arguments)
        # Checked first, so that the arguments are not joined and parsed for every fragment.
        if not (fragment.lstrip().startswith(("{", '"{')) and self.arguments[-1].rstrip().endswith("}")):
            return False
        arguments = parse_json_object("".join(self.arguments).encode())
        repeated = parse_tool_arguments(fragment)
        if type(repeated) is str:  # LiteLLM encodes the repeated arguments twice.
            repeated = parse_tool_arguments(repeated)
        return arguments is not None and repeated == arguments

    def to_json(self) -> JsonObject:
        arguments_key = "input" if self.call_type == "custom" else "arguments"
        fields = {"name": self.name, arguments_key: "".join(self.arguments)}
        return {"id": self.id, "type": self.call_type, self.call_type: fields, **self.opaque_fields}


class ToolCallMerger:
    """Merges tool call deltas. Providers may reuse or omit an index, or repeat the id and name in every delta."""

    def __init__(self) -> None:
        self._tool_calls: list[_PartialToolCall] = []
        self._calls_by_index: dict[int, _PartialToolCall] = {}
        self._calls_by_id: dict[str, _PartialToolCall] = {}
        self._chunk_number = 0

    def add_deltas(self, deltas: list[JsonObject]) -> None:
        """Merge the deltas of one chunk."""
        self._chunk_number += 1
        for delta in deltas:
            self._add_delta(delta)

    def _add_delta(self, delta: JsonObject) -> None:
        custom = coerce_object(delta.get("custom"))
        is_custom = any(custom.values())
        fields = custom if is_custom else coerce_object(delta.get("function"))
        call_id = coerce_name(delta.get("id"))
        name = coerce_string(fields.get("name"))
        fragment = coerce_text(fields.get("input" if is_custom else "arguments"))
        if not (call_id or name or fragment or delta.keys() & OPAQUE_FIELDS):
            return
        index = delta["index"] if type(delta.get("index")) is int else None
        if tool_call := self._find_repeated_call(index, call_id, name, fragment):
            name = fragment = ""
        elif not (tool_call := self._find_continued_call(index, call_id, name, fragment)):
            self._tool_calls.append(tool_call := _PartialToolCall(self._chunk_number))
        if index is not None:
            self._calls_by_index[index] = tool_call
        if call_id and not tool_call.id:
            tool_call.id = call_id
            self._calls_by_id[call_id] = tool_call
        if is_custom:
            tool_call.call_type = "custom"
        if name != tool_call.name:
            tool_call.name += name
        if fragment:
            tool_call.arguments.append(fragment)
        tool_call.opaque_fields.update({key: delta[key] for key in delta.keys() & OPAQUE_FIELDS})

    def _find_repeated_call(
        self, index: int | None, call_id: str | None, name: str, fragment: str
    ) -> _PartialToolCall | None:
        """Return the call of an earlier chunk that a delta repeats, or None. Identical parallel calls stay separate."""
        indexed_call = self._calls_by_index.get(index) if index is not None else None
        tool_call = self._calls_by_id.get(call_id) if call_id else indexed_call
        if tool_call is None or tool_call.chunk_number == self._chunk_number:
            return None
        if not tool_call.is_repeated_by(name, fragment):
            return None
        # Some servers give all parallel calls one id, or one index and no id. They send every call in the same way,
        # so a complete call that follows a fragmented one is a repetition even then.
        is_fragmented = len(tool_call.arguments) > 1
        is_same_index = index is None or indexed_call is tool_call
        return tool_call if is_fragmented or not name or (tool_call.id and is_same_index) else None

    def _find_continued_call(
        self, index: int | None, call_id: str | None, name: str, fragment: str
    ) -> _PartialToolCall | None:
        """Return the tool call that a delta continues, or None if the delta starts a new one."""
        last_call = self._tool_calls[-1] if self._tool_calls else None
        tool_call = last_call if index is None else self._calls_by_index.get(index)
        if tool_call is None:
            if name:
                return None
            return self._calls_by_id.get(call_id) if call_id else last_call
        if call_id and tool_call.id and call_id != tool_call.id:
            # A few servers generate a new id for each fragment. Such a fragment has arguments but no name.
            return self._calls_by_id.get(call_id) or (tool_call if fragment and not name else None)
        return None if tool_call.is_ended_by(name, fragment) else tool_call

    def to_json(self) -> list[JsonObject]:
        return [tool_call.to_json() for tool_call in self._tool_calls]
