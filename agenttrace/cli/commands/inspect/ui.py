"""The `ui` command."""

import asyncio
import socket
import threading
import webbrowser
from contextlib import closing
from functools import partial

import click
from aiohttp import web

from agenttrace.cli.options import pass_settings
from agenttrace.errors import AgentTraceError
from agenttrace.proxy.access import AccessPolicy, RequestRejectedError
from agenttrace.proxy.headers import normalize_headers
from agenttrace.proxy.sockets import create_listening_socket
from agenttrace.settings import Settings
from agenttrace.storage.store import Store
from agenttrace.web.server import run_viewer_server
from agenttrace.web.viewer import Viewer, build_error_response

_HOST = "127.0.0.1"
_DEFAULT_PORT = 8485


@click.command("ui")
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", help=f"[default: {_DEFAULT_PORT}, or any free port]"
)
@click.option("--no-open", is_flag=True, help="Print the URL without opening a browser.")
@pass_settings
def open_viewer(settings: Settings, port: int | None, no_open: bool) -> None:
    """Open the viewer, which listens on loopback only. It updates live while a proxy records into the same store."""
    with _open_socket(port) as listening_socket:
        store = Store(settings, create=True)
        store.connect().close()  # Report an unreadable store here instead of in the browser.
        viewer = Viewer(settings, store)
        base_url = f"http://{_HOST}:{listening_socket.getsockname()[1]}"

        def on_ready() -> None:
            location = "the PostgreSQL store" if settings.uses_postgres else store.data_directory
            click.echo(f"Showing {location}. Stop with Ctrl-C.", err=True)
            click.echo(viewer.create_sign_in_url(base_url))
            if not no_open:
                url = viewer.create_sign_in_url(base_url, single_use=True)
                threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

        check_access = partial(_check_access, AccessPolicy(settings))
        with closing(viewer):
            asyncio.run(run_viewer_server(viewer, listening_socket, check_access, on_ready))


def _open_socket(port: int | None) -> socket.socket:
    if port is not None:
        return create_listening_socket(_HOST, port)
    try:
        return create_listening_socket(_HOST, _DEFAULT_PORT)
    except AgentTraceError:
        return create_listening_socket(_HOST, 0)


def _check_access(policy: AccessPolicy, request: web.BaseRequest) -> web.Response | None:
    """Apply the proxy's access policy, which the `web` package cannot import because it is a lower layer."""
    try:
        policy.check_host(request.headers.get("Host", ""))
        policy.check_origin(dict(normalize_headers(request.headers.items())))
    except RequestRejectedError as error:
        return build_error_response(error.status, error.code, str(error))
    return None
