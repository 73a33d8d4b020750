"""The webhook, `--fail-on`, and the validation of their settings."""

from base64 import b64encode

import pytest

from agenttrace.errors import AgentTraceError
from agenttrace.listeners import webhook
from agenttrace.recording.run_info import RunInfo
from agenttrace.settings.load import load_settings
from tests.support.harness import API_KEY, RecorderHarness
from tests.support.mock_provider import MockProvider, MockResponse, StreamStall, build_raw_response
from tests.support.workspace import build_chat_request, find_free_port, wait_until

SECRET_PATH = "/services/T000/B000/hush"


@pytest.fixture
def webhook_server():
    with MockProvider() as webhook_server:
        webhook_server.default_response = MockResponse(b"ok")
        yield webhook_server


def record_tool_loop(harness):
    chat = harness.start_chat("Build it.")
    for _ in range(4):
        chat.call_tool("make", f"Error: <!channel> <http://a.test|b> @all {API_KEY}", target="all")


def send_refused_requests(harness, request_count):
    for index in range(request_count):
        harness.send_request(build_chat_request(f"Question {index}?"))
    harness.flush()


@pytest.mark.parametrize(("userinfo", "expected_credentials"), [("me:p%40ss", b"me:p@ss"), ("token", b"token:")])
def test_webhook_posts_masked_and_escaped_findings_and_limit_events(
    tmp_path, webhook_server, userinfo, expected_credentials
):
    url = webhook_server.url.replace("://", f"://{userinfo}@") + SECRET_PATH
    with RecorderHarness(tmp_path, alerts={"webhook": url}, limits={"stop_loops": True}) as harness:
        record_tool_loop(harness)
        wait_until(lambda: len(webhook_server.received_requests) >= 2)
    finding, limit_alert = (request.json for request in webhook_server.received_requests)
    assert (finding["type"], finding["kind"]) == ("finding", "tool_loop")
    assert (limit_alert["type"], limit_alert["kind"]) == ("limit", "loop_detected")
    assert finding["session_id"] == harness.list_sessions()[0]["id"]
    assert "<!channel>" in finding["message"]
    assert "&lt;!channel&gt;" in finding["text"] and "<" not in finding["text"] and "@all" not in finding["text"]
    request = webhook_server.received_requests[0]
    assert API_KEY.encode() not in request.body
    assert request.target == SECRET_PATH
    assert request.headers["authorization"] == f"Basic {b64encode(expected_credentials).decode()}"


def test_webhook_retries_transient_errors_and_treats_redirect_as_failure(tmp_path, webhook_server, monkeypatch, capsys):
    monkeypatch.setattr(webhook, "RETRY_DELAYS_SECONDS", (0, 0))
    webhook_server.enqueue_responses(
        MockResponse(status=503),
        MockResponse(status=429),
        MockResponse(),
        MockResponse(status=302, headers=[("location", SECRET_PATH)]),
    )
    url = webhook_server.url + SECRET_PATH
    with RecorderHarness(tmp_path, alerts={"webhook": url}, limits={"max_calls": 0}) as harness:
        send_refused_requests(harness, 2)
        wait_until(lambda: len(webhook_server.received_requests) == 4)
    assert len({request.body for request in webhook_server.received_requests}) == 2
    assert len(webhook_server.received_requests) == 4
    stderr = capsys.readouterr().err
    assert "did not reach" in stderr and "hush" not in stderr


@pytest.mark.parametrize("is_hanging", [True, False])
def test_webhook_blocks_neither_traffic_nor_exit_when_unresponsive(
    tmp_path, webhook_server, is_hanging, monkeypatch, capsys
):
    monkeypatch.setattr(webhook, "MAX_QUEUED_ALERTS", 2)
    monkeypatch.setattr(webhook, "CLOSE_TIMEOUT_SECONDS", 0.05)
    webhook_server.default_response = build_raw_response(stall := StreamStall())
    url = (webhook_server.url if is_hanging else f"http://127.0.0.1:{find_free_port()}") + SECRET_PATH
    with RecorderHarness(tmp_path, alerts={"webhook": url}, limits={"max_calls": 0}) as harness:
        send_refused_requests(harness, 6)
    stderr = capsys.readouterr().err
    assert not stall.client_disconnected.is_set()
    assert "6 alerts did not reach" in stderr and "hush" not in stderr and "127.0.0.1" not in stderr


@pytest.mark.parametrize(("kinds", "expected"), [(["any"], True), (["tool_loop"], True), (["cache_break"], False)])
def test_fail_on_marks_run_as_failed_when_kind_matches(tmp_path, kinds, expected, capsys):
    with RecorderHarness(tmp_path, run_info=RunInfo(), alerts={"fail_on": kinds}) as harness:
        record_tool_loop(harness)
    assert harness.run_summary.failed == ("Failing on tool_loop" in capsys.readouterr().err) == expected


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("alerts.fail_on", ["loop"]),
        ("alerts.webhook", "file:///hush"),
        ("alerts.webhook", "http://a.test:hush/"),
        ("alerts.webhook", "http://a.test/a hush"),
        ("limits.max_cost", float("nan")),
        ("limits.daily_per_key.max_calls", -1),
    ],
)
def test_invalid_settings_are_rejected_without_quoting_url(name, value):
    with pytest.raises(AgentTraceError, match=name.partition(".")[0]) as raised:
        load_settings(None, {name: value})
    assert "hush" not in str(raised.value)
