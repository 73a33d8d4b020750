"""`repeated_prompt`: the same request is sent repeatedly, each time after the previous one has succeeded."""

from dataclasses import dataclass

from agenttrace.domain.call import AnalyzedCall
from agenttrace.enums import CallOutcome, CallSource
from agenttrace.findings.base import DetectorContext, Finding, ResponseDetector
from agenttrace.findings.recent import RecentCache
from agenttrace.utils.formatting import format_duration

_MAX_CACHED_STREAKS = 8192


@dataclass(slots=True)
class _Streak:
    """The sequential calls with one request from one client."""

    calls: list[tuple[float, str, int, int]]
    """The start time, session id, step and reply hash of each call within the window."""
    ended_at: float = 0
    has_parallel_calls: bool = False
    is_reported: bool = False


class RepeatedPromptDetector(ResponseDetector):
    kind = "repeated_prompt"

    def __init__(self, context: DetectorContext) -> None:
        super().__init__(context)
        self._streaks: RecentCache[_Streak] = RecentCache(_MAX_CACHED_STREAKS)

    def detect(self, call: AnalyzedCall) -> Finding | None:
        if call.result.outcome != CallOutcome.OK or call.attempt > 1 or call.source != CallSource.LIVE:
            return None
        session_id = call.trace.session.id
        window_start = call.started_at - self.settings.window_seconds
        client_id = call.key_fingerprint or call.identity.session_name or call.identity.client_session_id
        key = client_id, call.user, call.match_key
        streak = self._streaks.get(key)
        streak = self._streaks.put(key, streak if streak and streak.ended_at > window_start else _Streak([]))
        if call.started_at < streak.ended_at:
            streak.has_parallel_calls = True
            return None
        streak.ended_at = call.result.ended_at or call.started_at
        streak.calls = [entry for entry in streak.calls[1 - self.settings.prompt_repeats :] if entry[0] > window_start]
        streak.calls.append((call.started_at, session_id, call.step, hash(call.result.reply.message.parts)))
        if streak.is_reported or len(streak.calls) < self.settings.prompt_repeats or _is_sampling(call, streak):
            return None
        streak.is_reported = True
        seconds = call.started_at - streak.calls[0][0]
        return Finding(
            cause=call.match_key,
            template=(
                f"The same request{{prompt}} was sent and answered {{repeats}} times in {format_duration(seconds)}, "
                "most recently at step {step}. Cache the reply, or check for a loop in the code that sends it."
            ),
            steps=[step for _, entry_session_id, step, _ in streak.calls if entry_session_id == session_id],
            values={"repeats": len(streak.calls), "seconds": round(seconds, 3), "step": call.step},
            quotes={"prompt": call.trace.title},
        )


def _is_sampling(call: AnalyzedCall, streak: _Streak) -> bool:
    """Return whether the client is deliberately sampling several replies, and the replies differ."""
    if len({reply_hash for *_, reply_hash in streak.calls}) < 2:
        return False
    return streak.has_parallel_calls or call.request.dialect.has_nonzero_temperature(call.request.parse_raw_options())
