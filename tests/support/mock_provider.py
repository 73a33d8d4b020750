"""A mock LLM provider and a mock CONNECT proxy. Both run on loopback in threads, for sync and async tests.

    with MockProvider() as provider:
        provider.enqueue_responses(build_error_response(429), build_chat_responder("Cold."))
        ...  # POST to provider.url + "/v1/chat/completions"
        assert provider.received_requests[0].json["model"] == "gpt-4o-mini"

When its queue is empty, the provider sends `provider.default_response`.
"""

import base64
import collections
import contextlib
import hashlib
import http.server
import itertools
import json
import select
import socket
import socketserver
import ssl
import struct
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import trustme

WAIT_TIMEOUT_SECONDS = 30
"""The timeout of every wait for an expected event in the tests."""

CLOSE_CONNECTION = object()
"""As a chunk of a response: close the connection before the body is complete."""
RESET_CONNECTION = object()
"""As a chunk of a response: reset the connection."""

_WEBSOCKET_GUID = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
_WEBSOCKET_CLOSE_OPCODE = 8

_completion_numbers = itertools.count(1)

type Headers = list[tuple[str, str]]
type ToolCalls = Sequence[tuple[str, dict[str, Any]]]
"""The name and arguments of each tool call."""
type Responder = Callable[[ReceivedRequest], MockResponse]


class StreamStall:
    """As a chunk of a response: block until `release()` is called or the client disconnects."""

    def __init__(self) -> None:
        self.reached = threading.Event()
        self.client_disconnected = threading.Event()
        self._released = threading.Event()

    def release(self) -> None:
        self._released.set()

    def wait_for_release(self, connection: socket.socket) -> None:
        self.reached.set()
        deadline = time.monotonic() + WAIT_TIMEOUT_SECONDS
        poller = select.poll()
        poller.register(connection, select.POLLIN)
        while not self._released.wait(0.05) and time.monotonic() < deadline:
            if poller.poll(0):
                self.client_disconnected.set()
                raise ConnectionError


@dataclass
class ReceivedRequest:
    method: str
    target: str
    """The path and query."""
    raw_headers: Headers
    """The headers in their original order and case."""
    body: bytes

    @property
    def headers(self) -> dict[str, str]:
        return {name.lower(): value for name, value in self.raw_headers}

    @property
    def json(self) -> Any:
        return json.loads(self.body)


@dataclass
class MockResponse:
    body: bytes | list[object] = b""
    """Bytes are sent with `content-length`, and a list with chunked encoding, one write per item.

    An item is bytes, a `StreamStall`, `CLOSE_CONNECTION` or `RESET_CONNECTION`.
    """
    status: int | None = 200
    """If None, the chunks are sent without a status line, headers or framing, and the connection is closed."""
    headers: Headers = field(default_factory=lambda: [("content-type", "application/json")])


def build_raw_response(*chunks: object) -> MockResponse:
    return MockResponse(list(chunks), None)


def build_json_response(value: object, status: int = 200, headers: Iterable[tuple[str, str]] = ()) -> MockResponse:
    return MockResponse(json.dumps(value).encode(), status, [("content-type", "application/json"), *headers])


def build_error_response(
    status: int, message: str = "Scripted failure.", headers: Iterable[tuple[str, str]] = ()
) -> MockResponse:
    """Return an error in OpenAI's format, with a header that makes an SDK retry without backoff."""
    error = {"message": message, "type": "server_error", "param": None, "code": None}
    return build_json_response({"error": error}, status, [("retry-after-ms", "1"), *headers])


def encode_sse_event(value: object) -> bytes:
    return b"data: %b\n\n" % (value if isinstance(value, bytes) else json.dumps(value, ensure_ascii=False).encode())


def build_stream_response(*chunks: object) -> MockResponse:
    return MockResponse(list(chunks), headers=[("content-type", "text/event-stream")])


class _CompletionParts:
    """The fields that a chat completion and its streamed form share."""

    def __init__(self, calls: ToolCalls, model: str, usage: tuple[int, int]) -> None:
        number = next(_completion_numbers)
        self.common_fields = {"id": f"chatcmpl-{number}", "created": 1_700_000_000, "model": model}
        self.tool_calls: list[dict[str, Any]] = [
            {
                "id": f"call_{number:020}{index}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(arguments)},
            }
            for index, (name, arguments) in enumerate(calls)
        ]
        self.finish_reason = "tool_calls" if calls else "stop"
        self.usage = {"prompt_tokens": usage[0], "completion_tokens": usage[1], "total_tokens": sum(usage)}


