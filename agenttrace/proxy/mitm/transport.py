# mypy: allow-untyped-calls
"""Drives the engine from mitmproxy's hooks.

If a hook raises, mitmproxy logs the exception and forwards the request, so each hook that runs before forwarding
catches its own exceptions. As a last line of defence during a replay, `server_connect` blocks provider connections.
"""

import asyncio
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from weakref import WeakSet

from mitmproxy import connection, ctx, http
from mitmproxy.proxy import mode_specs, server_hooks

from agenttrace.domain.exchange import HttpExchange, SyntheticResponse
from agenttrace.enums import InterruptedBy, ProxyMode
from agenttrace.errors import AgentTraceError
from agenttrace.proxy.access import RequestRejectedError
from agenttrace.proxy.flow_control import LARGE_BODY_BYTES, MemoryBudget
from agenttrace.proxy.handler import (
    INTERNAL_PATH_PREFIX,
    RequestHandler,
    RequestHead,
    build_body_too_large_error,
    build_proxy_loop_error,
    build_rejection_response,
)
from agenttrace.proxy.headers import (
    build_client_headers,
    build_upstream_headers,
    is_websocket_upgrade,
    normalize_headers,
)
from agenttrace.proxy.interruptions import CLIENT_DISCONNECTED_MESSAGE, PROXY_STOPPED_MESSAGE
from agenttrace.proxy.mitm.connections import UpstreamConnectionManager
from agenttrace.proxy.mitm.conversion import convert_response, decode_headers, describe_flow_error, encode_headers
from agenttrace.proxy.mitm.internals import pause_reading, raise_listen_backlog, suppress_streaming_log
from agenttrace.proxy.mitm.patches import limit_body_size, respond_and_close
from agenttrace.proxy.outbound import find_outbound_proxy
from agenttrace.proxy.routing import DEFAULT_UPSTREAM_NAME
from agenttrace.proxy.upstream import Route, Upstream, format_authority
from agenttrace.proxy.url_headers import (
    build_proxy_root_url,
    convert_to_proxy_urls,
    convert_to_upstream_urls,
    has_url_header,
)

MITMPROXY_OPTIONS = {
    "connection_strategy": "lazy",  # Otherwise mitmproxy connects to the provider before the request is checked.
    "keep_host_header": True,  # Otherwise reverse mode overwrites `Host` before it is checked.
    "http2": False,  # Streams from an HTTP/2 client to an HTTP/1 provider would be limited to five at a time.
}

_FRAMING_HEADERS = ("transfer-encoding", "connection", "upgrade")


@dataclass(slots=True)
class _FlowState:
    head: RequestHead
    route: Route
    target: str
    """The path and query as the client sent them."""
    exchange: HttpExchange | None = None
    """None until the request body has been read."""
    ended: asyncio.Event | None = None
    """Set when the flow ends. It is created only if another flow waits for that."""


