"""`retry_storm`: one call fails more often than an SDK would retry it, or the retries of many calls fail."""

from collections import deque

from agenttrace.domain.call import AnalyzedCall
from agenttrace.enums import CallOutcome, CallSource
from agenttrace.findings.base import DetectorContext, Finding, ResponseDetector
from agenttrace.findings.recent import RecentCache
from agenttrace.utils.formatting import format_duration

_MAX_CACHE_ENTRIES = 4096


class RetryStormDetector(ResponseDetector):
    kind = "retry_storm"

    def __init__(self, context: DetectorContext) -> None:
        super().__init__(context)
        self._refusal_counts: RecentCache[int] = RecentCache(_MAX_CACHE_ENTRIES)
        self._failed_retry_times: RecentCache[deque[float]] = RecentCache(_MAX_CACHE_ENTRIES)

    def detect(self, call: AnalyzedCall) -> Finding | None:
        if call.result.outcome == CallOutcome.OK or call.source != CallSource.LIVE:
            return None
        refusal_count = self._refusal_counts.get(call.span_id) or 0
        if call.result.outcome == CallOutcome.REFUSED:
            # An attempt that AgentTrace refused never reached the provider, so it does not count as a failure.
            self._refusal_counts.put(call.span_id, refusal_count + 1)
            return None
        failure_count = call.attempt - refusal_count
        if failure_count == self.settings.retry_attempts:
            summary = "The call at {steps} has failed {attempts} times in a row."
            return _build_finding(call, summary, {"attempts": failure_count})
        if failure_count == 2 and (seconds := self._record_failed_retry(call)) is not None:
            summary = (
                f"The retries of {{calls}} calls with the same API key failed within {format_duration(seconds)}, "
                "including the call at {steps}."
            )
            return _build_finding(call, summary, {"calls": self.settings.retry_calls})
        return None

    def _record_failed_retry(self, call: AnalyzedCall) -> float | None:
        """Record that the first retry of `call` failed.

        If that brings the count within the window to exactly `retry_calls`, which happens once per storm, return the
        seconds that those failures span. Otherwise return None.
        """
        key = call.request.upstream, call.key_fingerprint
        threshold = self.settings.retry_calls
        times = self._failed_retry_times.put(key, self._failed_retry_times.get(key) or deque(maxlen=threshold + 1))
        times.append(call.started_at)
        recent_times = [timestamp for timestamp in times if call.started_at - timestamp <= self.settings.window_seconds]
        return call.started_at - min(recent_times) if len(recent_times) == threshold else None


def _build_finding(call: AnalyzedCall, summary: str, values: dict[str, int]) -> Finding:
    response = "HTTP {status}" if call.result.status else "no response"
    return Finding(
        cause=call.span_id,
        template=(
            f"{summary} The last attempt received {response}{{error}}. "
            "Increase the backoff between attempts, and limit their number."
        ),
        steps=[call.step],
        values=values | {"status": call.result.status},
        quotes={"error": call.result.error or ""},
    )
