"""Converts a cassette's lines to rows. The file is untrusted, so everything is validated, masked and hashed again."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from agenttrace.dialects import Dialect, get_dialect_by_name
from agenttrace.domain.blocks import OPTIONS_FIELD, RAW_BODY_FIELD, Block, parse_block
from agenttrace.domain.request import ParsedRequest, parse_request_options
from agenttrace.privacy import KnownSecrets, Masker
from agenttrace.recording.rows.content import add_request_content, add_response_content
from agenttrace.replay.cassette.format import (
    CassetteFormatError,
    ContentFragment,
    ExchangeLine,
    PreambleLine,
    ToolExchangeLine,
    build_line_error,
    decode_line,
    iter_numbered_lines,
)
from agenttrace.replay.cassette.masking import (
    create_team_masker,
    filter_portable_headers,
    merge_restore_plans,
    sanitize_restore_plan,
)
from agenttrace.replay.cassette.rows import BACK_REFERENCE_COLUMNS, ROW_TYPES_BY_KIND, decode_row
from agenttrace.settings import Settings
from agenttrace.storage.packing import pack
from agenttrace.storage.payload import Payload
from agenttrace.storage.rows import CallRow
from agenttrace.storage.tables.tool_runs import ToolRunRow
from agenttrace.storage.writing.write_unit import WriteUnit
from agenttrace.utils import jsonio

MAX_TOTAL_HISTORY_ENTRIES = 50_000_000
"""The limit for all histories together. Back-references can double a history on each line, and exhaust memory."""
_MAX_HISTORY_ENTRIES = 200_000


@dataclass(slots=True)
class _CassetteCall:
    """A `call` line, with the content of the lines that follow it."""

    row: CallRow
    line_number: int
    exchange_line: ExchangeLine | None = None
    fields: dict[str, Block] = field(default_factory=dict)
    history: list[Block] = field(default_factory=list)
    response_chunks: list[bytes] = field(default_factory=list)
    unsealed_values: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True)
class _CassetteToolRun:
    """A `tool_run` line, with the content of the lines that follow it."""

    row: ToolRunRow
    line_number: int
    exchange_line: ToolExchangeLine | None = None
    unsealed_values: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True)
class _ImportedCall:
    """The attributes of a call that `add_request_content` uses."""

    id: str
    request: ParsedRequest
    history: list[Block]
    depth: int
    artifact_names: list[str] = field(default_factory=list)


class CassetteReader:
    """Parses `lines` into `write_unit`. The constructor raises `AgentTraceError` for the first invalid line."""

    def __init__(self, path: Path, lines: list[bytes], masker: Masker, settings: Settings) -> None:
        self.write_unit = WriteUnit([])
        self.session_id = ""
        self.key_id = ""
        self.unsealed_count = 0
        """The number of sealed values that could be decrypted."""
        self._masker = masker
        self._settings = settings
        self._team_masker: Masker | None = None
        self._seen_rows: set[tuple[str, str]] = set()
        """The kind and id of each row."""
        self._items: list[_CassetteCall | _CassetteToolRun] = []
        self._calls: dict[str, _CassetteCall] = {}
        self._imported_calls: dict[str, _ImportedCall] = {}
        self._last_successor_ids: dict[str | None, str] = {}
        self._repeated_entry_count = 0
        line_number = 1
        try:
            for line_number, kind, line in iter_numbered_lines(lines):
                self._read_line(line_number, kind, line)
            if not self.session_id:
                raise CassetteFormatError("the cassette contains no session")
            for item in self._items:
                line_number = item.line_number
                if isinstance(item, _CassetteCall):
                    self._add_call_content(item)
                else:
                    self._add_tool_run_content(item)
        except CassetteFormatError as error:
            raise build_line_error(path, line_number, str(error)) from None
        except (ValueError, RecursionError) as error:
            # The decoder's message may quote a key from the file, so it is escaped and masked.
            reason = masker.mask_text(str(error)[:200].encode("unicode_escape").decode())
            raise build_line_error(path, line_number, reason) from None

    def _read_line(self, line_number: int, kind: str, line: bytes) -> None:
        if line_number == 1:
            self.key_id = msgspec.json.decode(line, type=PreambleLine).key_id
            self._team_masker = create_team_masker(self._settings, self.key_id)
        elif (kind == "session") == bool(self.session_id):
            raise CassetteFormatError("a cassette must have exactly one `session`, on its second line")
        elif kind in ROW_TYPES_BY_KIND:
            self._read_row_line(line_number, kind, line)
        else:
            self._read_content_line(kind, line)

    def _read_row_line(self, line_number: int, kind: str, line: bytes) -> None:
        row = decode_row(kind, line, self.session_id, self._masker.mask_text)
        for column, target_kind in BACK_REFERENCE_COLUMNS.items():
            if (target_id := getattr(row, column, None)) and (target_kind, target_id) not in self._seen_rows:
                raise CassetteFormatError(f"`{column}` does not refer to an earlier {target_kind}")
        if (kind, row.id) in self._seen_rows:
            raise CassetteFormatError(f"duplicate {kind} id")
        self._seen_rows.add((kind, row.id))
        self.write_unit.rows.append(row)
        if kind == "session":
            self.session_id = row.id
        elif kind == "call":
            if row.status is not None and not 100 <= row.status <= 999:
                raise CassetteFormatError("`status` is not an HTTP status")
            call = self._calls[row.id] = _CassetteCall(row, line_number)
            self._items.append(call)
            self._last_successor_ids[row.previous_id] = row.id
        elif kind == "tool_run":
            self._items.append(_CassetteToolRun(row, line_number))

    def _read_content_line(self, kind: str, line: bytes) -> None:
        """Add a line to the latest call or tool run."""
        match self._items[-1] if self._items else None, kind:
            case _CassetteCall() as call, "exchange":
                call.exchange_line = decode_line(line, kind, ExchangeLine)
            case _CassetteCall() as call, "sent":
                self._add_request_fragment(call, decode_line(line, kind, ContentFragment))
            case _CassetteCall() as call, "received":
                call.response_chunks.append(decode_line(line, kind, ContentFragment).to_bytes())
            case _CassetteCall(), "in_short":
                pass  # A summary of a streamed reply, for human readers only.
            case _CassetteToolRun() as tool_run, "tool_exchange":
                tool_run.exchange_line = decode_line(line, kind, ToolExchangeLine)
            case (_CassetteCall() | _CassetteToolRun()) as item, "sealed":
                item.unsealed_values = self._unseal_values(decode_line(line, kind, bytes))
                self.unsealed_count += len(item.unsealed_values)
            case _:
                raise CassetteFormatError("this kind of line is not allowed here")

    def _unseal_values(self, sealed: bytes) -> dict[str, str]:
        """Return the values decrypted with the store's key or the cassette key, or `{}` if neither matches."""
        values = self._masker.unseal_values(sealed)
        return values or (self._team_masker.unseal_values(sealed) if self._team_masker else {})

    def _add_request_fragment(self, call: _CassetteCall, fragment: ContentFragment) -> None:
        if not call.exchange_line:
            raise CassetteFormatError("the call's `exchange` line must come first")
        dialect = get_dialect_by_name(call.row.dialect)
        source = self._calls.get(fragment.as_in or "")
        if fragment.as_in is None and fragment.field is not None:
            call.fields[fragment.field] = self._parse_fragment(dialect, fragment.field, fragment, is_entry=False)
        elif fragment.as_in is None:
            is_entry = not call.exchange_line.bare
            call.history.append(self._parse_fragment(dialect, dialect.history_field, fragment, is_entry=is_entry))
        elif source and fragment.field is not None and fragment.field in source.fields:
            call.fields[fragment.field] = source.fields[fragment.field]
        elif source and fragment.entries and fragment.entries[0] < fragment.entries[1] <= len(source.history):
            start, end = fragment.entries
            call.history += source.history[start:end]
            self._repeated_entry_count += end - start
        else:
            raise CassetteFormatError("`as_in` refers to content that no earlier call sent")
        if len(call.history) > _MAX_HISTORY_ENTRIES or self._repeated_entry_count > MAX_TOTAL_HISTORY_ENTRIES:
            raise CassetteFormatError("the history exceeds the maximum length for a cassette")

    def _parse_fragment(
        self, dialect: Dialect, field_name: str | None, fragment: ContentFragment, *, is_entry: bool
    ) -> Block:
        data = fragment.to_bytes()
        valid_names = (OPTIONS_FIELD, RAW_BODY_FIELD, *dialect.content_fields, dialect.history_field or OPTIONS_FIELD)
        if field_name not in valid_names:
            raise CassetteFormatError("the call's dialect has no such field")
        if field_name == OPTIONS_FIELD and not data.startswith(b"{"):
            raise CassetteFormatError("the options are not an object")
        mask_data = self._masker.mask_body if field_name == RAW_BODY_FIELD else self._masker.mask_json
        return parse_block(dialect, field_name or "", mask_data(data, KnownSecrets()).data, is_entry=is_entry)

    def _add_tool_run_content(self, tool_run: _CassetteToolRun) -> None:
        row, exchange_line = tool_run.row, tool_run.exchange_line
        if not exchange_line:
            raise CassetteFormatError("this tool run has no `tool_exchange` line")
        arguments = exchange_line.arguments.to_bytes()
        answer = exchange_line.answer.to_bytes()
        if not (exchange_line.arguments.json and exchange_line.answer.json):
            raise CassetteFormatError("this tool run's `arguments` or `answer` is not JSON")
        masked_answer = self._masker.mask_json(answer, KnownSecrets())
        restore_plan = merge_restore_plans(sanitize_restore_plan(answer, exchange_line.recipe, 200), masked_answer)
        row.arguments = pack(self._masker.mask_json(arguments, KnownSecrets()).data)
        row.answer = pack(masked_answer.data)
        row.recipe = jsonio.dumps(restore_plan).decode() if restore_plan else None
        row.sealed = self._masker.seal_values(tool_run.unsealed_values | masked_answer.values)

    def _add_call_content(self, call: _CassetteCall) -> None:
        row, exchange_line, masker = call.row, call.exchange_line, self._masker
        if not (exchange_line and call.fields) or exchange_line.inherited > len(call.history):
            raise CassetteFormatError("this call's request is incomplete")
        dialect = get_dialect_by_name(row.dialect)
        status = row.status or 0
        body = b"".join(call.response_chunks)
        masked_body = masker.mask_body(body, KnownSecrets())
        payload = Payload(
            request_headers=self._mask_headers(exchange_line.request_headers),
            response_headers=self._mask_headers(exchange_line.response_headers),
            declared_agent=exchange_line.declared_agent and masker.mask_text(exchange_line.declared_agent),
            unreplayable=exchange_line.unreplayable and masker.mask_text(exchange_line.unreplayable),
            reply=dialect.parse_reply(status, masked_body.data),
            recipe=merge_restore_plans(sanitize_restore_plan(body, exchange_line.recipe, status), masked_body),
            sealed=masker.seal_values(call.unsealed_values | masked_body.values),
            timing=exchange_line.timing,
            responded_ms=exchange_line.responded_ms,
            cut=exchange_line.cut,
        )
        query = masker.mask_query(exchange_line.query, KnownSecrets())
        options = parse_request_options(dialect, row.path, call.fields)
        sent_history = call.history[exchange_line.inherited :] if exchange_line.inherited else call.history
        request = ParsedRequest(
            row.upstream, row.method, row.path, query, dialect, options, call.fields, sent_history, exchange_line.bare
        )
        row.match_key = request.compute_match_key()
        previous = self._imported_calls.get(row.previous_id or "")
        depth = previous.depth + 1 if previous else 0
        imported_call = self._imported_calls[row.id] = _ImportedCall(row.id, request, call.history, depth)
        add_request_content(imported_call, previous, payload, self.write_unit)
        if previous and self._last_successor_ids[previous.id] == row.id:
            previous.artifact_names = []  # No longer needed. Keeping every call's list would use quadratic memory.
        add_response_content(row.id, masked_body.data, payload, self.write_unit)

    def _mask_headers(self, headers: list[tuple[str, str]]) -> list[tuple[str, str]]:
        return self._masker.mask_headers(filter_portable_headers(headers), KnownSecrets())
