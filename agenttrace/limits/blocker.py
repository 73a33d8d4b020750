"""Stops a session when it reaches a limit, and detects when it has been resumed."""

import logging
from copy import replace
from weakref import WeakSet

from agenttrace.domain.call import Event, LinkedCall, Trace
from agenttrace.domain.exchange import HttpExchange
from agenttrace.enums import EventType, RefusalCode, TraceVerdict
from agenttrace.findings.detectors.tool_loop import is_looping
from agenttrace.recording.context import RecorderContext
from agenttrace.settings.findings import FindingSettings
from agenttrace.storage.tables import stops

logger = logging.getLogger(__name__)


class SessionBlocker:
    def __init__(self, context: RecorderContext, finding_settings: FindingSettings) -> None:
        self._context = context
        self._db = context.db
        self._finding_settings = finding_settings
        self._refused_traces: WeakSet[Trace] = WeakSet()

    def check_stop_code(self, call: LinkedCall) -> RefusalCode | None:
        """Return the code with which the call's session is stopped, or None, and update the trace's verdict to match.

        The code is read from the store every time, because any process can change it.
        """
        trace = call.trace
        if code := stops.get_stop_code(self._db, trace.session.id):
            self._set_stop_verdict(trace, code)
        elif trace in self._refused_traces:
            # Repeat the cleanup of `resume`, because a call that was in flight may have written the verdict back.
            with self._db.transaction():
                stops.clear_limit_verdicts(self._db, trace.session.id)
            trace.verdict = stops.get_trace_verdict(self._db, trace.id)
            self._refused_traces.discard(trace)
            logger.info("Session %s has been resumed.", trace.session.id[:8])
        return code

    def detect_loop(self, call: LinkedCall) -> Event | None:
        """Return a limit event if `call` continues a tool loop, or None. Tool calls before a resume do not count."""
        if not is_looping(call, self._finding_settings):
            return None
        if resumed_at := stops.get_resume_time(self._db, call.trace.session.id):
            tool_spans = tuple(tool_span for tool_span in call.recent_tools if tool_span.started_at > resumed_at)
            call = replace(call, recent_tools=tool_spans)
            if not is_looping(call, self._finding_settings):
                return None
        tool_name = call.recent_tools[-1].tool_call.name[:200]
        message = f"The agent keeps calling {tool_name} to no effect, and limits.stop_loops is on."
        data = {"limit": "limits.stop_loops", "tool": tool_name}
        return Event(EventType.LIMIT, RefusalCode.LOOP_DETECTED, message, data=data)

    def stop_session(self, exchange: HttpExchange, call: LinkedCall, cause: Event) -> None:
        """Stop the call's session because of `cause`. The stop is committed before the client receives the refusal."""
        session = call.trace.session
        code = RefusalCode(cause.kind)
        self._set_stop_verdict(call.trace, code)
        remedy = f"It is stopped until `agenttrace resume {session.id[:8]}`."
        self._context.add_event(exchange, Event(cause.type, cause.kind, f"{cause.message} {remedy}", data=cause.data))
        # The session may not have a row yet.
        self._context.write_pending_call(exchange)
        with self._db.transaction():
            stops.stop_session(self._db, session.id, code)

    def _set_stop_verdict(self, trace: Trace, code: RefusalCode) -> None:
        trace.verdict = TraceVerdict(code)
        self._refused_traces.add(trace)
