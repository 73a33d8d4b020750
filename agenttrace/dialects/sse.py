"""Splits a streamed response into JSON events. It supports server-sent events and an incrementally sent JSON array.

A body may be truncated at any offset. An incomplete event is omitted.
"""

import json
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from agenttrace.dialects.json_values import JsonObject, filter_objects
from agenttrace.utils import jsonio

_DATA_LINE_PATTERN = re.compile(rb"\ndata:([^\n]*)")
_ERROR_EVENT_PATTERN = re.compile(rb"\nevent: ?error")
_PAYLOAD_LINE_PATTERN = re.compile(rb"\n(?:data:|\{)")
# Captures the payload of a data line, or b"" for a line that the fast path cannot handle.
_FAST_PATH_LINE_PATTERN = re.compile(rb"\n(?:data:([^\n]*)|event: ?error|\{)")
_BLANK_LINE_PATTERN = re.compile(rb"\n ?\n")
_EVENT_END_PATTERN = re.compile(rb"\n?(?: ?\n)?")
_ARRAY_SEPARATOR_PATTERN = re.compile(r"[\s,]*")
_decode_prefix = json.JSONDecoder(strict=False).raw_decode


class ParsedStream(NamedTuple):
    events: list[JsonObject]
    get_end_offset: Callable[[int], int]
    """Maps an event's index to the offset in the body at which that event ends."""
    has_done_marker: bool = False
    """Whether the stream contained `[DONE]`."""


def parse_json_object(data: bytes) -> JsonObject | None:
    """Parse `data`, or return None if it is not a valid JSON object."""
    try:
        value = jsonio.loads(data)
    except ValueError:
        return None
    return value if type(value) is dict else None


def parse_sse(body: bytes) -> ParsedStream:
    # Normalize to an LF before and after every line. CRLF becomes two bytes, so that offsets are preserved.
    text = b"\n" + (body.replace(b"\r\n", b" \n").replace(b"\r", b"\n") if b"\r" in body else body)
    return _parse_in_bulk(text) or _parse_by_event(text)


def _parse_in_bulk(text: bytes) -> ParsedStream | None:
    """Parse a typical stream, with one object per data line and no errors, in a single decoder call.

    Returns None for any other stream.
    """
    payloads = _FAST_PATH_LINE_PATTERN.findall(text)
    if not payloads or b"" in payloads:
        return None
    has_done_marker = payloads[-1].strip() == b"[DONE]"
    if has_done_marker:
        payloads.pop()
    try:
        events = filter_objects(jsonio.loads(b"[%b]" % b",".join(payloads)))
    except ValueError:
        return None

    def get_end_offset(index: int) -> int:
        return _find_event_end(text, next(islice(_DATA_LINE_PATTERN.finditer(text), index, None)).end())

    return ParsedStream(events, get_end_offset, has_done_marker) if len(events) == len(payloads) else None


def _parse_by_event(text: bytes) -> ParsedStream:
    events: list[JsonObject] = []
    end_offsets: list[int] = []
    has_done_marker, end = False, 0
    while payload := _PAYLOAD_LINE_PATTERN.search(text, end):
        start = max(end, text.rfind(b"\n\n", end, payload.end()), text.rfind(b"\n \n", end, payload.end()))
        blank_line = _BLANK_LINE_PATTERN.search(text, payload.end())
        end = blank_line.start() if blank_line else len(text)
        lines = _DATA_LINE_PATTERN.findall(text, start, end)
        has_done_marker = has_done_marker or any(line.strip() == b"[DONE]" for line in lines)
        for event in _parse_block(text[start:end], lines):
            events.append(event)
            end_offsets.append(_find_event_end(text, end))
    return ParsedStream(events, end_offsets.__getitem__, has_done_marker)


def _parse_block(block: bytes, lines: list[bytes]) -> list[JsonObject]:
    """Return the events in `block`, whose data lines are `lines`. An error event becomes `{"error": ...}`."""
    # A provider that fails mid-stream may write a bare error document without SSE framing.
    data = b"\n".join(lines) if lines else block
    event = _parse_if_object(data)
    if _ERROR_EVENT_PATTERN.search(block):
        if event is not None:
            return [event if event.get("error") else {"error": event}]
        is_truncated = not lines or data.lstrip()[:1] in (b"{", b"")
        return [] if is_truncated else [{"error": data.decode(errors="replace").strip()}]
    if event is not None:
        return [event]
    # Some servers omit the blank line between events.
    return filter_objects([_parse_if_object(line) for line in lines]) if len(lines) > 1 else []


def _parse_if_object(data: bytes) -> JsonObject | None:
    data = data.strip()
    return parse_json_object(data) if data.startswith(b"{") and data.endswith(b"}") else None


def _find_event_end(text: bytes, offset: int) -> int:
    """Return the offset in the original body just past the blank line that follows `offset` in `text`."""
    match = _EVENT_END_PATTERN.match(text, offset)
    return (match.end() if match else offset) - 1


def parse_array_stream(body: bytes) -> ParsedStream:
    # Latin-1 maps each byte to one character, so the decoder's positions are byte offsets in `body`.
    ranges = list(_iter_element_ranges(body.decode("latin-1")))
    events = [parse_json_object(body[start:end]) or {} for start, end in ranges]
    return ParsedStream(events, lambda index: ranges[index][1])


def _iter_element_ranges(text: str) -> Iterator[tuple[int, int]]:
    end = text.index("[") + 1
    while separator := _ARRAY_SEPARATOR_PATTERN.match(text, end):
        try:
            element: tuple[Any, int] = _decode_prefix(text, separator.end())
        except ValueError, RecursionError:
            return
        end = element[1]
        yield separator.end(), end
