"""Removes the tool calls that a stream sent twice. Some gateways repeat every call at the end of the stream."""

from collections.abc import Callable
from typing import Any

from agenttrace.dialects.json_values import JsonObject, coerce_object

_COMPARED_KEYS = ("name", "arguments", "args", "input")


def drop_repeated_calls(
    items: list[JsonObject],
    id_key: str,
    get_call: Callable[[JsonObject], Any] = lambda item: item,
) -> list[JsonObject]:
    """Return `items` without each call whose id, name and arguments equal those of the first call with that id.

    `get_call` returns the object of an item that has those fields. Calls without an id are all kept, because a
    repetition cannot be distinguished from an identical parallel call.
    """
    first_calls: dict[str, JsonObject] = {}
    kept_items = []
    for item in items:
        call = coerce_object(get_call(item))
        if type(call_id := call.get(id_key)) is str and call_id and "name" in call:
            first_call = first_calls.setdefault(call_id, call)
            if first_call is not call and all(first_call.get(key) == call.get(key) for key in _COMPARED_KEYS):
                continue
        kept_items.append(item)
    return kept_items
