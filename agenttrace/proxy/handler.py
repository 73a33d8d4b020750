"""The request handling that both transports share: authorization, validation, and the proxy's own responses.

A transport calls `authorize_request`, resolves the route, then calls `validate_request` and `create_exchange`. Each of
these may raise `RequestRejectedError`. It then awaits `dispatch_request`, after which it must call
`ProxyEngine.on_exchange_ended` exactly once.
"""

import asyncio
import contextlib
import logging
import traceback
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import unquote

from agenttrace.addons.base import refuse_request
from agenttrace.dialects import get_dialect_for_endpoint
from agenttrace.dialects.provider_errors import build_generic_error_body
from agenttrace.dialects.types import ErrorType
from agenttrace.domain.exchange import MAX_BODY_BYTES, Headers, HttpExchange, SyntheticResponse
from agenttrace.enums import InterruptedBy, ProxyMode, RefusalCode
from agenttrace.proxy.access import AccessPolicy, RequestRejectedError
from agenttrace.proxy.engine import ProxyEngine
from agenttrace.proxy.headers import is_websocket_upgrade
from agenttrace.proxy.routing import Router
from agenttrace.proxy.upstream import Route, is_loopback
from agenttrace.proxy.url_headers import decode_placeholders
from agenttrace.recording.recorder import RecorderStoppedError
from agenttrace.settings import Settings
from agenttrace.storage.tables.replay_calls import get_recorded_endpoints
from agenttrace.utils import jsonio
from agenttrace.utils.content_encoding import ContentDecoder, ContentDecodingError, DecodedSizeError
from agenttrace.utils.logs import log_internal_error
lazy from agenttrace.listeners.prometheus import PrometheusMetrics

logger = logging.getLogger(__name__)

INTERNAL_PATH_PREFIX = "/_agenttrace/"
VIEWER_ENDPOINTS = ("ui", "api")
"""The internal endpoints that check the token themselves, in a form that a browser can send."""

_JSON_CONTENT_TYPE_HEADER = ("content-type", "application/json")
_NO_RETRY_HEADER = ("x-should-retry", "false")


class RequestHead(NamedTuple):
    """The request line and headers of an authorized request."""

    method: str
    path: str
    """Without the `/t/<token>` and `/s/<session>` prefixes."""
    query: str
    session: str | None
    headers: Headers
    headers_by_name: dict[str, str]


