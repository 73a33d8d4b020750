"""Selects and samples the calls that stats are computed from, and has the arithmetic that all groupings share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from agenttrace.enums import SessionSource
from agenttrace.queries.filters import QueryFilters, WhereBuilder
from agenttrace.storage import lookups
from agenttrace.storage.backends.base import Database, format_qmarks
from agenttrace.storage.rows import SessionRow

REQUESTED_TOOLS_SQL = (
    "calls c CROSS JOIN spans s "  # CROSS JOIN stops SQLite from using `spans` as the outer loop.
    "WHERE s.session_id = c.session_id AND s.step = c.step AND s.kind = 'tool' AND s.call_id = c.id"
)
"""Joins each call `c` with each tool span `s` that it requested."""

_BUCKET_COUNT = 0x10000
"""The last four hex digits of a trace's id are random, and select its sampling bucket."""


@dataclass(frozen=True, slots=True)
class CallSelection:
    condition: str
    """SQL on `calls c`."""
    parameters: list[Any]
    sample_fraction: float = 1.0
    """The fraction of the traces that it includes."""

    def restrict_to_sessions(self, session_ids: Sequence[str | None]) -> CallSelection:
        condition = f"{self.condition} AND c.session_id IN ({format_qmarks(session_ids)})"
        return CallSelection(condition, [*self.parameters, *session_ids], self.sample_fraction)

    def sample_traces(self, call_count: int, target_call_count: int) -> CallSelection:
        """Return a deterministic sample of complete traces, with about `target_call_count` of `call_count` calls."""
        if call_count <= target_call_count:
            return self
        bucket_count = max(_BUCKET_COUNT * target_call_count // call_count, 1)
        is_sampled = "(c.session_id, c.trace_id) IN (SELECT session_id, id FROM traces WHERE SUBSTR(id, 13) < ?)"
        parameters = [*self.parameters, f"{bucket_count:04x}"]
        return CallSelection(f"{self.condition} AND {is_sampled}", parameters, bucket_count / _BUCKET_COUNT)


def build_call_selection(db: Database, filters: QueryFilters) -> CallSelection:
    where = _build_where("c", filters)
    where.add_call_filters(None)
    if not _selects_replay_session(db, filters):
        # A replayed call cost nothing, and repeats the tokens of the recorded call.
        where.clauses.append("c.source <> 'replay'")
    return CallSelection(where.condition, where.parameters)


def list_unrequested_tool_calls(db: Database, filters: QueryFilters) -> list[tuple[str, str, float | None]]:
    """Return the name, status and duration in seconds of each tool call that no model requested.

    A filter on call columns selects such a tool call if any call in its session matches.
    """
    where = _build_where("s", filters)
    where.add_call_filters("c.session_id = s.session_id")
    if not _selects_replay_session(db, filters):
        where.clauses.append("(SELECT source FROM sessions WHERE id = s.session_id) <> 'replay'")
    return db.query(
        "SELECT s.name, s.status, s.ended_at - s.started_at FROM spans s "
        f"WHERE s.kind = 'tool' AND s.call_id IS NULL AND {where.condition}",
        where.parameters,
    )


def _build_where(alias: str, filters: QueryFilters) -> WhereBuilder:
    where = WhereBuilder(alias, replace(filters, after=None))
    where.add_condition(f"{alias}.session_id = ?", filters.session_id)
    where.add_condition(f"{alias}.trace_id = ?", filters.trace_id)
    return where


def _selects_replay_session(db: Database, filters: QueryFilters) -> bool:
    session = lookups.get_row_by_id(db, SessionRow, filters.session_id) if filters.session_id else None
    return session is not None and session.source == SessionSource.REPLAY


def compute_ratio(numerator: float, denominator: float) -> float | None:
    """Return the quotient, or None if `denominator` is zero."""
    return numerator / denominator if denominator else None


def compute_latency_percentiles(latencies: list[float], ms_per_unit: float) -> tuple[float, float] | tuple[None, None]:
    """Sort `latencies` in place, and return their p50 and p95 in milliseconds.

    The nearest-rank method is used, so each percentile is a measured latency.
    """
    if not latencies:
        return None, None
    latencies.sort()
    last_index = len(latencies) - 1
    p50, p95 = latencies[last_index // 2], latencies[(95 * last_index + 94) // 100]
    return round(p50 * ms_per_unit, 1), round(p95 * ms_per_unit, 1)
