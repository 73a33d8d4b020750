"""Parsing of Anthropic's Messages format."""

import json

import pytest

from agenttrace.dialects import get_dialect_by_name
from agenttrace.dialects.types import Message, ToolCall, ToolResult, Usage
from tests.support.provider_payloads import ANTHROPIC_EVENTS, encode_compact_json, encode_sse

ANTHROPIC = get_dialect_by_name("anthropic")


def parse_response(**fields):
    return ANTHROPIC.parse_reply(200, encode_compact_json({"id": "msg_1", "stop_reason": "end_turn", **fields}))


def test_usage_adds_cache_counts_to_input_without_double_counting_ttls():
    writes_by_ttl = {"ephemeral_5m_input_tokens": 6000, "ephemeral_1h_input_tokens": 4000}
    usage = {"input_tokens": 5, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 10_000}
    assert parse_response(usage={**usage, "cache_creation": writes_by_ttl}).usage == Usage(10_025, 0, 20, 10_000, 4000)


def test_usage_adds_iterations_that_the_totals_exclude():
    iterations = [
        {"type": "compaction", "input_tokens": 100, "output_tokens": 10},
        {"type": "advisor_message", "model": "big", "input_tokens": 1000, "output_tokens": 200},
        {"type": "message", "input_tokens": 5, "output_tokens": 1},
    ]
    usage = parse_response(usage={"input_tokens": 5, "output_tokens": 1, "iterations": iterations}).usage
    assert usage == Usage(1105, 211, other_models={"big": Usage(1000, 200)})


def test_usage_is_partial_when_stream_ends_before_final_count():
    assert ANTHROPIC.parse_reply(200, encode_sse(*ANTHROPIC_EVENTS[:-2])).usage == Usage(10, 2, partial=True)
    assert ANTHROPIC.parse_reply(200, encode_sse(*ANTHROPIC_EVENTS[:-1])).usage == Usage(10, 7)


def test_parse_reply_reads_server_tool_calls_and_results():
    failure = {"type": "web_search_tool_result_error"}
    content = [
        {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "s1", "content": [{"url": "u", "encrypted_content": "E"}]},
        {"type": "web_search_tool_result", "tool_use_id": "s2", "content": failure},
    ]
    usage = {"input_tokens": 1, "server_tool_use": {"web_search_requests": 2}}
    reply = parse_response(content=content, stop_reason="pause_turn", usage=usage)
    assert reply.message.tool_calls == (ToolCall("web_search", "s1", {}, by_provider=True),)
    assert reply.message.tool_results == (
        ToolResult('{"url":"u"}', "s1", None, False),
        ToolResult(encode_compact_json(failure).decode(), "s2", None, True),
    )
    assert (reply.finish, reply.usage.extra) == ("paused", {"web_searches": 2})
    assert ANTHROPIC.parse_entry({"role": "assistant", "content": content}) == reply.message


def test_stream_reads_complete_tool_call_in_message_start():
    tool_use = {"type": "tool_use", "id": "t", "name": "f", "input": {"x": 1}}
    start = {"type": "message_start", "message": {"content": [tool_use], "stop_reason": "tool_use"}}
    assert ANTHROPIC.parse_reply(200, encode_sse(start)).message.tool_calls == (ToolCall("f", "t", {"x": 1}),)


def test_parse_entry_reads_tool_results_mixed_with_text():
    content = [
        {"type": "tool_result", "tool_use_id": "a", "content": "boom", "is_error": True},
        {"type": "tool_result", "tool_use_id": "b", "content": [{"type": "text", "text": "ok"}, {"type": "image"}]},
        {"type": "text", "text": "Go on"},
    ]
    results = (ToolResult("boom", "a", None, True), ToolResult("ok", "b"))
    expected = Message("tool", ("Go on",), tool_results=results, media=("image",))
    assert ANTHROPIC.parse_entry({"role": "user", "content": content}) == expected


def test_parse_options_reads_thread_state():
    options = ANTHROPIC.parse_options("/", {"thread": {"type": "continue", "previous_message_id": "msg_0"}})
    assert options.provider_stores_reply is True
    assert options.previous_reply_id == "msg_0"
    assert parse_response().referable_ids == ("msg_1",)
    assert ANTHROPIC.parse_options("/", {"thread": {"type": "create"}}).provider_stores_reply
    assert not ANTHROPIC.parse_options("/", {}).provider_stores_reply


@pytest.mark.parametrize(
    ("user_id", "user"),
    [
        ("ada", "ada"),
        (json.dumps({"device_id": "d", "account_uuid": "", "session_id": "s"}), "d"),
        (json.dumps({"device_id": "d", "account_uuid": "a", "session_id": "s"}), "a"),
        ("user_1_account_2_session_3", "user_1_account_2"),
    ],
)
def test_parse_options_strips_session_id_from_user(user_id, user):
    assert ANTHROPIC.parse_options("/", {"metadata": {"user_id": user_id}}).user == user
