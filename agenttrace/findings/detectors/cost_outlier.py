"""`cost_outlier`: a trace has used far more calls, tokens or money than the same agent's completed traces."""

from dataclasses import dataclass, field

from agenttrace.domain.call import AnalyzedCall
from agenttrace.enums import CallOutcome, CallSource, TraceState
from agenttrace.findings.base import DetectorContext, Finding, ResponseDetector, UsageTotals
from agenttrace.findings.recent import RecentCache
from agenttrace.utils.formatting import format_cost, format_count

MAX_BASELINE_TRACES = 100

# The names of the elements of `UsageTotals`.
_MEASURES = ("calls", "tokens", "cost")
# A total below its minimum is too small to report, even if it is many times the median.
_MIN_TOTALS = (12, 10_000, 0.02)
_MAX_CACHED_TRACES = 8192
_MAX_CACHED_BASELINES = 512


@dataclass(slots=True)
class _Baseline:
    completed_totals: dict[str, UsageTotals] = field(default_factory=dict)
    """The totals of the agent's completed traces by trace id, oldest first."""
    is_loaded: bool = False
    """Whether `completed_totals` includes the traces in the store."""
    percentiles: list[tuple[float, float]] | None = None
    """The median and the 90th percentile of each measure. Reset when `completed_totals` changes."""


type _TraceUsage = tuple[_Baseline, UsageTotals, str, bool]
"""A trace's baseline, its totals, the id of the last call that they include, and whether it has been reported."""


class CostOutlierDetector(ResponseDetector):
    kind = "cost_outlier"

    def __init__(self, context: DetectorContext) -> None:
        super().__init__(context)
        self._usage_by_trace: RecentCache[_TraceUsage] = RecentCache(_MAX_CACHED_TRACES)
        self._baselines: RecentCache[_Baseline] = RecentCache(_MAX_CACHED_BASELINES)

    def detect(self, call: AnalyzedCall) -> Finding | None:
        usage, trace = call.billing.usage, call.trace
        if not usage or call.source != CallSource.LIVE or call.result.outcome != CallOutcome.OK:
            return None
        trace_usage = self._usage_by_trace.get(trace.id) or (self._get_baseline(call), (0, 0, 0), "", False)
        baseline, previous_totals, last_call_id, is_reported = trace_usage
        if call.previous and call.previous.id != last_call_id:
            # Another process recorded the intervening calls, or this call is on another branch.
            previous_totals = max(previous_totals, self.history.get_trace_totals(trace))
        call_count, token_count, cost_usd = previous_totals
        totals = (
            call_count + 1,
            token_count + usage.input_tokens + usage.output_tokens,
            cost_usd + (call.billing.cost_usd or 0),
        )
        finding = None if is_reported else self._compare_with_baseline(call, totals, baseline)
        self._usage_by_trace.put(trace.id, (baseline, totals, call.id, is_reported or finding is not None))
        if trace.state == TraceState.COMPLETED:
            baseline.completed_totals[trace.id] = totals
            baseline.percentiles = None
            if len(baseline.completed_totals) > MAX_BASELINE_TRACES:
                del baseline.completed_totals[next(iter(baseline.completed_totals))]
        return finding

    def _get_baseline(self, call: AnalyzedCall) -> _Baseline:
        """Return the baseline of the call's agent. An unnamed agent is identified by its system prompt and tools."""
        first_blocks = (*call.request.fields.values(), *call.history[:4])
        key = call.trace.agent or b"".join([block.content_hash for block in first_blocks if block.role == "system"])
        return self._baselines.put(key, self._baselines.get(key) or _Baseline()) if key else _Baseline()

    def _compare_with_baseline(self, call: AnalyzedCall, totals: UsageTotals, baseline: _Baseline) -> Finding | None:
        if totals[0] < _MIN_TOTALS[0] and totals[1] < _MIN_TOTALS[1] and totals[2] < _MIN_TOTALS[2]:
            return None
        if call.trace.agent and not baseline.is_loaded:
            stored_totals = self.history.get_completed_trace_totals(
                call.trace.agent, call.started_at, MAX_BASELINE_TRACES
            )
            baseline.completed_totals = stored_totals | baseline.completed_totals
            baseline.is_loaded = True
            baseline.percentiles = None
        # A trace that continues after an answer must not be part of its own baseline.
        if baseline.completed_totals.pop(call.trace.id, None):
            baseline.percentiles = None
        trace_count = len(baseline.completed_totals)
        if trace_count < self.settings.baseline_traces:
            return None
        if baseline.percentiles is None:
            columns = map(sorted, zip(*baseline.completed_totals.values(), strict=True))
            baseline.percentiles = [(column[trace_count // 2], column[trace_count * 9 // 10]) for column in columns]
        measures = zip(_MEASURES, totals, _MIN_TOTALS, baseline.percentiles, strict=True)
        for measure, total, min_total, (median, p90) in measures:
            # The 90th percentile prevents a finding for every large task of an agent whose tasks vary widely.
            if median and total >= max(min_total, median * self.settings.outlier_factor, p90 * 2):
                return _build_finding(call, measure, total, median, trace_count)
        return None


def _build_finding(call: AnalyzedCall, measure: str, total: float, median: float, trace_count: int) -> Finding:
    factor = round(total / median, 1)
    return Finding(
        cause=call.trace.id,
        template=(
            f"As of {{steps}}, this trace has used {_format_measure(measure, total)}, which is {{factor:.0f}} times "
            f"the median of {_format_measure(measure, median)} for the agent's last {{traces}} traces. "
            "Check for a large tool result or repeated work."
        ),
        steps=[call.step],
        values={"measure": measure, "used": total, "median": median, "factor": factor, "traces": trace_count},
    )


def _format_measure(measure: str, amount: float) -> str:
    return format_cost(amount) if measure == "cost" else format_count(int(amount), measure.removesuffix("s"))
