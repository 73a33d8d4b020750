"""Fetches a page of sessions or traces, which may be filtered by the columns of their calls.

Testing each session for a matching call is slow when few have one, so the calls are scanned first. The index
`calls_by_time` covers every filtered column. Skipping a call in it is several times faster than testing its session,
and costs the recorder nothing, whereas an index ordered by model or user would scatter its writes.
"""

from math import inf
from operator import attrgetter
from typing import Any

from agenttrace.queries.filters import WhereBuilder, list_call_conditions
from agenttrace.storage.backends.base import Database, format_qmarks

MAX_CLOCK_SKEW_SECONDS = 60
"""How long before its session or trace a call may appear to start, if clocks differ or the call is linked late."""

_CALL_SCAN_BATCH_SIZES = (500, 4_000, 20_000)
"""How many more matching calls each pass reads, until their owners fill a page."""


class _CallOwnerScan:
    """Collects the owners (sessions or traces) of the calls that meet `condition`, from the newest call backwards."""

    def __init__(self, db: Database, owner_column: str, condition: str, values: list[str], since: float | None) -> None:
        self.owner_ids: set[str] = set()
        self.scanned_back_to = inf
        self._db = db
        self._parameters: list[object] = [*values]
        if since is not None:
            condition += " AND c.started_at >= ?"
            self._parameters.append(since - MAX_CLOCK_SKEW_SECONDS)
        self._sql = f"SELECT c.{owner_column}, c.started_at FROM calls c WHERE {condition} AND c.started_at <= ?"

    @property
    def complete_after(self) -> float:
        """`owner_ids` contains every matching owner that started after this time."""
        return self.scanned_back_to + MAX_CLOCK_SKEW_SECONDS

    @property
    def is_complete(self) -> bool:
        return self.scanned_back_to == -inf

    def read_calls(self, call_count: int) -> None:
        sql = f"{self._sql} ORDER BY 2 DESC LIMIT {call_count}"
        rows = self._db.query(sql, [*self._parameters, self.scanned_back_to])
        self.owner_ids.update([owner_id for owner_id, _ in rows])
        self.scanned_back_to = rows[-1][1] if len(rows) == call_count else -inf


def fetch_page(db: Database, select_sql: str, where: WhereBuilder, owner_column: str) -> list[tuple[Any, ...]]:
    """Return the rows of `select_sql` that match `where`. `owner_column` is the column of `calls` that names them."""
    filters, alias = where.filters, where.alias

    def fetch_rows(clause: str = "1 = 1", *values: object) -> list[tuple[Any, ...]]:
        return db.query(f"{select_sql} {where.to_sql(clause)}", [*where.parameters, *values])

    def fetch_owners(scan: _CallOwnerScan, started_after: float = -inf) -> list[tuple[Any, ...]]:
        if not (ids := list(scan.owner_ids)):
            return []
        # `+ 0` stops the planner from using the index on `started_at`.
        return fetch_rows(f"{alias}.id IN ({format_qmarks(ids)}) AND {alias}.started_at + 0 > ?", *ids, started_after)

    scans = [_CallOwnerScan(db, owner_column, *condition, filters.since) for condition in list_call_conditions(filters)]
    if not scans or filters.session_id or filters.trace_id:
        return fetch_rows()
    for call_count in _CALL_SCAN_BATCH_SIZES:
        for scan in scans:
            scan.read_calls(call_count)
            if scan.is_complete:
                return fetch_owners(scan)
        most_selective = min(scans, key=attrgetter("scanned_back_to"))
        if len(fetch_owners(most_selective)) == filters.limit:
            break
    if filters.oldest_first:
        return fetch_rows()
    rows = fetch_owners(most_selective, most_selective.complete_after)
    if len(rows) < filters.limit:
        rows += fetch_rows(f"{alias}.started_at <= ?", most_selective.complete_after)
    return rows[: filters.limit]
