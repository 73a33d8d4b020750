"""Serialization of tool results and exceptions, and matching of reported arguments."""

import dataclasses
import enum
import json
from collections import Counter, defaultdict
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agenttrace.analysis.tool_matching import score_tool_call_match
from agenttrace.dialects.types import ToolCall
from agenttrace.tool_sdk.client import encode_json
from agenttrace.tool_sdk.exceptions import deserialize_exception, serialize_exception
from agenttrace.tool_sdk.serialization import (
    DeserializationError,
    collect_return_classes,
    deserialize_value,
    serialize_value,
)


class Colour(enum.StrEnum):
    RED = "red"


class Point(NamedTuple):
    x: int
    y: float


@dataclasses.dataclass(frozen=True, slots=True)
class Place:
    point: Point
    colour: Colour


class Order(pydantic.BaseModel, extra="allow"):
    total: Decimal = pydantic.Field(alias="Total")
    places: list[Place] = []
    link: pydantic.HttpUrl | None = None

    @pydantic.field_validator("total")
    @classmethod
    def add_tax(cls, total):
        return total * 2


class RushOrder(Order):
    by: date


def list_orders() -> dict[str, Order | None]: ...


def round_trip_value(value, function=lambda: None):
    """Serialize `value` to JSON text, and restore it as a result of `function`."""
    return deserialize_value(*json.loads(encode_json(serialize_value(value))), collect_return_classes(function))


scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary()


@given(
    st.recursive(
        scalars | st.dates() | st.uuids() | st.frozensets(scalars, max_size=3),
        lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(scalars, inner),
        max_leaves=8,
    )
)
@settings(derandomize=True, deadline=None, max_examples=60)
def test_standard_values_round_trip(value):
    assert round_trip_value(value) == value and type(round_trip_value(value)) is type(value)


@pytest.mark.parametrize(
    "value",
    [
        datetime(2027, 1, 2, tzinfo=UTC),
        datetime(2027, 1, 2, tzinfo=ZoneInfo("Europe/Oslo")),
        timedelta(days=2, microseconds=5),
        [Path("a/b"), UUID(int=7), Decimal("1.10"), Counter("aab"), {1: (2,)}, {3}, float("inf"), "\udc80"],
    ],
)
def test_standard_values_keep_their_repr(value):
    assert repr(round_trip_value(value)) == repr(value)


def test_annotated_classes_are_restored_without_revalidation():
    place = Place(Point(1, 2.0), Colour.RED)
    value = {"a": RushOrder(Total="2.5", places=[place], by="2027-01-02", link="https://a.example", note=(1,))}
    restored = round_trip_value(value, list_orders)
    assert restored == value
    assert restored["a"].model_dump_json(exclude_unset=True) == value["a"].model_dump_json(exclude_unset=True)


def test_deserialization_error_states_reason():
    cyclic_list = []
    cyclic_list.append(cyclic_list)
    for value, expected_reason in [
        (Point(1, 2), "Point, which the tool's return annotation"),
        (cyclic_list, "contains itself"),
    ]:
        with pytest.raises(DeserializationError, match=expected_reason):
            round_trip_value(value)
    with pytest.raises(DeserializationError, match="defaultdict"):
        round_trip_value(defaultdict(list))
    with pytest.raises(DeserializationError, match=r"fields of .*Place have changed"):
        deserialize_value({"point": 1}, {"type": f"{__name__}.Place"}, collect_return_classes(list_orders))


class DeclinedError(LookupError):
    def __init__(self, code, *, card):
        super().__init__(f"declined with {code}")
        self.code, self.card = code, card


def capture_exception(function):
    try:
        function()
    except Exception as error:
        return error


@pytest.mark.parametrize(
    "error",
    [
        KeyError("city"),
        DeclinedError(51, card=("visa", 4)),
        capture_exception(lambda: open("/nowhere/at/all")),  # noqa: SIM115
        capture_exception(lambda: b"\xff".decode()),
        capture_exception(lambda: json.loads("{")),
    ],
    ids=lambda error: type(error).__name__,
)
def test_exception_is_restored_as_its_own_class(error):
    restored = deserialize_exception(json.loads(encode_json(serialize_exception(error))))
    assert (type(restored), str(restored), vars(restored)) == (type(error), str(error), vars(error))


def test_exception_class_is_substituted_instead_of_imported_when_not_loaded():
    serialized = serialize_exception(DeclinedError(51, card=None))
    serialized["classes"][0] = "antigravity.DeclinedError"
    restored = deserialize_exception(serialized)
    assert isinstance(restored, LookupError) and not isinstance(restored, DeclinedError)
    assert (type(restored).__name__, str(restored), restored.code) == ("DeclinedError", "declined with 51", 51)
    validation_error = capture_exception(Order)
    restored = deserialize_exception(serialize_exception(validation_error))
    assert str(restored) == str(validation_error) and isinstance(restored, ValueError)


@pytest.mark.parametrize(
    ("name", "requested_arguments", "reported_arguments", "expected"),
    [
        ("mcp__mail__send", {"n": "3", "ok": "True"}, {"n": 3, "ok": True, "cc": None}, True),
        ("mail.send", {"n": 3, "cc": None}, {"n": 3.0, "cc": []}, True),
        ("send", {"on": "2027-01-02T00:00:00Z"}, {"on": "2027-01-02T00:00:00+00:00"}, True),
        ("send", {"to": "a"}, {"letter": {"to": "a", "cc": ""}}, True),
        ("send", {"tags": '["a"]'}, {"tags": ["a"]}, True),
        ("send", "free text", {"input": "free text"}, True),
        ("resend", {"n": 3}, {"n": 3}, False),
        ("send", {"n": 3}, {"n": 4}, False),
        ("send", {"n": 3}, {"m": 3}, False),
        ("send", {"to": {"name": "a"}}, {"to": {"name": "b"}}, False),
    ],
)
def test_reported_arguments_match_requested_tool_call(name, requested_arguments, reported_arguments, expected):
    tool_call = ToolCall(name, None, requested_arguments)
    assert bool(score_tool_call_match(tool_call, "send", reported_arguments)) is expected
