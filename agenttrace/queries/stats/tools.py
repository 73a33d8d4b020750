"""Stats by tool. A tool result is billed again as input by each later call whose context contains it."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from agenttrace.enums import SpanStatus
from agenttrace.queries.filters import QueryFilters
from agenttrace.queries.stats.results import ToolStats
from agenttrace.queries.stats.retained_results import CarriedResult, RetainedResults, RetainedResultTracker
from agenttrace.queries.stats.selection import (
    REQUESTED_TOOLS_SQL,
    CallSelection,
    build_call_selection,
    compute_latency_percentiles,
    compute_ratio,
    list_unrequested_tool_calls,
)
from agenttrace.storage.backends.base import Database

_SAMPLE_CALL_COUNT = 40_000


class _SampledCall(NamedTuple):
    trace_id: str
    id: str
    previous_id: str | None
    dialect: str
    input_tokens: int | None
    is_selected: int
    has_edited_history: int
    """Whether the client removed or changed messages of the previous call's history."""


@dataclass(slots=True)
class _ToolTotals:
    status_counts: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    """The number of tool calls with each status, extrapolated from the sample."""
    durations: list[float] = field(default_factory=list)
    result_tokens: int = 0
    input_tokens: float = 0


def compute_tool_stats(db: Database, filters: QueryFilters) -> list[ToolStats]:
    """Return the stats of at most `filters.limit` tools, in descending order of `input_tokens`."""
    selection = build_call_selection(db, filters)
    call_count = db.query_value(f"SELECT COUNT(*) FROM calls c WHERE {selection.condition}", selection.parameters)
    sample = selection.sample_traces(call_count, _SAMPLE_CALL_COUNT)
    calls = _load_sampled_calls(db, selection, sample)
    selected_ids = {call.id for call in calls if call.is_selected}
    totals_by_tool: dict[str, _ToolTotals] = defaultdict(_ToolTotals)
    results_by_call: dict[str | None, list[CarriedResult]] = defaultdict(list)
    for call_id, name, status, seconds, tokens, tool_call_id, excerpt, result_call_id in _load_tool_spans(db, sample):
        if result_call_id and tokens:
            results_by_call[call_id].append(CarriedResult(name, tokens, tool_call_id, excerpt))
        if call_id in selected_ids:
            totals = totals_by_tool[name]
            totals.status_counts[status] += 1 / sample.sample_fraction
            totals.result_tokens += tokens or 0
            if seconds is not None:
                totals.durations.append(seconds)
    for name, status, seconds in list_unrequested_tool_calls(db, filters):
        totals_by_tool[name].status_counts[status] += 1
        if seconds is not None:
            totals_by_tool[name].durations.append(seconds)
    for _, trace_calls in groupby(calls, attrgetter("trace_id")):
        _attribute_input_tokens(db, list(trace_calls), results_by_call, totals_by_tool)
    all_input_tokens = sum(call.input_tokens or 0 for call in calls if call.is_selected)
    stats = [
        _build_tool_stats(name, totals, all_input_tokens, sample.sample_fraction)
        for name, totals in totals_by_tool.items()
    ]
    return sorted(stats, key=lambda tool: (-tool.input_tokens, -tool.calls, tool.group))[: filters.limit]


def _build_trace_condition(sample: CallSelection) -> str:
    """Match complete traces, because a selected call may contain a result that an unselected call requested."""
    return f"(c.session_id, c.trace_id) IN (SELECT c.session_id, c.trace_id FROM calls c WHERE {sample.condition})"


def _load_sampled_calls(db: Database, selection: CallSelection, sample: CallSelection) -> list[_SampledCall]:
    rows = db.query(
        "SELECT c.trace_id, c.id, c.previous_id, c.dialect, c.input_tokens, "
        f"CASE WHEN {selection.condition} THEN 1 ELSE 0 END, "
        "CASE WHEN m.changes LIKE '%removed%' OR m.changes LIKE '%changed%' THEN 1 ELSE 0 END "
        f"FROM calls c LEFT JOIN spans m ON m.id = c.span_id WHERE {_build_trace_condition(sample)} "
        "ORDER BY c.trace_id, c.step, c.attempt",
        [*selection.parameters, *sample.parameters],
    )
    return list(map(_SampledCall._make, rows))


def _load_tool_spans(db: Database, sample: CallSelection) -> list[tuple[Any, ...]]:
    return db.query(
        "SELECT s.call_id, s.name, s.status, s.ended_at - s.started_at, s.result_tokens, s.tool_call_id, s.result, "
        f"s.result_call_id FROM {REQUESTED_TOOLS_SQL} AND {_build_trace_condition(sample)}",
        sample.parameters,
    )


def _attribute_input_tokens(
    db: Database,
    calls: list[_SampledCall],
    results_by_call: dict[str | None, list[CarriedResult]],
    totals_by_tool: dict[str, _ToolTotals],
) -> None:
    """Add the results in the context of each of `calls` to the `input_tokens` of their tools.

    `calls` are those of one trace, with all its branches. `results_by_call` is keyed by the requesting call.
    """
    tracker = RetainedResultTracker(db, {call.id: call.previous_id for call in calls})
    last_successor_ids = {call.previous_id: call.id for call in calls}
    retained_by_call: dict[str | None, RetainedResults] = {}
    for call in calls:
        retained = retained_by_call.get(call.previous_id) or RetainedResults([], {}, [])
        if last_successor_ids[call.previous_id] == call.id:
            retained_by_call.pop(call.previous_id, None)
        new_results = results_by_call.get(call.previous_id, [])
        if call.has_edited_history and retained.results:
            retained = tracker.find_retained_results(retained, new_results, call.id, call.dialect)
        if new_results:
            retained = retained.truncate_and_extend(len(retained.results), new_results)
        retained_by_call[call.id] = retained
        if call.is_selected and call.input_tokens and retained.tokens_by_tool:
            # The results' tokens are estimates, so limit their sum to the input tokens that the provider reported.
            scale = min(1, call.input_tokens / sum(retained.tokens_by_tool.values()))
            for name, tokens in retained.tokens_by_tool.items():
                totals_by_tool[name].input_tokens += tokens * scale


def _build_tool_stats(name: str, totals: _ToolTotals, all_input_tokens: int, sample_fraction: float) -> ToolStats:
    success_count, error_count = totals.status_counts[SpanStatus.OK], totals.status_counts[SpanStatus.ERROR]
    p50, p95 = compute_latency_percentiles(totals.durations, ms_per_unit=1000)
    return ToolStats(
        group=name,
        calls=round(sum(totals.status_counts.values())),
        errors=round(error_count),
        result_tokens=round(totals.result_tokens / sample_fraction),
        input_tokens=round(totals.input_tokens / sample_fraction),
        share=compute_ratio(totals.input_tokens, all_input_tokens),
        latency_p50_ms=p50,
        latency_p95_ms=p95,
        tool_success_rate=compute_ratio(success_count, success_count + error_count),
        tool_sample=sample_fraction,
    )
