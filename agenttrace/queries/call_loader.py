"""Rebuilds `AnalyzedCall`s from stored rows, for linking after a restart and for reading the content of calls."""

from collections.abc import Callable
from dataclasses import dataclass
from weakref import WeakValueDictionary

from msgspec.structs import replace

from agenttrace.analysis.conversation import build_linked_call, build_result
from agenttrace.dialects.types import Usage
from agenttrace.domain.call import PENDING_RESULT, AnalyzedCall, CallBilling, CallPosition, ParsedCall, Session, Trace
from agenttrace.domain.identity import ClientIdentity
from agenttrace.enums import CallOutcome, UsageSource
from agenttrace.queries.stored_requests import StoredRequestLoader
from agenttrace.storage import lookups
from agenttrace.storage.backends.base import Database
from agenttrace.storage.payload import Payload, expand_slices
from agenttrace.storage.rows import CallRow, SessionRow, TraceRow

# These fields are copied from the rows by name.
_SESSION_FIELDS = [name for name in Session.__dataclass_fields__ if name in SessionRow.__struct_fields__]
_TRACE_FIELDS = [name for name in Trace.__dataclass_fields__ if name in TraceRow.__struct_fields__]


@dataclass(slots=True)
class _CallWithPayload:
    row: CallRow
    payload: Payload

    def expand_history(self, previous_names: list[str]) -> list[str]:
        """Return the artifact name of each history entry, given those of the predecessor."""
        return expand_slices(self.payload.history, previous_names, str)

    def remove_slices(self, previous_names: list[str]) -> _CallWithPayload:
        """Return a copy whose history names every entry, and so does not depend on the predecessor's blocks."""
        return _CallWithPayload(self.row, replace(self.payload, history=[*self.expand_history(previous_names)]))

    def can_reuse_blocks(self, previous: AnalyzedCall | None) -> bool:
        """Return whether this call parses history entries as `previous` does, which requires the same dialect."""
        if previous is None or previous.request.dialect.name != self.row.dialect:
            return False
        return previous.request.is_bare_history == self.payload.bare or self.payload.inherited > 0


