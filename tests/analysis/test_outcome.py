"""Retries, outcomes, usage, and the resulting trace status."""

import json
import time

import pytest

from agenttrace.enums import InterruptedBy
from agenttrace.recording.run_info import RunInfo
from tests.support.harness import RecorderHarness, build_completion, build_tool_call

OVERLOADED_ERROR = {"error": {"message": "Overloaded"}}


@pytest.fixture
def harness(tmp_path):
    with RecorderHarness(tmp_path) as harness:
        yield harness


def build_sse_event(delta, finish=None):
    chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}
    return b"data: %b\n\n" % json.dumps(chunk).encode()


def list_attempts(harness):
    """Return a (span index, attempt) pair for each call."""
    span_indexes = {}
    return [
        (span_indexes.setdefault(row["span_id"], len(span_indexes)), row["attempt"]) for row in harness.list_calls()
    ]


def test_equal_requests_share_span_when_previous_attempt_failed(harness):
    chat = harness.start_chat("Hi")
    chat.call_tool("greet", "done")
    harness.send_request(chat.body, OVERLOADED_ERROR, 529)
    harness.flush()
    harness.send_request(dict(reversed(chat.body.items())) | {"metadata": {"nonce": 1}}, OVERLOADED_ERROR, 500)
    assert harness.list_traces()[0]["status"] == "failed"
    chat.add_reply("Hello")
    assert list_attempts(harness) == [(0, 1), (1, 1), (1, 2), (1, 3)]
    (trace,) = harness.list_traces()
    assert (trace["status"], trace["error"], trace["retries"], trace["unpriced_calls"]) == ("completed", None, 2, 0)


def test_equal_requests_are_not_retries_when_they_succeed(harness):
    for _ in range(3):
        harness.start_chat("Hi", headers={"x-stainless-retry-count": "0"}).add_reply("Hello")
    assert list_attempts(harness) == [(0, 1), (1, 1), (2, 1)]


def test_parallel_failures_each_match_one_retry(harness):
    body = harness.start_chat("Hi").body
    for status, reply in ((429, OVERLOADED_ERROR), (200, build_completion("Hello"))):
        for exchange in [harness.start_request(body), harness.start_request(body)]:
            harness.finish_request(exchange, reply, status)
    assert list_attempts(harness) == [(0, 1), (1, 1), (0, 2), (1, 2)]


def test_retry_header_joins_attempt_in_flight(harness):
    body = harness.start_chat("Hi").body
    slow_exchange = harness.start_request(body)
    harness.send_request(body, build_completion("Hello"), headers={"x-stainless-retry-count": "1"})
    harness.flush()
    slow_exchange.mark_interrupted(InterruptedBy.CLIENT, "The client disconnected.")
    harness.engine.on_exchange_ended(slow_exchange)
    assert list_attempts(harness) == [(0, 1), (0, 2)]
    assert [item["status"] for item in harness.get_tree()] == ["completed", "ok"]


def test_equal_request_starts_new_span_when_retry_window_has_passed(harness):
    body = harness.start_chat("Hi").body
    harness.send_request(body, OVERLOADED_ERROR, 500)
    harness.send_request(body, build_completion("Hello"), started_at=time.time() + 600)
    assert list_attempts(harness) == [(0, 1), (1, 1)]


@pytest.mark.parametrize(
    ("final_chunks", "outcome", "status"),
    [
        ([], "aborted", "incomplete"),
        ([b"data: %b\n\n" % json.dumps(OVERLOADED_ERROR).encode()], "error", "failed"),
        ([build_sse_event({}, "stop")], "ok", "completed"),
    ],
)
def test_stream_outcome_depends_on_final_event_and_keeps_partial_text(harness, final_chunks, outcome, status):
    chunks = [build_sse_event({"content": "Hel"}), build_sse_event({"content": "lo"}), *final_chunks]
    row = harness.get_call_row(harness.send_request(harness.start_chat("Hi").body, chunks))
    assert (row["status"], row["outcome"], row["text"], row["usage_source"]) == (200, outcome, "Hello", "estimated")
    assert row["input_tokens"] > 5 and row["output_tokens"] > 0 and row["cost_usd"] > 0
    assert harness.list_traces()[0]["status"] == status


