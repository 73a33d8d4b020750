"""Prints a proxy's progress to stderr: a line for each call, warnings for events, and a final summary."""

import logging
import time
from collections.abc import Sequence
from functools import lru_cache

from agenttrace.domain.call import AnalyzedCall, Event
from agenttrace.enums import CallOutcome, CallSource, Decision, EventType, RefusalCode, UsageSource
from agenttrace.queries.results import format_totals
from agenttrace.recording.listener import Listener, RunSummary
from agenttrace.utils.formatting import format_cost, format_duration
from agenttrace.utils.stderr import STDERR

logger = logging.getLogger(__name__)


class ConsoleListener(Listener):
    """Use it with `STDERR_HANDLER` as the engine's log handler, which makes all writes to stderr non-blocking."""

    def __init__(self, print_each_call: bool = False) -> None:
        self._prints_each_call = print_each_call

    def on_call_recorded(self, call: AnalyzedCall, events: Sequence[Event]) -> None:
        if self._prints_each_call:
            STDERR.write_line(_format_call_line(call))
        for event in events:
            if event.type != EventType.RETRY and event.kind != "replay_equivalent":
                short_session_id = call.trace.session.id[:8]
                logger.warning("%s at step %d of %s: %s", event.kind, call.step, short_session_id, event.message)

    def on_tool_miss(self, message: str) -> None:
        logger.warning("%s: %s", RefusalCode.REPLAY_MISS, message)

    def on_close(self, summary: RunSummary) -> None:
        for message in summary.messages:
            logger.info(message)
        if summary.lost_count:
            logger.warning("Calls that were answered but could not be recorded: %s.", f"{summary.lost_count:,}")
        if session := summary.session_summary:
            logger.info("%s: %s", session.status, format_totals(session))
            logger.info("View it with `agenttrace show %s`.", session.id[:8])


@lru_cache(maxsize=16)
def _format_local_time(timestamp: int) -> str:
    return time.strftime("%H:%M:%S", time.localtime(timestamp))


def _format_call_line(call: AnalyzedCall) -> str:
    result = call.result
    usage = call.billing.usage
    prefix = "~" if call.billing.usage_source == UsageSource.ESTIMATED else ""
    attempt_note = f" (attempt {call.attempt})" if call.attempt > 1 else ""
    is_replayed = call.source == CallSource.REPLAY and result.outcome != CallOutcome.REFUSED
    columns = [
        _format_local_time(int(call.started_at)),
        call.trace.session.id[:8],
        f"{result.status or '---'} {result.outcome}{attempt_note}",
        call.model or call.request.upstream,
        f"{prefix}{usage.input_tokens:,} in, {prefix}{usage.output_tokens:,} out" if usage else "no usage",
        "replayed" if is_replayed else format_cost(call.billing.cost_usd),
        format_duration((result.ended_at or call.started_at) - call.started_at),
        ("→ " if result.decision == Decision.CALL_TOOLS else "") + result.summary[:80],
    ]
    return "  ".join(columns)
