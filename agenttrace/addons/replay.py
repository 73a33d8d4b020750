"""The addon that answers requests from a recording.

A request without a match is refused. Nothing is forwarded unless the settings allow the replay to go live.
"""

import logging
from collections import deque
from typing import NamedTuple

from agenttrace.addons.base import Addon, refuse_request
from agenttrace.domain.call import Event, LinkedCall
from agenttrace.domain.exchange import HttpExchange, SyntheticResponse
from agenttrace.enums import CallSource, EventType, InterruptedBy, ProxyMode, RefusalCode
from agenttrace.recording.context import RecorderContext
from agenttrace.recording.listener import ReplayNote, ReplayReport, RunSummary
from agenttrace.recording.recorder import Recorder
from agenttrace.replay.matching.matcher import ReplayMatch, ReplayMatcher
from agenttrace.replay.misses import MissExplanation
from agenttrace.replay.report import EQUIVALENT_EVENT_KIND, FORKED_EVENT_KIND, MISS_EVENT_KIND, format_replay_summary
from agenttrace.replay.responder import ReplayResponder, UnreplayableError
from agenttrace.replay.source import ReplaySource
from agenttrace.settings.replay import ReplaySettings
from agenttrace.storage.tables.replay_calls import AnsweredCallRef

logger = logging.getLogger(__name__)


class _ServedCall(NamedTuple):
    recorded: AnsweredCallRef
    cost_usd: float | None
    note: ReplayNote | None
    """None for an exact match."""


