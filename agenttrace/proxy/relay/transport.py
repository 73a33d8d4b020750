"""Accepts requests on a base URL, forwards them, and relays each response chunk as it arrives."""

import asyncio
import contextlib
import logging
import socket
from collections.abc import AsyncIterator
from dataclasses import replace

import aiohttp
from aiohttp import web

from agenttrace.domain.exchange import HttpExchange
from agenttrace.enums import InterruptedBy
from agenttrace.proxy.access import RequestRejectedError
from agenttrace.proxy.flow_control import LARGE_BODY_BYTES, MemoryBudget
from agenttrace.proxy.handler import (
    INTERNAL_PATH_PREFIX,
    VIEWER_ENDPOINTS,
    RequestHandler,
    RequestHead,
    build_rejection_response,
)
from agenttrace.proxy.headers import (
    build_client_headers,
    build_upstream_headers,
    is_websocket_upgrade,
    normalize_headers,
)
from agenttrace.proxy.idle_timeout import IdleTimeoutMonitor
from agenttrace.proxy.interruptions import CLIENT_DISCONNECTED_MESSAGE, IDLE_TIMEOUT_MESSAGE, PROXY_STOPPED_MESSAGE
from agenttrace.proxy.relay.aiohttp_internals import (
    RelayResponse,
    get_buffered_bytes,
    has_response_started,
    stop_accepting_requests,
)
from agenttrace.proxy.relay.client import HEADER_LIMITS, UPSTREAM_ERRORS, UpstreamClient, describe_upstream_error
from agenttrace.proxy.relay.client_io import (
    close_client_connection,
    has_backpressure,
    read_request_body,
    send_synthetic_response,
)
from agenttrace.proxy.relay.tools import handle_tool_request
from agenttrace.proxy.relay.websocket import relay_websocket
from agenttrace.proxy.sockets import LISTEN_BACKLOG
from agenttrace.proxy.upstream import Route
from agenttrace.proxy.url_headers import (
    ProxyUrlBuilder,
    build_proxy_root_url,
    convert_to_proxy_urls,
    convert_to_upstream_urls,
    has_url_header,
)
from agenttrace.utils.ids import generate_id
lazy from agenttrace.web.viewer import Viewer

_SHUTDOWN_GRACE_SECONDS = 0.25
# An idle timeout arrives as a cancellation of the request's task.
_FORWARDING_ERRORS = (*UPSTREAM_ERRORS, asyncio.CancelledError)


@contextlib.asynccontextmanager
async def serve_relay(
    handler: RequestHandler, listening_socket: socket.socket, viewer: Viewer | None = None
) -> AsyncIterator[None]:
    """Serve on `listening_socket` for the duration of the block, then abort the exchanges that are still open."""
    handler.access_policy.listening_ports.add(listening_socket.getsockname()[1])
    transport = _RelayTransport(handler, viewer)
    # aiohttp logs the bytes of a request that it cannot parse, which may include API keys.
    disabled_logger = logging.Logger("agenttrace.relay", logging.CRITICAL + 1)
    http_server = web.Server(
        transport.handle_request,
        handler_cancellation=True,
        access_log=None,
        logger=disabled_logger,
        auto_decompress=False,
        **HEADER_LIMITS,
    )
    loop = asyncio.get_running_loop()
    tcp_server = await loop.create_server(http_server, sock=listening_socket, backlog=LISTEN_BACKLOG)
    try:
        yield
    finally:
        tcp_server.close()
        stop_accepting_requests(http_server)
        await transport.abort_open_exchanges()
        await http_server.shutdown(_SHUTDOWN_GRACE_SECONDS)
        await transport.upstream_client.session.close()


