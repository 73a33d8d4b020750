"""Totals of the stored calls by group. Like those of the lists, they are summed at query time."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import batched
from typing import Any

from agenttrace.errors import AgentTraceError
from agenttrace.queries.filters import QueryFilters
from agenttrace.queries.lists import TOTALS_SQL, parse_totals
from agenttrace.queries.stats.results import GroupStats, StatsGrouping, ToolStats
from agenttrace.queries.stats.selection import (
    REQUESTED_TOOLS_SQL,
    CallSelection,
    build_call_selection,
    compute_latency_percentiles,
    compute_ratio,
)
from agenttrace.queries.stats.tools import compute_tool_stats
from agenttrace.storage.backends.base import Database
from agenttrace.storage.rows import SessionRow
from agenttrace.utils import jsonio

_GROUP_COLUMNS = {
    StatsGrouping.MODEL: "c.model",
    StatsGrouping.AGENT: "c.agent",
    StatsGrouping.USER: "c.end_user",
    StatsGrouping.SESSION: "c.session_id",
    StatsGrouping.KEY: "c.key_fingerprint",
}
_TOOL_SAMPLE_CALL_COUNT = 30_000
_MAX_IDS_PER_QUERY = 500


def compute_stats(db: Database, group_by: str, filters: QueryFilters) -> list[GroupStats] | list[ToolStats]:
    """Return the `filters.limit` most expensive groups or, if `group_by` is a period, every period, oldest first."""
    if group_by not in StatsGrouping:
        raise AgentTraceError(f"Calls cannot be grouped by {group_by!r}. Choose from: {', '.join(StatsGrouping)}.")
    grouping = StatsGrouping(group_by)
    if grouping == StatsGrouping.TOOL:
        return compute_tool_stats(db, filters)
    selection = build_call_selection(db, filters)
    if grouping.is_period:
        groups = list(_iter_periods(db, grouping, selection))
        call_count = sum(group.calls for group in groups)
    else:
        groups, call_count = _load_groups(db, grouping, selection, filters.limit)
    _set_tool_success_rates(db, grouping, selection.sample_traces(call_count, _TOOL_SAMPLE_CALL_COUNT), groups)
    return groups


def _load_groups(
    db: Database, grouping: StatsGrouping, selection: CallSelection, limit: int
) -> tuple[list[GroupStats], int]:
    """Return the groups, and the call count that determines the sample size, which includes groups past `limit`."""
    # Most sessions would have no trace in a sample, so a count of 0 disables sampling for them.
    call_count_sql = "0" if grouping == StatsGrouping.SESSION else "SUM(COUNT(*)) OVER ()"
    name_sql = "MAX(c.key_alias)" if grouping == StatsGrouping.KEY else "NULL"
    rows = db.query(
        f"SELECT {_GROUP_COLUMNS[grouping]}, {name_sql}, {call_count_sql}, {_build_aggregates_sql(db)} "
        f"FROM calls c WHERE {selection.condition} GROUP BY 1 "
        f"ORDER BY COALESCE({TOTALS_SQL['cost_usd']}, 0) DESC, {TOTALS_SQL['input_tokens']} DESC, 1 LIMIT {int(limit)}",
        selection.parameters,
    )
    groups = [_build_group_stats(key, name, aggregates) for key, name, _, *aggregates in rows]
    if grouping == StatsGrouping.SESSION:
        sessions = db.select_in(SessionRow, "id", [group.group for group in groups])
        names: dict[str | None, str | None] = {session.id: session.name for session in sessions}
        for group in groups:
            group.name = names.get(group.group)
    return groups, int(rows[0][2]) if rows else 0


def _iter_periods(db: Database, grouping: StatsGrouping, selection: CallSelection) -> Iterator[GroupStats]:
    """Run one query for each non-empty period, which needs no sorting and follows changes of the UTC offset."""
    source_sql = f"FROM calls c WHERE {selection.condition} AND c.started_at >= ?"
    first_call_sql = f"SELECT MIN(c.started_at) {source_sql}"
    totals_sql = f"SELECT {_build_aggregates_sql(db)} {source_sql} AND c.started_at < ?"
    end = 0.0
    while (first_call_time := db.query_value(first_call_sql, [*selection.parameters, end])) is not None:
        start = datetime.fromtimestamp(int(first_call_time)).replace(minute=0, second=0)
        if grouping == StatsGrouping.DAY:
            start = start.replace(hour=0, fold=0)
            label = start.date().isoformat()
            end = (start + timedelta(days=1)).timestamp()
        else:
            label = start.astimezone().isoformat(timespec="minutes")
            end = start.timestamp() + 3600
        (aggregates,) = db.query(totals_sql, [*selection.parameters, first_call_time, end])
        group = _build_group_stats(label, None, aggregates)
        group.started_at = start.timestamp()
        yield group


def _build_aggregates_sql(db: Database) -> str:
    """Return the aggregates of `TOTALS_SQL`, followed by a comma-separated list of latencies in units of 0.1 ms."""
    # As one string, a million latencies come from the same scan as the sums. As rows, they would double the time.
    latency_sql = "CASE WHEN c.outcome = 'ok' THEN CAST(CAST(c.latency_ms * 10 AS BIGINT) AS TEXT) END"
    return ", ".join([*TOTALS_SQL.values(), f"{db.string_agg_function}({latency_sql}, ',')"])


def _build_group_stats(key: str | None, name: str | None, aggregates: Sequence[Any]) -> GroupStats:
    totals = parse_totals(aggregates[:-1])
    p50, p95 = compute_latency_percentiles(jsonio.loads(f"[{aggregates[-1] or ''}]"), ms_per_unit=0.1)
    hit_rate = compute_ratio(totals["cache_read_tokens"], totals["input_tokens"])
    return GroupStats(group=key, name=name, **totals, cache_hit_rate=hit_rate, latency_p50_ms=p50, latency_p95_ms=p95)


def _set_tool_success_rates(
    db: Database, grouping: StatsGrouping, sample: CallSelection, groups: list[GroupStats]
) -> None:
    """Set the success rate of the tool calls that each group's calls in `sample` requested."""
    keys = [group.group for group in groups]
    selections = [sample]
    if grouping == StatsGrouping.SESSION:
        selections = [sample.restrict_to_sessions(batch) for batch in batched(keys, _MAX_IDS_PER_QUERY, strict=False)]
    is_period = grouping.is_period
    key_column = "c.started_at" if is_period else _GROUP_COLUMNS[grouping]
    period_starts = [group.started_at or 0 for group in groups]
    success_counts, total_counts = dict.fromkeys(keys, 0), dict.fromkeys(keys, 0)
    for selection in selections:
        rows = db.query(
            f"SELECT {key_column}, COUNT(CASE WHEN s.status = 'ok' THEN 1 END), COUNT(*) "
            f"FROM {REQUESTED_TOOLS_SQL} AND {selection.condition} AND s.status IN ('ok', 'error') GROUP BY 1",
            selection.parameters,
        )
        for value, success_count, total_count in rows:
            key = keys[bisect_right(period_starts, value) - 1] if is_period else value
            if key in total_counts:
                success_counts[key] += success_count
                total_counts[key] += total_count
    for group in groups:
        group.tool_success_rate = compute_ratio(success_counts[group.group], total_counts[group.group])
        group.tool_sample = sample.sample_fraction
