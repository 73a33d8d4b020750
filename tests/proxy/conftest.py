"""Fixtures for the proxy's tests. Every server that they start listens on loopback."""

import openai
import pytest

from tests.support.mock_provider import MockConnectProxy, MockProvider
from tests.support.workspace import API_KEY, TRANSPORTS, Workspace, build_chat_request, find_free_port


@pytest.fixture(scope="session")
def _shared_provider():
    with MockProvider() as provider:
        yield provider


@pytest.fixture
def provider(_shared_provider):
    _shared_provider.reset()
    return _shared_provider


@pytest.fixture
def other_provider():
    """A provider that no built-in upstream points to."""
    with MockProvider() as provider:
        yield provider


@pytest.fixture
def workspace(tmp_path, provider):
    return Workspace(tmp_path, provider)


@pytest.fixture
def recorded_workspace(workspace, provider):
    """A workspace whose last session has one call, with the body of `build_chat_request()`."""
    with (
        workspace.launch_in_process() as launch,
        openai.OpenAI(base_url=launch.variables["OPENAI_BASE_URL"], api_key=API_KEY) as client,
    ):
        client.chat.completions.create(**build_chat_request())
    provider.reset()
    return workspace


@pytest.fixture(scope="session")
def _shared_tls_provider():
    with (
        MockProvider(tls_names=["llm.company.test", "tools.company.test"]) as provider,
        MockConnectProxy(provider.port) as outbound_proxy,
    ):
        provider.outbound_proxy = outbound_proxy
        yield provider


@pytest.fixture
def tls_provider(_shared_tls_provider):
    """An HTTPS provider with a corporate CA. Its `outbound_proxy` tunnels every CONNECT request to it."""
    _shared_tls_provider.reset()
    _shared_tls_provider.outbound_proxy.connect_requests.clear()
    return _shared_tls_provider


@pytest.fixture(scope="session")
def corporate_variables(_shared_tls_provider, tmp_path_factory):
    """The environment variables with which a client reaches and trusts `tls_provider`."""
    ca_path = tmp_path_factory.mktemp("corporate") / "ca.pem"
    _shared_tls_provider.ca.cert_pem.write_to_path(ca_path)
    proxy_url = f"http://me:p%40ss@{_shared_tls_provider.outbound_proxy.address}"
    return {"HTTPS_PROXY": proxy_url, "REQUESTS_CA_BUNDLE": str(ca_path)}


@pytest.fixture(scope="session", params=TRANSPORTS)
def _shared_proxy(request, _shared_provider, tmp_path_factory):
    directory = tmp_path_factory.mktemp(request.param)
    upstreams = {"gateway": {"url": f"{_shared_provider.url}/team/llm"}}
    workspace = Workspace(directory, _shared_provider, upstreams=upstreams, allowed_hosts=["box.internal"])
    with workspace.run_proxy(request.param) as proxy:
        proxy.workspace = workspace
        yield proxy


@pytest.fixture
def proxy(_shared_proxy, provider):
    """A recording proxy, once for each transport. All tests share the process and its store, in `proxy.workspace`."""
    return _shared_proxy


@pytest.fixture
def closed_port():
    return find_free_port()
