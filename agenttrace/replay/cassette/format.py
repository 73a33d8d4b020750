"""The cassette file format: JSON Lines, in which each line is an object whose first key is the line's kind.

The last line contains a checksum for each preceding line. Corruption is therefore reported by line number, while the
lines that people review contain no checksums.
"""

import re
from base64 import urlsafe_b64encode
from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any
from zlib import crc32

import msgspec
from msgspec import Meta, Raw, Struct

from agenttrace.errors import AgentTraceError
from agenttrace.utils import jsonio

CASSETTE_VERSION = 1
MAX_CASSETTE_BYTES = 512 * 2**20

BoundedCount = Annotated[int, Meta(ge=0, le=2**40)]
HeaderPair = tuple[
    Annotated[str, Meta(pattern=r"\A[\w!#$%&'*+.^`|~:-]+\Z")], Annotated[str, Meta(pattern=r"\A[^\0\r\n]*\Z")]
]

_LINE_KIND_PATTERN = re.compile(rb'\{\s*"(\w+)"')
_STREAM_EVENT_PATTERN = re.compile(rb"(?s).+?(?:\n\r?\n|\Z)")
_CHECKSUM_LENGTH = 4


class CassetteFormatError(Exception):
    """A line is invalid. The message is a clause that `build_line_error` places after the line number."""


class CassetteLine(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """The base class of line schemas. Their field names are keys in the file."""


class PreambleLine(CassetteLine):
    agenttrace_cassette: int
    key_id: Annotated[str, Meta(pattern=r"\A[0-9a-f]{16}\Z")]


class ExchangeLine(CassetteLine):
    """The details of a call besides its row and its bodies. Each field is copied by name from `Payload`."""

    query: str = ""
    request_headers: list[HeaderPair] = []
    declared_agent: str | None = None
    inherited: BoundedCount = 0
    bare: bool = False
    response_headers: list[HeaderPair] = []
    responded_ms: BoundedCount | None = None
    timing: list[tuple[BoundedCount, BoundedCount]] = []
    cut: bool = False
    unreplayable: str | None = None
    recipe: list[dict[str, Any]] | None = None


class ContentFragment(CassetteLine, kw_only=True):
    """Bytes in their most readable lossless form, or a reference to content that an earlier call sent."""

    field: str | None = None
    """The name of a request field. It is empty for the request's options, and None for a history entry."""
    as_in: str | None = None
    """The id of an earlier call that sent the same content."""
    entries: tuple[BoundedCount, BoundedCount] | None = None
    """The `(start, end)` slice of that call's history."""
    before: str = ""
    json: Raw = Raw()
    indent: Annotated[int, Meta(ge=0, le=2)] = 0
    after: str = ""
    base64: bytes = b""

    @classmethod
    def from_bytes(cls, data: bytes, field: str | None = None) -> ContentFragment:
        """Represent `data` as JSON, as JSON within text, as text or as base64, whichever is the first to round-trip."""
        try:
            text = data.decode()
        except UnicodeDecodeError:
            return cls(field=field, base64=data)
        start, end = data.find(b"{"), data.rfind(b"}") + 1
        for prefix, value, suffix in ((b"", data, b""), (data[:start], data[start:end], data[end:])):
            try:
                single_line = msgspec.json.format(value, indent=0)
            except ValueError, RecursionError:
                continue
            is_embeddable = b"\n" not in value and b"\r" not in value and value == value.strip()
            raw, indent = (value, 0) if is_embeddable else (single_line, 2)
            fragment = cls(field=field, before=prefix.decode(), json=Raw(raw), indent=indent, after=suffix.decode())
            if fragment.to_bytes() == data:
                return fragment
        return cls(field=field, before=text)

    def to_bytes(self) -> bytes:
        value = msgspec.json.format(bytes(self.json), indent=self.indent) if self.indent else bytes(self.json)
        return self.before.encode() + value + self.after.encode() + self.base64


class ToolExchangeLine(CassetteLine):
    arguments: ContentFragment
    answer: ContentFragment
    recipe: list[dict[str, Any]] | None = None


def split_stream_events(body: bytes) -> list[bytes]:
    """Split `body` after each blank line, so that each server-sent event gets its own cassette line."""
    return _STREAM_EVENT_PATTERN.findall(body)


def encode_line(kind: str, value: object) -> bytes:
    return jsonio.dumps({kind: value})


def decode_line[T](line: bytes, kind: str, value_type: type[T]) -> T:
    values: dict[str, T] = msgspec.json.decode(line, type=dict[str, value_type])  # type: ignore[valid-type]
    return values[kind]


def encode_cassette(lines: list[bytes]) -> bytes:
    """Return the file's content: `lines`, followed by the `end` line with their checksums."""
    return b"\n".join([*lines, encode_line("end", "".join(map(_compute_checksum, lines))), b""])


def read_cassette_lines(path: Path) -> list[bytes]:
    """Return all lines except the `end` line, after validating the file's size, version and checksums."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_CASSETTE_BYTES + 1)
    except OSError as error:
        raise AgentTraceError(f"Cannot read the cassette {path}: {error.strerror}.") from None
    if len(data) > MAX_CASSETTE_BYTES:
        raise AgentTraceError(f"{path} exceeds the maximum cassette size of {MAX_CASSETTE_BYTES // 2**20} MB.")
    lines = [line.strip() for line in data.removeprefix(BOM_UTF8).rstrip().split(b"\n")]
    version_match = re.match(rb'\{\s*"agenttrace_cassette"\s*:\s*(\d{1,9})\b', lines[0])
    if not version_match:
        raise AgentTraceError(
            f"{path}, line 1: this is not a cassette. Create one with `agenttrace export REF -o FILE`."
        )
    if (version := int(version_match[1])) != CASSETTE_VERSION:
        raise AgentTraceError(
            f"{path}, line 1: the format version is {version}, expected {CASSETTE_VERSION}. Upgrade AgentTrace."
        )
    *lines, last_line = lines
    end_match = re.fullmatch(rb'\{\s*"end"\s*:\s*(?:null|"([\w-]*)")\s*\}', last_line)
    if not end_match:
        raise build_line_error(path, len(lines) + 1, "the `end` line is missing, so the file may be truncated")
    if end_match[1] is not None:
        _verify_checksums(path, lines, end_match[1].decode())
    return lines


def iter_numbered_lines(lines: list[bytes]) -> Iterator[tuple[int, str, bytes]]:
    """Yield the number, kind and content of each non-blank line."""
    for line_number, line in enumerate(lines, 1):
        if line:
            kind_match = _LINE_KIND_PATTERN.match(line)
            yield line_number, kind_match[1].decode() if kind_match else "", line


def build_line_error(path: Path, line_number: int, reason: str) -> AgentTraceError:
    return AgentTraceError(
        f"{path}, line {line_number}: {reason}. Nothing was imported. Restore the file, or export it again."
    )


def _verify_checksums(path: Path, lines: list[bytes], checksums: str) -> None:
    reason = 'checksum mismatch (if you edited the file on purpose, make the last line {"end":null})'
    offset = 0
    for line_number, _, line in iter_numbered_lines(lines):
        if _compute_checksum(line) != checksums[offset : offset + _CHECKSUM_LENGTH]:
            raise build_line_error(path, line_number, reason)
        offset += _CHECKSUM_LENGTH
    if offset < len(checksums):  # Lines are missing before the `end` line.
        raise build_line_error(path, len(lines) + 1, reason)


def _compute_checksum(line: bytes) -> str:
    return urlsafe_b64encode(crc32(line).to_bytes(4)[:3]).decode()
