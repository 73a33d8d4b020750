"""The `sessions`, `traces` and `calls` commands."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import click

from agenttrace.cli.filters import pass_filters, resolve_filters
from agenttrace.cli.options import Decorator, json_option, pass_settings
from agenttrace.cli.output import DEFAULT_TABLE_ROW_COUNT, format_timestamp, print_json, print_table
from agenttrace.enums import TraceStatus, UsageSource
from agenttrace.queries.filters import QueryFilters
from agenttrace.queries.lists import ListResult, PageQuery, iter_all_pages, list_calls, list_sessions, list_traces
from agenttrace.queries.results import CallWithReply, SessionSummary, TraceSummary
from agenttrace.settings import Settings
from agenttrace.storage.store import Store, StoreNotFoundError
from agenttrace.utils.formatting import format_cost, format_duration, make_excerpt

_TOTALS_HEADINGS = ["status", ">calls", ">in", ">out", ">cost", ">time", "findings", "summary"]
_TRACE_STATUSES = [status.value for status in TraceStatus]  # Given the enum, click would match the members' names.

_trace_status_option = click.option(
    "--status", type=click.Choice(_TRACE_STATUSES), metavar="STATUS", help=f"One of: {', '.join(_TRACE_STATUSES)}."
)
_call_status_option = click.option(
    "--status", metavar="STATUS", help="An outcome (ok, error, aborted, refused, pending) or an HTTP status."
)


def _build_list_command[T: ListResult](
    name: str,
    description: str,
    list_page: PageQuery[T],
    headings: Sequence[str],
    build_cells: Callable[[T], Sequence[object]],
    status_option: Decorator,
) -> click.Command:
    @click.command(name, help=f"{description}\n\nOldest first. With REF, only those of that session or trace.")
    @click.argument("ref", required=False)
    @status_option
    @click.option("-n", "--limit", type=click.IntRange(1, 10_000), help="Only the latest N.  [default: 30; JSON: all]")
    @json_option
    @pass_filters
    @pass_settings
    def print_list(
        settings: Settings, filters: QueryFilters, ref: str | None, status: str | None, limit: int | None, as_json: bool
    ) -> None:
        try:
            store = Store(settings)
        except StoreNotFoundError as error:
            # A data directory that was specified but does not exist is probably a typo, not an empty store.
            if ref or not (settings.data_directory.is_dir() or settings.data == Settings().data):
                raise
            click.echo(error, err=True)
            return
        db = store.db
        filters = resolve_filters(store, settings, filters, ref)
        filters = replace(filters, status=status, limit=limit or DEFAULT_TABLE_ROW_COUNT)
        if as_json:
            print_json(list_page(db, filters)[::-1] if limit else iter_all_pages(list_page, db, filters))
        elif page := list_page(db, filters):
            print_table(headings, map(build_cells, reversed(page)))
            if len(page) == DEFAULT_TABLE_ROW_COUNT and not limit:
                click.echo(f"Showing the latest {DEFAULT_TABLE_ROW_COUNT}. Use -n to show more.", err=True)
        else:
            click.echo(f"No {name} match.", err=True)

    return print_list


def _build_totals_cells(summary: SessionSummary | TraceSummary, title: str) -> list[object]:
    prefix = "~" if summary.estimated_calls else ""
    return [
        summary.status,
        summary.calls,
        f"{prefix}{summary.input_tokens:,}",
        f"{prefix}{summary.output_tokens:,}",
        format_cost(summary.cost_usd, summary.unpriced_calls),
        format_duration(summary.duration_s),
        ", ".join(dict.fromkeys(finding["kind"] for finding in summary.findings)),
        title,
    ]


def _build_session_cells(session: SessionSummary) -> list[object]:
    origin = f"{session.source} of {session.origin_id[:8]}" if session.origin_id else None
    totals = _build_totals_cells(session, session.title)
    return [session.id[:8], format_timestamp(session.started_at), session.name or origin, *totals]


def _build_trace_cells(trace: TraceSummary) -> list[object]:
    prefix = f"({trace.auxiliary}) " if trace.auxiliary else "↳ " if trace.parent_span_id else ""
    totals = _build_totals_cells(trace, prefix + trace.title)
    return [trace.id[:8], trace.session_id[:8], format_timestamp(trace.started_at), trace.agent, *totals]


def _build_call_cells(call: CallWithReply) -> list[object]:
    prefix = "~" if call.usage_source == UsageSource.ESTIMATED else ""
    tool_names = ", ".join(tool_call.name for tool_call in call.tool_calls)
    return [
        call.session_id[:8],
        f"{call.step}.{call.attempt}" if call.attempt > 1 else call.step,
        format_timestamp(call.started_at),
        call.model,
        call.status,
        call.outcome,
        *(None if tokens is None else f"{prefix}{tokens:,}" for tokens in (call.input_tokens, call.output_tokens)),
        "replayed" if call.replayed_from else format_cost(call.cost_usd),
        format_duration((call.latency_ms or 0) / 1000),
        make_excerpt(call.error or (tool_names and f"→ {tool_names}") or call.text or f"{call.method} {call.path}"),
    ]


print_sessions = _build_list_command(
    "sessions",
    "List sessions.",
    list_sessions,
    ["session", "started", "name", *_TOTALS_HEADINGS],
    _build_session_cells,
    _trace_status_option,
)
print_traces = _build_list_command(
    "traces",
    "List traces: one for each agent's conversation.",
    list_traces,
    ["trace", "session", "started", "agent", *_TOTALS_HEADINGS],
    _build_trace_cells,
    _trace_status_option,
)
print_calls = _build_list_command(
    "calls",
    "List calls: one for each HTTP exchange.",
    list_calls,
    ["session", "step", "started", "model", "http", "outcome", ">in", ">out", ">cost", ">time", "summary"],
    _build_call_cells,
    _call_status_option,
)
