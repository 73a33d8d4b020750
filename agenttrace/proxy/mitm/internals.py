# mypy: allow-untyped-calls
"""Access to mitmproxy's internal state, where it has no option or hook. `patches` replaces two internal methods.

These two modules are why mitmproxy's version is bounded. Run tests/proxy/mitm/test_internals.py before raising it.
"""

import asyncio
import contextlib
import logging

from mitmproxy import connection, ctx
from mitmproxy.proxy import context, layer, layers, tunnel
from mitmproxy.proxy.layers.http._upstream_proxy import HttpUpstreamProxy
from mitmproxy.proxy.server import ConnectionHandler

from agenttrace.proxy.sockets import LISTEN_BACKLOG

SERVER_LOGGER_NAME = "mitmproxy.proxy.server"
STREAMING_LOG_PREFIX = "Streaming response from "
CONNECTION_CLOSED_ERRORS = ("server closed connection", "peer closed connection", "peer unexpectedly closed connection")
"""Substrings of the flow errors with which mitmproxy and h11 report a closed connection."""


def raise_listen_backlog() -> None:
    """Raise the backlog from asyncio's default of 100, beyond which a burst of clients takes seconds to connect."""
    for instance in ctx.master.addons.get("proxyserver").servers:
        for server in getattr(instance, "_servers", ()):
            for listening_socket in getattr(server, "sockets", ()):
                with listening_socket.dup() as duplicate:
                    duplicate.listen(LISTEN_BACKLOG)


def suppress_streaming_log() -> None:
    """Drop the message that mitmproxy logs, and dispatches to every addon, for each streamed response."""
    logging.getLogger(SERVER_LOGGER_NAME).addFilter(_should_log_record)


def build_tunnel_layer(layer_context: context.Context) -> layer.Layer:
    """Return a layer that forwards a connection without decrypting it, through the outbound proxy if one is set."""
    stack = HttpUpstreamProxy.make(layer_context, True) if layer_context.server.via else tunnel.LayerStack()
    stack /= layers.TCPLayer(layer_context, ignore=True)
    return stack[0]


def pause_reading(client: connection.Client) -> contextlib.AbstractAsyncContextManager[None]:
    """Stop reading from `client` inside the block. mitmproxy otherwise buffers without limit while a hook waits."""
    handler = _find_connection_handler(client)
    return handler._drain_lock if handler else contextlib.nullcontext()


def reset_inactivity_timeout(client: connection.Client) -> None:
    """Restart mitmproxy's `tcp_timeout` for `client`."""
    if handler := _find_connection_handler(client):
        handler.timeout_watchdog.register_activity()


def has_backpressure(client: connection.Client) -> bool:
    """Return whether written data is still waiting for `client` to read it, in which case the provider is not read."""
    handler = _find_connection_handler(client)
    streams = handler.transports.get(client) if handler else None
    writer = streams.writer if streams else None
    return isinstance(writer, asyncio.StreamWriter) and writer.transport.get_write_buffer_size() > 0


def close_upstream_connections(client: connection.Client) -> list[asyncio.Task[None]]:
    """Start closing the provider connections of `client`, and return the tasks that finish when they are closed."""
    handler = _find_connection_handler(client)
    transports = handler.transports.items() if handler else ()
    tasks = [streams.handler for peer, streams in transports if peer is not client and streams.handler]
    return [task for task in tasks if task.cancel()]


async def close_client_connections() -> None:
    """Close every client connection as if it had timed out. One that outlives the event loop prints a traceback."""
    handlers = ctx.master.addons.get("proxyserver").connections
    for handler in list(handlers.values()):
        await handler.on_timeout()
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(1):
            while handlers:
                await asyncio.sleep(0.005)


def _find_connection_handler(client: connection.Client) -> ConnectionHandler | None:
    """Return None if `client` has disconnected, or belongs to a flow that mitmproxy itself is replaying."""
    handler: ConnectionHandler | None = ctx.master.addons.get("proxyserver").connections.get(client.id)
    return handler


def _should_log_record(record: logging.LogRecord) -> bool:
    return not str(record.msg).startswith(STREAMING_LOG_PREFIX)
