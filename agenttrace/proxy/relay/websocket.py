"""Relays a WebSocket message by message. Only its handshake is recorded."""

import asyncio
import contextlib
from collections.abc import Callable

import aiohttp
from aiohttp import WSMsgType, web

from agenttrace.domain.exchange import MAX_BODY_BYTES, Headers, HttpExchange
from agenttrace.proxy.headers import build_client_headers, normalize_headers
from agenttrace.proxy.relay.aiohttp_internals import RelayResponse
from agenttrace.proxy.relay.client import UpstreamClient
from agenttrace.proxy.upstream import Route

type _WebSocket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


async def relay_websocket(
    request: web.BaseRequest,
    client: UpstreamClient,
    route: Route,
    headers: Headers,
    exchange: HttpExchange,
    end_exchange: Callable[[HttpExchange], None],
) -> web.StreamResponse:
    """Relay messages until either side closes. Call `end_exchange` as soon as the handshake has a response."""
    url, options = client.prepare_request(route, exchange.query)
    offered_protocols = ",".join(request.headers.getall("sec-websocket-protocol", [])).split(",")
    try:
        upstream_socket = await client.session.ws_connect(
            url,
            # aiohttp generates its own handshake headers.
            headers=[(name, value) for name, value in headers if not name.lower().startswith("sec-websocket-")],
            protocols=[name.strip() for name in offered_protocols if name.strip()],
            max_msg_size=MAX_BODY_BYTES,
            **options,
        )
    except aiohttp.WSServerHandshakeError as error:
        if error.status == 101:
            raise
        # aiohttp has discarded the body, so the headers that describe it are dropped.
        error_headers = normalize_headers((error.headers or {}).items())
        error_headers = [(name, value) for name, value in error_headers if "content-" not in name]
        exchange.start_response(error.status, error_headers)
        end_exchange(exchange)
        client_headers = build_client_headers(error_headers, None, exchange.id)
        return RelayResponse(error.status, [*client_headers, ("content-length", "0")])
    async with upstream_socket:
        protocols = [upstream_socket.protocol] if upstream_socket.protocol else []
        client_socket = web.WebSocketResponse(protocols=protocols, max_msg_size=MAX_BODY_BYTES)
        client_socket.headers.extend(build_client_headers([], None, exchange.id))
        exchange.start_response(101, [("upgrade", "websocket")])
        end_exchange(exchange)
        await client_socket.prepare(request)
        await asyncio.gather(
            _copy_messages(client_socket, upstream_socket), _copy_messages(upstream_socket, client_socket)
        )
    return client_socket


async def _copy_messages(source: _WebSocket, destination: _WebSocket) -> None:
    """Forward messages until `source` closes, then close `destination`."""
    with contextlib.suppress(ConnectionError):
        while (message := await source.receive()).type in (WSMsgType.TEXT, WSMsgType.BINARY):
            await (destination.send_str if message.type is WSMsgType.TEXT else destination.send_bytes)(message.data)
        if message.type is WSMsgType.CLOSE:
            await destination.close(code=message.data or aiohttp.WSCloseCode.OK, message=(message.extra or "").encode())
    await destination.close(code=aiohttp.WSCloseCode.GOING_AWAY)
