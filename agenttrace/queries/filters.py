"""The filters of the list, search and stats queries, and their translation to SQL."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from agenttrace.storage.backends.base import format_qmarks

PAGE_SIZE = 500


@dataclass(frozen=True, slots=True)
class QueryFilters:
    since: float | None = None
    until: float | None = None
    model: str | None = None
    """A substring of the model's name."""
    status: str | None = None
    """A `TraceStatus` for sessions and traces. A `CallOutcome` or an HTTP status for calls."""
    user: str | None = None
    key: str | None = None
    """An API key, or its fingerprint or alias."""
    agent: str | None = None
    session_id: str | None = None
    trace_id: str | None = None
    limit: int = PAGE_SIZE
    oldest_first: bool = False
    after: tuple[float, str] | None = None
    """The `started_at` and `id` of the last row of the previous page."""
    stored_forms: Mapping[str, Sequence[str]] = field(default_factory=dict, compare=False)
    """For the values of `user`, `key` and `agent`, the forms in which they may be stored. See `StoredForms`."""


class WhereBuilder:
    """Builds the clauses from WHERE to LIMIT for the table named `alias`, starting with the time filters."""

    def __init__(self, alias: str, filters: QueryFilters) -> None:
        self.alias = alias
        self.filters = filters
        self.clauses = ["1 = 1"]
        self.parameters: list[Any] = []
        self.add_condition(f"{alias}.started_at >= ?", filters.since)
        self.add_condition(f"{alias}.started_at < ?", filters.until)
        if filters.after:
            self.clauses.append(f"({alias}.started_at, {alias}.id) {'>' if filters.oldest_first else '<'} (?, ?)")
            self.parameters += filters.after

    @property
    def condition(self) -> str:
        return " AND ".join(self.clauses)

    def add_condition(self, clause: str, value: object) -> None:
        """Add `clause` with `value` as its parameter, unless `value` is None."""
        if value is not None:
            self.clauses.append(clause)
            self.parameters.append(value)

    def add_call_filters(self, join_condition: str | None) -> None:
        """Add the filters on call columns.

        Each must match some call `c` that meets `join_condition`. With None, the table itself is `calls c`.
        """
        for clause, values in list_call_conditions(self.filters):
            if join_condition:
                clause = f"EXISTS (SELECT 1 FROM calls c WHERE {join_condition} AND {clause})"
            self.clauses.append(clause)
            self.parameters += values

    def to_sql(self, *extra_clauses: str) -> str:
        """Return the SQL. The parameters of `extra_clauses` must follow `self.parameters`."""
        direction = "" if self.filters.oldest_first else " DESC"
        order = f"{self.alias}.started_at{direction}, {self.alias}.id{direction}"
        return f"WHERE {' AND '.join([*self.clauses, *extra_clauses])} ORDER BY {order} LIMIT {int(self.filters.limit)}"


def build_calls_where(filters: QueryFilters) -> WhereBuilder:
    """Return a builder that applies all of `filters` to `calls c`."""
    where = WhereBuilder("c", filters)
    where.add_condition("c.session_id = ?", filters.session_id)
    where.add_condition("c.trace_id = ?", filters.trace_id)
    where.add_condition("? IN (c.outcome, CAST(c.status AS TEXT))", filters.status)
    where.add_call_filters(None)
    return where


def list_call_conditions(filters: QueryFilters) -> list[tuple[str, list[str]]]:
    """Return the conditions on `calls c` with their parameters, those likely to be most selective first."""
    conditions = []
    for value, columns in (
        (filters.user, ["end_user"]),
        (filters.key, ["key_fingerprint", "key_alias"]),
        (filters.agent, ["agent"]),
    ):
        if value is not None:
            forms = list(filters.stored_forms.get(value, [value]))
            condition = " OR ".join(f"c.{column} IN ({format_qmarks(forms)})" for column in columns)
            conditions.append((f"({condition})", forms * len(columns)))
    if filters.model is not None:
        conditions.append(("c.model LIKE ? ESCAPE '!'", [build_like_pattern(filters.model)]))
    return conditions


def build_like_pattern(text: str) -> str:
    """Return a substring pattern for `LIKE ? ESCAPE '!'`, which ignores the case of ASCII letters."""
    return "%" + text.lower().replace("!", "!!").replace("%", "!%").replace("_", "!_") + "%"
