"""Scripted HTTP exchanges, the client that sends them, and the loopback provider that answers them."""

import gzip
import http.client
import json
import threading
import time
from collections import deque
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

API_KEY = "fake-api-key-for-golden-files"
TIMEOUT_SECONDS = 60
CHUNK_INTERVAL_SECONDS = 0.005


@dataclass
class Exchange:
    """A request and the provider's response. `chunks` are Latin-1 strings, so that JSON can store any bytes."""

    path: str
    body: object
    chunks: list[str]
    headers: dict[str, str] = field(default_factory=dict)
    method: str = "POST"
    status: int = 200
    content_type: str = "application/json"
    fault: str | None = None
    """`disconnect` closes the connection after `chunks`; `stall` keeps it open until the client closes it."""

    @property
    def response(self):
        """The response in the form that `send_exchange` returns."""
        return self.status, self.content_type, "".join(self.chunks).encode("latin-1")


DEFAULT_EXCHANGE = Exchange(
    path="",
    body=None,
    chunks=[
        '{"id":"chatcmpl-default","model":"golden-chat","choices":[{"index":0,"finish_reason":"stop",'
        '"message":{"role":"assistant","content":"The harbour is closed."}}],'
        '"usage":{"prompt_tokens":50,"completion_tokens":5,"total_tokens":55}}'
    ],
)


def load_exchanges(path):
    """Return the exchanges in a JSON Lines file, by scenario name."""
    scenarios = {}
    for line in path.read_text().splitlines():
        fields = json.loads(line)
        scenarios.setdefault(fields.pop("scenario"), []).append(Exchange(**fields))
    return scenarios


def send_request(port, method, path, headers, body=None):
    """Return the status, content type and decompressed body. An interrupted body is returned as far as it arrived."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_SECONDS)) as connection:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        try:
            content = response.read()
        except http.client.IncompleteRead as error:
            content = error.partial
    if response.getheader("content-encoding") == "gzip":
        content = gzip.decompress(content)
    return response.status, response.getheader("content-type"), content


def send_exchange(port, exchange):
    body = None if exchange.body is None else json.dumps(exchange.body).encode()
    return send_request(port, exchange.method, exchange.path, exchange.headers, body)


class ProviderHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.request_count += 1
        exchange = self.server.pending.popleft() if self.server.pending else DEFAULT_EXCHANGE
        chunks = [chunk.encode("latin-1") for chunk in exchange.chunks]
        self.send_response_only(exchange.status)
        self.send_header("content-type", exchange.content_type)
        self.send_header("transfer-encoding", "chunked")
        if exchange.headers.get("accept-encoding") == "gzip":
            self.send_header("content-encoding", "gzip")
            chunks = [gzip.compress(b"".join(chunks))]
        self.end_headers()
        for chunk in chunks:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            time.sleep(CHUNK_INTERVAL_SECONDS)
        if exchange.fault == "stall":
            self.rfile.read()
        if exchange.fault:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST


class ScriptedProvider(ThreadingHTTPServer):
    """Answers with the responses of the exchanges in `pending`, in order, and then with `DEFAULT_EXCHANGE`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), ProviderHandler)
        self.pending = deque()
        self.request_count = 0


@contextmanager
def start_provider():
    with ScriptedProvider() as provider:
        threading.Thread(target=provider.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield provider
        finally:
            provider.shutdown()
