"""Limits on how much of a body is parsed.

A parsed `{}` uses about thirty times its size in bytes, so a size limit alone does not bound memory.
"""

from typing import Any

MAX_CONTAINERS = 2_000_000
MAX_VALUES = 8_000_000
"""Larger than the largest embeddings response, which has 2,048 vectors of 3,072 numbers."""
MAX_TOOL_CALLS = 10_000
"""Per reply. Each tool call creates a span."""
MAX_DEPTH = 200
"""The nesting limit for values stored from a reply. A value near the parser's own limit could not be serialized."""

_CONTAINER_TYPES = frozenset((dict, list))


def exceeds_parse_limits(body: bytes) -> bool:
    """Return whether `body` may have more than `MAX_CONTAINERS` containers or `MAX_VALUES` values.

    Brackets and commas inside strings count too, because tool arguments and results are JSON within a string.
    """
    return len(body) > MAX_CONTAINERS and (
        body.count(b"{") + body.count(b"[") > MAX_CONTAINERS or body.count(b",") > MAX_VALUES
    )


def discard_if_too_deep(value: Any) -> Any:
    """Return `value`, or None if it is nested more than `MAX_DEPTH` levels deep."""
    if type(value) is dict and _CONTAINER_TYPES.isdisjoint(map(type, value.values())):
        return value
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        nested = [item.values() if type(item) is dict else item for item in level if type(item) in _CONTAINER_TYPES]
        if not nested:
            return value
        level = [item for items in nested for item in items]
    return None
