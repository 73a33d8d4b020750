"""Classifies a structured tool result by its top-level fields. Nested fields are the tool's data and are ignored."""

import re
from typing import Any

from agenttrace.enums import ToolStatus

# Field names are compared in lowercase and without underscores, so `exit_code` and `exitCode` are equal.
_EXIT_CODE_FIELDS = ("exitcode", "returncode", "exitstatus", "errcode")
_SUCCESS_FLAG_FIELDS = ("success", "ok", "succeeded", "successful")
_HTTP_STATUS_FIELDS = ("status", "statuscode", "httpstatus", "httpcode")
_ERROR_FIELDS = ("error", "errormessage", "errormsg", "errmsg", "errorcode", "err", "exception", "traceback", "错误")
_STATUS_FIELDS = ("status", "outcome", "type", "状态")
_OTHER_INDICATOR_FIELDS = ("iserror", "timedout", "errors", "code", "loc", "metadata")
_INDICATOR_FIELDS = frozenset(
    _EXIT_CODE_FIELDS
    + _SUCCESS_FLAG_FIELDS
    + _HTTP_STATUS_FIELDS
    + _ERROR_FIELDS
    + _STATUS_FIELDS
    + _OTHER_INDICATOR_FIELDS
)
_PAYLOAD_FIELDS = (
    "result",
    "output",
    "returnvalue",
    "response",
    "content",
    "text",
    "value",
    "message",
    "msg",
    "detail",
)
_METADATA_FIELDS = ("name", "data", "reason", "details", "meta", "annotations", "structuredcontent")
# An object with no other fields is an envelope around a result. Any other object is a data record.
_ENVELOPE_FIELDS = _INDICATOR_FIELDS.union(_PAYLOAD_FIELDS, _METADATA_FIELDS)

_NO_ERROR_VALUES = {"", "0", "none", "(none)", "null", "nil", "false", "ok", "success", "no error", "n/a", "无"}
_ERROR_STATUSES = {"error", "outcome_failed", "outcome_deadline_exceeded", "错误"}
_FAILED_STATUSES = {"failed", "fail", "failure", "timeout", "timed_out", "denied", "not_found", "失败"}

_FIELD = re.compile(
    r"""[{,\s]*[:'"]?(\w{1,40})['"]?\s?(?:=>|[:=])\s?("(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?|[\w.-]+|\{\}|\[\]|[{\[])"""
)
_LITERALS = {"true": True, "false": False, "none": None, "null": None, "nil": None, "{}": None, "[]": None}


def normalize_field_names(fields: dict[str, Any]) -> dict[str, Any]:
    return {name.lower().replace("_", ""): value for name, value in fields.items()}


def parse_leading_fields(head: str) -> dict[str, Any]:
    """Parse the fields of a truncated JSON object or a Python or Ruby literal, up to the first nested value."""
    fields: dict[str, Any] = {}
    offset = 0
    while match := _FIELD.match(head, offset):
        name, value = match.groups()
        fields[name] = int(value) if value.removeprefix("-").isdecimal() else _parse_literal(value)
        if value in "{[":
            break
        offset = match.end()
    return fields


def _parse_literal(value: str) -> object:
    if value[0].isdigit():
        # A non-integer number, as in `error=0.03`, is a measurement and does not indicate a status.
        return None
    return _LITERALS.get(value.lower(), value.strip("'\""))


def classify_result_fields(fields: dict[str, Any]) -> ToolStatus | None:
    """Return the status that the normalized `fields` indicate, or None if they indicate none."""
    if _INDICATOR_FIELDS.isdisjoint(fields):
        return None
    if fields.get("iserror") is True or fields.get("timedout") is True:
        return ToolStatus.ERROR
    return _classify_flags(fields) or _classify_error_fields(fields) or _classify_status_fields(fields)


def unwrap_envelope(fields: dict[str, Any]) -> Any:
    """Return the payload of an envelope such as `{"result": ...}`, or None if it is empty or `fields` is a record."""
    if _ENVELOPE_FIELDS.issuperset(fields):
        for name in _PAYLOAD_FIELDS:
            if fields.get(name):
                return fields[name]
    return None


def _classify_flags(fields: dict[str, Any]) -> ToolStatus | None:
    """Classify by exit codes and boolean success flags."""
    # Codex nests the exit code under `metadata`, and OpenAI's shell tool nests it under `outcome`.
    nested = fields.get("metadata") or fields.get("outcome")
    if isinstance(nested, dict):
        if nested.get("type") == "timeout":
            return ToolStatus.ERROR
        fields = {"exitcode": nested.get("exit_code")} | fields
    success_flags = [fields[name] == 0 for name in _EXIT_CODE_FIELDS if type(fields.get(name)) is int]
    success_flags += [fields[name] for name in _SUCCESS_FLAG_FIELDS if type(fields.get(name)) is bool]
    if not success_flags:
        return None
    return ToolStatus.OK if all(success_flags) else ToolStatus.ERROR


def _classify_error_fields(fields: dict[str, Any]) -> ToolStatus | None:
    if "level" in fields and not {"time", "timestamp", "ts", "@timestamp"}.isdisjoint(fields):
        return ToolStatus.OK  # A structured log record.
    if any(_is_error_value(fields[name]) for name in _ERROR_FIELDS if name in fields):
        return ToolStatus.ERROR
    if "loc" in fields and "msg" in fields:
        return ToolStatus.ERROR  # A Pydantic validation error.
    if isinstance(fields.get("errors"), list | dict) and fields["errors"]:
        # If there is data too, `errors` may describe a partial result or be a linter's output.
        has_only_errors = _ENVELOPE_FIELDS.issuperset(fields) and not fields.get("data")
        return ToolStatus.ERROR if has_only_errors else ToolStatus.UNKNOWN
    return None


def _is_error_value(value: object) -> bool:
    if isinstance(value, str):
        return value[:20].strip().lower() not in _NO_ERROR_VALUES
    if isinstance(value, dict) and value.get("code") == 0:
        return False
    return bool(value) and not isinstance(value, float)


def _classify_status_fields(fields: dict[str, Any]) -> ToolStatus | None:
    """Classify by status strings and HTTP status codes."""
    statuses = {value[:80].lower() for name in _STATUS_FIELDS if isinstance(value := fields.get(name), str)}
    if not statuses.isdisjoint(_ERROR_STATUSES) or any(status.endswith("tool_result_error") for status in statuses):
        return ToolStatus.ERROR
    if not statuses.isdisjoint(_FAILED_STATUSES):
        # In a record such as `{"job": 7, "status": "failed"}`, the job may have failed while the lookup succeeded.
        return ToolStatus.ERROR if _ENVELOPE_FIELDS.issuperset(fields) else ToolStatus.UNKNOWN
    has_message = "message" in fields or "msg" in fields
    for name in (*_HTTP_STATUS_FIELDS, "code") if has_message else _HTTP_STATUS_FIELDS:
        code = fields.get(name)
        if isinstance(code, str) and len(code) == 3 and code.isdecimal():
            code = int(code)
        if isinstance(code, int) and (400 <= code < 600 or (name == "code" and code < 0)):
            return ToolStatus.ERROR
    return ToolStatus.OK if "success" in statuses or "ok" in statuses else None
