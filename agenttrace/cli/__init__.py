"""The command line. A command's module is imported only when the command runs, which keeps `--help` fast."""

import importlib
import io
import sys
from typing import Any

import click

from agenttrace.errors import AgentTraceError

COMMANDS = {
    "Record": {
        "run": ("record.run", "Record a command as one session."),
        "serve": ("record.serve", "Run the always-on proxy."),
        "addon": ("record.addon", "Print the script path for `mitmdump -s`."),
        "mcp": ("record.mcp", "Record and replay a stdio MCP server's tools."),
        "demo": ("record.demo", "Record and replay a scripted agent, without an API key."),
    },
    "Inspect": {
        "sessions": ("inspect.lists", "List sessions."),
        "traces": ("inspect.lists", "List traces."),
        "calls": ("inspect.lists", "List HTTP calls."),
        "show": ("inspect.show", "Print a session's tree, or one step."),
        "search": ("inspect.search", "Find text in prompts, replies and tool data."),
        "why": ("inspect.why", "Show where a value first entered the context."),
        "stats": ("inspect.stats", "Print cost, token and latency totals."),
        "ui": ("inspect.ui", "Open the viewer."),
    },
    "Replay": {
        "replay": ("record.run", "Run a command against a recording, offline."),
        "fork": ("replay.fork", "Rerun a trace with a change, without the agent."),
        "diff": ("replay.diff", "Compare two sessions step by step."),
        "eval": ("replay.eval", "Fork many sessions with other prompts or models."),
        "export": ("replay.export", "Write a session as a cassette, an HTML page or a test."),
        "import": ("replay.import_", "Read a cassette into the store."),
    },
    "Manage": {
        "resume": ("manage.resume", "Resume a session that a limit has stopped."),
        "audit": ("manage.audit", "List or verify the audit log."),
        "prune": ("manage.prune", "Apply the retention settings."),
        "delete": ("manage.prune", "Permanently delete a session's content."),
        "backfill": ("manage.backfill", "Send stored sessions to an OTLP collector."),
        "move": ("manage.move", "Move a SQLite store into PostgreSQL."),
        "prices": ("manage.prices", "Show or update prices."),
        "reprice": ("manage.reprice", "Apply the current price settings to stored calls."),
        "reset-key": ("manage.reset_key", "Continue to use a store whose key file is lost."),
    },
}
"""For each section of `--help`, its commands, each with its module in `cli.commands` and its one-line help."""

_MODULES_BY_COMMAND = {name: module for section in COMMANDS.values() for name, (module, _) in section.items()}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES_BY_COMMAND)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES_BY_COMMAND:
            return None
        module = importlib.import_module(f"agenttrace.cli.commands.{_MODULES_BY_COMMAND[cmd_name]}")
        commands = (value for value in vars(module).values() if isinstance(value, click.Command))
        return next(command for command in commands if command.name == cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(9), summary) for name, (_, summary) in section.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except AgentTraceError as error:
            raise click.ClickException(str(error)) from None


@click.group(
    cls=_LazyGroup,
    commands=[click.Command(name) for name in _MODULES_BY_COMMAND],  # Stubs, from which click suggests after a typo.
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="agenttrace-proxy")
def main() -> None:
    """A flight recorder for LLM agents: record, inspect and replay their model and tool calls."""
    # Windows uses the locale's encoding for a pipe or file, which may not represent box drawing or recorded text.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
