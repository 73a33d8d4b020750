"""Authorization, validation and routing of requests, on both transports."""

import itertools
from compression import zstd

import pytest

from agenttrace.domain.exchange import MAX_BODY_BYTES
from agenttrace.proxy.access import AccessPolicy, RequestRejectedError
from agenttrace.settings import Settings
from tests.support.mock_provider import (
    MockProvider,
    StreamStall,
    build_chat_events,
    build_raw_response,
    build_stream_response,
)
from tests.support.workspace import API_KEY, TRANSPORTS, Workspace, build_chat_request, wait_until

CHAT_PATH = "/v1/chat/completions"
MEBIBYTE = bytes(1024 * 1024)


def test_path_prefixes_are_parsed_and_not_forwarded(proxy, provider):
    gateway_prefix = "/gateway" if proxy.transport == "relay" else "/team/llm"
    response = proxy.send_request(f"/t/any/s/night%20run{gateway_prefix}{CHAT_PATH}", build_chat_request())
    assert provider.received_requests[0].target == f"/team/llm{CHAT_PATH}"
    row = proxy.workspace.wait_for_call_row(response.call_id)
    assert (row["upstream"], row["path"]) == ("gateway", CHAT_PATH)
    sessions = proxy.workspace.run_query("SELECT name FROM sessions WHERE id = ?", row["session_id"])
    assert sessions == [{"name": "night run"}]


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "localhost.example.com"},
        {"host": "127.0.0.1.example.com:8484"},
        {"host": "example.com@localhost"},
        {"origin": "http://localhost.example.com"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site", "sec-fetch-mode": "no-cors"},
    ],
    ids=str,
)
def test_access_policy_rejects_foreign_hosts_and_origins(proxy, provider, headers):
    response = proxy.post(CHAT_PATH, build_chat_request(), headers)
    assert (response.status, provider.received_requests) == (403, [])
    assert "allowed_hosts" in response.json["error"]["message"]


@pytest.mark.parametrize(
    "headers", [{"host": "[::1]:1"}, {"host": "Box.Internal:80"}, {"origin": "http://localhost:3"}]
)
def test_access_policy_accepts_loopback_and_allowed_hosts(proxy, headers):
    assert proxy.post(CHAT_PATH, build_chat_request(), headers).status == 200


def test_access_policy_rejects_remote_peers_when_no_token_is_set():
    policy = AccessPolicy(Settings())
    policy.check_token(None, "::ffff:127.0.0.1")
    with pytest.raises(RequestRejectedError, match="`token`"):
        policy.check_token("any", "192.0.2.7")


def test_health_endpoint_responds_and_unknown_endpoint_returns_404(proxy):
    response = proxy.send_request("/_agenttrace/health")
    assert (response.status, response.json["ok"]) == (200, True)
    assert proxy.send_request("/_agenttrace/nothing").status == 404


def test_request_is_rejected_before_its_body_when_content_length_is_too_large(proxy, provider):
    response = proxy.post(CHAT_PATH, b"", {"content-length": str(MAX_BODY_BYTES + 1)})
    assert (response.status, response.json["error"]["code"]) == (413, "request_too_large")
    assert provider.received_requests == []


