"""Both transports forward traffic unchanged, and record how each call ended."""

import asyncio
import gzip
import json
import socket
import threading
from compression import zstd
from http.client import IncompleteRead

import aiohttp
import brotli
import pytest

from tests.support.mock_provider import (
    CLOSE_CONNECTION,
    RESET_CONNECTION,
    WAIT_TIMEOUT_SECONDS,
    MockResponse,
    StreamStall,
    build_chat_events,
    build_chat_responder,
    build_error_response,
    build_raw_response,
    build_stream_response,
    encode_sse_event,
)
from tests.support.workspace import API_KEY, build_chat_request, wait_until

CHAT_PATH = "/v1/chat/completions"


def normalize_header_names(headers):
    return [(name.lower(), value) for name, value in headers]


def test_request_is_forwarded_unchanged(proxy, provider):
    body = b'{"model": "gpt-4o-mini",  "messages":[{"role":"user","content":"\\ud83d \xe4\xbd\xa0"}], "seed": 1e0}'
    target = "/v1/a%2Fb//c/../chat/completions?b=%7e+x&a=1&a"
    end_to_end = [("X-Odd", "one"), ("X-Odd", "two"), ("Cookie", "a=b"), ("Content-Length", str(len(body)))]
    hop_by_hop = [("Connection", "x-hop"), ("X-Hop", "1"), ("Proxy-Authorization", "x"), ("X-AgentTrace-User", "ann")]
    with proxy.connect() as connection:
        connection.putrequest("POST", proxy.openai_prefix + target, skip_accept_encoding=True)
        for name, value in end_to_end + hop_by_hop:
            connection.putheader(name, value)
        connection.endheaders(body)
        assert connection.getresponse().status == 200
    (request,) = provider.received_requests
    assert (request.target, request.body) == (target, body)
    assert request.raw_headers == [("Host", f"127.0.0.1:{provider.port}"), *end_to_end]


@pytest.mark.parametrize("status", [200, 302, 429])
def test_response_is_forwarded_unchanged(proxy, provider, status):
    headers = [("Set-Cookie", "a=1"), ("Set-Cookie", "b=2"), ("Location", "/elsewhere"), ("X-Long", "x" * 11_000)]
    provider.enqueue_responses(MockResponse(b"\xff no type", status, headers))
    response = proxy.post("/v1/other", b"", {"x-long": "y" * 11_000})
    assert (response.status, response.body) == (status, b"\xff no type")
    expected_headers = [*headers, ("Content-Length", "9"), ("x-agenttrace-call", response.call_id)]
    assert normalize_header_names(response.headers.items()) == normalize_header_names(expected_headers)
    proxy.post("/v1/other", b"")
    assert [request.headers.get("cookie") for request in provider.received_requests] == [None, None]
    assert provider.received_requests[0].headers["x-long"] == "y" * 11_000


def test_call_succeeds_when_headers_are_not_utf8(proxy, provider):
    provider.enqueue_responses(MockResponse(b"{}", headers=[("x-name", "Zoë"), ("x-request-id", "é")]))
    response = proxy.post(CHAT_PATH, build_chat_request(), {"user-agent": "Zoë"})
    assert (response.status, response.body) == (200, b"{}")
    assert proxy.workspace.wait_for_call_row(response.call_id)["status"] == 200


@pytest.mark.parametrize(("method", "status"), [("HEAD", 200), ("DELETE", 204)])
def test_response_without_body_is_forwarded(proxy, provider, method, status):
    provider.enqueue_responses(MockResponse(b"12345" if method == "HEAD" else b"", status))
    response = proxy.send_request(proxy.openai_prefix + "/v1/files/1", method=method)
    assert (response.status, response.body) == (status, b"")


def test_stream_head_and_chunks_are_not_buffered(proxy, provider):
    first_event, *remaining_events = build_chat_events("One two")
    first_chunk = b": ping\n\n" + first_event
    after_head, after_first_chunk = StreamStall(), StreamStall()
    provider.enqueue_responses(build_stream_response(after_head, first_chunk, after_first_chunk, *remaining_events))
    with proxy.open_request(proxy.openai_prefix + CHAT_PATH, build_chat_request(stream=True)) as response:
        after_head.release()
        assert response.read(len(first_chunk)) == first_chunk
        after_first_chunk.release()
        assert response.read() == b"".join(remaining_events)


