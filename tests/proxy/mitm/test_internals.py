"""Contract tests for what `proxy.mitm.internals` and `proxy.mitm.patches` assume about mitmproxy.

They run against mitmproxy alone. A failure after an upgrade means that the function under test must be adapted.
"""

import asyncio
import contextlib
import inspect
import logging
import socket
import types

import pytest
from mitmproxy import http, options
from mitmproxy.addons import core, next_layer, proxyserver
from mitmproxy.master import Master
from mitmproxy.proxy.layers.http import HttpStream

from agenttrace.proxy.mitm import internals, patches
from agenttrace.proxy.sockets import LISTEN_BACKLOG
from tests.support.mock_provider import (
    CLOSE_CONNECTION,
    MockConnectProxy,
    MockResponse,
    StreamStall,
    build_raw_response,
)

TIMEOUT_SECONDS = 10


@pytest.fixture
async def mitm(provider, tmp_path):
    """A bare mitmproxy in front of `provider`. Assign functions to `hooks` to use them as addon hooks."""
    started = asyncio.Event()
    hooks = types.SimpleNamespace(running=started.set)
    master = Master(options.Options(listen_host="127.0.0.1", listen_port=0, confdir=str(tmp_path)))
    server = proxyserver.Proxyserver()
    master.addons.add(core.Core(), server, hooks, next_layer.NextLayer())
    master.options.update(mode=[f"reverse:{provider.url}"], connection_strategy="lazy")
    master_task = asyncio.create_task(master.run())
    await asyncio.wait_for(started.wait(), TIMEOUT_SECONDS)
    reader, writer = await asyncio.open_connection(*server.listen_addrs()[0])
    await wait_until_async(lambda: server.connections)
    (handler,) = server.connections.values()
    yield types.SimpleNamespace(
        hooks=hooks, server=server, handler=handler, client=handler.client, reader=reader, writer=writer
    )
    writer.close()
    await server.servers.update([])
    await internals.close_client_connections()
    master.shutdown()
    await master_task


async def wait_until_async(condition):
    async with asyncio.timeout(TIMEOUT_SECONDS):
        while not condition():
            await asyncio.sleep(0.01)


async def send_get_request(mitm):
    """Return the bytes that mitmproxy sends before it closes the connection."""
    mitm.writer.write(b"GET / HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n")
    return await asyncio.wait_for(mitm.reader.read(), TIMEOUT_SECONDS)


def test_patched_methods_keep_their_signatures():
    assert list(inspect.signature(patches._original_send).parameters) == ["self", "event"]
    assert list(inspect.signature(patches._original_check_body_size).parameters) == ["self", "request"]
    assert list(inspect.signature(HttpStream.check_killed).parameters) == ["self", "emit_error_hook"]


async def test_respond_and_close_replaces_error_page_and_closed_connection_is_recognized(mitm, provider):
    error_messages = []

    def on_error(flow):
        error_messages.append(flow.error.msg)
        patches.respond_and_close(flow, http.Response.make(599, b"custom"))

    mitm.hooks.error = on_error
    provider.enqueue_responses(build_raw_response(CLOSE_CONNECTION))
    response = await send_get_request(mitm)
    assert response.startswith(b"HTTP/1.1 599") and response.endswith(b"\r\n\r\ncustom")
    assert any(substring in error_messages[0] for substring in internals.CONNECTION_CLOSED_ERRORS)


async def test_limit_body_size_responds_before_request_ends(mitm, monkeypatch):
    monkeypatch.setattr(patches, "MAX_BODY_BYTES", 4)
    mitm.hooks.requestheaders = lambda flow: patches.limit_body_size(flow, lambda: http.Response.make(413))
    mitm.writer.write(b"POST / HTTP/1.1\r\nhost: localhost\r\ntransfer-encoding: chunked\r\n\r\n5\r\n12345\r\n")
    assert (await asyncio.wait_for(mitm.reader.readline(), TIMEOUT_SECONDS)).startswith(b"HTTP/1.1 413")


