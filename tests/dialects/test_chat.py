"""Parsing of Chat Completions, legacy completions and embeddings."""

import pytest

from agenttrace.dialects import get_dialect_by_name
from agenttrace.dialects.types import Message, ToolDefinition, ToolResult, Usage
from tests.support.provider_payloads import build_chat_chunk, encode_compact_json, encode_sse

CHAT = get_dialect_by_name("openai-chat")


def build_delta(index=None, call_id=None, name=None, arguments=None):
    return {"index": index, "id": call_id, "function": {"name": name, "arguments": arguments}}


def parse_response(message, finish="stop", **fields):
    document = {"choices": [{"message": message, "finish_reason": finish}], **fields}
    return CHAT.parse_reply(200, encode_compact_json(document))


TWO_CALLS = [("a", "f", {"x": 1}), ("b", "g", {})]
ONE_CALL = TWO_CALLS[:1]
COMPLETE_DELTA = build_delta(0, "a", "f", '{"x": 1}')
FRAGMENTS = [[build_delta(0, "a", "f", '{"x"')], [build_delta(0, None, None, ":1}")]]
TOOL_DELTAS = {
    "repeated after fragments": ([*FRAGMENTS, [COMPLETE_DELTA]], ONE_CALL),
    "repeated after a complete call": ([[COMPLETE_DELTA], [COMPLETE_DELTA]], ONE_CALL),
    "repeated without an index": ([*FRAGMENTS, [{**COMPLETE_DELTA, "index": None}]], ONE_CALL),
    "repeated with a new index": ([*FRAGMENTS, [{**COMPLETE_DELTA, "index": 1}]], ONE_CALL),
    "repeated without an id": ([*FRAGMENTS, [{**COMPLETE_DELTA, "id": None}]], ONE_CALL),
    "repeated without a name": ([*FRAGMENTS, [build_delta(0, None, None, '{"x":1}')]], ONE_CALL),
    "repeated and encoded twice": ([*FRAGMENTS, [build_delta(0, "a", "f", r'"{\"x\":1}"')]], ONE_CALL),
    "two repeated": (
        [*FRAGMENTS, [build_delta(1, "b", "g", "{}")], [COMPLETE_DELTA, build_delta(1, "b", "g", "{}")]],
        TWO_CALLS,
    ),
    "identical with two ids": ([*FRAGMENTS, [{**COMPLETE_DELTA, "id": "b"}]], [*ONE_CALL, ("b", "f", {"x": 1})]),
    "identical with two indexes": ([[COMPLETE_DELTA], [{**COMPLETE_DELTA, "index": 1}]], ONE_CALL * 2),
    "identical in one chunk": ([[COMPLETE_DELTA, COMPLETE_DELTA]], ONE_CALL * 2),
    "identical without ids": ([[build_delta(0, "", "f", "{}")]] * 2, [(None, "f", {})] * 2),
    "both at index 0": (
        [[build_delta(0, "a", "f", '{"x":1}')], [build_delta(0, "b", "g", "{")], [build_delta(0, None, None, "}")]],
        TWO_CALLS,
    ),
    "no index": (
        [[build_delta(0, "a", "f", '{"x"')], [build_delta(arguments=":1}")], [build_delta(None, "b", "g", "{}")]],
        TWO_CALLS,
    ),
    "one index twice in a chunk": ([[build_delta(0, "a", "f"), build_delta(0, None, None, '{"x":1}')]], ONE_CALL),
    "interleaved": (
        [[build_delta(1, "a", "f", '{"x"'), build_delta(2, "b", "g")], [build_delta(1, "", "", ":1}")]],
        TWO_CALLS,
    ),
    "id and name repeated": ([[build_delta(0, "a", "f", '{"x"')], [build_delta(0, "a", "f", ":1}")]], ONE_CALL),
    "an id per delta": ([[build_delta(0, "a", "f", '{"x"')], [build_delta(0, "z", None, ":1}")]], ONE_CALL),
    "an index per delta": ([[build_delta(0, "a", "f", '{"x"')], [build_delta(1, None, None, ":1}")]], ONE_CALL),
    "one id for both": ([[build_delta(0, "a", "f"), build_delta(1, "a", "f")]], [("a", "f", {})] * 2),
    "neither id nor index": (
        [[build_delta(None, "", "f", "{}")], [build_delta(None, "", "f", "{}")]],
        [(None, "f", {})] * 2,
    ),
    "a fragmented name": ([[build_delta(0, "a", "get_")], [build_delta(0, None, "time")]], [("a", "get_time", {})]),
    "invalid arguments": ([[build_delta(0, "a", "f", '{"x":')]], [("a", "f", '{"x":')]),
    "arguments as an object": ([[build_delta(0, "a", "f", {"x": 1})]], ONE_CALL),
    "a custom tool": ([[{"index": 0, "id": "a", "custom": {"name": "sh", "input": "ls"}}]], [("a", "sh", "ls")]),
    "an empty delta": ([[build_delta(0, "", "", "")]], []),
}