def test_stream_is_unchanged_when_chunks_split_characters(proxy, provider):
    body = b"".join(build_chat_events("你好\u2028世界")).replace(b"\n", b"\r\n")
    chunks = [body[offset : offset + 2] for offset in range(0, len(body), 2)]
    provider.enqueue_responses(build_stream_response(*chunks))
    response = proxy.post(CHAT_PATH, build_chat_request(stream=True))
    assert response.body == body
    assert proxy.workspace.wait_for_call_row(response.call_id)["output_tokens"] == 5


def test_response_is_complete_when_connection_close_delimits_it(proxy, provider):
    body = b"".join(build_chat_events("Old style"))
    provider.enqueue_responses(build_raw_response(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n", body))
    response = proxy.post(CHAT_PATH, build_chat_request(stream=True))
    assert response.body == body
    assert proxy.workspace.wait_for_call_row(response.call_id)["outcome"] == "ok"


def test_large_request_and_long_event_are_forwarded(proxy, provider):
    event = encode_sse_event({"choices": [{"index": 0, "delta": {"content": "y" * 2_000_000}}]})
    provider.enqueue_responses(build_stream_response(event))
    request_body = build_chat_request("x " * 1_000_000, stream=True)
    assert proxy.post(CHAT_PATH, request_body).body == event
    assert provider.received_requests[0].json == request_body


def test_chunked_request_with_expect_100_is_forwarded(proxy, provider):
    head = f"POST {proxy.openai_prefix}/v1/files HTTP/1.1\r\nhost: localhost\r\ntransfer-encoding: chunked\r\n"
    with socket.create_connection(("127.0.0.1", proxy.port), WAIT_TIMEOUT_SECONDS) as client:
        client.sendall(f"{head}expect: 100-continue\r\n\r\n".encode())
        assert client.recv(999).startswith(b"HTTP/1.1 100")
        client.sendall(b"2\r\n{}\r\n0\r\n\r\n")
        assert client.recv(999).startswith(b"HTTP/1.1 200")
    assert provider.received_requests[0].body == b"{}"


def test_compressed_response_is_forwarded_unchanged_and_parsed(proxy, provider):
    body = b"".join(build_chat_events("Squeezed"))
    call_ids = []
    for encoding, compress in {"gzip": gzip.compress, "br": brotli.compress, "zstd": zstd.compress}.items():
        compressed = compress(body)
        headers = [("content-type", "text/event-stream"), ("content-encoding", encoding)]
        provider.enqueue_responses(MockResponse([compressed[:20], compressed[20:]], headers=headers))
        request_headers = {"accept-encoding": f"{encoding};q=1, sdch, *"}
        response = proxy.post(CHAT_PATH, build_chat_request(encoding, stream=True), request_headers)
        assert (response.body, response.headers["content-encoding"]) == (compressed, encoding)
        assert provider.received_requests[-1].headers["accept-encoding"] == f"{encoding};q=1"
        call_ids.append(response.call_id)
    assert [proxy.workspace.wait_for_call_row(call_id)["output_tokens"] for call_id in call_ids] == [5, 5, 5]


def test_compressed_request_is_forwarded_unchanged_and_parsed(proxy, provider):
    compressed = zstd.compress(json.dumps(build_chat_request(model="packed-model")).encode())
    provider.enqueue_responses(build_error_response(400), build_error_response(400))
    valid = proxy.post(CHAT_PATH, compressed, {"content-encoding": "zstd"})
    corrupt = proxy.post(CHAT_PATH, b"not zstd", {"content-encoding": "zstd"})
    assert [request.body for request in provider.received_requests] == [compressed, b"not zstd"]
    assert proxy.workspace.wait_for_call_row(valid.call_id)["model"] == "packed-model"
    assert proxy.workspace.wait_for_call_row(corrupt.call_id)["status"] == 400


def test_call_is_aborted_when_client_disconnects_before_response(proxy, provider):
    stall = StreamStall()
    provider.enqueue_responses(build_raw_response(stall))
    with proxy.connect() as connection:
        connection.request("POST", proxy.openai_prefix + CHAT_PATH, json.dumps(build_chat_request(model="left-early")))
        assert stall.reached.wait(WAIT_TIMEOUT_SECONDS)
    assert stall.client_disconnected.wait(WAIT_TIMEOUT_SECONDS)
    (row,) = wait_until(lambda: proxy.workspace.run_query("SELECT * FROM calls WHERE model = 'left-early'"))
    assert (row["outcome"], row["status"]) == ("aborted", None)


def test_call_is_aborted_when_client_disconnects_during_stream(proxy, provider):
    first_events = b"".join(build_chat_events("One two three four")[:3])
    stall = StreamStall()
    provider.enqueue_responses(build_stream_response(first_events, stall))
    with proxy.open_request(proxy.openai_prefix + CHAT_PATH, build_chat_request(stream=True)) as response:
        assert response.read(len(first_events)) == first_events
    assert stall.client_disconnected.wait(WAIT_TIMEOUT_SECONDS)
    assert proxy.workspace.wait_for_call_row(response.headers["x-agenttrace-call"])["outcome"] == "aborted"


@pytest.mark.parametrize("interruption", [CLOSE_CONNECTION, RESET_CONNECTION], ids=["closed", "reset"])
def test_stream_stays_truncated_when_provider_disconnects(proxy, provider, interruption):
    first_events = b"".join(build_chat_events("One two three four")[:3])
    stall = StreamStall()
    provider.enqueue_responses(build_stream_response(first_events, stall, interruption))
    with proxy.open_request(proxy.openai_prefix + CHAT_PATH, build_chat_request(stream=True)) as response:
        assert response.read(len(first_events)) == first_events
        stall.release()
        with pytest.raises(IncompleteRead):
            response.read()
    assert proxy.workspace.wait_for_call_row(response.headers["x-agenttrace-call"])["outcome"] != "ok"


def test_last_bytes_are_forwarded_when_provider_disconnects_right_after_them(proxy, provider):
    truncated_response = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n5\r\nfirst\r\n"
    provider.enqueue_responses(build_raw_response(truncated_response))
    with (
        proxy.open_request(proxy.openai_prefix + "/v1/other", b"") as response,
        pytest.raises(IncompleteRead) as raised,
    ):
        response.read()
    assert raised.value.partial == b"first"


@pytest.mark.parametrize(
    "invalid_response",
    [build_raw_response(CLOSE_CONNECTION), build_raw_response(API_KEY.encode() + b"\r\n\r\n")],
    ids=["no response", "not HTTP"],
)
def test_proxy_records_502_without_retrying_when_response_is_invalid(proxy, provider, invalid_response):
    provider.enqueue_responses(build_chat_responder("Warm the connection."), invalid_response)
    target = f"{proxy.openai_prefix}{CHAT_PATH}?key={API_KEY}"
    with proxy.connect() as connection:
        for _ in range(2):
            connection.request("POST", target, json.dumps(build_chat_request()))
            response = connection.getresponse()
            body = response.read()
    assert (response.status, json.loads(body)["error"]["code"]) == (502, "upstream_unreachable")
    assert len(provider.received_requests) == 2
    row = proxy.workspace.wait_for_call_row(response.headers["x-agenttrace-call"])
    assert (row["status"], row["outcome"]) == (502, "error")
    assert API_KEY not in f"{body} {row} {proxy.log}"


def test_websocket_is_rejected_with_426_when_endpoint_is_responses(proxy, provider):
    headers = {"connection": "Upgrade", "upgrade": "websocket"}
    response = proxy.send_request(proxy.openai_prefix + "/v1/responses", headers=headers)
    assert (response.status, provider.received_requests) == (426, [])


async def test_websocket_is_forwarded_and_its_handshake_recorded(proxy, provider):
    provider.enqueue_responses(build_error_response(401))
    async with aiohttp.ClientSession(headers={"authorization": f"Bearer {API_KEY}"}) as session:
        with pytest.raises(aiohttp.WSServerHandshakeError, match="401"):
            await session.ws_connect(f"{proxy.base_url}/realtime")
        async with session.ws_connect(f"{proxy.base_url}/realtime?model=m") as websocket:
            await websocket.send_str("héllo")
            await websocket.send_bytes(b"\0")
            assert [(await websocket.receive()).data for _ in range(2)] == ["héllo", b"\0"]
    assert provider.received_requests[1].headers["authorization"] == f"Bearer {API_KEY}"
    assert provider.received_requests[1].target == "/v1/realtime?model=m"
    wait_until(lambda: proxy.workspace.run_query("SELECT 1 FROM calls WHERE path = '/v1/realtime' AND status = 101"))


async def test_concurrent_streams_do_not_block_each_other(proxy, provider):
    stream_count = 120  # More than the default size of aiohttp's connection pool.
    barrier = threading.Barrier(stream_count, timeout=WAIT_TIMEOUT_SECONDS)

    def echo_after_barrier(request):
        barrier.wait()
        return build_stream_response(request.body)

    async def post_number(number):
        async with session.post(f"{proxy.base_url}/other", data=b"%d" % number) as response:
            return int(await response.read())

    provider.enqueue_responses(*[echo_after_barrier] * stream_count)
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        assert await asyncio.gather(*map(post_number, range(stream_count))) == list(range(stream_count))