class MitmTransport:
    name = "agenttrace-transport"

    def __init__(self, handler: RequestHandler) -> None:
        self.handler = handler
        self._open_flows: dict[http.HTTPFlow, _FlowState] = {}
        self._websocket_flows: WeakSet[http.HTTPFlow] = WeakSet()
        self._connections = UpstreamConnectionManager(handler.settings.idle_timeout)
        self._memory_budget = MemoryBudget()
        self._resolve_route_cached = lru_cache(maxsize=64)(self._resolve_route)
        suppress_streaming_log()

    # mitmproxy's hooks

    def running(self) -> None:
        raise_listen_backlog()
        ports = self.handler.access_policy.listening_ports
        ports.update(address[1] for address in ctx.master.addons.get("proxyserver").listen_addrs())
        if "web_port" in ctx.options:
            ports.add(ctx.options.web_port)

    async def requestheaders(self, flow: http.HTTPFlow) -> None:
        try:
            await self._admit_flow(flow)
        except RequestRejectedError as error:
            response = build_rejection_response(error, flow.request.method, flow.request.path)
            respond_and_close(flow, convert_response(response))
        except Exception as error:
            respond_and_close(flow, convert_response(self.handler.handle_internal_error(error, None)))

    async def request(self, flow: http.HTTPFlow) -> None:
        if (state := self._open_flows.get(flow)) is None:
            return
        try:
            if "content-encoding" in state.head.headers_by_name:  # The size is unknown until the body is decompressed.
                await self._memory_budget.wait_for_capacity(flow)
            if not self.handler.engine.mode.is_live:
                await self._wait_for_abandoned_flows(flow)
            exchange = self.handler.create_exchange(state.head, state.route, flow.request.raw_content or b"")
            state.exchange = exchange
            self._memory_budget.reserve_bytes(flow, len(exchange.body))
            response = await self.handler.dispatch_request(exchange) or self._rewrite_request(flow, state, exchange)
            if response is None:
                await self._connections.prepare_forwarding(flow.client_conn, exchange)
        except RequestRejectedError as error:
            response = build_rejection_response(error, flow.request.method, flow.request.path)
        except Exception as error:
            response = self.handler.handle_internal_error(error, state.exchange)
        if response is not None:
            if has_url_header(response.headers):
                build_url = partial(self._build_client_url, flow, state)
                headers = convert_to_proxy_urls(response.headers, build_url, state.route.upstream)
                response = replace(response, headers=headers)
            if state.exchange and not flow.client_conn.connected:
                state.exchange.mark_interrupted(InterruptedBy.CLIENT, CLIENT_DISCONNECTED_MESSAGE)
            call_id = state.exchange.id if state.exchange else None
            flow.response = convert_response(response, call_id, flow.request.method)
            if response.is_truncated:
                # Declare one byte more than is sent, so that the client detects the truncation.
                flow.response.headers["content-length"] = str(len(flow.response.raw_content or b"") + 1)
                respond_and_close(flow, flow.response)
            self._end_flow(flow)

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        state = self._open_flows.get(flow)
        response = flow.response
        if state is None or (exchange := state.exchange) is None or response is None:
            return
        headers = decode_headers(response.headers)
        recorded_headers = normalize_headers(headers)
        if has_url_header(recorded_headers):
            headers = convert_to_upstream_urls(headers, state.route.upstream, self.handler.router)
            recorded_headers = normalize_headers(headers)
            headers = convert_to_proxy_urls(headers, partial(self._build_client_url, flow, state))
        exchange.start_response(response.status_code, recorded_headers)
        client_headers = build_client_headers(headers, response.headers.get("connection"), exchange.id)
        # mitmproxy frames the body for the client as the provider did, so the framing headers must be kept.
        client_headers += [(name, value) for name, value in headers if name.lower() in _FRAMING_HEADERS]
        response.headers.fields = encode_headers(client_headers)

        def record_chunk(chunk: bytes) -> list[bytes]:
            if not chunk:
                return []  # An empty chunk would terminate a chunked body.
            exchange.add_chunk(chunk)
            return [chunk]

        response.stream = record_chunk

    def response(self, flow: http.HTTPFlow) -> None:
        if (state := self._open_flows.get(flow)) and state.exchange and flow.response:
            if flow.response.raw_content:  # Another addon supplied this response, so it was not streamed.
                state.exchange.add_chunk(flow.response.raw_content)
            if flow.websocket:
                self._websocket_flows.add(flow)
        self._end_flow(flow)

    def error(self, flow: http.HTTPFlow) -> None:
        if (state := self._open_flows.get(flow)) and (exchange := state.exchange) and flow.error:
            reason = exchange.failure or describe_flow_error(flow.error.msg)
            if not flow.client_conn.connected:
                exchange.mark_interrupted(InterruptedBy.CLIENT, CLIENT_DISCONNECTED_MESSAGE)
            elif exchange.status is None:
                response = self.handler.handle_upstream_failure(exchange, state.route, reason)
                respond_and_close(flow, convert_response(response, exchange.id))
            else:
                exchange.mark_interrupted(InterruptedBy.PROVIDER, reason)
        self._end_flow(flow)

    def websocket_message(self, flow: http.HTTPFlow) -> None:
        if flow.websocket and flow in self._websocket_flows:
            del flow.websocket.messages[:-1]  # mitmproxy would keep every message in memory.

    async def server_connect(self, data: server_hooks.ServerConnectionHookData) -> None:
        if data.server.address is None or data.server.error:
            return
        # Deny by default, so that an exception in the checks below blocks the connection.
        data.server.error = "AgentTrace allows no connection to this address."
        host, port = data.server.address[:2]
        if self.handler.engine.mode == ProxyMode.REPLAY:
            is_reverse_mode = isinstance(data.client.proxy_mode, mode_specs.ReverseMode)
            if is_reverse_mode or self.handler.router.is_provider_address(host.lower(), port):
                return
        if not await self.handler.access_policy.is_own_address(host, port):
            data.server.error = None

    def http_connect_upstream(self, flow: http.HTTPFlow) -> None:
        for scheme in ("https", "http"):
            proxy = find_outbound_proxy(scheme, flow.request.host, flow.request.port)
            if proxy and proxy.authorization and (proxy.host, proxy.port) == flow.server_conn.address:
                flow.request.headers["Proxy-Authorization"] = proxy.authorization
                return

    # Other methods

    def handle_non_provider_request(self, flow: http.HTTPFlow) -> None:
        """Prepare to forward a request that is not recorded."""
        request = flow.request
        try:
            configure_outbound_proxy(flow.client_conn, flow.server_conn, request.scheme, request.host, request.port)
        except AgentTraceError as error:
            raise RequestRejectedError(502, "bad_proxy", str(error)) from None

    def abort_open_exchanges(self) -> None:
        """End the open exchanges at shutdown. mitmproxy reports their errors only after the `done` hook has run."""
        for flow, state in list(self._open_flows.items()):
            if state.exchange:
                state.exchange.mark_interrupted(InterruptedBy.PROXY, PROXY_STOPPED_MESSAGE)
            self._end_flow(flow)
            if flow.killable:
                flow.kill()

    async def _admit_flow(self, flow: http.HTTPFlow) -> None:
        """Authorize and route a request by its head. If it is for a provider, add it to `_open_flows`."""
        if flow.error:
            return
        handler = self.handler
        request = flow.request
        headers = normalize_headers(decode_headers(request.headers))
        peer_address = flow.client_conn.peername[0]
        if isinstance(flow.client_conn.proxy_mode, mode_specs.ReverseMode):
            head = handler.authorize_request(request.method, request.path, headers, peer_address)
            if head.path.startswith(INTERNAL_PATH_PREFIX):
                endpoint = head.path.removeprefix(INTERNAL_PATH_PREFIX)
                flow.response = convert_response(await handler.serve_status_endpoint(endpoint))
                return
            route = self._resolve_route_cached(request.scheme, request.host, request.port, head.path, True)
        else:
            if await handler.access_policy.is_own_address(request.host, request.port):
                raise build_proxy_loop_error()
            path = request.path.partition("?")[0]
            route = self._resolve_route_cached(request.scheme, request.host, request.port, path, False)
            if route is None:
                self.handle_non_provider_request(flow)
                return
            head = handler.authorize_request(request.method, request.path, headers, peer_address, is_direct=False)
        self._open_flows[flow] = _FlowState(head, await handler.validate_request(head, route), request.path)
        self._connections.on_request_started(flow.client_conn)
        if (content_length := int(head.headers_by_name.get("content-length") or 0)) > LARGE_BODY_BYTES:
            async with pause_reading(flow.client_conn):
                await self._memory_budget.wait_for_capacity(flow)
                self._memory_budget.reserve_bytes(flow, content_length)
        request.stream = False  # `stream_large_bodies` would forward the body before the engine has seen it.
        if "content-length" not in head.headers_by_name:
            _reject_oversized_body(flow)

    def _resolve_route(self, scheme: str, host: str, port: int, path: str, is_reverse_mode: bool) -> Route | None:
        if not is_reverse_mode:
            return self.handler.router.resolve_url(scheme, host.lower(), port, path)
        origin = f"{scheme}://{format_authority(scheme, host, port)}"
        target = Upstream(DEFAULT_UPSTREAM_NAME, scheme, host.lower(), port, priced_as=origin)
        return self.handler.router.resolve_reverse_target(target, path)

    def _build_client_url(self, flow: http.HTTPFlow, state: _FlowState, upstream_name: str, target: str) -> str:
        """Return the URL at which the client of `flow` reaches `target` on the upstream named `upstream_name`."""
        is_reverse_mode = isinstance(flow.client_conn.proxy_mode, mode_specs.ReverseMode)
        upstream = self.handler.router.upstreams.get(upstream_name)
        # In reverse mode, a client reaches another upstream only by bypassing the proxy, which a replay must prevent.
        may_use_own_url = not is_reverse_mode or (state.exchange and not state.exchange.replayed_from)
        if upstream and upstream_name != state.route.upstream.name and may_use_own_url:
            return upstream.origin + upstream.prefix + target
        head = state.head
        scheme = "https" if flow.client_conn.tls else "http"
        if is_reverse_mode:
            root_url = build_proxy_root_url(scheme, head.headers_by_name, state.target)
        else:
            root_url = f"{scheme}://{head.headers_by_name.get('host') or state.route.upstream.authority}"
        prefix = head.path.removesuffix(state.route.path) if head.path.endswith(state.route.path) else ""
        return root_url + prefix + target

    def _rewrite_request(
        self, flow: http.HTTPFlow, state: _FlowState, exchange: HttpExchange
    ) -> SyntheticResponse | None:
        """Address the request to its upstream and return None, or return a 502 if the outbound proxy is invalid."""
        request = flow.request
        upstream = state.route.upstream
        headers_by_name = state.head.headers_by_name
        try:
            configure_outbound_proxy(flow.client_conn, flow.server_conn, upstream.scheme, upstream.host, upstream.port)
        except AgentTraceError as error:
            return self.handler.handle_upstream_failure(exchange, state.route, str(error))
        # Keep an explicit default port, because a request signature covers `Host` as the client sent it.
        has_explicit_port = headers_by_name.get("host", "").lower() == f"{upstream.host}:{upstream.port}"
        headers = [("Host", headers_by_name["host"] if has_explicit_port else upstream.authority)]
        headers += build_upstream_headers(decode_headers(request.headers), headers_by_name, upstream)
        if is_websocket_upgrade(headers_by_name):
            headers += [("Connection", "Upgrade"), ("Upgrade", "websocket")]
        if "transfer-encoding" in headers_by_name:
            headers.append(("Content-Length", str(len(request.raw_content or b""))))
        request.headers.fields = encode_headers(headers)
        # The `host` and `port` setters would overwrite the `Host` header.
        request.data.host = upstream.host
        request.data.port = upstream.port
        request.scheme = upstream.scheme
        flow.server_conn.sni = upstream.host  # In reverse mode, the default is the name that the client connected to.
        request.path = state.route.build_request_target(state.head.query)
        return None

    async def _wait_for_abandoned_flows(self, flow: http.HTTPFlow) -> None:
        """Wait until the queued replays of disconnected clients have ended, because `flow` may be a retry of one.

        mitmproxy does not cancel the `request` hook when its client disconnects.
        """
        for other_flow, state in list(self._open_flows.items()):
            is_abandoned = other_flow is not flow and state.exchange and not other_flow.client_conn.connected
            if is_abandoned and other_flow in self._open_flows:
                state.ended = state.ended or asyncio.Event()
                await state.ended.wait()

    def _end_flow(self, flow: http.HTTPFlow) -> None:
        """Release the resources of `flow` and pass its exchange to the engine, unless it has already ended."""
        if state := self._open_flows.pop(flow, None):
            self._connections.on_request_ended(flow.client_conn, state.exchange)
            self._memory_budget.release_bytes(flow)
            if state.exchange:
                self.handler.engine.on_exchange_ended(state.exchange)
            if state.ended:
                state.ended.set()
            if flow.response and flow.response.stream:
                # Drop `record_chunk`, which references the exchange, because mitmproxy may retain the flow.
                flow.response.stream = True


def configure_outbound_proxy(
    client: connection.Client, server: connection.Server, scheme: str, host: str, port: int
) -> None:
    """Apply HTTPS_PROXY and related variables, which mitmproxy ignores. `--mode upstream:` takes precedence."""
    if not isinstance(client.proxy_mode, mode_specs.UpstreamMode) and not server.connected:
        if proxy := find_outbound_proxy(scheme, host, port):
            server.via = ("https" if proxy.scheme == "https" else "http", (proxy.host, proxy.port))
        else:
            server.via = None


def _reject_oversized_body(flow: http.HTTPFlow) -> None:
    """Arrange for a 413 response if a request body of undeclared length turns out to be too large."""
    # The callback must not reference the request, which is its key in a `WeakKeyDictionary`.
    method = flow.request.method
    path = flow.request.path
    limit_body_size(
        flow, lambda: convert_response(build_rejection_response(build_body_too_large_error(), method, path))
    )
