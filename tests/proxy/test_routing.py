"""Resolution of requests to upstreams, and selection of the outbound proxy."""

import pytest

from agenttrace.errors import AgentTraceError
from agenttrace.proxy.outbound import find_outbound_proxy
from agenttrace.proxy.routing import Router
from agenttrace.proxy.upstream import Upstream
from agenttrace.settings.load import load_settings

CHAT_PATH = "/v1/chat/completions"
GATEWAYS = {"gateway": {"url": "https://llm.test/team"}, "inner": {"url": "https://llm.test/team/inner/"}}


def build_router(recorded_endpoints=None, **overrides):
    return Router(load_settings(None, overrides), recorded_endpoints)


def get_endpoint(route):
    return route and (route.upstream.name, route.path)


def build_url(route, query=""):
    return route.upstream.origin + route.build_request_target(query)


@pytest.mark.parametrize(
    ("base_url", "name", "path"),
    [
        ("https://api.deepseek.com/v1", "deepseek", CHAT_PATH),
        ("https://API.groq.com:443/openai/v1/", "groq", f"/openai{CHAT_PATH}"),
        ("http://127.0.0.1:11434/v1", "ollama", CHAT_PATH),
        ("https://llm.test/team/v1", "gateway", CHAT_PATH),
        ("https://llm.test/team/inner/v1", "inner", CHAT_PATH),
        ("https://acme.openai.azure.com/openai/v1", "acme.openai.azure.com", f"/openai{CHAT_PATH}"),
    ],
)
def test_router_resolves_same_endpoint_by_path_url_and_reverse_target(base_url, name, path):
    router = build_router(upstreams=GATEWAYS, upstream=base_url)
    assert get_endpoint(router.resolve_path("/chat/completions")) == (name, path)
    assert get_endpoint(router.resolve_path(f"/{name}{path}")) == (name, path)

    router = build_router(upstreams=GATEWAYS)
    target = Upstream.parse("default", base_url, "")
    full_path = target.prefix + "/chat/completions"
    assert get_endpoint(router.resolve_url(target.scheme, target.host, target.port, full_path)) == (name, path)
    assert get_endpoint(router.resolve_reverse_target(target, full_path)) == (name, path)


def test_router_resolves_unknown_host_alike_with_and_without_api_version():
    for url, path in (("http://llm.test/v1", "/chat/completions"), ("http://llm.test", CHAT_PATH)):
        assert get_endpoint(build_router(upstream=url).resolve_path(path)) == ("default", CHAT_PATH)


def test_router_never_guesses_provider():
    assert build_router().resolve_path(CHAT_PATH) is None
    assert build_router(upstreams=GATEWAYS).resolve_url("https", "llm.test", 443, "/teammate/v1") is None
    for host in ("api.groq.com", "acme.openai.azure.com"):
        route = build_router(upstream=f"https://{host}").resolve_path(f"/openai{CHAT_PATH}")
        assert build_url(route) == f"https://{host}/openai{CHAT_PATH}"


def test_router_adds_missing_api_version_for_anthropic():
    for path in ("/anthropic/messages", "/anthropic/v1/messages"):
        assert build_url(build_router().resolve_path(path)) == "https://api.anthropic.com/v1/messages"


def test_upstream_forwards_credentials_but_omits_them_from_repr_and_priced_as():
    route = build_router(upstream="https://me:s%40cret@llm.test/a b/s3cret/v1?key=s3cret").resolve_path("/models")
    assert build_url(route, "limit=1") == "https://llm.test/a%20b/s3cret/v1/models?key=s3cret&limit=1"
    assert route.upstream.authorization == "Basic bWU6c0BjcmV0"
    assert "cret" not in repr(route)
    assert route.upstream.priced_as == "https://llm.test/-/-/v1"


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ("api.anthropic.com", True),
        ("europe-west4-aiplatform.googleapis.com", True),
        ("bedrock-runtime.us-east-1.amazonaws.com", True),
        ("acme.services.ai.azure.com", True),
        ("api.openai.com.example.com", False),
        ("s3.us-east-1.amazonaws.com", False),
        ("oauth2.googleapis.com", False),
    ],
)
def test_is_provider_address_matches_only_provider_hosts(host, expected):
    assert build_router().is_provider_address(host, 443) is expected


@pytest.mark.parametrize(
    ("recorded_endpoints", "path", "expected"),
    [
        ([("gateway", CHAT_PATH)], f"/gateway{CHAT_PATH}", ("gateway", CHAT_PATH)),
        ([("openai", CHAT_PATH)], CHAT_PATH, ("openai", CHAT_PATH)),
        ([("default", CHAT_PATH)], "/chat/completions", ("default", CHAT_PATH)),
        ([("default", CHAT_PATH), ("openai", CHAT_PATH)], CHAT_PATH, ("default", CHAT_PATH)),
        ([("groq", f"/openai{CHAT_PATH}")], f"/openai{CHAT_PATH}", ("groq", f"/openai{CHAT_PATH}")),
        ([("openai", CHAT_PATH), ("xai", CHAT_PATH)], CHAT_PATH, ("default", CHAT_PATH)),
        ([("default", "/v1/files")], "/files", ("default", "/v1/files")),
        ([("default", "/files")], "/stores/7/files", ("default", "/stores/7/files")),
        ([("openai", CHAT_PATH)], f"/xai{CHAT_PATH}", ("xai", CHAT_PATH)),
    ],
)
def test_router_matches_recorded_endpoints_when_replaying(recorded_endpoints, path, expected):
    assert get_endpoint(build_router(set(recorded_endpoints)).resolve_path(path)) == expected


@pytest.mark.parametrize(
    "overrides",
    [
        {"upstream": "llm.test/s3cret"},
        {"upstream": "http://llm.test:s3cret"},
        {"upstreams": {"s": {"url": "http://llm.test"}}},
        {"priced_as": "https://api.openai.com"},
    ],
)
def test_router_rejects_invalid_settings_without_quoting_them(overrides):
    with pytest.raises(AgentTraceError) as raised:
        build_router(**overrides)
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(
    ("host", "is_direct"),
    [("llm.corp", True), ("notcorp", False), ("10.1.2.3", True), ("11.0.0.1", False), ("a.test", True), ("::1", True)],
)
def test_find_outbound_proxy_skips_no_proxy_entries_and_loopback(monkeypatch, host, is_direct):
    monkeypatch.setenv("https_proxy", "proxy.test:3128")
    monkeypatch.setenv("no_proxy", ".corp, 10.0.0.0/8,a.test:443,11.0.0.1:80")
    assert (find_outbound_proxy("https", host, 443) is None) is is_direct
