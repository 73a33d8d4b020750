"""Live OTLP export and `agenttrace backfill`, checked against the protobuf messages that a collector receives."""

import json

import pytest
from click.testing import CliRunner

from agenttrace.cli import main
from agenttrace.listeners.exporters import apply_otel_variables
from agenttrace.listeners.otlp import live
from agenttrace.settings import Settings
from agenttrace.storage.backends.base import StoreUnavailableError
from tests.support.harness import RecorderHarness, build_tool_call
from tests.support.mock_provider import MockProvider, MockResponse, StreamStall
from tests.support.workspace import wait_until

trace_service = pytest.importorskip("opentelemetry.proto.collector.trace.v1.trace_service_pb2")

TRACEPARENT = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
CACHED_USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 60}}


@pytest.fixture
def collector():
    with MockProvider() as collector:
        collector.default_response = MockResponse()
        collector.endpoint = collector.url + "/v1/traces"
        yield collector


def decode_spans(collector):
    return [
        span
        for request in collector.received_requests
        for resource_spans in trace_service.ExportTraceServiceRequest.FromString(request.body).resource_spans
        for scope_spans in resource_spans.scope_spans
        for span in scope_spans.spans
    ]


def get_attributes(span):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in span.attributes}


def record_refund_session(harness, **request_options):
    chat = harness.start_chat("Refund ana@example.com", **request_options)
    chat.add_reply(build_tool_call("delegate", task="Find the order"), build_tool_call("refund", order="A-1"))
    harness.start_chat("Find the order", "Finder").add_reply("It is A-1")
    chat.add_tool_results("It is A-1", "Error: ConnectionError('payments are down')")
    harness.send_request(chat.body, {"error": {"message": "Slow down"}}, 429, **request_options)
    chat.add_reply("Done! The order has been refunded.", usage=CACHED_USAGE)


def run_backfill(harness, *arguments):
    return CliRunner().invoke(main, ["backfill", "--data", harness.settings.data, *arguments])


def test_live_export_sends_each_span_once_under_caller_trace(tmp_path, collector):
    with RecorderHarness(tmp_path, export={"otlp": {"endpoint": collector.endpoint}}) as harness:
        record_refund_session(harness, headers={"traceparent": TRACEPARENT})
    spans = decode_spans(collector)
    names = {span.span_id: span.name for span in spans} | {bytes.fromhex(TRACEPARENT[36:52]): "the caller"}
    assert sorted((names[span.parent_span_id], span.name) for span in spans) == [
        ("chat gpt-4o-mini", "execute_tool delegate"),
        ("chat gpt-4o-mini", "execute_tool refund"),
        ("execute_tool delegate", "invoke_agent delegate"),
        ("invoke_agent", "chat gpt-4o-mini"),
        ("invoke_agent", "chat gpt-4o-mini"),
        ("invoke_agent delegate", "chat gpt-4o-mini"),
        ("the caller", "invoke_agent"),
    ]
    assert {span.trace_id.hex() for span in spans} == {TRACEPARENT[3:35]}
    (retried,) = (attributes for attributes in map(get_attributes, spans) if attributes.get("agenttrace.attempts") == 2)
    assert retried["gen_ai.usage.input_tokens"] == 100
    assert retried["gen_ai.provider.name"] == "openai"
    assert retried["gen_ai.usage.cost"] == pytest.approx(harness.list_calls()[-1]["cost_usd"])
    assert sum(json.loads(retried["langfuse.observation.usage_details"]).values()) == 110
    assert "hidden_tool_error" in {get_attributes(span).get("langfuse.observation.metadata.findings") for span in spans}
    sent_bytes = b"".join(request.body for request in collector.received_requests)
    assert [text for text in (b"Refund", b"payments", b"A-1", b"Slow down") if text in sent_bytes] == []


def test_live_export_sends_spans_before_shutdown(tmp_path, collector, monkeypatch):
    monkeypatch.setattr(live, "TRACE_EXPORT_DELAY_SECONDS", 0)
    monkeypatch.setattr(live, "EXPORT_INTERVAL_SECONDS", 0.05)
    with RecorderHarness(tmp_path, export={"otlp": {"endpoint": collector.endpoint}}) as harness:
        harness.start_chat("Hi").add_reply("Hello")
        wait_until(lambda: len(decode_spans(collector)) == 2)
    assert len(decode_spans(collector)) == 2


