"""The filter options that the list, search, stats and backfill commands share."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import click

from agenttrace.cli.options import compose_decorators
from agenttrace.errors import AgentTraceError
from agenttrace.queries.filters import QueryFilters
from agenttrace.queries.stored_forms import StoredForms
from agenttrace.settings import Settings
from agenttrace.storage.store import Store
from agenttrace.utils.times import parse_time


class _TimeParamType(click.ParamType[float]):
    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return parse_time(value)
        except AgentTraceError as error:
            self.fail(str(error), param, ctx)


_FILTER_OPTIONS: dict[str, dict[str, Any]] = {
    "since": {"type": _TimeParamType(), "help": "From this time: 30m, 2h, 7d, today, or 2027-01-31T09:00."},
    "until": {"type": _TimeParamType(), "help": "Before this time."},
    "model": {"metavar": "NAME", "help": "Filter by a substring of the model's name."},
    "user": {"metavar": "USER", "help": "Filter by end user."},
    "key": {"metavar": "KEY", "help": "Filter by an API key, or by its fingerprint or alias."},
    "agent": {"metavar": "NAME", "help": "Filter by agent name."},
}


def pass_filters(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the filter options to `command`, and pass their values as `filters`."""

    @compose_decorators(*(click.option(f"--{name}", **attributes) for name, attributes in _FILTER_OPTIONS.items()))
    @functools.wraps(command)
    def invoke_command(**arguments: Any) -> Any:
        filters = QueryFilters(**{name: arguments.pop(name) for name in _FILTER_OPTIONS})
        return command(filters=filters, **arguments)

    return invoke_command


def resolve_filters(store: Store, settings: Settings, filters: QueryFilters, ref: str | None) -> QueryFilters:
    """Return `filters` with the stored forms of its values, restricted to the session or trace that `ref` names."""
    stored_forms = StoredForms(store, settings.privacy)
    filters = stored_forms.expand_filters(filters)
    if not ref:
        return filters
    session, trace = stored_forms.resolve_ref(ref)
    return replace(filters, session_id=session.id, trace_id=trace.id if trace else None)
