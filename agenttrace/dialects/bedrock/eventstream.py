"""Converts AWS's binary event stream to and from a text form that parses as server-sent events and can be masked.

The text form starts with `TEXT_FORM_PREFIX`. Each frame is then a block of these lines:

    event: NAME      the three standard headers, with this event type; `error` for an exception
    headers: JSON    any other set of headers, as pairs
    wrapped: TEXT    the payload was `{"bytes":"<base64>` followed by TEXT; `data` is the decoded base64
    data: TEXT       one line of the payload
    bytes: TEXT      instead of the above, a truncated, corrupt or binary frame, with `%XX` for unprintable bytes

Lengths and checksums are omitted, and `from_text` recomputes them, so masking may change the length of a payload.
"""

import re
import struct
from base64 import b64decode, b64encode
from collections.abc import Iterator
from urllib.parse import unquote_to_bytes
from zlib import crc32

from agenttrace.utils import jsonio

TEXT_FORM_PREFIX = b": aws-eventstream\n\n"

_PRELUDE = struct.Struct(">III")  # The frame length, the headers length, and the CRC-32 of those two.
_STRING_HEADER_TYPE = 7
_STANDARD_HEADERS_PATTERN = re.compile(
    rb"\x0b:event-type\x07\x00(.)(\w+)\r:content-type\x07\x00\x10application/json\r:message-type\x07\x00\x05event",
    re.DOTALL,
)
_WRAPPED_PAYLOAD_PATTERN = re.compile(rb'\{"bytes":"([A-Za-z0-9+/=]+)("[ -~]*)')
_UNPRINTABLE_PATTERN = re.compile("[\x00-\x1f\x7f%\udc80-\udcff]")


def to_text(body: bytes) -> bytes:
    # A frame starts with its length, which is below 32 MB. An error response is plain JSON and is not converted.
    if not body.startswith((b"\x00", b"\x01", TEXT_FORM_PREFIX)):
        return body
    return TEXT_FORM_PREFIX + b"".join(block + b"\n\n" for block in _iter_blocks(body))


def from_text(text: bytes) -> bytes:
    if not text.startswith(TEXT_FORM_PREFIX):
        return text
    return b"".join(_encode_frame(block) for block in text[len(TEXT_FORM_PREFIX) :].split(b"\n\n") if block)


def _iter_blocks(body: bytes) -> Iterator[bytes]:
    start = 0
    while start + _PRELUDE.size <= len(body):
        length, headers_length, checksum = _PRELUDE.unpack_from(body, start)
        if checksum != crc32(body[start : start + 8]) or not 16 + headers_length <= length <= len(body) - start:
            break
        frame = body[start : start + length]
        try:
            yield _format_frame(frame, headers_length)
        except ValueError, IndexError:
            yield _format_raw_bytes(frame)
        start += length
    if start < len(body):
        yield _format_raw_bytes(body[start:])


def _format_frame(frame: bytes, headers_length: int) -> bytes:
    """Return the text form of `frame`. Raise ValueError or IndexError if that could not be reversed exactly."""
    headers = frame[12 : 12 + headers_length]
    payload = frame[12 + headers_length : -4]
    if crc32(frame[:-4]) != int.from_bytes(frame[-4:]):
        raise ValueError("the frame's checksum does not match")
    lines = _format_headers(headers)
    wrapped = _WRAPPED_PAYLOAD_PATTERN.fullmatch(payload)
    if wrapped and b64encode(decoded := b64decode(wrapped[1])) == wrapped[1]:
        lines.append(b"wrapped: " + wrapped[2])
        payload = decoded
    if "\r" in payload.decode():
        raise ValueError("the payload contains CR, which would parse as a line break")
    return b"\n".join([*lines, b"data: " + payload.replace(b"\n", b"\ndata: ")])


def _format_headers(headers: bytes) -> list[bytes]:
    standard = _STANDARD_HEADERS_PATTERN.fullmatch(headers)
    if standard and standard[1][0] == len(standard[2]):
        return [b"event: " + standard[2]]
    pairs = []
    offset = 0
    while offset < len(headers):
        name_end = offset + 1 + headers[offset]
        end = name_end + 3 + int.from_bytes(headers[name_end + 1 : name_end + 3])
        if headers[name_end] != _STRING_HEADER_TYPE or end > len(headers):
            raise ValueError("the header is not a complete string")
        pairs.append((headers[offset + 1 : name_end].decode(), headers[name_end + 3 : end].decode()))
        offset = end
    is_error = dict(pairs).get(":message-type") in ("exception", "error")
    return [b"event: error"] * is_error + [b"headers: " + jsonio.dumps(pairs)]


def _format_raw_bytes(data: bytes) -> bytes:
    text = data.decode(errors="surrogateescape")
    return b"bytes: " + _UNPRINTABLE_PATTERN.sub(lambda match: f"%{ord(match[0]) & 0xFF:02X}", text).encode()


def _encode_frame(block: bytes) -> bytes:
    head, _, data = block.partition(b"\ndata: ")
    fields = dict(line.partition(b": ")[::2] for line in head.split(b"\n"))
    if b"bytes" in fields:
        return unquote_to_bytes(fields[b"bytes"])
    if b"headers" in fields:
        pairs = jsonio.loads(fields[b"headers"])
    else:
        name = fields.get(b"event", b"").decode()
        pairs = [(":event-type", name), (":content-type", "application/json"), (":message-type", "event")]
    payload = data.replace(b"\ndata: ", b"\n")
    if b"wrapped" in fields:
        payload = b'{"bytes":"' + b64encode(payload) + fields[b"wrapped"]
    headers = b"".join(_encode_header(name.encode(), value.encode()) for name, value in pairs)
    lengths = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = lengths + crc32(lengths).to_bytes(4) + headers + payload
    return frame + crc32(frame).to_bytes(4)


def _encode_header(name: bytes, value: bytes) -> bytes:
    return bytes([len(name), *name, _STRING_HEADER_TYPE]) + len(value).to_bytes(2) + value