class RequestHandler:
    def __init__(self, settings: Settings, engine: ProxyEngine, metrics: PrometheusMetrics | None = None) -> None:
        """`metrics` must be one of the listeners of `engine`."""
        self._metrics = metrics
        self.settings = settings
        self.engine = engine
        self.access_policy = AccessPolicy(settings)
        # A replay that may go live needs the real routes, not the recorded endpoints.
        source = engine.replay_source if engine.mode == ProxyMode.REPLAY else None
        self.router = Router(settings, get_recorded_endpoints(source.db, source.session_id) if source else None)
        self.has_failed = False
        """Whether a request failed in a way that the engine's summary does not reflect, which fails the run too."""
        self.select_route: Callable[[dict[str, str], Route], Route] | None = None
        """If set, takes a request's headers and route, and returns the route to use instead."""

    def authorize_request(
        self, method: str, target: str, headers: Headers, peer_address: str, is_direct: bool = True
    ) -> RequestHead:
        """Check the host, origin and access token, and parse the request `target`.

        `is_direct` is true if the request is addressed to AgentTrace, and false if it uses AgentTrace as an HTTP proxy.
        """
        path, _, query = target.partition("?")
        headers_by_name = dict(headers)
        prefix_values = {}
        if is_direct:
            if not path.startswith("/"):
                message = "This is not a forward proxy. Use it as a base URL, or use `agenttrace run --intercept`."
                raise RequestRejectedError(400, "not_a_proxy", message)
            self.access_policy.check_host(headers_by_name.get("host", "localhost"))
            while path.startswith(("/s/", "/t/")) and path[1] not in prefix_values:
                value = path[3:].partition("/")[0]
                prefix_values[path[1]] = unquote(value)
                path = path[3 + len(value) :] or "/"
        self.access_policy.check_origin(headers_by_name)
        is_internal = is_direct and path.startswith(INTERNAL_PATH_PREFIX)
        if not (is_internal and (is_loopback(peer_address) or path.split("/")[2] in VIEWER_ENDPOINTS)):
            token = prefix_values.get("t") or headers_by_name.get("x-agenttrace-token")
            self.access_policy.check_token(token, peer_address)
        return RequestHead(method, path, query, prefix_values.get("s") or None, headers, headers_by_name)

    async def validate_request(self, head: RequestHead, route: Route | None) -> Route:
        """Run the checks that do not need the body, and return the route to use."""
        if route is None:
            prefixes = ", ".join(f"/{name}" for name in self.router.upstreams)
            message = f"The path names no upstream. Prefix it with one of {prefixes}, or set --upstream."
            raise RequestRejectedError(404, "unknown_upstream", message)
        if self.select_route:
            route = self.select_route(head.headers_by_name, route)
        if is_websocket_upgrade(head.headers_by_name) and get_dialect_for_endpoint("POST", head.path).has_http_fallback:
            # Only this status makes Codex fall back immediately to HTTP, which can be recorded.
            raise RequestRejectedError(426, "use_http", "AgentTrace records this endpoint over HTTP. Send a POST.")
        if int(head.headers_by_name.get("content-length") or 0) > MAX_BODY_BYTES:
            raise build_body_too_large_error()
        may_forward = self.engine.mode != ProxyMode.REPLAY
        if may_forward and await self.access_policy.is_own_address(route.upstream.host, route.upstream.port):
            raise build_proxy_loop_error()
        return route

    def create_exchange(self, head: RequestHead, route: Route, body: bytes) -> HttpExchange:
        """Return the exchange for a request, with `body` decompressed."""
        if encoding := head.headers_by_name.get("content-encoding"):
            try:
                body = ContentDecoder(encoding, MAX_BODY_BYTES).feed(body)
            except DecodedSizeError:
                raise build_body_too_large_error() from None
            except ContentDecodingError:
                pass  # The provider decides whether the body is valid, and the call is still recorded.
        upstream = route.upstream
        exchange = HttpExchange(
            head.method,
            upstream.name,
            upstream.priced_as,
            route.path,
            head.query and decode_placeholders(head.query),
            head.headers,
            body,
            head.session,
            upstream.public_url,
        )
        # The path and query are not logged, because they have not been masked yet.
        logger.debug("Call %s: routed to upstream %s at %s", exchange.id, upstream.name, upstream.public_url)
        return exchange

    async def dispatch_request(self, exchange: HttpExchange) -> SyntheticResponse | None:
        """Return the response to send, or None to forward the request."""
        response = await self.engine.handle_request(exchange)
        if response is None and not self.engine.mode.is_live:
            raise RuntimeError("no addon answered a request during a replay")
        if response is not None and response.status == 101:
            # Only a WebSocket's handshake is recorded, which is useless without the messages.
            self.has_failed = True
            logger.warning("a WebSocket cannot be replayed, so it was refused.")
            response = refuse_request(exchange, RefusalCode.REPLAY_MISS)
            _record_response(exchange, response)
        return response

    def handle_upstream_failure(self, exchange: HttpExchange, route: Route, reason: str) -> SyntheticResponse:
        """Record that the provider sent no response, and return a 502, which clients may retry."""
        reason = f"{route.upstream.authority}: {reason}"
        exchange.mark_interrupted(InterruptedBy.PROVIDER, reason)
        message = f"AgentTrace got no response from the upstream `{exchange.upstream}` at {reason}"
        dialect = get_dialect_for_endpoint(exchange.method, exchange.path)
        body = dialect.build_error_body(502, ErrorType.SERVER, "upstream_unreachable", message)
        response = SyntheticResponse(502, [_JSON_CONTENT_TYPE_HEADER], [body])
        _record_response(exchange, response)
        return response

    def handle_internal_error(self, error: Exception, exchange: HttpExchange | None) -> SyntheticResponse:
        """Log a bug in AgentTrace, and return a response that clients do not retry.

        The response does not depend on the request's dialect, which could raise again.
        """
        self.has_failed = True
        frame = traceback.extract_tb(error.__traceback__)[-1]
        # The exception's message is omitted, because it may quote the request.
        summary = f"{type(error).__name__} at {frame.filename}:{frame.lineno}"
        log_internal_error(logger, error, "a request was refused because of an internal error (%s).", summary)
        if self.engine.mode.is_live:
            status, error_type, code = 500, ErrorType.SERVER, "fault"
        else:
            status, error_type, code = 400, ErrorType.REFUSAL, RefusalCode.REPLAY_MISS.value
        body = build_generic_error_body(error_type, code, "AgentTrace could not handle this request. See its output.")
        headers = [_JSON_CONTENT_TYPE_HEADER, _NO_RETRY_HEADER, ("x-agenttrace-refusal", code)]
        response = SyntheticResponse(status, headers, [body])
        if exchange is not None:
            exchange.mark_interrupted(InterruptedBy.PROXY, summary)
            if exchange.status is None:
                _record_response(exchange, response)
        return response

    async def serve_status_endpoint(self, endpoint: str) -> SyntheticResponse:
        """Return the response for `health` or `metrics`, the internal endpoints that both transports serve."""
        if endpoint == "health":
            health = self.engine.get_health()
            return SyntheticResponse(200 if health["ok"] else 503, [_JSON_CONTENT_TYPE_HEADER], [jsonio.dumps(health)])
        if endpoint != "metrics" or not self._metrics:
            raise RequestRejectedError(404, "unknown_page", "Unknown endpoint. `serve` has health, metrics and ui.")
        with contextlib.suppress(RecorderStoppedError, TimeoutError):
            # Wait for the recorder to drain its queue, so that the calls that have just ended are counted.
            await asyncio.wait_for(self.engine.recorder.submit(lambda context: None), timeout=1)
        body = self._metrics.render(self.engine.get_health())
        return SyntheticResponse(200, [("content-type", self._metrics.content_type)], [body])


def build_body_too_large_error() -> RequestRejectedError:
    return RequestRejectedError(413, "request_too_large", "The request body is larger than AgentTrace accepts.")


def build_proxy_loop_error() -> RequestRejectedError:
    message = "This request would loop back to AgentTrace. Use the provider's URL as the upstream."
    return RequestRejectedError(403, "own_port", message)


def build_rejection_response(error: RequestRejectedError, method: str, target: str) -> SyntheticResponse:
    """Return a response that clients do not retry, in the error format of the endpoint at `target`."""
    logger.debug("Rejected a request with status %d: %s", error.status, error.code)
    dialect = get_dialect_for_endpoint(method, target.partition("?")[0])
    body = dialect.build_error_body(error.status, ErrorType.INVALID_REQUEST, error.code, str(error))
    return SyntheticResponse(error.status, [_JSON_CONTENT_TYPE_HEADER, _NO_RETRY_HEADER], [body])


def _record_response(exchange: HttpExchange, response: SyntheticResponse) -> None:
    """Copy `response`, which has a single chunk, into `exchange`."""
    exchange.start_response(response.status, response.headers)
    exchange.add_chunk(response.chunks[0])
