"""The `stats` command."""

import csv
import sys
from collections.abc import Sequence
from dataclasses import replace

import click
from msgspec import to_builtins

from agenttrace.cli.filters import pass_filters, resolve_filters
from agenttrace.cli.options import json_option, pass_settings
from agenttrace.cli.output import DEFAULT_TABLE_ROW_COUNT, format_single_line, print_json, print_table
from agenttrace.queries.filters import QueryFilters
from agenttrace.queries.stats.results import GroupStats, StatsGrouping, ToolStats
from agenttrace.queries.stats.totals import compute_stats
from agenttrace.settings import Settings
from agenttrace.storage.store import Store
from agenttrace.utils.formatting import format_cost, format_duration, make_excerpt

_UNLIMITED_ROW_COUNT = 2**62
_GROUPINGS = [grouping.value for grouping in StatsGrouping]  # Given the enum, click would match the members' names.
_GROUP_HEADINGS = [">calls", ">in", ">out", ">cost", ">cached", ">retries", ">errors", ">tools ok", ">p50", ">p95"]
_TOOL_HEADINGS = [">calls", ">ok", ">result tokens", ">billed as input", ">share", ">p50", ">p95"]
_FORMULA_PREFIXES = tuple("=+-@＝＋－＠")
"""A spreadsheet evaluates a cell that starts with one of these, including the full-width forms."""


@click.command("stats")
@click.argument("ref", required=False)
@click.option("--by", type=click.Choice(_GROUPINGS), default="model", show_default=True, help="How to group calls.")
@click.option(
    "-n", "--limit", type=click.IntRange(1, 10**9), help="Only the N most expensive.  [default: 30; JSON, CSV: all]"
)
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@pass_filters
@pass_settings
def show_stats(
    settings: Settings, filters: QueryFilters, ref: str | None, by: str, limit: int | None, as_json: bool, as_csv: bool
) -> None:
    """Print cost, token and latency totals by group. With REF, only for that session or trace.

    \b
        agenttrace stats --by day --since 7d
        agenttrace stats last --by tool
    """
    if as_json and as_csv:
        raise click.UsageError("--json and --csv cannot be used together.")
    store = Store(settings)
    grouping = StatsGrouping(by)
    row_count = limit or (_UNLIMITED_ROW_COUNT if as_json or as_csv else DEFAULT_TABLE_ROW_COUNT)
    filters = resolve_filters(store, settings, filters, ref)
    rows = compute_stats(store.db, grouping, replace(filters, limit=row_count + 1))
    page = rows[-row_count:] if grouping.is_period else rows[:row_count]
    if as_json:
        print_json(page)
    elif not rows:
        click.echo("No tool calls match." if grouping == StatsGrouping.TOOL else "No calls match.", err=True)
    elif as_csv:
        _print_csv(page)
    else:
        _print_stats_table(grouping, page)
        if len(rows) > row_count and not limit:
            selection = f"latest {row_count}" if grouping.is_period else f"{row_count} most expensive"
            click.echo(f"Showing the {selection}. Use -n to show more.", err=True)


def _print_stats_table(grouping: StatsGrouping, rows: Sequence[GroupStats | ToolStats]) -> None:
    headings = _TOOL_HEADINGS if grouping == StatsGrouping.TOOL else _GROUP_HEADINGS
    cells = [
        _build_tool_cells(row) if isinstance(row, ToolStats) else _build_group_cells(grouping, row) for row in rows
    ]
    print_table([grouping, *headings], cells)
    if (sample_fraction := rows[0].tool_sample) < 1:
        click.echo(f"The figures for tools come from a sample of {sample_fraction:.1%} of the traces.", err=True)


def _build_group_cells(grouping: StatsGrouping, row: GroupStats) -> list[str]:
    key = row.group or "(none)"
    label = f"{key[:8] if grouping == StatsGrouping.SESSION else key} {row.name or ''}"
    prefix = "~" if row.estimated_calls else ""
    return [
        make_excerpt(label, 60),
        f"{row.calls:,}",
        f"{prefix}{row.input_tokens:,}",
        f"{prefix}{row.output_tokens:,}",
        _format_group_cost(row),
        _format_percentage(row.cache_hit_rate),
        f"{row.retries:,}",
        f"{row.errors:,}",
        _format_percentage(row.tool_success_rate),
        _format_latency(row.latency_p50_ms),
        _format_latency(row.latency_p95_ms),
    ]


def _build_tool_cells(row: ToolStats) -> list[str]:
    return [
        make_excerpt(row.group, 60),
        f"{row.calls:,}",
        _format_percentage(row.tool_success_rate),
        f"~{row.result_tokens:,}",
        f"~{row.input_tokens:,}",
        _format_percentage(row.share),
        _format_latency(row.latency_p50_ms),
        _format_latency(row.latency_p95_ms),
    ]


def _format_group_cost(row: GroupStats) -> str:
    if row.unpriced_calls and not row.cost_usd:
        return f"{row.unpriced_calls:,} unpriced"
    return format_cost(row.cost_usd or 0, row.unpriced_calls)


def _format_percentage(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.0%}"


def _format_latency(latency_ms: float | None) -> str:
    return "-" if latency_ms is None else format_duration(latency_ms / 1000)


def _print_csv(rows: Sequence[GroupStats | ToolStats]) -> None:
    records = to_builtins(rows)
    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(records[0].keys())
    writer.writerows(map(_escape_csv_cell, record.values()) for record in records)


def _escape_csv_cell(value: object) -> object:
    """Prevent a spreadsheet from evaluating recorded text as a formula."""
    if not isinstance(value, str):
        return value
    line = format_single_line(value)
    return f"'{line}" if line.lstrip().startswith(_FORMULA_PREFIXES) else line
