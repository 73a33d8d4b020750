"""The last step before a write unit is buffered: adds its audit rows, and removes what must not be stored."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from agenttrace.domain.call import AnalyzedCall
from agenttrace.enums import ContentLevel, EventType, SessionSource, SpanType
from agenttrace.privacy import Masker
from agenttrace.recording.rows.audit_trail import AuditRowBuilder
from agenttrace.recording.run_info import FORK_COMMAND
from agenttrace.settings import Settings
from agenttrace.storage.content_removal import strip_payload, strip_row_text
from agenttrace.storage.maintenance.garbage_collection import ArtifactReferencesRow
from agenttrace.storage.rows import ContentRow, EventRow, PayloadRow, Row, SessionRow, SpanRow
from agenttrace.storage.tables.audit import AuditRow
from agenttrace.storage.tables.secret_locators import SecretLocatorRow
from agenttrace.storage.tables.tool_runs import ToolRunRow
from agenttrace.storage.writing.write_unit import WriteUnit
from agenttrace.utils import jsonio

_CONTENT_ROW_TYPES = (ContentRow, SecretLocatorRow, ToolRunRow)
_UNREPLAYABLE_REASON = "it was recorded with `content: metadata`, so its content was never stored"


class StoragePolicy:
    def __init__(self, settings: Settings, masker: Masker) -> None:
        self._audit_row_builder = AuditRowBuilder(settings.audit)
        self._content_stripper = ContentStripper(masker.compute_digest) if settings.content == "metadata" else None

    def apply(self, unit: WriteUnit, call: AnalyzedCall | None) -> None:
        """Modify `unit` in place. `call` is the call that its rows describe, if any."""
        if call is None:
            unit.rows += self._audit_row_builder.build_unrequested_tool_rows(unit.rows)
        elif (call.answered_tools or call.result.requested_tools) and _is_from_real_agent(call, unit):
            unit.rows += self._audit_row_builder.build_call_rows(call)
        if self._content_stripper:
            self._content_stripper.strip_content(unit, call)
        elif unit.artifacts:
            unit.rows.append(ArtifactReferencesRow(list(unit.artifacts)))


class ContentStripper:
    """Implements `content: metadata`: replaces recorded text with its length or a keyed hash."""

    def __init__(self, compute_digest: Callable[[bytes], str]) -> None:
        self._compute_digest = compute_digest

    def strip_content(self, unit: WriteUnit, call: AnalyzedCall | None) -> None:
        unit.artifacts = {}
        unit.rows = [self._strip_row(row, call) for row in unit.rows if not isinstance(row, _CONTENT_ROW_TYPES)]

    def _strip_row(self, row: Row, call: AnalyzedCall | None) -> Row:
        match row:
            case PayloadRow():
                return strip_payload(row, _UNREPLAYABLE_REASON)
            case AuditRow():
                target = row.target and self._hash_text(row.target)
                return replace(row, target=target, detail=self._hash_text(row.detail or ""))
            case SessionRow():
                return strip_row_text(replace(row, kept=ContentLevel.METADATA), self._hash_text)
            case EventRow(type=EventType.FINDING):
                return row  # In this mode, findings are built without quotes.
            case EventRow():
                return strip_row_text(row, lambda _: "Its details are not stored.")
            case SpanRow() if call:
                # The row has only excerpts, but the length and hash must be those of the full text.
                full_texts = dict(_iter_full_texts(row, call))
                return strip_row_text(row, lambda excerpt: self._describe_text(full_texts.get(excerpt, excerpt)))
        return strip_row_text(row, self._hash_text)

    def _hash_text(self, text: str) -> str:
        return "#" + self._compute_digest(text.encode())[:8]

    def _describe_text(self, text: str) -> str:
        return f"{len(text):,} characters {self._hash_text(text)}"


def _is_from_real_agent(call: AnalyzedCall, unit: WriteUnit) -> bool:
    """Return False for a call of `agenttrace fork`, which answers tool calls from the recording and runs none.

    A replay that has gone live is also a `SessionSource.FORK`, but its agent does run tools.
    """
    return call.trace.session.source != SessionSource.FORK or not any(
        isinstance(row, SessionRow) and (row.command or "").startswith(FORK_COMMAND) for row in unit.rows
    )


def _iter_full_texts(span_row: SpanRow, call: AnalyzedCall) -> Iterator[tuple[str | None, str]]:
    """Yield each excerpt in `span_row` together with the text that it was taken from."""
    message = call.result.reply.message
    if span_row.kind == SpanType.MODEL:
        yield span_row.summary, message.text or span_row.summary
        yield span_row.reasoning, message.reasoning
    for tool_span in (*call.answered_tools, *call.result.requested_tools):
        if tool_span.span_id == span_row.id:
            yield span_row.summary, jsonio.dumps_canonical(tool_span.tool_call.arguments).decode()
            yield span_row.result, tool_span.result.text if tool_span.result else ""
