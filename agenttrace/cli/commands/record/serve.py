"""The `serve` command."""

import click

from agenttrace.cli.options import add_setting_option
from agenttrace.cli.proxy_options import add_replay_options, pass_proxy_settings
from agenttrace.settings import Settings
from agenttrace.utils.runtime import raise_gc_threshold
lazy from agenttrace.proxy.server import run_server

_PORT_HELP = "The port to listen on; 0 selects a free one.  [default: 8484]"
_HOST_HELP = "The address to listen on. Any but loopback requires AGENTTRACE_TOKEN.  [default: 127.0.0.1]"


@click.command("serve")
@add_setting_option("--port", "port", type=int, metavar="N", help=_PORT_HELP)
@add_setting_option("--host", "host", metavar="ADDRESS", help=_HOST_HELP)
@click.option("--replay", metavar="REF", help="Replay this recording, or `all`, instead of contacting providers.")
@add_replay_options
@pass_proxy_settings
def serve_proxy(settings: Settings, replay: str | None) -> None:
    """Run the always-on proxy. Configure an agent with one of the base URLs that it prints."""
    raise_gc_threshold()  # Before the lazy import is resolved, so that it triggers fewer collections.
    run_server(settings, replay)
