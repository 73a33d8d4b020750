"""Response headers with a URL that would lead the client past the proxy."""

from urllib.parse import quote

import pytest

from agenttrace.proxy.upstream import Upstream
from agenttrace.proxy.url_headers import build_proxy_root_url, convert_to_proxy_urls
from tests.support.mock_provider import build_json_response
from tests.support.workspace import TRANSPORTS, Workspace

UPLOAD_ID = "resumablesession"


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_upload_is_recorded_and_replayed_from_cassette(workspace, provider, tmp_path_factory, transport):
    target = f"/upload/v1/files?upload_id={UPLOAD_ID}&upload_protocol=resumable"
    provider.enqueue_responses(
        build_json_response({}, headers=[("X-Goog-Upload-URL", provider.url + target)]),
        build_json_response({"file": "files/1"}),
    )

    def upload_file(proxy):
        url = proxy.post("/upload/v1/files", {}).headers["x-goog-upload-url"]
        assert url.startswith(f"{proxy.url}{proxy.openai_prefix}/upload/")
        # aiohttp and urllib3 percent-encode the brackets of a placeholder.
        return proxy.send_request(quote(url.removeprefix(proxy.url), "/?&=:"), b"\xff content").json

    with workspace.run_proxy(transport) as proxy:
        proxy.openai_prefix = "/s/upload" + proxy.openai_prefix
        assert upload_file(proxy) == {"file": "files/1"}
    cassette_path = workspace.directory / "upload.jsonl"
    workspace.run_cli("export", "upload", "-o", cassette_path)
    assert "upstream://openai/upload/" in cassette_path.read_text() and UPLOAD_ID not in cassette_path.read_text()
    for replay_workspace in (workspace, Workspace(tmp_path_factory.mktemp("other"), provider)):
        with replay_workspace.run_proxy(transport, replay=str(cassette_path)) as proxy:
            assert upload_file(proxy) == {"file": "files/1"}
    assert [request.target for request in provider.received_requests] == ["/upload/v1/files", target]


def test_redirect_is_rewritten_only_within_its_upstream(proxy, provider):
    urls = [f"{provider.url}/v1/moved?a=1", "https://api.anthropic.com/v1/moved", "https://[invalid/"]
    provider.enqueue_responses(*(build_json_response({}, 307, [("Location", url)]) for url in urls))
    locations = [proxy.post("/v1/other", b"").headers["location"] for _ in urls]
    assert locations == [f"{proxy.base_url}/moved?a=1", *urls[1:]]


@pytest.mark.parametrize("url", ["https://uploads.example/upload?id=1", "//uploads.example/upload?id=1"])
def test_replayed_absolute_url_leads_to_proxy(url):
    headers = convert_to_proxy_urls([("x-goog-upload-url", url)], "proxy/{}{}".format, Upstream("gemini"))
    assert headers == [("x-goog-upload-url", "proxy/gemini/upload?id=1")]


def test_proxy_root_url_keeps_scheme_token_and_session():
    headers = {"host": "proxy.test", "x-forwarded-proto": "https", "x-agenttrace-session": "a b"}
    assert build_proxy_root_url("http", headers, "/t/token/gemini/s/x") == "https://proxy.test/t/token/s/a%20b"
