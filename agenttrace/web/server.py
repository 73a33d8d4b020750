"""The standalone HTTP server of `agenttrace ui`. Under `agenttrace serve`, the proxy mounts the viewer instead."""

import asyncio
import logging
import signal
import socket
from collections.abc import Callable
from contextlib import closing
from functools import partial

from aiohttp import web

from agenttrace.utils.logs import log_internal_error
from agenttrace.web.viewer import Viewer, build_error_response

logger = logging.getLogger(__name__)

_SHUTDOWN_TIMEOUT_SECONDS = 1

type AccessCheck = Callable[[web.BaseRequest], web.Response | None]
"""Returns the error response for a request whose `Host` or `Origin` is not allowed, and otherwise None."""


async def run_viewer_server(
    viewer: Viewer, listening_socket: socket.socket, check_access: AccessCheck, on_ready: Callable[[], None]
) -> None:
    """Serve `viewer` until SIGINT or SIGTERM. `on_ready` is called once the server accepts connections."""
    loop = asyncio.get_running_loop()
    stop_event = asyncio.Event()

    def on_signal(*_: object) -> None:
        if not stop_event.is_set():  # The handler outlives the loop, so a second signal must not use it.
            loop.call_soon_threadsafe(stop_event.set)

    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, on_signal)
    # aiohttp logs the bytes of a request that it cannot parse, which may contain the token.
    disabled_logger = logging.Logger("agenttrace.ui", logging.CRITICAL + 1)
    handler = partial(_handle_request, viewer, check_access)
    server = web.Server(handler, handler_cancellation=True, access_log=None, logger=disabled_logger)
    with closing(await loop.create_server(server, sock=listening_socket)):
        on_ready()
        await stop_event.wait()
        server.pre_shutdown()
        await server.shutdown(_SHUTDOWN_TIMEOUT_SECONDS)


async def _handle_request(viewer: Viewer, check_access: AccessCheck, request: web.BaseRequest) -> web.StreamResponse:
    try:
        if (rejection := check_access(request)) is not None:
            return rejection
        if request.path == "/":
            return web.Response(status=307, headers={"Location": "/_agenttrace/ui/"})
        return await viewer.handle_request(request, request.rel_url.raw_path.removeprefix("/_agenttrace/"))
    except Exception as error:
        log_internal_error(logger, error, "A viewer request failed with %s.", type(error).__name__)
        return build_error_response(500, "fault", "Internal error in AgentTrace. See its terminal for details.")
