"""Linking when a client sends its next request before the previous stream is closed."""

import gzip
import random

import pytest

from agenttrace.enums import InterruptedBy
from agenttrace.queries.call_loader import CallLoader
from agenttrace.recording.run_info import RunInfo
from agenttrace.recording.stages.parsing import CallParser
from tests.support.harness import RecorderHarness, build_tool_call
from tests.support.provider_payloads import build_chat_chunk, encode_sse
from tests.support.streamed_conversations import PATHS_BY_STYLE, StreamedConversation


def open_stream(harness, body, *chunks, response_headers=(), **request_options):
    exchange = harness.start_request(body, **request_options)
    exchange.start_response(200, list(response_headers))
    for chunk in chunks:
        exchange.add_chunk(chunk)
    return exchange


def close_stream(harness, exchange, rng):
    if rng.random() < 0.3 and not (exchange.response_headers or exchange.path.startswith("/model")):
        exchange.add_chunk(b": keep-alive\n\n")
    if rng.random() < 0.3:
        exchange.mark_interrupted(InterruptedBy.CLIENT, "The client disconnected.")
    harness.finish_request(exchange)


@pytest.mark.parametrize("style", PATHS_BY_STYLE)
@pytest.mark.parametrize("seed", range(3))
def test_calls_are_linked_and_replayed_when_streams_close_in_any_order(tmp_path, style, seed):
    rng = random.Random(f"{style} {seed}")
    conversations = [StreamedConversation(style, "the main task")]
    latest_ids, expected_links, expected_parents, requests, open_exchanges = {}, {}, {}, [], []
    with RecorderHarness(tmp_path, RunInfo("run", []) if seed else None) as harness:
        for index in range(25):
            conversation = conversations[-1] if not conversations[-1].step_count else rng.choice(conversations[-2:])
            task, body, path = conversation.task, conversation.body, conversation.path
            attempt = 1
            if rng.random() < 0.15:
                attempt = 2
                if style.startswith("bedrock"):
                    harness.send_request(body, {"message": "Overloaded"}, 503, path=path)
                else:
                    error_event = encode_sse({"type": "error", "error": {"message": "Overloaded"}})
                    open_exchanges.append(open_stream(harness, body, error_event, path=path))
            stream = conversation.add_tool_step(f"subtask {index}")
            is_compressed = rng.random() < 0.2
            data = gzip.compress(stream) if is_compressed else stream
            offset = rng.randrange(1, len(data))
            headers = [("content-encoding", "gzip")] * is_compressed
            exchange = open_stream(harness, body, data[:offset], data[offset:], response_headers=headers, path=path)
            open_exchanges.append(exchange)
            requests.append((body, path, attempt, stream))
            expected_links[exchange.id] = index + 1, attempt, latest_ids.get(task), 2 * conversation.step_count - 1
            latest_ids[task] = exchange.id
            # A request with a conversation id counts as a continuation, so its text cannot make it a sub-agent.
            if style != "conversation" and rng.random() < 0.2:
                conversations.append(StreamedConversation(style, f"subtask {index}"))
                expected_parents[f"subtask {index}"] = exchange.id
            while open_exchanges and rng.random() < 0.4:
                close_stream(harness, open_exchanges.pop(rng.randrange(len(open_exchanges))), rng)
            if rng.random() < 0.2:
                harness.flush()
        for exchange in rng.sample(open_exchanges, len(open_exchanges)):
            close_stream(harness, exchange, rng)
    (session,) = harness.list_sessions()
    calls = [CallLoader(harness.db).load_call(call_id) for call_id in expected_links]
    assert {
        call.id: (call.step, call.attempt, call.previous_id, sum(block.role != "system" for block in call.history))
        for call in calls
    } == expected_links
    requesting_ids = {tool.span_id: call.id for call in calls for tool in call.result.requested_tools}
    parents = {call.trace.title: requesting_ids.get(call.trace.parent_span_id) for call in calls}
    assert parents == {task: expected_parents.get(task) for task in latest_ids}

    with RecorderHarness(tmp_path, RunInfo(), replay=session["id"]) as replay:
        for body, path, attempt_count, stream in requests:
            replies = (b"".join(replay.send_request(body, path=path).chunks) for _ in range(attempt_count))
            assert any(reply.startswith(stream) for reply in replies)


def test_open_stream_is_not_parsed_before_its_final_event(tmp_path, monkeypatch):
    parsed_ids = []
    parse_response = CallParser.parse_response_if_complete

    def record_parse(parser, active):
        parsed_ids.append(active.call.id)
        return parse_response(parser, active)

    monkeypatch.setattr(CallParser, "parse_response_if_complete", record_parse)
    with RecorderHarness(tmp_path) as harness:
        exchange = open_stream(harness, harness.start_chat("Write a book.").body)
        for delta, finish in ({"content": "error"}, None), ({"content": '"finish_reason":"x"'}, None), ({}, "stop"):
            assert not parsed_ids
            exchange.add_chunk(encode_sse(build_chat_chunk(delta, finish)))
            harness.start_chat("Hi").add_reply("Hello")
            harness.flush()
        assert parsed_ids == [exchange.id]
        harness.finish_request(exchange)


def test_tool_calls_after_an_early_finish_reason_are_recorded(tmp_path):
    with RecorderHarness(tmp_path) as harness:
        chunks = [encode_sse(build_chat_chunk({"tool_calls": [build_tool_call(name)]}, "tool_calls")) for name in "ab"]
        exchange = open_stream(harness, harness.start_chat("Go.").body, chunks[0])
        harness.start_chat("Hi").add_reply("Hello")
        harness.flush()
        exchange.add_chunk(chunks[1])
        harness.finish_request(exchange)
        tree = harness.get_tree(harness.get_call_row(exchange)["session_id"])
        assert [item["name"] for item in tree if item["kind"] == "tool"] == ["a", "b"]