def test_request_is_rejected_when_decompressed_or_chunked_body_is_too_large(proxy, provider):
    assert proxy.post(CHAT_PATH, zstd.compress(MEBIBYTE) * 129, {"content-encoding": "zstd"}).status == 413
    assert proxy.post(CHAT_PATH, itertools.repeat(MEBIBYTE, 130)).status == 413
    assert provider.received_requests == []


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_proxy_applies_token_outbound_proxy_ca_and_idle_timeout(
    transport, tmp_path, provider, tls_provider, corporate_variables, closed_port
):
    """One process covers all of these settings, because starting it takes most of the time."""
    upstreams = {
        "internal": {"url": "https://llm.company.test/ai"},
        "mismatched": {"url": "https://other.company.test"},
        "unreachable": {"url": f"http://127.0.0.1:{closed_port}"},
    }
    workspace = Workspace(tmp_path, provider, upstreams=upstreams, token="sesame", idle_timeout=1)
    variables = corporate_variables | {"HTTP_PROXY": corporate_variables["HTTPS_PROXY"]}
    connect_requests = tls_provider.outbound_proxy.connect_requests
    with workspace.run_proxy(transport, env=variables, mode="regular") as proxy:

        def send_chat(upstream_name, path=CHAT_PATH, token="sesame"):
            url = upstreams[upstream_name]["url"] if upstream_name in upstreams else provider.url
            target = (f"/{upstream_name}" if transport == "relay" else url) + path
            return proxy.send_request(target, build_chat_request(), {"x-agenttrace-token": token, "host": "localhost"})

        assert (send_chat("openai", token="wrong").status, provider.received_requests) == (401, [])
        assert (send_chat("openai").status, connect_requests) == (200, [])
        assert "x-agenttrace-token" not in provider.received_requests[0].headers

        assert send_chat("internal").status == 200
        assert connect_requests == [("llm.company.test:443", "Basic bWU6cEBzcw==")]
        request = tls_provider.received_requests[0]
        assert (request.target, request.headers["host"]) == (f"/ai{CHAT_PATH}", "llm.company.test")
        assert "proxy-authorization" not in request.headers

        assert "certificate" in send_chat("mismatched").json["error"]["message"].lower()
        assert len(tls_provider.received_requests) == 1

        response = send_chat("unreachable", "/v1/messages")
        assert (response.status, response.json["type"]) == (502, "error")
        assert workspace.wait_for_call_row(response.call_id)["dialect"].startswith("anthropic")

        if transport == "relay":
            assert proxy.send_request(f"/t/sesame/openai{CHAT_PATH}", build_chat_request()).status == 200
            assert proxy.send_request("/_agenttrace/health").status == 200
            response = proxy.send_request(f"/t/sesame{CHAT_PATH}", build_chat_request())
            assert response.status == 404
            assert "/internal" in response.json["error"]["message"]
            assert proxy.send_request(provider.url + CHAT_PATH, build_chat_request()).status == 400
        else:
            for host in ("127.0.0.1", "localhost", "127.1"):
                assert proxy.send_request(f"http://{host}:{proxy.port}/").json["error"]["code"] == "own_port"

        tls_provider.enqueue_responses(build_raw_response(StreamStall()))
        response = send_chat("internal")
        assert response.status == 502
        assert "idle_timeout" in response.json["error"]["message"]
        wait_until(lambda: "idle_timeout" in (workspace.wait_for_call_row(response.call_id)["error"] or ""))
    assert "sesame" not in proxy.log


def test_serve_rejects_itself_as_upstream_and_reports_port_in_use(workspace, closed_port):
    with workspace.run_proxy("relay", f"--port={closed_port}", f"--upstream=http://localhost:{closed_port}") as proxy:
        assert proxy.send_request(CHAT_PATH, build_chat_request()).json["error"]["code"] == "own_port"
        result = workspace.run_cli("serve", "--port", closed_port)
    assert result.returncode == 1
    assert "--port" in result.stderr and "Traceback" not in result.stderr


def test_serve_requires_token_when_host_is_not_loopback(workspace):
    result = workspace.run_cli("serve", "--host", "0.0.0.0")
    assert result.returncode == 1
    assert "AGENTTRACE_TOKEN" in result.stderr


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_proxy_stores_all_calls_on_sigterm_and_names_unknown_host_default(transport, workspace):
    first_events = b"".join(build_chat_events("One two three")[:2])
    with MockProvider(tls_names=["localhost"]) as upstream:
        upstream.ca.cert_pem.write_to_path(workspace.directory / "ca.pem")
        upstream.enqueue_responses(upstream.default_response, build_stream_response(first_events, StreamStall()))
        arguments = [f"--upstream={upstream.url}"] if transport == "relay" else []
        variables = {"SSL_CERT_FILE": "ca.pem"}
        with workspace.run_proxy(transport, *arguments, mode=f"reverse:{upstream.url}", env=variables) as proxy:
            proxy.send_request(f"{CHAT_PATH}?key={API_KEY}", build_chat_request())
            with proxy.open_request(CHAT_PATH, build_chat_request("And?", stream=True)) as response:
                response.read(len(first_events))
                proxy.process.terminate()
                wait_until(lambda: proxy.process.poll() is not None)
    assert proxy.process.returncode == 0
    assert API_KEY not in proxy.log
    rows = workspace.run_query("SELECT upstream, path, outcome FROM calls ORDER BY started_at")
    assert [tuple(row.values()) for row in rows] == [("default", CHAT_PATH, "ok"), ("default", CHAT_PATH, "aborted")]
