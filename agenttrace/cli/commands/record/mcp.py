"""The `mcp` command."""

import logging

import click

from agenttrace.cli.options import verbose_option
from agenttrace.tool_sdk.client import get_proxy_client
from agenttrace.tool_sdk.mcp_proxy import run_mcp_proxy
from agenttrace.utils.logs import is_verbose

logger = logging.getLogger(__name__)

_IGNORED_OPTION_HELP = "Ignored: the running proxy's setting applies."


@click.command("mcp", context_settings={"allow_interspersed_args": False})
@click.option("--data", metavar="DIR", expose_value=False, help=_IGNORED_OPTION_HELP)
@click.option("--config", metavar="FILE", expose_value=False, help=_IGNORED_OPTION_HELP)
@verbose_option
@click.argument("server", nargs=-1, required=True, type=click.UNPROCESSED, metavar="-- SERVER...")
def wrap_mcp_server(server: tuple[str, ...]) -> None:
    """Record and replay the tool calls of the stdio MCP server that SERVER starts.

    \b
        agenttrace mcp -- python mail_server.py

    Use this as the server's command in the agent's MCP settings. Under `run`, each tool call is timed and recorded.
    Under `replay`, it is answered from the recording and never reaches the server. Otherwise SERVER runs directly.
    """
    if is_verbose():
        # The proxy's URL is not logged, because it may contain the access token.
        logger.debug("Running under an AgentTrace proxy: %s", "yes" if get_proxy_client() else "no")
    run_mcp_proxy(list(server))