async def test_raise_listen_backlog_finds_listening_socket(mitm, monkeypatch):
    calls = []
    monkeypatch.setattr(socket.socket, "listen", lambda self, backlog: calls.append((self.getsockname(), backlog)))
    internals.raise_listen_backlog()
    assert calls == [(mitm.server.listen_addrs()[0], LISTEN_BACKLOG)]


async def test_suppress_streaming_log_drops_mitmproxy_message(mitm, caplog, monkeypatch):
    def has_streaming_message():
        return any("Streaming" in record.getMessage() for record in caplog.records)

    async def send_streamed_request():
        mitm.writer.write(b"GET / HTTP/1.1\r\nhost: localhost\r\n\r\n")
        await asyncio.wait_for(mitm.reader.readuntil(b"HTTP/1.1 200"), TIMEOUT_SECONDS)

    caplog.set_level(logging.INFO)
    monkeypatch.setattr(logging.getLogger(internals.SERVER_LOGGER_NAME), "filters", [])
    mitm.hooks.responseheaders = lambda flow: setattr(flow.response, "stream", True)
    await send_streamed_request()
    assert has_streaming_message()
    caplog.clear()
    internals.suppress_streaming_log()
    await send_streamed_request()
    assert not has_streaming_message()


async def test_pause_reading_stops_reading_from_client(mitm):
    flows = []
    mitm.hooks.requestheaders = flows.append
    async with internals.pause_reading(mitm.client):
        # The read that is already pending completes, but no other starts.
        for data in (b"GET / HTTP/1.1\r\n", b"host: localhost\r\n\r\n"):
            mitm.writer.write(data)
            await asyncio.sleep(0.1)
        assert flows == []
    await wait_until_async(lambda: flows)


async def test_reset_inactivity_timeout_updates_watchdog(mitm):
    mitm.handler.timeout_watchdog.last_activity -= 1
    previous_activity = mitm.handler.timeout_watchdog.last_activity
    internals.reset_inactivity_timeout(mitm.client)
    assert mitm.handler.timeout_watchdog.last_activity > previous_activity


async def test_has_backpressure_is_true_when_client_does_not_read(mitm, provider):
    assert not internals.has_backpressure(mitm.client)
    provider.enqueue_responses(MockResponse(bytes(32 * 1024 * 1024)))
    mitm.writer.write(b"GET / HTTP/1.1\r\nhost: localhost\r\n\r\n")
    await wait_until_async(lambda: internals.has_backpressure(mitm.client))


async def test_close_upstream_connections_fails_flow_but_keeps_client(mitm, provider):
    stall = StreamStall()
    provider.enqueue_responses(build_raw_response(stall))
    response_task = asyncio.create_task(send_get_request(mitm))
    await wait_until_async(stall.reached.is_set)
    assert len(internals.close_upstream_connections(mitm.client)) == 1
    assert (await response_task).startswith(b"HTTP/1.1 502")
    await wait_until_async(stall.client_disconnected.is_set)


async def test_close_client_connections_disconnects_client(mitm):
    await internals.close_client_connections()
    assert not mitm.server.connections
    with contextlib.suppress(ConnectionResetError):
        assert await asyncio.wait_for(mitm.reader.read(), TIMEOUT_SECONDS) == b""


@pytest.mark.parametrize("uses_outbound_proxy", [False, True])
async def test_build_tunnel_layer_forwards_without_parsing(mitm, provider, uses_outbound_proxy):
    def select_tunnel(selection):
        if uses_outbound_proxy:
            selection.context.server.via = ("http", ("127.0.0.1", int(outbound_proxy.address.rpartition(":")[2])))
        selection.layer = internals.build_tunnel_layer(selection.context)

    flows = []
    mitm.hooks.requestheaders = flows.append
    mitm.hooks.next_layer = select_tunnel
    with MockConnectProxy(provider.port) as outbound_proxy:
        assert (await send_get_request(mitm)).startswith(b"HTTP/1.1 200")
    assert flows == []
    assert len(outbound_proxy.connect_requests) == uses_outbound_proxy