def test_first_token_time_is_measured_at_first_output(harness):
    exchange = harness.start_request(harness.start_chat("Hi").body)
    exchange.start_response(200, [])
    events = [build_sse_event({"role": "assistant"}), build_sse_event({"content": "Hi"}), build_sse_event({}, "stop")]
    for chunk in (b": ping\n\n", *events):
        exchange.add_chunk(chunk)
    exchange.chunk_times[:] = [exchange.started_at + seconds for seconds in (1, 2, 3, 4)]
    assert harness.get_call_row(harness.finish_request(exchange))["first_token_ms"] == 3000


def test_unknown_model_is_counted_as_unpriced(harness):
    harness.start_chat("Hi", options={"model": "unknown-model"}, session="s").add_reply("Hello")
    assert [(row["cost_usd"], row["unpriced_calls"]) for row in harness.list_sessions()] == [(None, 1)]
    harness.start_chat("Hi", session="s").add_reply("Hello")
    assert [(row["cost_usd"], row["unpriced_calls"]) for row in harness.list_sessions()] == [(pytest.approx(21e-6), 1)]


def test_trace_with_unanswered_tool_call_is_running_until_command_exits(tmp_path):
    with RecorderHarness(tmp_path, RunInfo(command=["python", "agent.py"])) as harness:
        harness.start_chat("Hi").add_reply(build_tool_call("explode"))
        assert [harness.list_traces()[0]["status"], harness.list_sessions()[0]["status"]] == ["running", "running"]
    assert [item["status"] for item in harness.get_tree()] == ["incomplete", "ok", "unanswered"]
    assert (harness.list_sessions()[0]["status"], harness.list_sessions()[0]["agent"]) == ("incomplete", "agent")


def test_trace_is_incomplete_when_idle(harness, monkeypatch):
    harness.start_chat("Hi").add_reply(build_tool_call("wait"))
    harness.flush()
    later = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert harness.list_traces()[0]["status"] == "incomplete"


def test_session_fails_when_command_exits_nonzero_after_answer(tmp_path):
    harness = RecorderHarness(tmp_path, RunInfo(command=["agent"]))
    harness.start_chat("Hi").add_reply("Hello")
    harness.close(exit_code=3)
    assert (harness.list_traces()[0]["status"], harness.list_sessions()[0]["status"]) == ("completed", "failed")


@pytest.mark.parametrize(
    ("content", "finish", "decision"),
    [
        ("Hi", "stop", "answer"),
        ("Hi", "length", "cut_off"),
        ("No", "content_filter", "refuse"),
        (build_tool_call("search"), None, "call_tools"),
        (build_tool_call("final_result", city="Oslo"), None, "answer"),
    ],
)
def test_model_span_records_decision(harness, content, finish, decision):
    harness.start_chat("Hi").add_reply(content, finish=finish)
    assert harness.get_tree()[1]["decision"] == decision


def test_provider_run_tool_has_span(harness):
    tool_use = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "otters"}}
    tool_result = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}
    reply = {
        "type": "message",
        "content": [tool_use, tool_result, {"type": "text", "text": "None."}],
        "stop_reason": "end_turn",
    }
    body = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
    row = harness.get_call_row(harness.send_request(body, reply, path="/v1/messages"))
    trace, _, span = harness.get_tree()
    assert trace["status"] == "completed"
    assert (span["name"], span["status"], span["timing"]) == ("web_search", "ok", "provider")
    assert row["tool_calls"] == []


def test_provider_run_tools_are_paired_in_order_when_ids_are_missing(harness):
    parts = []
    for code, outcome, output in (("1", "OUTCOME_OK", "1"), ("1/0", "OUTCOME_FAILED", "ZeroDivisionError")):
        parts += [{"executableCode": {"code": code}}, {"codeExecutionResult": {"outcome": outcome, "output": output}}]
    reply = {"candidates": [{"content": {"parts": [*parts, {"text": "It failed."}]}, "finishReason": "STOP"}]}
    body = {"contents": [{"parts": [{"text": "Run both."}]}]}
    harness.send_request(body, reply, path="/v1beta/models/m:generateContent")
    harness.flush()
    rows = harness.db.query("SELECT status, result FROM spans WHERE kind = 'tool' ORDER BY position")
    assert rows == [("ok", "1"), ("error", "ZeroDivisionError")]