@pytest.mark.parametrize(("deltas", "expected"), TOOL_DELTAS.values(), ids=TOOL_DELTAS)
def test_stream_merges_tool_call_deltas(deltas, expected):
    reply = CHAT.parse_reply(200, encode_sse(*(build_chat_chunk({"tool_calls": delta}) for delta in deltas)))
    assert [(tool_call.id, tool_call.name, tool_call.arguments) for tool_call in reply.message.tool_calls] == expected


def test_stream_ignores_message_that_last_chunk_repeats():
    message = {"content": "Hi", "tool_calls": [COMPLETE_DELTA]}
    last_chunk = {"choices": [{"message": message, "finish_reason": "tool_calls"}]}
    merged = CHAT.parse_reply(200, encode_sse(build_chat_chunk(message), last_chunk)).message
    assert (merged.text, len(merged.tool_calls)) == ("Hi", 1)


def test_stream_ignores_repeated_legacy_function_call():
    calls = {"name": "f", "arguments": '{"x"'}, {"arguments": ":1}"}, {"name": "f", "arguments": '{"x":1}'}
    reply = CHAT.parse_reply(200, encode_sse(*(build_chat_chunk({"function_call": call}) for call in calls)))
    assert [(tool_call.name, tool_call.arguments) for tool_call in reply.message.tool_calls] == [("f", {"x": 1})]


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning_content": "Hmm", "content": "Hi"},
        {"reasoning": "Hmm", "reasoning_details": [{"type": "reasoning.text", "text": "Hmm"}], "content": "Hi"},
        {"reasoning_details": [{"type": "reasoning.summary", "summary": "Hmm"}], "content": "Hi"},
        {"content": [{"type": "thinking", "thinking": [{"text": "Hmm"}]}, {"type": "text", "text": "Hi"}]},
        {"content": [{"type": "reasoning", "summary": [{"text": "Hmm"}]}, {"type": "text", "text": "Hi"}]},
    ],
)
def test_parse_reply_reads_each_reasoning_field(fields):
    expected = Message("assistant", ("Hi",), "Hmm")
    assert (
        parse_response(fields).message
        == CHAT.parse_reply(200, encode_sse(build_chat_chunk(fields))).message
        == expected
    )


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30}}, Usage(100, 20, 60, 30)),
        ({"prompt_tokens_details": {"cached_tokens": 90, "cache_write_tokens": 90}}, Usage(100, 20, 90, 90)),
        ({"prompt_cache_hit_tokens": 60}, Usage(100, 20, 60)),
        ({"cached_tokens": 60}, Usage(100, 20, 60)),
        ({"cache_read_input_tokens": 60, "total_tokens": 180}, Usage(160, 20, 60)),
        ({"cache_creation_input_tokens": 500}, Usage(600, 20, 0, 500)),
        ({"completion_tokens_details": {"reasoning_tokens": 15}}, Usage(100, 20, reasoning_tokens=15)),
        ({"completion_tokens_details": {"reasoning_tokens": 15}, "total_tokens": 135}, Usage(100, 35, 0, 0, 0, 15)),
        ({"total_tokens": 150}, Usage(100, 50, reasoning_tokens=30)),
        (
            {"prompt_tokens_details": {"audio_tokens": 300}, "total_tokens": 420},
            Usage(400, 20, extra={"input_audio_tokens": 300}),
        ),
        ({"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}, None),
    ],
)
def test_usage_reads_provider_specific_fields(fields, expected):
    raw_usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120, **fields}
    reply = parse_response({}, usage=raw_usage)
    assert (reply.usage, reply.raw_usage) == (expected, raw_usage)


@pytest.mark.parametrize(
    ("usage", "cost"),
    [
        ({"cost": 0}, 0),
        ({"cost": 0.25, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.25}}, 0.25),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, 5.25),
        ({"cost": {"total_cost": 0.5}}, 0.5),
        ({"cost_in_usd_ticks": 5 * 10**9}, 0.5),
        ({"estimated_cost": 0.5}, 0.5),
        ({"cost": "free"}, None),
    ],
)
def test_reported_cost_reads_provider_specific_fields(usage, cost):
    assert parse_response({}, usage=usage).reported_cost_usd == cost


