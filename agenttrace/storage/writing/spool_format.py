"""The encoding of a spooled batch: a compressed MessagePack array of write units.

A row is stored as a `(tag, values)` pair. A spool may outlive the version that wrote it, so never change a tag, and
add a field to a row type only at the end and with a default.
"""

from enum import Enum
from functools import cache
from typing import Any, get_args

import msgspec
from msgspec.structs import fields

from agenttrace.storage.maintenance.garbage_collection import ArtifactReferencesRow
from agenttrace.storage.packing import pack, unpack
from agenttrace.storage.rows import (
    ArtifactRow,
    CallRow,
    ContentRow,
    EventRow,
    MeasuredSpanRow,
    PayloadRow,
    Row,
    SessionRow,
    SpanRow,
    TraceRow,
)
from agenttrace.storage.tables.audit import AuditRow
from agenttrace.storage.tables.imports import ImportRow
from agenttrace.storage.tables.links import LinkRow
from agenttrace.storage.tables.peers import PeerRow
from agenttrace.storage.tables.secret_locators import SecretLocatorRow
from agenttrace.storage.tables.tool_runs import ToolRunRow
from agenttrace.storage.writing.write_unit import WriteUnit

ROW_TAGS: dict[type[Row], str] = {
    ArtifactReferencesRow: "artifact_references",
    ArtifactRow: "artifact",
    AuditRow: "audit",
    CallRow: "call",
    ContentRow: "content",
    EventRow: "event",
    ImportRow: "import",
    LinkRow: "link",
    MeasuredSpanRow: "measured_span",
    PayloadRow: "payload",
    PeerRow: "peer",
    SecretLocatorRow: "secret_locator",
    SessionRow: "session",
    SpanRow: "span",
    ToolRunRow: "tool_run",
    TraceRow: "trace",
}
# Data migration: these are the tags in a spool that version 0.1.0 wrote. They are read, but never written.
_ROW_TYPES_BY_LEGACY_TAG: dict[str, type[Row]] = {
    "agenttrace.storage.audit:AuditRow": AuditRow,
    "agenttrace.storage.links:LinkRow": LinkRow,
    "agenttrace.storage.rows:CallRow": CallRow,
    "agenttrace.storage.rows:ContentRow": ContentRow,
    "agenttrace.storage.rows:EventRow": EventRow,
    "agenttrace.storage.rows:MeasuredSpanRow": MeasuredSpanRow,
    "agenttrace.storage.rows:PayloadRow": PayloadRow,
    "agenttrace.storage.rows:SessionRow": SessionRow,
    "agenttrace.storage.rows:SpanRow": SpanRow,
    "agenttrace.storage.rows:TraceRow": TraceRow,
    "agenttrace.storage.sweeping:InUse": ArtifactReferencesRow,
    "agenttrace.storage.tool_runs:ToolRunRow": ToolRunRow,
}
_ROW_TYPES_BY_TAG = {tag: row_type for row_type, tag in ROW_TAGS.items()} | _ROW_TYPES_BY_LEGACY_TAG

type _EncodedUnit = tuple[list[tuple[str, Any]], dict[str, bytes], int, str | None, tuple[str, ...], int]
"""The fields of a `WriteUnit`, in order."""


def encode_batch(units: list[WriteUnit]) -> tuple[bytes, list[WriteUnit]]:
    """Return the encoded batch, and the units that it omits because they contain an unserializable value."""
    encoded_units = []
    rejected_units = []
    for unit in units:
        try:
            encoded_units.append(msgspec.Raw(msgspec.msgpack.encode(_encode_unit(unit))))
        except TypeError, ValueError, OverflowError:
            rejected_units.append(unit)
    return pack(msgspec.msgpack.encode(encoded_units)), rejected_units


def decode_batch(data: bytes) -> list[WriteUnit]:
    """Return the units in `data`. Raise an exception if it is corrupt, or has an unknown tag or enum value."""
    return [
        WriteUnit([_decode_row(tag, values) for tag, values in encoded_unit[0]], *encoded_unit[1:])
        for encoded_unit in msgspec.msgpack.decode(unpack(data), type=list[_EncodedUnit])
    ]


def _encode_unit(unit: WriteUnit) -> _EncodedUnit:
    rows = [(ROW_TAGS[type(row)], row) for row in unit.rows]
    return rows, unit.artifacts, unit.call_count, unit.call_id, unit.depends_on, unit.sequence_number


def _decode_row(tag: str, values: list[Any]) -> Row:
    # Only enum fields are validated. The database rejects any other invalid value, which costs one unit, not the batch.
    row_type = _ROW_TYPES_BY_TAG[tag]
    row = row_type(*values)
    for name, enum_type in _list_enum_fields(row_type):
        if (value := getattr(row, name)) is not None:
            setattr(row, name, enum_type(value))
    return row


@cache
def _list_enum_fields(row_type: type[Row]) -> list[tuple[str, type[Enum]]]:
    return [
        (field.name, member_type)
        for field in fields(row_type)
        for member_type in get_args(field.type) or [field.type]
        if isinstance(member_type, type) and issubclass(member_type, Enum)
    ]
