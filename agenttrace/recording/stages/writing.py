"""Decides which rows are written for a call, and when."""

from functools import cached_property

from agenttrace.analysis.conversation import update_trace
from agenttrace.domain.call import AnalyzedCall, Event, LinkedCall, Session
from agenttrace.enums import CallOutcome, CallSource, EventType
from agenttrace.privacy import Masker
from agenttrace.recording.rows import builders
from agenttrace.recording.rows.content import add_request_content, add_response_content
from agenttrace.recording.run_info import RunInfo
from agenttrace.recording.stages.state import ActiveCall, StagedCall
from agenttrace.recording.write_buffer import WriteBuffer
from agenttrace.storage.payload import Payload, encode_payload
from agenttrace.storage.rows import ContentRow, PayloadRow, Row, SessionRow
from agenttrace.storage.status import HEARTBEAT_SECONDS
from agenttrace.storage.writing.write_unit import WriteUnit
from agenttrace.utils.clock import get_timestamp

_KEY_PREFIX_LENGTH = 3


class RowWriter:
    def __init__(
        self, write_buffer: WriteBuffer, masker: Masker, run: RunInfo | None, *, uses_key_prefix: bool
    ) -> None:
        """With `uses_key_prefix`, the names of a session's short artifacts start like the session's id."""
        self.call_count = 0
        """The number of ended calls whose rows have been buffered."""
        self._write_buffer = write_buffer
        self._masker = masker
        self._run = run
        self._key_prefix_length = _KEY_PREFIX_LENGTH if uses_key_prefix else 0
        self._has_tool_rows = False

    def build_request_rows(self, staged: StagedCall[AnalyzedCall]) -> ActiveCall:
        exchange = staged.exchange
        call = staged.call
        known_secrets = staged.known_secrets
        previous = call.previous
        payload = Payload(
            request_headers=self._masker.mask_headers(exchange.headers, known_secrets),
            declared_agent=call.identity.agent,
        )
        rows: list[Row] = [builders.build_tool_span_row(tool_span, call.trace) for tool_span in call.answered_tools]
        unit = WriteUnit(rows, call_id=call.id, depends_on=(previous.id,) if previous else ())
        add_request_content(call, previous, payload, unit, self._get_key_prefix(call))
        events = []
        if call.attempt > 1:
            events.append(Event(EventType.RETRY, "retry", f"Attempt {call.attempt}.", data={"call_id": call.id}))
        parent_span_id = previous.span_id if previous else None
        return ActiveCall(
            exchange, call, known_secrets, payload, unit, events, parent_span_id, self._write_buffer.deletion_count
        )

    def build_payload(self, active: ActiveCall) -> ActiveCall:
        """Complete and compress the payload, and add it and the response body to the call's write unit."""
        self._rebuild_request_rows_if_orphaned(active)
        exchange = active.exchange
        call = active.call
        payload = active.payload
        payload.cut = exchange.interrupted_by is not None and call.result.outcome == CallOutcome.ABORTED
        payload.upstream_url = exchange.upstream_url if exchange.source == CallSource.LIVE else ""
        add_response_content(call.id, active.response_body, payload, active.unit, self._get_key_prefix(call))
        return active

    def build_response_rows(self, active: ActiveCall) -> ActiveCall:
        call = active.call
        unit = active.unit
        call_row = builders.build_call_row(call, 0)
        call_row.replayed_from = active.exchange.replayed_from
        unit.rows += [*self._build_parent_rows(active), call_row]
        # The next request closes the tool spans, and it may have arrived before this stream ended.
        if not call.is_continued:
            for tool_span in call.result.requested_tools:
                unit.rows.append(builders.build_tool_span_row(tool_span, call.trace))
        unit.rows += [builders.build_event_row(event, call) for event in active.events]
        return active

    def write_final_rows(self, active: ActiveCall) -> None:
        active.unit.call_count = 1
        self._write_buffer.add(active.unit, active.call)
        self.call_count += 1

    def write_pending_rows(self, active: ActiveCall, now: float) -> None:
        """Write the rows of a call that has not ended, at most once every `HEARTBEAT_SECONDS`."""
        if now - active.pending_written_at < HEARTBEAT_SECONDS:
            return
        self._rebuild_request_rows_if_orphaned(active)
        call = active.call
        unit = active.unit
        call.source = active.exchange.source
        update_trace(call)
        call.trace.session.updated_at = now
        if now - call.started_at > HEARTBEAT_SECONDS:
            call.trace.updated_at = max(call.trace.updated_at, now - 1)
        if not active.pending_written_at:
            unit.rows.append(PayloadRow(call.id, None, encode_payload(active.payload)))
        unit.rows += [*self._build_parent_rows(active), builders.build_call_row(call, now)]
        self._write_buffer.add(unit, call)
        active.unit = WriteUnit([], call_id=call.id, depends_on=tuple({call.id, *unit.depends_on}))
        active.pending_written_at = now

    def write_early_reply_rows(self, active: ActiveCall) -> None:
        """Write the rows of a call whose reply is complete but whose exchange has not been processed yet."""
        call = active.call
        for tool_span in call.result.requested_tools:
            active.unit.rows.append(builders.build_tool_span_row(tool_span, call.trace))
        active.pending_written_at = 0  # The payload now includes the reply.
        self.write_pending_rows(active, get_timestamp())

    def write_tool_rows(self, session: Session, rows: list[Row]) -> None:
        """Write rows that come from a tool's own report and belong to no call."""
        self._has_tool_rows = True
        self._write_buffer.add(WriteUnit([self._build_session_row(session), *rows]))

    def write_session_end(self, session: Session, exit_code: int | None) -> None:
        """Mark a launched session as ended. A session in which nothing was recorded is not stored."""
        if self.call_count or self._has_tool_rows:
            row = self._build_session_row(session)
            row.ended_at = get_timestamp()
            row.exit_code = exit_code
            self._write_buffer.add(WriteUnit([row]))

    def _rebuild_request_rows_if_orphaned(self, active: ActiveCall) -> None:
        """Store the complete request if the content that it refers to may have been lost or deleted."""
        unit = active.unit
        write_buffer = self._write_buffer
        if unit.depends_on and (
            active.deletion_count != write_buffer.deletion_count
            or any(map(write_buffer.has_lost_content, unit.depends_on))
        ):
            unit.rows = [row for row in unit.rows if not isinstance(row, ContentRow)]
            unit.depends_on = ()
            add_request_content(active.call, None, active.payload, unit, self._get_key_prefix(active.call))
            active.deletion_count = write_buffer.deletion_count
            active.pending_written_at = 0

    def _get_key_prefix(self, call: LinkedCall) -> str:
        return call.trace.session.id[: self._key_prefix_length]

    def _build_parent_rows(self, active: ActiveCall) -> list[Row]:
        """Return the rows of the call's session, trace and span. The span's row belongs to its latest attempt."""
        call = active.call
        rows: list[Row] = [self._build_session_row(call.trace.session), builders.build_trace_row(call.trace)]
        return rows if call.is_retried else [*rows, builders.build_model_span_row(call, active.parent_span_id)]

    def _build_session_row(self, session: Session) -> SessionRow:
        row = builders.build_session_row(session)
        row.command, row.routes = self._command_and_routes
        return row

    @cached_property
    def _command_and_routes(self) -> tuple[str | None, str | None]:
        """Computed on first use, because the routes are known only once the proxy is listening."""
        return self._run.serialize_for_storage(self._masker) if self._run else (None, None)
