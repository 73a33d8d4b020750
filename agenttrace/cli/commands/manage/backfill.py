"""The `backfill` command."""

from collections.abc import Iterator

import click
lazy from opentelemetry.sdk.trace import ReadableSpan

from agenttrace.cli.filters import pass_filters, resolve_filters
from agenttrace.cli.options import add_setting_option, pass_settings
from agenttrace.enums import TraceStatus
from agenttrace.errors import AgentTraceError
from agenttrace.listeners.exporters import has_endpoint_variable, require_opentelemetry
from agenttrace.privacy import Masker
from agenttrace.queries.filters import QueryFilters
from agenttrace.queries.lists import iter_all_pages, list_sessions, list_traces
from agenttrace.replay.cassette.masked_view import ExportViewFactory
from agenttrace.settings import Settings
from agenttrace.storage import lookups
from agenttrace.storage.backends.base import Database
from agenttrace.storage.store import Store
from agenttrace.storage.tables import audit
from agenttrace.utils.formatting import format_count
lazy from agenttrace.listeners.otlp.sender import OtlpSender
lazy from agenttrace.listeners.otlp.spans import OtlpSpanBuilder, build_resource


@click.command("backfill")
@click.argument("ref", required=False)
@add_setting_option(
    "--endpoint", "export.otlp.endpoint", metavar="URL", help="Collector URL, such as http://127.0.0.1:4318/v1/traces."
)
@add_setting_option(
    "--content", "export.otlp.content", is_flag=True, help="Include masked prompts, replies and tool data."
)
@pass_filters
@pass_settings
def backfill_sessions(settings: Settings, filters: QueryFilters, ref: str | None) -> None:
    """Send stored sessions to an OTLP/HTTP collector: REF, those that match the filters, or by default all.

    Span ids are stable, so a collector can recognize spans that it has already received.
    """
    otlp_settings = settings.export.otlp
    if not (otlp_settings.endpoint or has_endpoint_variable()):
        raise AgentTraceError(
            "No collector is configured. Set --endpoint, `export.otlp.endpoint` or OTEL_EXPORTER_OTLP_ENDPOINT."
        )
    require_opentelemetry()
    store = Store(settings)
    db = store.db
    views = ExportViewFactory(Masker(store.key, settings.privacy), reads_response_bodies=False)
    sender = OtlpSender(otlp_settings.endpoint)
    resource = build_resource()
    filters = resolve_filters(store, settings, filters, ref)
    session_count = 0

    def iter_spans() -> Iterator[ReadableSpan]:
        nonlocal session_count
        for session in iter_all_pages(list_sessions, db, filters):
            session_count += 1
            view = views.open_view(db, session.id)
            builder = OtlpSpanBuilder(view, session.id, resource, otlp_settings.content)
            yield from _iter_finished_spans(view, session.id, builder)

    try:
        sender.send_spans(iter_spans())
    finally:
        if sender.sent_count:
            preposition = "with" if otlp_settings.content else "without"
            detail = f"{format_count(sender.sent_count, 'span')} to OTLP, {preposition} content"
            audit.log_read_action(db, "export", filters.session_id or "all", detail)
    click.echo(f"Sent {format_count(sender.sent_count, 'span')} of {format_count(session_count, 'session')}.")


def _iter_finished_spans(db: Database, session_id: str, builder: OtlpSpanBuilder) -> Iterator[ReadableSpan]:
    """Yield the session's spans, except those that may still change, since collectors keep a span's first version."""
    traces = list(iter_all_pages(list_traces, db, QueryFilters(session_id=session_id)))
    running_ids = {trace.id for trace in traces if trace.status == TraceStatus.RUNNING}
    yield from (builder.build_trace_span(trace) for trace in traces if trace.id not in running_ids)
    rows = lookups.get_session_spans(db, session_id)
    yield from builder.build_spans(row for row in rows if row.ended_at or row.trace_id not in running_ids)
