"""The `addon` command."""

from pathlib import Path

import click

import agenttrace
from agenttrace.cli.options import pass_settings
from agenttrace.settings import Settings


@click.command("addon")
@pass_settings
def print_addon_path(settings: Settings) -> None:
    """Print the path of the script for `mitmdump -s`.

    \b
        mitmdump -s "$(agenttrace addon)" --listen-host 127.0.0.1 --mode reverse:https://api.openai.com

    The addon's options, each passed with --set, are agenttrace_data, agenttrace_config and agenttrace_replay.
    """
    click.echo(Path(agenttrace.__file__).with_name("proxy") / "mitm" / "script.py")
