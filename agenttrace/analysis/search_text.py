"""Extracts searchable text from messages, so that JSON keys, escapes, case and line breaks do not affect a search."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from agenttrace.analysis.linking.keys import is_unique_id
from agenttrace.dialects.types import Message
from agenttrace.utils import jsonio

_SNIPPET_CHARACTERS_BEFORE = 40
_SNIPPET_CHARACTERS_AFTER = 80
# The JSON escapes that would prevent a search from finding the character that they encode.
_CHARACTER_ESCAPE = re.compile(r'\\(?:u[0-9a-fA-F]{4}|["/])')
_ESCAPE_RUN = re.compile(r'(?:\\(?:u[0-9a-fA-F]{4}|["/\\nrt]))+')


class Passage(NamedTuple):
    role: str
    """`system`, `user`, `assistant`, `reasoning`, `tool_call`, `tool` (a result) or `error`."""
    text: str
    tool_call_id: str | None = None
    """Set only if the id is globally unique."""


def iter_passages(message: Message) -> Iterator[Passage]:
    if message.reasoning:
        yield Passage("reasoning", _append_unescaped(message.reasoning))
    if message.parts:
        # Text that accompanies tool results comes from the user.
        yield Passage("user" if message.role == "tool" else message.role, _append_unescaped(message.text))
    for tool in message.tools:
        yield Passage("system", f"{tool.name} {tool.description}")
    for tool_call in message.tool_calls:
        yield Passage("tool_call", f"{tool_call.name} {join_json_values(tool_call.arguments)}")
    for result in message.tool_results:
        tool_call_id = result.call_id if result.call_id and is_unique_id(result.call_id) else None
        yield Passage("tool", join_json_values(result.text), tool_call_id)


def join_json_values(data: Any) -> str:
    """Join the scalar values in `data`, in sorted key order, including those of JSON embedded in strings."""
    texts = []
    stack = [data]
    while stack:
        value = stack.pop()
        if isinstance(value, str) and value[:64].lstrip().startswith(("{", "[", '"')):
            with suppress(ValueError):
                stack.append(jsonio.loads(value))
                continue
        if isinstance(value, dict):
            stack += [value[key] for key in sorted(value, reverse=True)]
        elif isinstance(value, list):
            stack += reversed(value)
        elif value is not None:
            texts.append(_append_unescaped(value) if isinstance(value, str) else str(value))
    return " · ".join(texts)


def normalize_search_text(text: str) -> str:
    """Return `text` case-folded and with whitespace collapsed, the form in which it is indexed and compared."""
    return _collapse_whitespace(text).casefold()


def extract_snippet(text: str, needle: str) -> str | None:
    """Return the text around the first match of the normalized `needle`, or None if there is no match."""
    line = _collapse_whitespace(text)
    folded_line = line.casefold()
    index = folded_line.find(needle)
    if index < 0:
        return None
    if len(folded_line) != len(line):
        # Case folding changed the length (ß becomes ss), so convert `index` to an index into `line`.
        index = bisect_right(range(len(line)), index, key=lambda end: len(line[:end].casefold())) - 1
    start = max(index - _SNIPPET_CHARACTERS_BEFORE, 0)
    end = index + len(needle) + _SNIPPET_CHARACTERS_AFTER
    return ("…" if start else "") + line[start:end] + ("…" if end < len(line) else "")


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.replace("\x00", " ").split())


def _append_unescaped(text: str) -> str:
    """Append an unescaped copy if `text` has JSON escapes, since truncated JSON or JSON in prose cannot be parsed."""
    if "\\" not in text or not _CHARACTER_ESCAPE.search(text):
        return text
    return text + " · " + _ESCAPE_RUN.sub(lambda match: str(jsonio.loads(f'"{match[0]}"')), text)