def test_stream_finds_usage_in_each_location():
    usage = {"prompt_tokens": 3, "completion_tokens": 4}
    for last in (
        {"choices": [], "usage": usage},
        {"x_groq": {"usage": usage}},
        {"choices": [{"finish_reason": "stop", "usage": usage}]},
    ):
        body = encode_sse(build_chat_chunk({"content": "a"}), last, b"[DONE]")
        assert CHAT.parse_reply(200, body).usage == Usage(3, 4)


def test_usage_is_partial_until_stream_ends():
    first = build_chat_chunk({"content": "a"}, usage={"prompt_tokens": 3, "completion_tokens": 1})
    last = build_chat_chunk({}, "stop", usage={"prompt_tokens": None, "completion_tokens": 40})
    assert CHAT.parse_reply(200, encode_sse(first)).usage == Usage(3, 1, partial=True)
    assert CHAT.parse_reply(200, encode_sse(first, last)).usage == Usage(3, 40)


def test_stream_skips_other_choices_and_empty_azure_chunk():
    second_choice = {"choices": [{"index": 1, "delta": {"content": "b"}, "finish_reason": "length"}]}
    empty_chunk = {"id": "", "model": "", "choices": []}
    body = encode_sse(empty_chunk, second_choice, build_chat_chunk({"content": "a"}, "stop", service_tier="flex"))
    reply = CHAT.parse_reply(200, body)
    assert (reply.message.text, reply.finish, reply.id, reply.model) == ("a", "stop", "c1", "m")
    assert (reply.service_tier, reply.referable_ids) == ("flex", ())


@pytest.mark.parametrize(
    ("message", "reason", "finish"),
    [
        ({"tool_calls": [build_delta(0, "a", "f")]}, "stop", "tool_calls"),
        ({"tool_calls": [build_delta(0, "a", "f")]}, "", "tool_calls"),
        ({"tool_calls": [build_delta(0, "a", "f")]}, "length", "length"),
        ({"function_call": {"name": "f"}}, "function_call", "tool_calls"),
        ({"content": "a", "function_call": {"name": ""}, "refusal": ""}, "eos", "stop"),
        ({"content": "a", "executed_tools": [{"type": "search"}]}, "stop", "stop"),
        ({"refusal": "No"}, "stop", "refusal"),
        ({}, "content_filter", "refusal"),
    ],
)
def test_parse_reply_maps_finish_reason(message, reason, finish):
    assert parse_response(message, reason).finish == finish
    assert CHAT.parse_reply(200, encode_sse(build_chat_chunk(message, reason), b"[DONE]")).finish == finish


@pytest.mark.parametrize(
    "document",
    [
        {"error": {"message": "Busy", "code": 502}},
        {"choices": [{"finish_reason": "error", "error": {"message": "Busy"}}]},
        {"object": "error", "message": "Busy"},
        {"choices": None, "base_resp": {"status_code": 1002, "status_msg": "Busy"}},
    ],
)
def test_parse_reply_reports_error_when_status_is_200(document):
    assert CHAT.parse_reply(200, encode_compact_json(document)).error == "Busy"


def test_request_parsing_reads_history_and_tool_definitions():
    parts = [{"type": "text", "text": "Look"}, {"type": "image_url", "image_url": {"url": "x"}}]
    assert CHAT.parse_entry({"role": "user", "content": parts}) == Message("user", ("Look",), media=("image",))
    assert CHAT.parse_entry({"role": "developer", "content": "Be brief"}) == Message("system", ("Be brief",))
    result = CHAT.parse_entry({"role": "tool", "tool_call_id": "a", "content": parts[:1]})
    assert result == Message("tool", tool_results=(ToolResult("Look", "a"),))
    function = {"name": "f", "description": "Does", "parameters": {}}
    for field, tool in (("tools", {"type": "function", "function": function}), ("functions", function)):
        assert CHAT.parse_content_field(field, [tool]).tools == (ToolDefinition("f", "Does", {}),)


def test_legacy_completions_reads_prompt_and_stream():
    dialect = get_dialect_by_name("openai-completions")
    body = encode_sse({"choices": [{"text": "a"}]}, {"choices": [{"text": "b", "finish_reason": "length"}]})
    assert (dialect.parse_reply(200, body).message.text, dialect.parse_reply(200, body).finish) == ("ab", "length")
    assert dialect.parse_content_field("prompt", ["x", "y"]).parts == ("x", "y")


def test_embeddings_reads_input_and_usage():
    dialect = get_dialect_by_name("openai-embeddings")
    assert dialect.parse_reply(200, b'{"data":[],"usage":{"total_tokens":8}}').usage == Usage(8)
    assert dialect.parse_content_field("input", [1, 2]).parts == ("[1,2]",)