class _RelayTransport:
    def __init__(self, handler: RequestHandler, viewer: Viewer | None) -> None:
        self._handler = handler
        self._viewer = viewer
        self.upstream_client = UpstreamClient()
        self._idle_monitor = IdleTimeoutMonitor(
            handler.settings.idle_timeout, has_backpressure, lambda request: request.task.cancel()
        )
        self._memory_budget = MemoryBudget()
        self._open_exchanges: dict[HttpExchange, asyncio.Task[None]] = {}

    async def abort_open_exchanges(self) -> None:
        if self._open_exchanges:
            # A client may exit on a stream's last event, just before the end of the body arrives.
            await asyncio.sleep(_SHUTDOWN_GRACE_SECONDS)
        for exchange, task in list(self._open_exchanges.items()):
            exchange.mark_interrupted(InterruptedBy.PROXY, PROXY_STOPPED_MESSAGE)
            self._end_exchange(exchange)
            task.cancel()

    async def handle_request(self, request: web.BaseRequest) -> web.StreamResponse:
        handler = self._handler
        task = request.task
        exchange = None
        try:
            headers = normalize_headers(request.headers.items())
            head = handler.authorize_request(request.method, request.raw_path, headers, request.remote or "")
            if head.path.startswith(INTERNAL_PATH_PREFIX):
                return await self._serve_internal_endpoint(request, head.path.removeprefix(INTERNAL_PATH_PREFIX))
            route = await handler.validate_request(head, handler.router.resolve_path(head.path))
            body = await self._read_body_within_budget(request, head)
            exchange = handler.create_exchange(head, route, body)
            self._memory_budget.reserve_bytes(task, len(exchange.body))
            self._open_exchanges[exchange] = task
            if response := await handler.dispatch_request(exchange):
                self._end_exchange(exchange)
                if has_url_header(response.headers):
                    headers = convert_to_proxy_urls(
                        response.headers, _create_url_builder(request, head), route.upstream
                    )
                    response = replace(response, headers=headers)
                return await send_synthetic_response(request, response, exchange.id, exchange.started_at)
            return await self._forward_request(request, head, route, body, exchange)
        except RequestRejectedError as error:
            response = build_rejection_response(error, request.method, request.raw_path)
            return await send_synthetic_response(request, response, generate_id())
        except asyncio.CancelledError, ConnectionError:
            if exchange is not None and exchange in self._open_exchanges:
                exchange.mark_interrupted(InterruptedBy.CLIENT, CLIENT_DISCONNECTED_MESSAGE)
            raise
        except Exception as error:
            response = handler.handle_internal_error(error, exchange if exchange in self._open_exchanges else None)
            if has_response_started(request):
                raise  # aiohttp then closes the connection.
            return await send_synthetic_response(request, response, exchange.id if exchange else generate_id())
        finally:
            self._memory_budget.release_bytes(task)
            if exchange is not None:
                self._end_exchange(exchange)

    async def _read_body_within_budget(self, request: web.BaseRequest, head: RequestHead) -> bytes:
        if (content_length := int(head.headers_by_name.get("content-length") or 0)) > LARGE_BODY_BYTES:
            await self._memory_budget.wait_for_capacity(request.task)
            self._memory_budget.reserve_bytes(request.task, content_length)
        body = await read_request_body(request, head.headers_by_name)
        if "content-encoding" in head.headers_by_name:  # The size is unknown until the body is decompressed.
            await self._memory_budget.wait_for_capacity(request.task)
        return body

    async def _serve_internal_endpoint(self, request: web.BaseRequest, path: str) -> web.StreamResponse:
        endpoint = path.partition("/")[0]
        if self._viewer and endpoint in VIEWER_ENDPOINTS:
            return await self._viewer.handle_request(request, path)
        if endpoint == "tools":
            return await handle_tool_request(self._handler, request, path.removeprefix(endpoint))
        response = await self._handler.serve_status_endpoint(endpoint)
        return await send_synthetic_response(request, response, generate_id())

    async def _forward_request(
        self, request: web.BaseRequest, head: RequestHead, route: Route, body: bytes, exchange: HttpExchange
    ) -> web.StreamResponse:
        client = self.upstream_client
        headers = build_upstream_headers(request.headers.items(), head.headers_by_name, route.upstream)
        self._idle_monitor.track_exchange(exchange, request)
        try:
            if is_websocket_upgrade(head.headers_by_name):
                return await relay_websocket(request, client, route, headers, exchange, self._end_exchange)
            url, options = client.prepare_request(route, head.query)
            upstream_response = await client.session.request(
                head.method, url, headers=headers, data=body or None, allow_redirects=False, **options
            )
        except _FORWARDING_ERRORS as error:
            if exchange not in self._open_exchanges:
                raise
            reason = _describe_forwarding_error(error, exchange, request)
            response = self._handler.handle_upstream_failure(exchange, route, reason)
            self._end_exchange(exchange)
            return await send_synthetic_response(request, response, exchange.id)
        try:
            return await self._relay_response(request, head, route, upstream_response, exchange)
        finally:
            # A complete response has already returned its connection to the pool. Otherwise this closes the connection.
            upstream_response.close()

    async def _relay_response(
        self,
        request: web.BaseRequest,
        head: RequestHead,
        route: Route,
        upstream_response: aiohttp.ClientResponse,
        exchange: HttpExchange,
    ) -> RelayResponse:
        upstream_headers = upstream_response.headers
        recorded_headers = normalize_headers(upstream_headers.items())
        headers = build_client_headers(upstream_headers.items(), upstream_headers.get("connection"), exchange.id)
        if has_url_header(recorded_headers):
            router = self._handler.router
            recorded_headers = convert_to_upstream_urls(recorded_headers, route.upstream, router)
            headers = convert_to_upstream_urls(headers, route.upstream, router)
            headers = convert_to_proxy_urls(headers, _create_url_builder(request, head))
        exchange.start_response(upstream_response.status, recorded_headers)
        response = RelayResponse(upstream_response.status, headers, upstream_response.reason)
        content = upstream_response.content
        await (response.prepare(request) if content.is_eof() else response.send_head(request))
        write = request.writer.write
        while True:
            try:
                chunk = await content.readany()
            except _FORWARDING_ERRORS as error:
                reason = _describe_forwarding_error(error, exchange, request)
                if remaining := get_buffered_bytes(content):
                    exchange.add_chunk(remaining)
                exchange.mark_interrupted(InterruptedBy.PROVIDER, reason)
                self._end_exchange(exchange)
                await write(remaining)
                close_client_connection(request)
                return response
            if chunk:
                exchange.add_chunk(chunk)
            if content.at_eof():
                # End the exchange first, so that the client's next request cannot reach the recorder before it.
                self._end_exchange(exchange)
                await response.write_eof(chunk)
                return response
            await write(chunk)

    def _end_exchange(self, exchange: HttpExchange) -> None:
        """Pass `exchange` to the engine, unless it has already ended."""
        if self._open_exchanges.pop(exchange, None):
            self._idle_monitor.untrack_exchange(exchange)
            self._handler.engine.on_exchange_ended(exchange)


def _create_url_builder(request: web.BaseRequest, head: RequestHead) -> ProxyUrlBuilder:
    root_url = build_proxy_root_url("http", head.headers_by_name, request.raw_path)
    return lambda upstream_name, target: f"{root_url}/{upstream_name}{target}"


def _describe_forwarding_error(error: BaseException, exchange: HttpExchange, request: web.BaseRequest) -> str:
    """Return the reason for the provider's failure. Re-raise a cancellation unless only the timeout caused it."""
    if not isinstance(error, asyncio.CancelledError):
        return describe_upstream_error(error)
    # While a request is being forwarded, only `IdleTimeoutMonitor` sets this state.
    has_timed_out = exchange.interrupted_by is InterruptedBy.PROVIDER
    if not has_timed_out or request.task.uncancel() > 0:
        raise error
    return IDLE_TIMEOUT_MESSAGE
