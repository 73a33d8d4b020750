"""Encodes the store's rows as cassette lines, and decodes them with every value validated and masked."""

import re
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta
from msgspec.structs import asdict, fields

from agenttrace.enums import ContentLevel
from agenttrace.replay.cassette.format import CassetteFormatError, CassetteLine, decode_line, encode_line
from agenttrace.storage.rows import CallRow, EventRow, Row, SessionRow, SpanRow, TraceRow
from agenttrace.storage.tables.tool_runs import ToolRunRow
from agenttrace.utils import jsonio

ROW_TYPES_BY_KIND: dict[str, type[Row]] = {
    "session": SessionRow,
    "trace": TraceRow,
    "span": SpanRow,
    "call": CallRow,
    "event": EventRow,
    "tool_run": ToolRunRow,
}
BACK_REFERENCE_COLUMNS = {
    "trace_id": "trace",
    "span_id": "span",
    "parent_id": "span",
    "parent_span_id": "span",
    "previous_id": "call",
}
"""Columns that must refer to an earlier line, which rules out cycles, with the kind of that line."""
ID_COLUMNS = {*BACK_REFERENCE_COLUMNS, "id", "session_id", "call_id", "result_call_id"}
ROW_ID_PATTERN = re.compile(r"\b[0-9a-f]{16}\b")

_KINDS_BY_ROW_TYPE = {row_type: kind for kind, row_type in ROW_TYPES_BY_KIND.items()}
# Columns that are derived from other lines or are meaningful only in the original store, with their initial values.
_OMITTED_COLUMNS: dict[type[Row], dict[str, Any]] = {
    SessionRow: {"origin_id": None, "kept": ContentLevel.WHOLE},
    CallRow: {"match_key": "", "replayed_from": None},
    ToolRunRow: {"arguments": b"", "answer": b"", "recipe": None, "sealed": None},
}
_JSON_COLUMNS = ("routes", "changes", "data")
_BOUNDED_NUMBER_TYPES: dict[Any, Any] = {
    int: Annotated[int, Meta(ge=-(2**31), le=2**40)],
    float: Annotated[float, Meta(ge=-(2**31), le=2**35)],
}
_BOUNDED_NUMBER_TYPES |= {plain | None: bounded | None for plain, bounded in _BOUNDED_NUMBER_TYPES.items()}
# A route is appended to the proxy's address to form a base URL, where a leading `@host` would change the host.
_ROUTE_PATTERN = re.compile(r"(/[\w./:~%=+@-]*)?", re.ASCII)
_NON_PATH_ROUTE_KEYS = ("keys", "intercepted")


def encode_row(row: Row) -> bytes:
    columns = _build_line_type(type(row)).__struct_fields__
    values = {name: value for name, value in asdict(row).items() if value is not None and name in columns}
    values |= {name: jsonio.loads(values[name]) for name in _JSON_COLUMNS if name in values}
    return encode_line(_KINDS_BY_ROW_TYPE[type(row)], values)


def decode_row(kind: str, line: bytes, session_id: str, mask_text: Callable[[str], str]) -> Any:
    """Return the row on `line`, as part of the session `session_id`, with `mask_text` applied to its text."""
    row_type = ROW_TYPES_BY_KIND[kind]
    values = asdict(decode_line(line, kind, _build_line_type(row_type)))
    for name, value in values.items():
        if name in ID_COLUMNS and value is not None and not ROW_ID_PATTERN.fullmatch(value):
            raise CassetteFormatError(f"`{name}` is not an id")
        if name == "routes":
            _validate_routes(value or {})
        if isinstance(value, dict):
            values[name] = mask_text(jsonio.dumps(value).decode())
        elif type(value) is str and name not in ID_COLUMNS:  # `isinstance` would also match enum members.
            values[name] = mask_text(value.replace("\0", "\ufffd"))
    if row_type is not SessionRow:
        values["session_id"] = session_id
    return row_type(**values, **_OMITTED_COLUMNS.get(row_type, {}))


@cache
def _build_line_type(row_type: type[Row]) -> Any:
    """Return a struct type that validates the cassette line of `row_type`."""
    line_fields: list[Any] = []
    for column in fields(row_type):
        if column.name in _JSON_COLUMNS:
            line_fields.append((column.name, dict[str, Any], column.default))
        elif column.name not in ("session_id", *_OMITTED_COLUMNS.get(row_type, ())):
            default = None if column.required and isinstance(None, column.type) else column.default
            line_fields.append((column.name, _BOUNDED_NUMBER_TYPES.get(column.type, column.type), default))
    return msgspec.defstruct(row_type.table, line_fields, bases=(CassetteLine,), kw_only=True)


def _validate_routes(routes: dict[str, Any]) -> None:
    for key, path in routes.items():
        if not isinstance(path, str) or not (key in _NON_PATH_ROUTE_KEYS or _ROUTE_PATTERN.fullmatch(path)):
            raise CassetteFormatError("a route is not a plain path")
