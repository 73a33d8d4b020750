"""Exports a stored session as a cassette, in step order."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from agenttrace.domain.call import AnalyzedCall
from agenttrace.errors import AgentTraceError
from agenttrace.privacy import PLACEHOLDER_PATTERN, Masker
from agenttrace.queries.call_loader import CallLoader
from agenttrace.replay.cassette.format import (
    CASSETTE_VERSION,
    MAX_CASSETTE_BYTES,
    ContentFragment,
    ExchangeLine,
    PreambleLine,
    ToolExchangeLine,
    encode_cassette,
    encode_line,
    split_stream_events,
)
from agenttrace.replay.cassette.masked_view import ExportViewFactory
from agenttrace.replay.cassette.masking import create_team_masker, filter_portable_headers, find_required_placeholders
from agenttrace.replay.cassette.request_encoder import RequestEncoder
from agenttrace.replay.cassette.rows import BACK_REFERENCE_COLUMNS, encode_row
from agenttrace.settings import Settings
from agenttrace.settings.load import load_settings
from agenttrace.storage import lookups
from agenttrace.storage.content_removal import require_full_content
from agenttrace.storage.packing import unpack
from agenttrace.storage.rows import CallRow, EventRow, Row, SessionRow
from agenttrace.storage.store import Store
from agenttrace.storage.tables import imports
from agenttrace.storage.tables.tool_runs import ToolRunRow, get_session_tool_runs
from agenttrace.utils import jsonio
from agenttrace.utils.files import write_atomically

_MAX_LISTED_STEPS = 5

type _SpanChildRow = CallRow | ToolRunRow | EventRow
"""A row that is written after the line of its span."""


def write_cassette(
    store: Store, session_id: str, path: Path | str, include_sealed: bool = False, settings: Settings | None = None
) -> list[str]:
    """Write the session to `path`, and return the warnings to show to the user."""
    session, _ = lookups.resolve_ref(store.db, session_id)
    require_full_content(session, "exported")
    writer = CassetteWriter(store, session, settings or load_settings(), include_sealed)
    data = encode_cassette(list(writer.iter_lines()))
    if len(data) > MAX_CASSETTE_BYTES:
        max_megabytes = MAX_CASSETTE_BYTES // 2**20
        raise AgentTraceError(f"Session {session.id} exceeds the maximum cassette size of {max_megabytes} MB.")
    _write_file(Path(path), data)
    return writer.format_warnings()


class CassetteWriter:
    """Generates the lines of one session. Call `iter_lines` once, and then `format_warnings`."""

    def __init__(self, store: Store, session: SessionRow, settings: Settings, include_sealed: bool = False) -> None:
        self._session = session
        self._includes_sealed = include_sealed
        self._masker = Masker(store.key, settings.privacy)
        self._db = ExportViewFactory(self._masker).open_view(store.db, session.id)
        self._key_id = imports.get_import_key_ids(store.db).get(session.id, self._masker.key_id)
        self._team_masker = create_team_masker(settings, self._key_id) if include_sealed else None
        self._request_encoder = RequestEncoder()
        self._written_ids: set[str] = set()
        self._steps_with_missing_values: list[int] = []
        self._steps_sealed_with_store_key: list[int] = []

    def iter_lines(self) -> Iterator[bytes]:
        """Yield every line except the `end` line."""
        db, session_id = self._db, self._session.id
        calls = {call.id: call for call in CallLoader(db).load_session_calls(session_id)}
        remaining_traces = {trace.id: trace for trace in lookups.get_session_traces(db, session_id)}
        child_rows: list[_SpanChildRow] = [
            *lookups.get_session_calls(db, session_id),
            *get_session_tool_runs(db, session_id),
            *lookups.get_session_events(db, session_id),
        ]
        remaining_children: dict[str | None, list[_SpanChildRow]] = defaultdict(list)
        for row in child_rows:
            remaining_children[row.span_id].append(row)
        yield jsonio.dumps(PreambleLine(CASSETTE_VERSION, self._key_id))
        yield encode_row(lookups.resolve_ref(db, session_id)[0])
        for span in lookups.get_session_spans(db, session_id):
            if trace := remaining_traces.pop(span.trace_id, None):
                yield self._encode_row(trace)
            yield self._encode_row(span)
            for row in remaining_children.pop(span.id, ()):
                yield from self._iter_child_lines(row, span.step, calls)
        yield from map(self._encode_row, remaining_traces.values())
        for rows in remaining_children.values():
            for row in rows:
                if not isinstance(row, CallRow):  # A call without its span could not be imported.
                    yield from self._iter_child_lines(row, 0, calls)

    def format_warnings(self) -> list[str]:
        warnings = []
        if steps := self._steps_with_missing_values:
            remedy = "Record it again with `privacy.seal` on" if self._includes_sealed else "Export it with --sealed"
            warnings.append(
                f"The reply or tool result at {_format_steps(steps)} contains a masked value that is not in its "
                f"request, so a replay in another store will miss. {remedy}; or, if the value is not sensitive, "
                "record with its kind in `privacy.unmasked`."
            )
        if steps := self._steps_sealed_with_store_key:
            warnings.append(
                f"The values for {_format_steps(steps)} are sealed with this store's key. To share the cassette, set "
                "AGENTTRACE_REPLAY_CASSETTE_KEY to the same secret for the export and for each replay."
            )
        return warnings

    def _encode_row(self, row: Row) -> bytes:
        """Encode `row`, clearing its references to rows that have not been written, which the reader would reject."""
        cleared_columns = {
            column: None
            for column in BACK_REFERENCE_COLUMNS
            if (target_id := getattr(row, column, None)) and target_id not in self._written_ids
        }
        self._written_ids.add(getattr(row, "id", ""))
        return encode_row(replace(row, **cleared_columns))

    def _iter_child_lines(self, row: _SpanChildRow, step: int, calls: dict[str, AnalyzedCall]) -> Iterator[bytes]:
        yield self._encode_row(row)
        if isinstance(row, CallRow):
            yield from self._iter_call_content_lines(row, calls.get(row.id))
        elif isinstance(row, ToolRunRow):
            yield from self._iter_tool_run_content_lines(row, step)

    def _iter_call_content_lines(self, row: CallRow, call: AnalyzedCall | None) -> Iterator[bytes]:
        stored_payload = lookups.load_payload(self._db, row.id)
        if not (call and stored_payload):
            raise AgentTraceError(f"The content of step {row.step} is no longer stored, so it cannot be exported.")
        payload, response_hash = stored_payload
        body = lookups.load_response_body(self._db, response_hash)
        exchange_line = ExchangeLine(**{name: getattr(payload, name) for name in ExchangeLine.__struct_fields__})
        exchange_line.request_headers = filter_portable_headers(exchange_line.request_headers)
        exchange_line.response_headers = filter_portable_headers(exchange_line.response_headers)
        yield encode_line("exchange", exchange_line)
        for fragment in self._request_encoder.encode_request(call):
            yield encode_line("sent", fragment)
        if call.result.reply.streamed:
            yield encode_line("in_short", call.result.reply.message)
        for event in split_stream_events(body):
            yield encode_line("received", ContentFragment.from_bytes(event))
        required = find_required_placeholders(body, payload.recipe)
        yield from self._iter_sealed_lines(row.step, required, self._request_encoder.sent_placeholders, payload.sealed)

    def _iter_tool_run_content_lines(self, row: ToolRunRow, step: int) -> Iterator[bytes]:
        arguments = unpack(row.arguments)
        answer = unpack(row.answer)
        restore_plan = jsonio.loads(row.recipe) if row.recipe else None
        line = ToolExchangeLine(ContentFragment.from_bytes(arguments), ContentFragment.from_bytes(answer), restore_plan)
        yield encode_line("tool_exchange", line)
        # A replay restores a tool's result only from that tool run's own arguments.
        sent_placeholders = {match[0] for match in PLACEHOLDER_PATTERN.finditer(arguments)}
        required = find_required_placeholders(answer, restore_plan)
        yield from self._iter_sealed_lines(step, required, sent_placeholders, row.sealed)

    def _iter_sealed_lines(
        self, step: int, required_placeholders: list[str], sent_placeholders: set[bytes], sealed: bytes | None
    ) -> Iterator[bytes]:
        """Yield at most one `sealed` line, for the values that a replay cannot take from the requests."""
        missing = {text for text in required_placeholders if text.encode() not in sent_placeholders}
        if not missing:
            return
        values = self._masker.unseal_values(sealed) if self._includes_sealed and sealed else {}
        if not missing <= values.keys():
            self._steps_with_missing_values.append(step)
        elif self._team_masker:
            yield encode_line("sealed", self._team_masker.seal_values({text: values[text] for text in missing}))
        else:
            self._steps_sealed_with_store_key.append(step)
            yield encode_line("sealed", sealed)


def _format_steps(steps: list[int]) -> str:
    unique_steps = list(dict.fromkeys(steps))
    text = "step " + ", ".join(map(str, unique_steps[:_MAX_LISTED_STEPS]))
    omitted_count = len(unique_steps) - _MAX_LISTED_STEPS
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text


def _write_file(path: Path, data: bytes) -> None:
    """Replace a regular file, or a symlink's target, atomically. Write to a device such as /dev/stdout directly."""
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(data)
            return
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data)
    except OSError as error:
        raise AgentTraceError(f"Cannot write {path}: {error.strerror}. Choose another file.") from None
