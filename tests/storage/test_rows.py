"""Conversion between rows, column values and enum members."""

from enum import StrEnum
from typing import get_args

import pytest
from msgspec.structs import fields

from agenttrace import enums
from agenttrace.storage.rows import CallRow, EventRow, SessionRow, SpanRow, TraceRow
from tests.support.harness import RecorderHarness


@pytest.fixture
def db(store_settings):
    with RecorderHarness(store_settings.pop("data"), **store_settings) as harness:
        chat = harness.start_chat("Build it.")
        for _ in range(4):
            chat.call_tool("bash", "Exit code 2", command="make")
    return harness.db


@pytest.mark.parametrize("row_type", [SessionRow, TraceRow, SpanRow, CallRow, EventRow])
def test_select_returns_values_of_annotated_types(db, row_type):
    rows = db.select(row_type, "")
    assert rows
    for row in rows:
        for field in fields(row_type):
            assert type(getattr(row, field.name)) in (get_args(field.type) or [field.type]), field.name


def test_enum_members_are_stored_by_value(db):
    stored = db.query("SELECT DISTINCT source, outcome, usage_source, cost_source FROM calls")
    assert stored == [("live", "ok", "reported", "listed")]
    assert db.query_value("SELECT COUNT(*) FROM traces WHERE verdict = ?", [enums.TraceVerdict.LOOP_DETECTED]) == 1


def test_enum_members_print_like_their_values():
    classes = [value for value in vars(enums).values() if isinstance(value, type) and issubclass(value, StrEnum)]
    members = [member for enum_class in classes for member in enum_class]
    assert [f"{member} {member!r}" for member in members] == [f"{member.value} {member.value!r}" for member in members]


def test_span_status_is_union_of_call_outcome_and_tool_status():
    assert set(enums.SpanStatus) == {*enums.CallOutcome, *enums.ToolStatus}
