"""Contract tests for what `proxy.relay.aiohttp_internals` assumes about aiohttp.

They run against aiohttp alone. A failure after an upgrade means that the function under test must be adapted.
"""

import asyncio
import contextlib
from unittest import mock

import aiohttp
import pytest
from aiohttp import web

from agenttrace.proxy.relay.aiohttp_internals import (
    RelayResponse,
    get_buffered_bytes,
    has_response_started,
    stop_accepting_requests,
)

TIMEOUT_SECONDS = 10


@contextlib.asynccontextmanager
async def send_request_to(handle_request):
    """Serve `handle_request` on loopback, send it one request, and yield the server and the response stream."""
    server = web.Server(handle_request)
    async with await asyncio.get_running_loop().create_server(server, "127.0.0.1", 0) as tcp_server:
        reader, writer = await asyncio.open_connection(*tcp_server.sockets[0].getsockname())
        writer.write(b"GET / HTTP/1.1\r\nhost: localhost\r\n\r\n")
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                yield server, reader
        finally:
            writer.close()
            await server.shutdown(0.1)


async def test_relay_response_adds_no_default_headers():
    async def handle_request(request):
        response = RelayResponse(200, [("content-length", "2"), ("date", "yesterday")])
        await response.prepare(request)
        await response.write_eof(b"ok")
        return response

    async with send_request_to(handle_request) as (_, reader):
        head = await reader.readuntil(b"\r\n\r\n")
    assert head == b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\ndate: yesterday\r\n\r\n"


async def test_relay_response_buffers_head_until_send_head():
    states = []
    head_received = asyncio.Event()

    async def handle_request(request):
        response = RelayResponse(200, [])
        await response.prepare(request)
        states.append(has_response_started(request))
        await response.send_head(request)
        states.append(has_response_started(request))
        await head_received.wait()
        return response

    async with send_request_to(handle_request) as (_, reader):
        assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200")
        head_received.set()
    assert states == [False, True]


async def test_get_buffered_bytes_returns_unread_data_when_reader_has_failed():
    reader = aiohttp.StreamReader(mock.Mock(), limit=1024, loop=asyncio.get_running_loop())
    reader.feed_data(b"read")
    assert await reader.readany() == b"read"
    reader.feed_data(b"first")
    reader.feed_data(b"second")
    reader.set_exception(aiohttp.ClientPayloadError())
    with pytest.raises(aiohttp.ClientPayloadError):
        await reader.readany()
    assert get_buffered_bytes(reader) == b"firstsecond"


async def test_stop_accepting_requests_completes_current_request_and_closes_connection():
    async def handle_request(request):
        stop_accepting_requests(server)
        return web.Response(body=b"done")

    async with send_request_to(handle_request) as (server, reader):
        assert (await reader.read()).endswith(b"done")  # `read` returns only when the connection closes.
