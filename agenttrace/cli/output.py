"""Prints command output as JSON Lines or as a table."""

import shutil
import sys
import time
from collections.abc import Iterable, Sequence

import click
from rich.cells import cell_len, set_cell_size

from agenttrace.enums import SpanStatus, TraceStatus
from agenttrace.utils import jsonio
from agenttrace.utils.formatting import escape_control_characters

DEFAULT_TABLE_ROW_COUNT = 30
"""The maximum number of rows in a table without `--limit`."""

_MIN_LAST_COLUMN_WIDTH = 20
_STATUSES_BY_COLOR: dict[str, tuple[str, ...]] = {
    "green": (SpanStatus.OK, TraceStatus.COMPLETED),
    "yellow": (TraceStatus.DEGRADED, TraceStatus.INCOMPLETE, SpanStatus.ABORTED, SpanStatus.UNANSWERED),
    "red": (
        SpanStatus.ERROR,
        SpanStatus.REFUSED,
        TraceStatus.FAILED,
        TraceStatus.LOOP_DETECTED,
        TraceStatus.BUDGET_EXCEEDED,
    ),
    "cyan": (TraceStatus.RUNNING, SpanStatus.PENDING),
}
_COLORS_BY_STATUS = {status: color for color, statuses in _STATUSES_BY_COLOR.items() for status in statuses}


def print_json(items: Iterable[object]) -> None:
    """Print each of `items` as one line of JSON."""
    for item in items:
        sys.stdout.buffer.write(jsonio.dumps(item) + b"\n")
    sys.stdout.buffer.flush()


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table. A heading that starts with `>` right-aligns its column.

    In a terminal, the last column is truncated to the remaining width.
    """
    right_aligned = [heading.startswith(">") for heading in headings]
    table = [[heading.lstrip(">").upper() for heading in headings]]
    table += [[format_single_line("" if cell is None else str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    if sys.stdout.isatty():
        remaining_width = shutil.get_terminal_size().columns - sum(widths[:-1]) - 2 * len(widths)
        widths[-1] = min(widths[-1], max(remaining_width, _MIN_LAST_COLUMN_WIDTH))
    header, *lines = ("  ".join(map(_format_cell, row, widths, right_aligned, strict=True)).rstrip() for row in table)
    click.echo("\n".join([click.style(header, bold=True), *lines]))


def _format_cell(text: str, width: int, is_right_aligned: bool) -> str:
    padding = width - cell_len(text)
    if padding < 0:
        return set_cell_size(text, width - 1) + "…"
    return " " * padding + style_status(text) if is_right_aligned else style_status(text) + " " * padding


def format_single_line(text: str) -> str:
    """Return `text` on one line, with control characters escaped."""
    return escape_control_characters(text).replace("\n", " ").replace("\t", " ")


def style_status(status: str) -> str:
    """Return `status` in its color, or unchanged if it has none."""
    return click.style(status, fg=_COLORS_BY_STATUS[status]) if status in _COLORS_BY_STATUS else status


def style_dim(text: str) -> str:
    return click.style(text, dim=True)


def format_timestamp(timestamp: float) -> str:
    """Return `timestamp` in local time."""
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(timestamp))
