"""Removes recorded text from rows, for `content: metadata` and for pruning."""

import re
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from agenttrace.dialects.types import Message, Reply
from agenttrace.enums import ContentLevel, Decision, EventType, SpanStatus, SpanType
from agenttrace.errors import AgentTraceError
from agenttrace.storage.lookups import decode_payload_row
from agenttrace.storage.payload import Payload, encode_payload
from agenttrace.storage.rows import CallRow, EventRow, PayloadRow, Row, SessionRow, SpanRow, TraceRow
from agenttrace.utils import jsonio

type TextReplacer = Callable[[str], str]
"""Returns the replacement for a removed text."""

_ERROR_CODE_PATTERN = re.compile(
    r"HTTP \d{3}|replay_miss|loop_detected|aborted|[a-z_]{0,40}"
    r"(?:error|exception|exceeded|exhausted|quota|api_key|not_found|argument|unavailable|denied|filter)",
    re.IGNORECASE,
)
_ROW_ID_PATTERN = re.compile("[0-9a-f]{16}")
_MISSING_HISTORY: list[str | tuple[int, int]] = [""]
"""Refers to a nonexistent artifact, so that a stripped call is never loaded as a call with an empty request."""
_MISSING_CONTENT_REASONS = {
    ContentLevel.METADATA: "it was recorded with `content: metadata`, so its prompts and replies are not stored",
    ContentLevel.SUMMARY: "retention or sampling has reduced it to a summary",
    ContentLevel.IDS: "it was deleted, or retention has kept only its ids",
}


def require_full_content(session: SessionRow, action: str) -> None:
    """Raise `AgentTraceError` if any content of `session` was removed. `action` is a participle, such as `exported`."""
    if session.kept != ContentLevel.WHOLE:
        reason = _MISSING_CONTENT_REASONS[session.kept]
        raise AgentTraceError(f"Session {session.id} cannot be {action}: {reason}. Record it again with full content.")


def strip_row_text(row: Row, replace_text: TextReplacer) -> Row:
    """Return `row` with its recorded text replaced. Ids, names, times, counts and error codes are kept.

    Rows other than sessions, traces, calls, spans and events are returned unchanged.
    """
    match row:
        case SessionRow():
            return replace(row, command=row.command and replace_text(row.command), routes=None)
        case TraceRow():
            title = row.title and replace_text(row.title)
            return replace(row, title=title, error=_extract_error_code(row.error, "error"))
        case CallRow():
            default_code = f"HTTP {row.status}" if (row.status or 0) >= 400 else row.outcome
            return replace(row, path="", error=_extract_error_code(row.error, default_code))
        case SpanRow():
            return _strip_span_text(row, replace_text)
        case EventRow() if row.type not in (EventType.RETRY, EventType.LIMIT):  # These types quote no recorded text.
            return replace(row, message=row.message and replace_text(row.message), data=_strip_event_data(row.data))
    return row


def strip_payload(row: PayloadRow, reason: str) -> PayloadRow:
    """Return `row` with only the fields that repricing needs. A replay reports `reason` as the cause of its miss."""
    payload = decode_payload_row(row) or Payload()
    stripped = Payload(history=_MISSING_HISTORY, depth=payload.depth, unreplayable=reason)
    if reply := payload.reply:
        stripped.reply = Reply(
            Message("assistant"), finish=reply.finish, usage=reply.usage, service_tier=reply.service_tier
        )
    return PayloadRow(row.call_id, None, encode_payload(stripped))


def _strip_span_text(row: SpanRow, replace_text: TextReplacer) -> SpanRow:
    if row.kind == SpanType.MODEL and row.status != SpanStatus.OK:
        summary = _extract_error_code(row.summary, "")
    elif row.decision == Decision.CALL_TOOLS:
        summary = row.summary  # It contains only the tools' names.
    else:
        summary = row.summary and replace_text(row.summary)
    reasoning = row.reasoning and replace_text(row.reasoning)
    return replace(row, summary=summary, reasoning=reasoning, result=row.result and replace_text(row.result))


def _extract_error_code(error: str | None, default: str) -> str | None:
    """Return the code that `error` starts with, or `default`. The rest of the message may quote the request."""
    if not error:
        return error
    prefix = error.partition(":")[0]
    return prefix if _ERROR_CODE_PATTERN.fullmatch(prefix) else default


def _strip_event_data(data: str) -> str:
    metadata = {name: value for name, value in jsonio.loads(data).items() if _is_metadata(name, value)}
    return jsonio.dumps(metadata).decode()


def _is_metadata(name: str, value: Any) -> bool:
    """Return whether a field of an event's data cannot contain recorded text."""
    if isinstance(value, list):
        return all(_is_metadata(name, item) for item in value)
    if isinstance(value, str):
        return name == "cause" or (name.endswith(("_id", "_ids")) and bool(_ROW_ID_PATTERN.fullmatch(value)))
    return not isinstance(value, dict)
