"""The `run` and `replay` commands."""

import sys
from typing import NoReturn

import click

from agenttrace.cli.proxy_options import add_replay_options, fail_on_option, pass_proxy_settings
from agenttrace.settings import Settings
from agenttrace.utils.logs import STDERR_HANDLER
from agenttrace.utils.runtime import raise_gc_threshold
lazy from agenttrace.listeners.console import ConsoleListener
lazy from agenttrace.proxy.launch import launched
lazy from agenttrace.proxy.launch.child import run_child_process

_name_option = click.option("--name", metavar="NAME", help="A name for the session, which can be used as its REF.")
_intercept_option = click.option(
    "--intercept", is_flag=True, help="Also intercept HTTPS calls whose base URL cannot be set."
)
_command_argument = click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED, metavar="-- COMMAND...")


@click.command("run", context_settings={"allow_interspersed_args": False})
@_name_option
@_intercept_option
@fail_on_option
@_command_argument
@pass_proxy_settings
def record_command(settings: Settings, name: str | None, intercept: bool, command: tuple[str, ...]) -> None:
    """Run COMMAND through a private proxy, and record it as one session.

    \b
        agenttrace run -- python my_agent.py
    """
    _run_with_proxy(settings, command, name, intercept, replay=None)


@click.command("replay")
@_name_option
@_intercept_option
@add_replay_options
@fail_on_option
@click.argument("ref")
@_command_argument
@pass_proxy_settings
def replay_command(settings: Settings, name: str | None, intercept: bool, ref: str, command: tuple[str, ...]) -> None:
    """Run COMMAND against the recording REF, without network access, an API key or any cost.

    \b
        agenttrace replay last -- python my_agent.py

    A request that is not in the recording is refused. The exit status is then non-zero, as it is if no call
    reached the proxy.
    """
    _run_with_proxy(settings, command, name, intercept, replay=ref)


def _run_with_proxy(
    settings: Settings, command: tuple[str, ...], name: str | None, intercept: bool, replay: str | None
) -> NoReturn:
    raise_gc_threshold()  # Before the lazy imports are resolved, so that they trigger fewer collections.
    with launched(
        settings,
        command,
        name=name,
        replay=replay,
        intercept=intercept,
        listeners=[ConsoleListener()],
        log_handler=STDERR_HANDLER,
    ) as launch:
        launch.exit_code = run_child_process(launch.command, launch.environment)
    sys.exit(launch.exit_code or int(launch.failed))