def test_backfill_sends_masked_content_when_requested(tmp_path, collector, monkeypatch):
    with RecorderHarness(tmp_path) as harness:
        record_refund_session(harness)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=blue")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "support-bot")
    assert run_backfill(harness, "--content").output == "Sent 7 spans of 1 session.\n"
    (request,) = collector.received_requests
    assert (request.target, request.headers["x-team"]) == ("/v1/traces", "blue")
    assert b"support-bot" in request.body and b"ana@example.com" not in request.body
    attributes_by_name = {span.name: get_attributes(span) for span in decode_spans(collector)}
    messages = json.loads(attributes_by_name["chat gpt-4o-mini"]["gen_ai.input.messages"])
    assert [message["role"] for message in messages] == ["system", "user", "assistant", "tool", "tool"]
    assert messages[1]["parts"][0]["content"].startswith("Refund [redacted:email:")
    assert attributes_by_name["execute_tool refund"]["gen_ai.tool.call.arguments"] == '{"order":"A-1"}'


def test_export_omits_value_that_was_named_later(tmp_path, collector, monkeypatch):
    monkeypatch.setattr(live, "EXPORT_INTERVAL_SECONDS", 60)  # All spans are sent when the proxy stops.
    with RecorderHarness(tmp_path, export={"otlp": {"endpoint": collector.endpoint, "content": True}}) as harness:
        chat = harness.start_chat("Try Kq7vTz92mWxp4R.")
        chat.call_tool("login", "DB_PASSWORD=Kq7vTz92mWxp4R", text="Kq7vTz92mWxp4R")
        chat.add_reply("It works.")
    assert run_backfill(harness, "--endpoint", collector.endpoint, "--content").exit_code == 0
    assert len(decode_spans(collector)) == 8
    for request in collector.received_requests:
        assert b"Try [redacted:secret:" in request.body and b"Kq7vTz92mWxp4R" not in request.body


def test_live_export_does_not_block_and_backfill_recovers_when_collector_stalls(
    tmp_path, collector, monkeypatch, capsys
):
    monkeypatch.setattr(live, "MAX_PENDING_IDS", 10)
    monkeypatch.setattr(live, "EXPORT_INTERVAL_SECONDS", 0.01)
    monkeypatch.setattr(live, "SHUTDOWN_TIMEOUT_SECONDS", 0.01)
    stall = StreamStall()
    with MockProvider() as stalled_collector:
        stalled_collector.default_response = MockResponse([stall])
        with RecorderHarness(tmp_path, export={"otlp": {"endpoint": stalled_collector.url}}) as harness:
            harness.start_chat("First").add_reply("Hello")
            assert stall.reached.wait(30)
            for index in range(30):
                harness.start_chat(f"Question {index}").add_reply("Hello")
            assert len(harness.list_calls()) == 31
        stall.release()
    stderr = capsys.readouterr().err
    assert stderr.count("has fallen behind") == 1 and "`agenttrace backfill` sends them" in stderr
    assert run_backfill(harness, "--endpoint", collector.endpoint).exit_code == 0
    assert len(decode_spans(collector)) == 62


def test_backfill_reports_missing_or_wrong_endpoint(tmp_path, collector):
    with RecorderHarness(tmp_path) as harness:
        harness.start_chat("Hi").add_reply("Hello")
    assert "--endpoint" in run_backfill(harness).output
    collector.default_response = MockResponse(status=404)
    result = run_backfill(harness, "--endpoint", collector.url)
    assert result.exit_code == 1 and "/v1/traces" in result.output


def test_endpoint_variable_enables_export_only_through_apply_otel_variables(tmp_path, collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    with RecorderHarness(tmp_path) as harness:
        harness.start_chat("Hi").add_reply("Hello")
    assert collector.received_requests == []
    assert apply_otel_variables(Settings()).export.otlp.enabled


def test_backfill_succeeds_when_store_is_read_only(tmp_path, collector, monkeypatch):
    def raise_read_only(db):
        raise StoreUnavailableError("It is read-only.")

    with RecorderHarness(tmp_path) as harness:
        record_refund_session(harness)
    monkeypatch.setattr(type(harness.db), "transaction", raise_read_only)
    result = run_backfill(harness, "--endpoint", collector.endpoint)
    assert result.exit_code == 0, result.output
    assert "This export is not in the audit log" in result.stderr
    assert decode_spans(collector)