def build_chat_events(
    text: str | None = None, calls: ToolCalls = (), model: str = "gpt-4o-mini", usage: tuple[int, int] = (12, 5)
) -> list[bytes]:
    """Return a chat stream's events: the role, one per word, two per tool call, the finish reason, usage and [DONE]."""
    parts = _CompletionParts(calls, model, usage)
    words = text.split(" ") if text else []
    deltas: list[dict[str, Any]] = [{"role": "assistant"}]
    deltas += [{"content": f" {word}" if index else word} for index, word in enumerate(words)]
    for index, tool_call in enumerate(parts.tool_calls):
        arguments = tool_call["function"]["arguments"]
        first_half = {**tool_call, "index": index, "function": {**tool_call["function"], "arguments": arguments[:5]}}
        second_half = {"index": index, "function": {"arguments": arguments[5:]}}
        deltas += [{"tool_calls": [first_half]}, {"tool_calls": [second_half]}]
    choices: list[dict[str, Any]] = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": parts.finish_reason})
    chunks: list[dict[str, Any]] = [{"choices": [choice]} for choice in choices]
    chunks.append({"choices": [], "usage": parts.usage})
    events = [{**parts.common_fields, "object": "chat.completion.chunk", **chunk} for chunk in chunks]
    return [*map(encode_sse_event, events), encode_sse_event(b"[DONE]")]


def build_chat_responder(
    text: str | None = None, calls: ToolCalls = (), model: str = "gpt-4o-mini", usage: tuple[int, int] = (12, 5)
) -> Responder:
    """Return a responder that sends a chat completion, streamed if requested. `usage` is (input, output) tokens."""

    def respond(request: ReceivedRequest) -> MockResponse:
        if b'"stream":true' in request.body.replace(b" ", b""):
            return build_stream_response(*build_chat_events(text, calls, model, usage))
        parts = _CompletionParts(calls, model, usage)
        message: dict[str, Any] = {"role": "assistant", "content": text}
        if calls:
            message["tool_calls"] = parts.tool_calls
        choices = [{"index": 0, "message": message, "finish_reason": parts.finish_reason}]
        completion = {**parts.common_fields, "object": "chat.completion", "choices": choices, "usage": parts.usage}
        return build_json_response(completion)

    return respond


class _BackgroundServer:
    """A context manager that runs `_server` on a daemon thread."""

    _server: socketserver.TCPServer

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()


class MockProvider(_BackgroundServer):
    def __init__(self, tls_names: Sequence[str] = ()) -> None:
        """With `tls_names`, serve HTTPS with a certificate for those names and 127.0.0.1, issued by `self.ca`."""
        self.received_requests: list[ReceivedRequest] = []
        self.connection_count = 0
        self.default_response: MockResponse | Responder = build_chat_responder("Hello from the script.")
        self.ca: trustme.CA | None = None
        tls_context = None
        if tls_names:
            self.ca = trustme.CA()
            tls_context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            self.ca.issue_cert(*tls_names, "127.0.0.1").configure_cert(tls_context)
        self._queued_responses: collections.deque[MockResponse | Responder] = collections.deque()
        self._server = _ProviderServer(self, tls_context)
        self.port = self._server.server_address[1]
        self.url = f"{'https' if tls_names else 'http'}://127.0.0.1:{self.port}"

    def enqueue_responses(self, *responses: MockResponse | Responder) -> None:
        self._queued_responses.extend(responses)

    def reset(self) -> None:
        self._queued_responses.clear()
        self.received_requests.clear()
        self.connection_count = 0

    def _handle_request(self, request: ReceivedRequest) -> MockResponse:
        self.received_requests.append(request)
        try:
            response = self._queued_responses.popleft()
        except IndexError:
            response = self.default_response
        return response(request) if callable(response) else response


