"""Infers whether a tool call succeeded from its result.

`error` requires explicit evidence: a flag, an exit code, a top-level field or the first line of the text.
`unknown` is for an ambiguous result: an empty one, shell output without an exit code, or a short line with a failure
keyword. Every other result is `ok`.
"""

import functools
import re
from typing import Any

from agenttrace.analysis.result_fields import (
    classify_result_fields,
    normalize_field_names,
    parse_leading_fields,
    unwrap_envelope,
)
from agenttrace.analysis.result_text import MAX_EDGE_CHARACTERS, classify_exit_code, classify_result_text
from agenttrace.dialects.types import ToolResult
from agenttrace.enums import ToolStatus
from agenttrace.utils import jsonio

_MAX_PARSED_CHARACTERS = 256 * 1024
_MAX_FIELDS = 64
_MAX_DEPTH = 6
_OBJECT_PREFIX = re.compile(r"\{|(?:status|success|ok|error)=")
# A list whose first element or field name shows that it is plain data does not need to be parsed.
_DATA_LIST_PREFIX = re.compile(r'\[\s*(?:\]|"|\{\s*"(?!(?:type|text|loc|error|stdout|stderr|outcome)"))')
_COMMAND_TOOL_NAME = re.compile(
    r"bash|shell|terminal|(?:run|exec|execute)_?(?:command|cmd|code|python|script)|^(?:exec|sh|python)$|repl$"
)
_READER_TOOL_NAME = re.compile(
    r"(?:^|[_.-])(?:read|cat|view|open|grep|search|fetch|tail|logs?)(?:$|[_.-]|file)|^web(?:fetch|search)"
)


def classify_tool_result(result: ToolResult) -> ToolStatus:
    """Return the status of `result`.

    Set `result.name` if it is known: a traceback is a failure if `bash` returned it, but not if `read_file` did.
    """
    if result.is_error:
        return ToolStatus.ERROR
    reads_content, runs_commands = _classify_tool_name((result.name or "")[-64:])
    if result.is_error is False:
        # For a shell, `is_error` reflects the exit code. For other tools it only means that no exception was raised,
        # and many tools catch their exceptions and return the message.
        if not runs_commands and _classify_value(result.text, reads_content, runs_commands, 0) == ToolStatus.ERROR:
            return ToolStatus.ERROR
        return ToolStatus.OK
    status = _classify_value(result.text, reads_content, runs_commands, 0)
    return status or (ToolStatus.UNKNOWN if runs_commands else ToolStatus.OK)


@functools.lru_cache(1024)
def _classify_tool_name(name: str) -> tuple[bool, bool]:
    """Return whether the tool `name` returns external text, and whether it executes commands or code."""
    runs_commands = bool(_COMMAND_TOOL_NAME.search(name.lower()))
    reads_content = not runs_commands and bool(_READER_TOOL_NAME.search(name.lower()))
    return reads_content, runs_commands


def _classify_value(value: Any, reads_content: bool, runs_commands: bool, depth: int) -> ToolStatus | None:
    """Return the status that `value` indicates, or None if it indicates none."""
    if depth > _MAX_DEPTH:
        return None
    if isinstance(value, str):
        return _classify_text(value, reads_content, runs_commands, depth)
    if isinstance(value, dict) and len(value) <= _MAX_FIELDS:
        fields = normalize_field_names(value)
        if status := classify_result_fields(fields):
            return status
        return _classify_value(unwrap_envelope(fields), reads_content, runs_commands, depth + 1)
    if isinstance(value, list) and value and isinstance(first := value[0], dict):
        if "outcome" in first and "stdout" in first:
            # There is one entry for each command that the shell ran.
            statuses = [_classify_value(item, reads_content, runs_commands, depth + 1) for item in value[:_MAX_FIELDS]]
            return ToolStatus.ERROR if ToolStatus.ERROR in statuses else statuses[0]
        # A list is data, unless it consists of content blocks, validation errors or a single error object.
        if first.keys() <= {"type", "text", "annotations"} or "loc" in first or (len(value), *first) == (1, "error"):
            return _classify_value(first, reads_content, runs_commands, depth + 1)
    return None


def _classify_text(text: str, reads_content: bool, runs_commands: bool, depth: int) -> ToolStatus | None:
    head = text[:MAX_EDGE_CHARACTERS].strip()
    if not head:
        return ToolStatus.UNKNOWN
    if _DATA_LIST_PREFIX.match(head):
        return None
    if len(text) <= _MAX_PARSED_CHARACTERS and head.startswith(("{", "[{", "[\n", '"')):
        try:
            return _classify_value(jsonio.loads(text), reads_content, runs_commands, depth + 1)
        except ValueError:
            pass
    if _OBJECT_PREFIX.match(head):
        return _classify_value(parse_leading_fields(head), reads_content, runs_commands, depth + 1)
    tail = text[-MAX_EDGE_CHARACTERS:].rstrip()
    if not reads_content and (status := classify_exit_code(head, tail)):
        return status
    return classify_result_text(head, tail, reads_content=reads_content, runs_commands=runs_commands)
