"""Collects the Prometheus metrics that `/_agenttrace/metrics` serves.

Only the recorder thread updates them, so they are plain numbers that are converted at scrape time. The `Counter` and
`Histogram` of `prometheus_client` take a lock for each update, which costs about three times as much CPU time per call,
and they add `_created` series.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from agenttrace.domain.call import AnalyzedCall, Event
from agenttrace.enums import CallOutcome, CallSource, EventType, ToolStatus
from agenttrace.recording.listener import Listener
from agenttrace.utils.formatting import make_excerpt

MAX_LABEL_VALUES = 100
_MAX_LABEL_CHARACTERS = 200

_BUCKET_BOUNDS_SECONDS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320)
_COUNTERS = {
    "calls": ("HTTP exchanges.", "outcome", "source"),
    "tokens": ("Tokens of live calls. Input and output include the other kinds.", "kind"),
    "cost_usd": ("Cost of the live calls that have a price.",),
    "unpriced_calls": ("Live calls that have no price and are excluded from the cost.",),
    "retries": ("Attempts after the first.",),
    "tool_errors": ("Tool calls whose result was a failure.", "tool"),
    "findings": ("Findings.", "kind"),
}
"""By name, the help text followed by the labels other than `model`."""
_HISTOGRAMS = {
    "call_duration_seconds": "Time from a live request to the end of its response.",
    "time_to_first_token_seconds": "Time from a live request to the first output of its stream.",
}


class _LabelLimiter:
    """Bounds the cardinality of a label whose values clients choose, since each value uses memory in Prometheus."""

    def __init__(self) -> None:
        self._values_by_name: dict[str, str] = {}

    def get_label_value(self, name: str | None, is_successful: bool = True) -> str:
        """Return the label value for `name`, or "other" if there are too many values.

        Names that only occur in failed calls, such as typos, may use at most half of `MAX_LABEL_VALUES`.
        """
        if not name:
            return "none"
        if name not in self._values_by_name:
            limit = MAX_LABEL_VALUES if is_successful else MAX_LABEL_VALUES // 2
            if len(self._values_by_name) >= limit or len(name) >= _MAX_LABEL_CHARACTERS:
                return "other"
            self._values_by_name[name] = make_excerpt(name, _MAX_LABEL_CHARACTERS)
        return self._values_by_name[name]


class _Histogram:
    def __init__(self) -> None:
        self.bucket_counts = [0] * (len(_BUCKET_BOUNDS_SECONDS) + 1)
        """Not cumulative."""
        self.total_seconds = 0.0

    def observe(self, seconds: float) -> None:
        self.bucket_counts[bisect_left(_BUCKET_BOUNDS_SECONDS, seconds)] += 1
        self.total_seconds += seconds


class PrometheusMetrics(Listener, Collector):
    content_type = "text/plain; version=0.0.4; charset=utf-8"

    def __init__(self) -> None:
        self._model_labels = _LabelLimiter()
        self._tool_labels = _LabelLimiter()
        # The keys of both are the metric's name followed by its label values.
        self._counters: dict[tuple[str, ...], float] = defaultdict(float)
        self._histograms: dict[tuple[str, str], _Histogram] = defaultdict(_Histogram)
        self._health: Mapping[str, Any] = {}

    def on_call_recorded(self, call: AnalyzedCall, events: Sequence[Event]) -> None:
        counters = self._counters
        outcome = call.result.outcome
        model = self._model_labels.get_label_value(call.model, is_successful=outcome == CallOutcome.OK)
        counters["calls", model, outcome, call.source] += 1
        for event in events:
            if event.type == EventType.FINDING:
                counters["findings", model, event.kind] += 1
        if call.attempt > 1:
            counters["retries", model] += 1
        else:
            for tool_span in call.answered_tools:
                if tool_span.status == ToolStatus.ERROR:
                    counters["tool_errors", model, self._tool_labels.get_label_value(tool_span.tool_call.name)] += 1
        if call.source == CallSource.LIVE and outcome != CallOutcome.REFUSED:
            self._record_usage_and_latency(call, model)

    def render(self, health: Mapping[str, Any]) -> bytes:
        """Return the metrics in the text exposition format. `health` is the result of `ProxyEngine.get_health`."""
        self._health = health
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        yield from self._collect_counters()
        yield from self._collect_histograms()
        health = self._health
        yield GaugeMetricFamily("agenttrace_recording_ok", "1 while calls are being stored.", health["ok"])
        yield GaugeMetricFamily("agenttrace_queue_bytes", "Bytes waiting to be stored.", health["queued_bytes"])
        yield CounterMetricFamily("agenttrace_records_lost", "Calls answered but not stored.", health["lost"])

    def _collect_counters(self) -> Iterator[Metric]:
        families = {
            name: CounterMetricFamily(f"agenttrace_{name}", help_text, labels=["model", *labels])
            for name, (help_text, *labels) in _COUNTERS.items()
        }
        # A copy, because the recorder thread may add keys during a scrape.
        for (name, *label_values), value in self._counters.copy().items():
            families[name].add_metric(label_values, value)
        yield from families.values()

    def _collect_histograms(self) -> Iterator[Metric]:
        families = {
            name: HistogramMetricFamily(f"agenttrace_{name}", help_text, labels=["model"])
            for name, help_text in _HISTOGRAMS.items()
        }
        bounds = [*(str(float(bound)) for bound in _BUCKET_BOUNDS_SECONDS), "+Inf"]
        for (name, model), histogram in self._histograms.copy().items():
            buckets = list(zip(bounds, accumulate(histogram.bucket_counts), strict=True))
            families[name].add_metric([model], buckets, histogram.total_seconds)
        yield from families.values()

    def _record_usage_and_latency(self, call: AnalyzedCall, model: str) -> None:
        counters = self._counters
        if usage := call.billing.usage:
            counters["tokens", model, "input"] += usage.input_tokens
            counters["tokens", model, "output"] += usage.output_tokens
            counters["tokens", model, "cache_read"] += usage.cache_read_tokens
            counters["tokens", model, "cache_write"] += usage.cache_write_tokens
            counters["tokens", model, "reasoning"] += usage.reasoning_tokens
        if call.billing.cost_usd is None:
            counters["unpriced_calls", model] += 1
        else:
            counters["cost_usd", model] += call.billing.cost_usd
        duration_seconds = (call.result.ended_at or call.started_at) - call.started_at
        self._histograms["call_duration_seconds", model].observe(duration_seconds)
        if call.result.first_token_ms is not None:
            self._histograms["time_to_first_token_seconds", model].observe(call.result.first_token_ms / 1000)