class _ProviderServer(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 2048

    def __init__(self, provider: MockProvider, tls_context: ssl.SSLContext | None) -> None:
        super().__init__(("127.0.0.1", 0), _ProviderHandler)
        self.provider = provider
        self._tls_context = tls_context

    def finish_request(self, request: Any, client_address: Any) -> None:
        self.provider.connection_count += 1
        with contextlib.suppress(OSError):
            connection = self._tls_context.wrap_socket(request, server_side=True) if self._tls_context else request
            with connection:
                super().finish_request(connection, client_address)


class _ProviderHandler(http.server.BaseHTTPRequestHandler):
    server: _ProviderServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _handle_request(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        request = ReceivedRequest(self.command, self.path, self.headers.items(), body)
        response = self.server.provider._handle_request(request)
        if self.headers.get("upgrade") == "websocket" and response.status == 200:
            self._echo_websocket()
        elif response.status is None:
            self.close_connection = True
            self._send_chunks(response.body, b"%(data)b")
        else:
            self._send_http_response(response.status, response.headers, response.body)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = _handle_request

    def _send_http_response(self, status: int, headers: Headers, body: bytes | list[object]) -> None:
        self.send_response_only(status)
        framing = ("content-length", str(len(body))) if isinstance(body, bytes) else ("transfer-encoding", "chunked")
        for name, value in (*headers, framing):
            self.send_header(name, value)
        self.end_headers()
        if self.command == "HEAD":
            return
        if isinstance(body, bytes):
            self.wfile.write(body)
        else:
            # An empty chunk terminates the body, so only the last one may be empty.
            self._send_chunks([*filter(None, body), b""], b"%(size)x\r\n%(data)b\r\n")

    def _send_chunks(self, chunks: Iterable[Any], frame_format: bytes) -> None:
        for chunk in chunks:
            if isinstance(chunk, StreamStall):
                chunk.wait_for_release(self.connection)
            elif chunk is CLOSE_CONNECTION:
                raise ConnectionError
            elif chunk is RESET_CONNECTION:
                self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                raise ConnectionError
            else:
                self.wfile.write(frame_format % {b"size": len(chunk), b"data": chunk})

    def _echo_websocket(self) -> None:
        """Accept the upgrade and echo each frame, including the close frame. Payloads must be under 126 bytes."""
        accept_key = hashlib.sha1(self.headers["sec-websocket-key"].encode() + _WEBSOCKET_GUID).digest()
        self.wfile.write(
            b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            b"Sec-WebSocket-Accept: %b\r\n\r\n" % base64.b64encode(accept_key)
        )
        self.close_connection = True
        while header := self.rfile.read(6):
            masked_payload = self.rfile.read(header[1] & 0x7F)
            payload = bytes(byte ^ header[2 + index % 4] for index, byte in enumerate(masked_payload))
            self.wfile.write(bytes([header[0], len(payload)]) + payload)
            if header[0] & 0x0F == _WEBSOCKET_CLOSE_OPCODE:
                break


class MockConnectProxy(_BackgroundServer):
    """An HTTP proxy that tunnels every CONNECT to `target_port` on loopback, regardless of the requested host."""

    def __init__(self, target_port: int) -> None:
        self.connect_requests: list[tuple[str, str | None]] = []
        """The target and the `Proxy-Authorization` header of each CONNECT."""
        self.target_port = target_port
        self._server = _ConnectServer(self)
        self.address = f"127.0.0.1:{self._server.server_address[1]}"


class _ConnectServer(http.server.ThreadingHTTPServer):
    def __init__(self, proxy: MockConnectProxy) -> None:
        super().__init__(("127.0.0.1", 0), _ConnectHandler)
        self.proxy = proxy


class _ConnectHandler(http.server.BaseHTTPRequestHandler):
    server: _ConnectServer

    def do_CONNECT(self) -> None:
        proxy = self.server.proxy
        proxy.connect_requests.append((self.path, self.headers.get("proxy-authorization")))
        with socket.create_connection(("127.0.0.1", proxy.target_port)) as upstream, contextlib.suppress(OSError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            destinations = {upstream: self.connection, self.connection: upstream}
            while readable := select.select(list(destinations), [], [], WAIT_TIMEOUT_SECONDS)[0]:
                if not (data := readable[0].recv(65536)):
                    break
                destinations[readable[0]].sendall(data)
