# mypy: allow-untyped-calls
"""Patches two internal mitmproxy methods, so that a flow can end with a custom response where no hook allows one.

mitmproxy answers a failed connection with an HTML page that SDKs cannot parse, cannot send a truncated body, and
reads the entire request before it sends an addon's response. The patches affect only the flows registered here.
tests/proxy/mitm/test_internals.py checks what they assume about mitmproxy.
"""

from collections.abc import Callable
from weakref import WeakKeyDictionary

from mitmproxy import http
from mitmproxy.net.http import http1
from mitmproxy.proxy import commands, layer
from mitmproxy.proxy.layers.http import HttpStream
from mitmproxy.proxy.layers.http._base import HttpEvent
from mitmproxy.proxy.layers.http._events import ResponseProtocolError
from mitmproxy.proxy.layers.http._http1 import Http1Server

from agenttrace.domain.exchange import MAX_BODY_BYTES

_final_responses: WeakKeyDictionary[http.Request, bytes] = WeakKeyDictionary()
_overflow_response_builders: WeakKeyDictionary[http.Request, Callable[[], http.Response]] = WeakKeyDictionary()

_original_send = Http1Server.send
_original_check_body_size = HttpStream.check_body_size


def respond_and_close(flow: http.HTTPFlow, response: http.Response) -> None:
    """End `flow` and close its connection, first sending `response` unless a response head has already been sent."""
    response.headers["connection"] = "close"
    _final_responses[flow.request] = http1.assemble_response_head(response) + (response.raw_content or b"")
    if flow.error is None:
        flow.kill()


def limit_body_size(flow: http.HTTPFlow, build_response: Callable[[], http.Response]) -> None:
    """End `flow` with `build_response()` as soon as its request body exceeds `MAX_BODY_BYTES`."""
    _overflow_response_builders[flow.request] = build_response


def _send_event(self: Http1Server, event: HttpEvent) -> layer.CommandGenerator[None]:
    """Replace `Http1Server.send`: send the registered response instead of mitmproxy's error page."""
    is_error_before_response = isinstance(event, ResponseProtocolError) and self.response is None
    if is_error_before_response and self.request and (raw_response := _final_responses.pop(self.request, None)):
        return _send_final_response(self, raw_response)
    return _original_send(self, event)


def _send_final_response(server: Http1Server, raw_response: bytes) -> layer.CommandGenerator[None]:
    if server.conn.connected:
        yield commands.SendData(server.conn, raw_response)
    # Closing while the client is still sending would reset the connection, and the client would lose the response.
    if server.request_done or not server.conn.connected:
        yield commands.CloseConnection(server.conn)


def _check_body_size(self: HttpStream, request: bool) -> layer.CommandGenerator[bool]:
    """Replace `HttpStream.check_body_size`: also enforce the limit that `limit_body_size` registered."""
    if request and len(self.request_body_buf) > MAX_BODY_BYTES and self.flow.request in _overflow_response_builders:
        self.request_body_buf.clear()
        build_response = _overflow_response_builders.pop(self.flow.request)
        respond_and_close(self.flow, build_response())
        return self.check_killed(True)
    return _original_check_body_size(self, request)


Http1Server.send = _send_event  # type: ignore[method-assign]
HttpStream.check_body_size = _check_body_size  # type: ignore[method-assign]
