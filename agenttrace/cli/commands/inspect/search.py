"""The `search` command."""

from dataclasses import replace

import click

from agenttrace.cli.filters import pass_filters, resolve_filters
from agenttrace.cli.options import json_option, pass_settings
from agenttrace.cli.output import format_timestamp, print_json, print_table
from agenttrace.queries.filters import QueryFilters
from agenttrace.queries.search import SearchHit, search_calls
from agenttrace.settings import Settings
from agenttrace.storage.store import Store

_CALLS_PER_PROGRESS_MESSAGE = 20_000


@click.command("search")
@click.argument("text")
@click.argument("ref", required=False)
@click.option("-n", "--limit", type=click.IntRange(1, 10_000), default=30, show_default=True, help="Only the latest N.")
@json_option
@pass_filters
@pass_settings
def search_text(
    settings: Settings, filters: QueryFilters, text: str, ref: str | None, limit: int, as_json: bool
) -> None:
    """Find text in prompts, replies, reasoning, tool arguments and tool results.

    TEXT is a case-insensitive substring. Each match is listed at the step where the text entered the trace, oldest
    first. With REF, only that session or trace is searched.
    """
    store = Store(settings)
    filters = replace(resolve_filters(store, settings, filters, ref), limit=limit + 1)
    hits = search_calls(store, text, filters, settings.privacy, _IndexingProgress().on_calls_indexed)
    page = hits[:limit][::-1]
    if as_json:
        print_json(page)
    elif page:
        print_table(["session", ">step", "started", "role", "text"], map(_build_cells, page))
    else:
        scope = "stored" if filters == QueryFilters(limit=limit + 1) else "selected"
        click.echo(f"No {scope} call contains this text.", err=True)
    if len(hits) > limit:
        click.echo(f"Showing the latest {limit:,}. Use -n to show more.", err=True)


class _IndexingProgress:
    def __init__(self) -> None:
        self._call_count = 0

    def on_calls_indexed(self, call_count: int) -> None:
        previous_count = self._call_count
        self._call_count += call_count
        if self._call_count // _CALLS_PER_PROGRESS_MESSAGE > previous_count // _CALLS_PER_PROGRESS_MESSAGE:
            click.echo(f"Indexed {self._call_count:,} new calls so far. Later searches reuse the index.", err=True)


def _build_cells(hit: SearchHit) -> list[object]:
    return [hit.session_id[:8], hit.step, format_timestamp(hit.started_at), hit.role, hit.excerpt]
