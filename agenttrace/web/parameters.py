"""Parses and validates the query parameters of an API request."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from math import isfinite

from agenttrace.errors import AgentTraceError
from agenttrace.queries.filters import PAGE_SIZE, QueryFilters
from agenttrace.utils.times import parse_time

_DEFAULT_LIMIT = 100
_MAX_VALUE_LENGTH = 1000


class QueryParameters:
    """A getter returns None if its parameter is missing or empty, and raises `AgentTraceError` if it is invalid."""

    def __init__(self, query: Mapping[str, str]) -> None:
        for name, value in query.items():
            if len(value) > _MAX_VALUE_LENGTH or "\x00" in value:
                raise AgentTraceError(f"`{name}` must have at most {_MAX_VALUE_LENGTH} characters and no NUL.")
        self._query = query

    def get_text(self, name: str) -> str | None:
        return self._query.get(name) or None

    def get_required(self, name: str) -> str:
        if (value := self.get_text(name)) is None:
            raise AgentTraceError(f"The query parameter `{name}` is required.")
        return value

    def get_choice(self, name: str, allowed: Collection[str]) -> str | None:
        if (value := self.get_text(name)) is not None and value not in allowed:
            raise AgentTraceError(f"Invalid `{name}` value {value!r}: expected one of {', '.join(allowed)}.")
        return value

    def get_integer(self, name: str, maximum: int) -> int | None:
        if (value := self.get_text(name)) is None:
            return None
        if not (value.isdecimal() and 1 <= int(value) <= maximum):
            raise AgentTraceError(f"Invalid `{name}` value {value!r}: expected an integer from 1 to {maximum}.")
        return int(value)

    def get_limit(self) -> int:
        return self.get_integer("limit", PAGE_SIZE) or _DEFAULT_LIMIT

    def get_filters(self) -> QueryFilters:
        """Return the filters that the CLI has as options."""
        since, until = self.get_text("since"), self.get_text("until")
        return QueryFilters(
            since=parse_time(since) if since else None,
            until=parse_time(until) if until else None,
            model=self.get_text("model"),
            user=self.get_text("user"),
            key=self.get_text("key"),
            agent=self.get_text("agent"),
        )

    def get_cursor(self) -> tuple[float, str] | None:
        """Return `after` as a value for `QueryFilters.after`."""
        if (cursor := self.get_text("after")) is None:
            return None
        started_at, _, row_id = cursor.partition("_")
        with suppress(ValueError):
            if isfinite(float(started_at)):
                return float(started_at), row_id
        raise AgentTraceError(f"Invalid `after` value {cursor!r}: expected the `next` cursor of the previous response.")
