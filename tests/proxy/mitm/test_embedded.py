"""The mitmproxy instance that `--intercept` runs in the AgentTrace process."""

import gc
import http.client
import json
import ssl
import urllib.request
from urllib.parse import urlsplit

import pytest
import trustme
from mitmproxy import ctx
from mitmproxy.addons.tlsconfig import TlsConfig
from mitmproxy.test import taddons

from agenttrace.proxy.mitm.addon import COMPROMISED_CA_OPTIONS
from agenttrace.proxy.mitm.certificates import ensure_ca_directory
from tests.support.mock_provider import WAIT_TIMEOUT_SECONDS
from tests.support.workspace import Workspace

PROVIDER_HOST = "llm.company.test"


@pytest.fixture
def intercept_workspace(tmp_path, provider, corporate_variables, monkeypatch):
    """A workspace with `tls_provider` as an upstream, which this process reaches through the outbound proxy."""
    for name in ("https_proxy", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    for name, value in corporate_variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    return Workspace(tmp_path, provider, upstreams={"internal": {"url": f"https://{PROVIDER_HOST}"}})


def post_through_proxy(launch, url, headers=None):
    """Post using only the proxy and CA variables. Return the status, and the error code or whether it was recorded."""
    context = ssl.create_default_context(cafile=launch.variables["SSL_CERT_FILE"])
    proxies = {"https": launch.variables["HTTPS_PROXY"], "http": launch.variables["HTTP_PROXY"]}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler(proxies), urllib.request.HTTPSHandler(0, context))
    try:
        with opener.open(urllib.request.Request(url, b"{}", headers or {})) as response:
            return response.status, "x-agenttrace-call" in response.headers
    except urllib.error.HTTPError as error:
        with error:
            return error.code, json.load(error)["error"]["code"]


def fetch_served_chain(launch, trusted_pem):
    """Return the DER certificates that the proxy serves for `PROVIDER_HOST`, verified against `trusted_pem` only."""
    proxy_url = urlsplit(launch.variables["HTTPS_PROXY"])
    context = ssl.create_default_context(cadata=trusted_pem)
    connection = http.client.HTTPSConnection(
        proxy_url.hostname, proxy_url.port, timeout=WAIT_TIMEOUT_SECONDS, context=context
    )
    connection.set_tunnel(PROVIDER_HOST, 443)
    try:
        connection.connect()
        return connection.sock.get_unverified_chain()
    finally:
        connection.close()


def test_interception_decrypts_only_providers(intercept_workspace, provider, other_provider, tls_provider):
    workspace = intercept_workspace
    converse_url = f"https://{PROVIDER_HOST}/model/a%3A0/converse"
    signed_headers = {"Authorization": "AWS4-HMAC-SHA256 SignedHeaders=accept-encoding;host", "Accept-Encoding": "sdch"}
    with workspace.launch_in_process(intercept=True, env={"NO_PROXY": "127.0.0.1,wiki.corp,.company.test"}) as launch:
        assert launch.variables["NO_PROXY"] == f"wiki.corp,{launch.url.removeprefix('http://')}"
        assert "OPENAI_BASE_URL" not in launch.variables
        assert post_through_proxy(launch, converse_url, signed_headers) == (200, True)
        assert post_through_proxy(launch, "https://tools.company.test/search") == (200, False)
        assert post_through_proxy(launch, f"{other_provider.url}/search") == (200, False)
        assert post_through_proxy(launch, f"{launch.url}/_agenttrace/health") == (403, "own_port")
        for _ in range(20):
            post_through_proxy(launch, f"{provider.url}/v1/other")
        gc.collect()
        assert sum(type(instance).__name__ == "HTTPFlow" for instance in gc.get_objects()) < 10
    request = tls_provider.received_requests[0]
    assert request.target == "/model/a%3A0/converse"
    assert request.headers.items() >= {"accept-encoding": "sdch", "host": PROVIDER_HOST}.items()
    authorized_targets = [target for target, credentials in tls_provider.outbound_proxy.connect_requests if credentials]
    assert authorized_targets == [f"{PROVIDER_HOST}:443", "tools.company.test:443"]
    assert (workspace.data_directory / "ca" / "mitmproxy-ca.pem").stat().st_mode & 0o077 == 0

    workspace.write_config()  # Remove the upstream, so that the replay must find the host in the recording.
    with workspace.launch_in_process(replay="last") as launch:
        assert post_through_proxy(launch, converse_url) == (200, True)
        assert post_through_proxy(launch, f"https://{PROVIDER_HOST}/v1/chat/completions") == (400, "replay_miss")
        assert post_through_proxy(launch, "https://tools.company.test/search") == (200, False)
    assert [request.target for request in tls_provider.received_requests[1:]] == ["/search", "/search"]


def test_served_certificate_chains_only_to_own_ca_when_mitmproxy_is_configured_otherwise(
    intercept_workspace, monkeypatch
):
    workspace = intercept_workspace
    ca_directory = ensure_ca_directory(workspace.load_settings())
    own_ca_pem = (ca_directory / "mitmproxy-ca-cert.pem").read_text()
    # Wherever mitmproxy could look for settings, select a different CA and a certificate that it issued.
    user_ca = trustme.CA()
    user_directory = workspace.directory / ".mitmproxy"
    user_directory.mkdir()
    (user_directory / "mitmproxy-ca.pem").write_bytes(user_ca.private_key_pem.bytes() + user_ca.cert_pem.bytes())
    user_ca.issue_cert(PROVIDER_HOST).private_key_and_cert_chain_pem.write_to_path(user_directory / "leaf.pem")
    user_options = {"confdir": str(user_directory), "certs": [str(user_directory / "leaf.pem")]}
    for directory in (user_directory, ca_directory, workspace.directory):
        for file_name in ("config.yaml", "config.yml"):
            (directory / file_name).write_text(json.dumps(user_options))
    monkeypatch.setenv("HOME", str(workspace.directory))

    with workspace.launch_in_process(intercept=True) as launch:
        _, *issuers = fetch_served_chain(launch, own_ca_pem)
        assert set(issuers) <= {ssl.PEM_cert_to_DER_cert(own_ca_pem)}
        with pytest.raises(ssl.SSLCertVerificationError):
            fetch_served_chain(launch, user_ca.cert_pem.bytes().decode())
        assert not any(getattr(ctx.options, name) for name in COMPROMISED_CA_OPTIONS)
        assert {name for name in ctx.options.keys() if ctx.options.has_changed(name)} <= {  # noqa: SIM118
            "confdir",
            "connection_strategy",
            "http2",
            "keep_host_header",
            "listen_host",
            "listen_port",
            "ssl_verify_upstream_trusted_ca",
            "ssl_verify_upstream_trusted_confdir",
            "tcp_timeout",
        }


async def test_tls_options_of_mitmproxy_are_all_reviewed():
    reviewed_options = {
        "ciphers_client",
        "ciphers_server",
        "request_client_cert",
        "tls_ecdh_curve_client",
        "tls_ecdh_curve_server",
        "tls_version_client_max",
        "tls_version_client_min",
        "tls_version_server_max",
        "tls_version_server_min",
    }
    with taddons.context() as context:
        base_options = context.options.keys()
        TlsConfig().load(context.options)
        tls_options = context.options.keys() - base_options
        message = "mitmproxy's TLS options changed. Add any that replaces the CA to COMPROMISED_CA_OPTIONS."
        assert tls_options - reviewed_options == set(COMPROMISED_CA_OPTIONS), message
        assert [context.options.default(name) for name in COMPROMISED_CA_OPTIONS] == [False, False]
