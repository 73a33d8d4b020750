"""The spool's stored format. `tests/golden/test_spool.py` drains a spool that the released version wrote."""

import importlib
import re
from enum import Enum
from pathlib import Path
from typing import get_args, get_origin

import msgspec
import pytest
from msgspec.structs import astuple, fields

import agenttrace
from agenttrace.enums import CallOutcome, EventType
from agenttrace.settings import Settings
from agenttrace.storage.packing import pack, unpack
from agenttrace.storage.rows import CallRow, EventRow, Row
from agenttrace.storage.store import Store
from agenttrace.storage.writing.spool import Spool
from agenttrace.storage.writing.spool_format import ROW_TAGS, decode_batch, encode_batch
from agenttrace.storage.writing.write_unit import WriteUnit
from agenttrace.storage.writing.writer import StoreWriter

EXPECTED_TAGS = {
    "ArtifactReferencesRow": "artifact_references",
    "ArtifactRow": "artifact",
    "AuditRow": "audit",
    "CallRow": "call",
    "ContentRow": "content",
    "EventRow": "event",
    "ImportRow": "import",
    "LinkRow": "link",
    "MeasuredSpanRow": "measured_span",
    "PayloadRow": "payload",
    "PeerRow": "peer",
    "SessionRow": "session",
    "SpanRow": "span",
    "ToolRunRow": "tool_run",
    "TraceRow": "trace",
}
ROW_TYPES_BY_NAME = {row_type.__name__: row_type for row_type in ROW_TAGS}


def iter_subclasses(base):
    for subclass in base.__subclasses__():
        yield subclass
        yield from iter_subclasses(subclass)


def build_sample_row(row_type):
    """Return a row in which every field, including each optional one, has a value of its annotated type."""

    def build_value(annotation):
        if get_origin(annotation) is list:
            return ["item"]
        value_type = (get_args(annotation) or [annotation])[0]
        if issubclass(value_type, Enum):
            return list(value_type)[-1]
        return {str: "text", int: 1, float: 1.5, bytes: b"\xff"}[value_type]

    return row_type(*(build_value(field.type) for field in fields(row_type)))


def encode_raw_batch(tag, values):
    return pack(msgspec.msgpack.encode([[[[tag, values]], {}, 1, None, [], 1]]))


def assert_identical_rows(actual, expected):
    """Compare the types too, because a `StrEnum` member equals its value."""
    assert actual == expected
    assert list(map(type, astuple(actual))) == list(map(type, astuple(expected)))


def test_every_row_type_has_unique_tag():
    package_directory = Path(agenttrace.__file__).parent
    for path in package_directory.rglob("*.py"):
        if re.search(r"class \w+\([^)]*Row\b", path.read_text()):
            importlib.import_module(".".join(path.relative_to(package_directory.parent).with_suffix("").parts))
    # Query results subclass row types with `array_like=False`, and are never written.
    row_types = {row_type for row_type in iter_subclasses(Row) if row_type.__struct_config__.array_like}
    assert row_types == ROW_TAGS.keys()
    assert len(set(ROW_TAGS.values())) == len(ROW_TAGS)


@pytest.mark.parametrize(("name", "expected_tag"), EXPECTED_TAGS.items())
def test_batch_round_trips_with_fixed_tag(name, expected_tag):
    unit = WriteUnit([build_sample_row(ROW_TYPES_BY_NAME[name])], {"hash": b"content"}, 1, "call", ("previous",), 7)
    data, rejected_units = encode_batch([unit])
    assert rejected_units == []
    (((stored_row,), *_),) = msgspec.msgpack.decode(unpack(data))
    assert stored_row[0] == expected_tag
    (decoded_unit,) = decode_batch(data)
    assert decoded_unit == unit
    assert_identical_rows(decoded_unit.rows[0], unit.rows[0])


@pytest.mark.parametrize(
    ("legacy_tag", "name"),
    [
        ("audit:AuditRow", "AuditRow"),
        ("links:LinkRow", "LinkRow"),
        ("rows:CallRow", "CallRow"),
        ("rows:ContentRow", "ContentRow"),
        ("rows:EventRow", "EventRow"),
        ("rows:MeasuredSpanRow", "MeasuredSpanRow"),
        ("rows:PayloadRow", "PayloadRow"),
        ("rows:SessionRow", "SessionRow"),
        ("rows:SpanRow", "SpanRow"),
        ("rows:TraceRow", "TraceRow"),
        ("sweeping:InUse", "ArtifactReferencesRow"),
        ("tool_runs:ToolRunRow", "ToolRunRow"),
    ],
)
def test_decode_batch_reads_legacy_tag(legacy_tag, name):
    row = build_sample_row(ROW_TYPES_BY_NAME[name])
    (unit,) = decode_batch(encode_raw_batch(f"agenttrace.storage.{legacy_tag}", astuple(row)))
    assert_identical_rows(unit.rows[0], row)


def test_decode_batch_uses_defaults_for_missing_trailing_fields():
    required_values = astuple(build_sample_row(CallRow))[:14]
    (unit,) = decode_batch(encode_raw_batch("call", required_values))
    assert unit.rows[0].outcome is CallOutcome.PENDING
    assert unit.rows[0].cost_source is None


def test_decode_batch_rejects_unknown_tag_and_enum_value():
    row = build_sample_row(EventRow)
    with pytest.raises(KeyError):
        decode_batch(encode_raw_batch("unknown", row))
    row.type = "unknown"
    with pytest.raises(ValueError, match="EventType"):
        decode_batch(encode_raw_batch("event", row))


def test_writer_drops_only_invalid_unit_when_draining_spool(tmp_path, store_settings):
    units = [
        WriteUnit(
            [EventRow(name, "s", None, None, at, EventType.RETRY, "test", "")], call_count=1, sequence_number=number
        )
        for number, (name, at) in enumerate([("a", 1), ("invalid", None), ("c", 1)], 1)
    ]
    spool = Spool(tmp_path / "spool")
    assert spool.add("other writer", units) == []
    store = Store(Settings(**store_settings), create=True)
    writer = StoreWriter(store.connect(), spool)
    writer.close()
    assert store.db.query("SELECT id FROM events ORDER BY id") == [("a",), ("c",)]
    assert writer.lost_call_count == 1
