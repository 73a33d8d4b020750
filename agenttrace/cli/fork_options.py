"""The options and functions that `fork` and `eval` share."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click
lazy from rich.console import Console
lazy from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from agenttrace.cli.options import add_setting_option, compose_decorators, json_option, pass_settings
from agenttrace.errors import AgentTraceError
lazy from agenttrace.experiments.report import ForkSample
lazy from agenttrace.experiments.runner import Fork, run_forks

pass_fork_settings = compose_decorators(
    click.option("--upstream", metavar="URL", help="The provider's base URL, if it is not a named upstream."),
    add_setting_option(
        "--priced-as", "priced_as", metavar="URL", help="The provider whose prices apply to --upstream."
    ),
    click.option(
        "--key-env", metavar="NAME", help="The environment variable with the API key, if it is not the recorded key."
    ),
    add_setting_option(
        "--max-calls", "limits.max_calls", type=int, metavar="N", help="Stop each fork after this many calls."
    ),
    add_setting_option("--max-cost", "limits.max_cost", type=float, metavar="USD", help="Stop each fork at this cost."),
    click.option(
        "--jobs", "-j", type=click.IntRange(1, 64), default=4, show_default=True, metavar="N", help="Concurrent forks."
    ),
    json_option,
    pass_settings,
)


def read_text_file(path: str) -> str:
    """Return the text of a UTF-8 file, without the final newline that editors add."""
    try:
        return Path(path).read_text("utf-8-sig").removesuffix("\n")
    except OSError as error:
        raise AgentTraceError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise AgentTraceError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def run_forks_with_progress(forks: Sequence[Fork], worker_count: int) -> list[ForkSample]:
    """Run `forks`, with a progress bar if stderr is a terminal."""
    columns = "Forking", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as progress:
        task = progress.add_task("", total=len(forks))
        return run_forks(forks, worker_count, lambda: progress.advance(task))