class ReplayAddon(Addon):
    refusal_code = RefusalCode.REPLAY_MISS

    def __init__(
        self, recorder: Recorder, context: RecorderContext, source: ReplaySource, settings: ReplaySettings
    ) -> None:
        self.mode = ProxyMode.REPLAY_UNTIL_LIVE if settings.may_go_live else ProxyMode.REPLAY
        self._recorder = recorder
        self._source = source
        self._settings = settings
        self._matcher = ReplayMatcher(source, settings, context.masker.key_id)
        self.placeholder_values = self._matcher.placeholder_values
        self._responder = ReplayResponder(source.db, context.masker, self._matcher, settings.pace)
        self._report = ReplayReport()
        self._served_calls: dict[str, _ServedCall] = {}
        """By exchange id."""
        self._abandoned_ids: deque[str] = deque()
        """The exchanges whose client has disconnected. The event loop appends, and the recorder thread removes."""
        logger.info(
            "Tools are executed during a replay, except those recorded by `agenttrace mcp` or `@agenttrace.tool`."
        )

    async def handle_request(self, exchange: HttpExchange) -> SyntheticResponse | None:
        if self.mode.is_live:
            exchange.source = CallSource.LIVE
            return None
        return await self._recorder.submit(lambda context: self._handle_on_recorder(context, exchange))

    def on_exchange_ended(self, exchange: HttpExchange) -> None:
        if exchange.interrupted_by is InterruptedBy.CLIENT and exchange.source is CallSource.REPLAY:
            self._abandoned_ids.append(exchange.id)

    def go_live(self) -> None:
        """Forward all further requests. Call this on the recorder thread, and only if the settings allow it."""
        self.mode = ProxyMode.LIVE_AFTER_REPLAY

    def finalize_summary(self, summary: RunSummary) -> None:
        self._release_abandoned_calls()
        report = summary.replay = self._report
        served_calls = self._served_calls.values()
        report.saved_usd = sum(served.cost_usd or 0 for served in served_calls)
        report.unpriced_count = sum(served.cost_usd is None for served in served_calls)
        report.equivalent_matches = [served.note for served in served_calls if served.note]
        report.exact_count = len(served_calls) - len(report.equivalent_matches)
        report.unused_steps = [recorded.step for recorded in self._source.list_unused_calls()]
        report.refused_count = summary.refusal_counts.get(self.refusal_code, 0)
        summary.messages += format_replay_summary(report, is_single_session=self._source.session_id is not None)

    def _release_abandoned_calls(self) -> None:
        """Make the responses that no client has received available to a retry."""
        while self._abandoned_ids:
            if served := self._served_calls.pop(self._abandoned_ids.popleft(), None):
                self._source.release_call(served.recorded)

    def _handle_on_recorder(self, context: RecorderContext, exchange: HttpExchange) -> SyntheticResponse | None:
        self._release_abandoned_calls()
        if exchange.interrupted_by:  # It ended while it was queued, so nothing awaits the result.
            return None
        call = context.get_call(exchange)
        # The replay may have gone live while this request was queued.
        response = None if self.mode.is_live else self._replay_call(context, exchange, call)
        if response is None:
            exchange.source = CallSource.LIVE
        return response

    def _replay_call(
        self, context: RecorderContext, exchange: HttpExchange, call: LinkedCall
    ) -> SyntheticResponse | None:
        """Return the recorded response or a refusal, or None if the replay goes live at `call`."""
        match = self._matcher.find_match(call)
        from_step = self._settings.from_step
        if from_step and (match.recorded.step if match else call.step) >= from_step:
            self._fork_at_call(context, exchange, call, "as configured.")
            return None
        if match is None:
            return self._handle_miss(context, exchange, call, self._matcher.explain_miss(call))
        try:
            return self._serve_match(context, exchange, call, match)
        except UnreplayableError as error:
            recorded_id = match.recorded.call_id
            miss = MissExplanation(f"It matches call {recorded_id}, but {error}.", recorded_id)
            return self._handle_miss(context, exchange, call, miss)

    def _handle_miss(
        self, context: RecorderContext, exchange: HttpExchange, call: LinkedCall, miss: MissExplanation
    ) -> SyntheticResponse | None:
        """Return a refusal, or go live and return None if `replay.on_miss` is "live"."""
        logger.debug("Call %s: no match; nearest recorded call: %s", call.id, miss.nearest_id or "none")
        if self._settings.on_miss == "live":
            self._fork_at_call(context, exchange, call, f"at the first miss. {miss.message}")
            return None
        context.add_event(exchange, Event(EventType.REPLAY, MISS_EVENT_KIND, miss.message, data=miss.to_event_data()))
        self._report.misses.append(ReplayNote(call.step, exchange.id, miss.nearest_id, miss.message))
        detail = f"nearest={miss.nearest_id or 'none'} path={miss.path or 'none'}"
        return refuse_request(exchange, self.refusal_code, detail)

    def _serve_match(
        self, context: RecorderContext, exchange: HttpExchange, call: LinkedCall, match: ReplayMatch
    ) -> SyntheticResponse:
        recorded = match.recorded
        response, cost_usd = self._responder.build_response(call, match, context.get_known_secrets(exchange))
        self._matcher.consume_match(call, match)
        exchange.replayed_from = recorded.call_id
        match_type = "exact" if match.is_exact else "equivalent"
        logger.debug("Call %s: %s match of step %d, call %s", call.id, match_type, recorded.step, recorded.call_id)
        session = call.trace.session
        session.origin_id = session.origin_id or recorded.session_id
        if match.is_exact:
            self._served_calls[exchange.id] = _ServedCall(recorded, cost_usd, None)
            return response
        differences = match.describe_differences()
        message = f"Equivalent to step {recorded.step}, except for: {'; '.join(differences)}."
        data = {"recorded_id": recorded.call_id, "differed": differences}
        context.add_event(exchange, Event(EventType.REPLAY, EQUIVALENT_EVENT_KIND, message, data=data))
        note = ReplayNote(call.step, exchange.id, recorded.call_id, message, differences)
        self._served_calls[exchange.id] = _ServedCall(recorded, cost_usd, note)
        return response

    def _fork_at_call(self, context: RecorderContext, exchange: HttpExchange, call: LinkedCall, reason: str) -> None:
        context.add_event(exchange, Event(EventType.REPLAY, FORKED_EVENT_KIND, f"Switched to live calls {reason}"))
        self._report.forked_at = call.trace.session.forked_at = call.step
        self.go_live()