class CallLoader:
    def __init__(
        self, db: Database, get_cached_call: Callable[[str], AnalyzedCall | None] = lambda call_id: None
    ) -> None:
        """`get_cached_call` returns a call that is already in memory, so that only its successors are read."""
        self._db = db
        self._get_cached_call = get_cached_call
        # All calls of a session or trace share one object.
        self.sessions: WeakValueDictionary[str, Session] = WeakValueDictionary()
        self.traces: WeakValueDictionary[str, Trace] = WeakValueDictionary()

    def load_call(self, call_id: str, predecessor_count: int = 1) -> AnalyzedCall | None:
        """Return a call, or None if it does not exist or its content is not stored.

        Its `recent_tools` covers `predecessor_count` earlier calls.
        """
        chain: list[_CallWithPayload] = []  # Newest first.
        previous: AnalyzedCall | None = None
        next_id: str | None = call_id
        while next_id and (len(chain) <= predecessor_count or chain[-1].payload.needs_previous):
            if chain and (previous := self._get_cached_call(next_id)):
                break
            row = lookups.get_row_by_id(self._db, CallRow, next_id)
            payload_and_response = lookups.load_payload(self._db, next_id)
            if not row or not payload_and_response:
                break
            chain.append(_CallWithPayload(row, payload_and_response[0]))
            next_id = row.previous_id
        if not chain or (chain[-1].payload.needs_previous and not previous):
            return None
        names = previous.artifact_names if previous else []
        request_loader = StoredRequestLoader(self._db)
        if previous:
            request_loader.cache_request_fields(previous.request)
        for distance, stored in reversed(list(enumerate(chain))):
            previous_names, names = names, stored.expand_history(names)
            if distance > predecessor_count:  # It was read only to resolve the slices of its successor.
                previous = None
                continue
            if not stored.can_reuse_blocks(previous):
                stored = stored.remove_slices(previous_names)
            if previous := self._build_call(stored, previous, request_loader):
                previous.artifact_names = names
        return previous

    def load_session_calls(self, session_id: str) -> list[AnalyzedCall]:
        """Return the calls of a session whose content is stored, ordered by step and attempt, with `previous` set.

        `artifact_names` is left empty, because only the recorder needs it and it is large in a long session.
        """
        rows = lookups.get_session_calls(self._db, session_id)
        payloads = lookups.load_payloads(self._db, [row.id for row in rows])
        request_loader = StoredRequestLoader(self._db)
        request_loader.fetch_artifacts(payloads.values())
        calls: dict[str, AnalyzedCall] = {}
        for row in rows:
            if row.id not in payloads:
                continue
            stored = _CallWithPayload(row, payloads[row.id])
            previous = calls.get(row.previous_id or "")
            if stored.payload.needs_previous and not stored.can_reuse_blocks(previous):
                if not (previous and (reloaded := self.load_call(previous.id, predecessor_count=0))):
                    continue
                stored = stored.remove_slices(reloaded.artifact_names)
            if call := self._build_call(stored, previous, request_loader):
                calls[row.id] = call
        for row in rows:
            if row.id in calls:
                calls[row.id].previous = calls.get(row.previous_id or "")
        return list(calls.values())

    def load_session(self, session_id: str) -> Session | None:
        """Return the shared object for a session, or None if the session does not exist."""
        session = self.sessions.get(session_id)
        if session is None and (row := lookups.get_row_by_id(self._db, SessionRow, session_id)):
            session = self.sessions[session_id] = Session(**{name: getattr(row, name) for name in _SESSION_FIELDS})
        return session

    def _load_trace(self, trace_id: str) -> Trace | None:
        if (trace := self.traces.get(trace_id)) is None:
            row = lookups.get_row_by_id(self._db, TraceRow, trace_id)
            if row and (session := self.load_session(row.session_id)):
                trace = Trace(session=session, **{name: getattr(row, name) for name in _TRACE_FIELDS})
                self.traces[trace_id] = trace
        return trace

    def _build_call(
        self, stored: _CallWithPayload, previous: AnalyzedCall | None, request_loader: StoredRequestLoader
    ) -> AnalyzedCall | None:
        row, payload = stored.row, stored.payload
        request_loader.fetch_artifacts([payload])
        trace = self._load_trace(row.trace_id)
        request_and_history = request_loader.load_request(row, payload, previous.history if previous else [])
        if trace is None or request_and_history is None:
            return None
        request, history = request_and_history
        parsed = ParsedCall(
            row.id,
            row.started_at,
            row.source,
            row.priced_as,
            request,
            row.match_key,
            ClientIdentity(agent=payload.declared_agent, user=row.end_user),
            row.key_fingerprint,
            row.key_alias,
        )
        position = CallPosition(
            trace=trace,
            span_id=row.span_id,
            span_started_at=row.started_at,
            step=row.step,
            attempt=row.attempt,
            agent=row.agent,
            previous_id=row.previous_id,
            depth=payload.depth,
            previous=previous,
        )
        call = build_linked_call(parsed, position, history)
        trace.session.steps = max(trace.session.steps, row.step)
        if row.outcome != CallOutcome.PENDING:
            _restore_result(call, row, payload)
        return call


def _restore_result(call: AnalyzedCall, row: CallRow, payload: Payload) -> None:
    """Set the `result` and `billing` of a call that has ended."""
    reply = payload.reply or PENDING_RESULT.reply
    call.result = build_result(
        call,
        reply,
        outcome=row.outcome,
        ended_at=row.started_at + (row.latency_ms or 0) / 1000,
        status=row.status,
        error=row.error,
        first_token_ms=row.first_token_ms,
    )
    is_estimated = row.usage_source == UsageSource.ESTIMATED
    usage = Usage(row.input_tokens or 0, row.output_tokens or 0) if is_estimated else reply.usage
    call.billing = CallBilling(usage, row.usage_source, row.cost_usd, row.cost_source)
