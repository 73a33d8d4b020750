"""Properties that the stream parsers of all dialects share."""

import pytest
from msgspec.structs import replace

from agenttrace.dialects import get_dialect_by_name
from agenttrace.dialects.types import ToolCall, Usage
from tests.support.provider_payloads import (
    GEMINI_ARRAY_BODY,
    REPLY_TEXT,
    STREAMS_BY_DIALECT,
    build_chat_chunk,
    build_gemini_response,
    encode_aws_event,
    encode_compact_json,
    encode_sse,
)

ALL_STREAMS = [*STREAMS_BY_DIALECT.items(), ("gemini", GEMINI_ARRAY_BODY)]
parametrize_streams = pytest.mark.parametrize(("name", "body"), ALL_STREAMS, ids=[name for name, _ in ALL_STREAMS])
parametrize_sse_dialects = pytest.mark.parametrize("name", [name for name in STREAMS_BY_DIALECT if name != "bedrock"])


def parse_body(name, body):
    dialect = get_dialect_by_name(name)
    return dialect.parse_reply(200, dialect.to_text(body))


@parametrize_streams
def test_stream_parses_complete_reply(name, body):
    reply = parse_body(name, body)
    assert (reply.message.reasoning, reply.message.text) == ("Hmm", REPLY_TEXT)
    assert reply.message.tool_calls == (ToolCall("weather", "t1", {"city": "Köln"}),)
    assert (reply.finish, reply.complete, reply.streamed, reply.error) == ("tool_calls", True, True, None)
    assert reply.usage == Usage(10, 7)


@parametrize_streams
def test_stream_yields_growing_prefix_when_truncated(name, body):
    previous_text = ""
    for end in range(len(body)):
        reply = parse_body(name, body[:end])
        assert REPLY_TEXT.startswith(reply.message.text) and reply.message.text.startswith(previous_text)
        assert reply.error is None
        assert not reply.complete or reply.message.tool_calls[0].arguments == {"city": "Köln"}
        previous_text = reply.message.text
    assert previous_text == REPLY_TEXT


@parametrize_streams
def test_first_token_offset_is_end_of_first_output_event(name, body):
    offset = parse_body(name, body).first_token_offset
    partial_reply = parse_body(name, body[:offset])
    assert (partial_reply.message.reasoning, partial_reply.message.text, partial_reply.first_token_offset) == (
        "Hmm",
        "",
        offset,
    )
    assert parse_body(name, body[: offset - 3]).message.reasoning == ""


@parametrize_sse_dialects
@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"\n", b"\r\n"),
        (b"\n", b"\r"),
        (b"data: ", b"data:"),
        (b"\n\n", b"\n"),
        (b"\n\n", b"\nid: 4\nretry: 5\n\n"),
        (b"\n\n", b'\n\n: data: {"error":"a comment"}\n\n'),
        (b"\n\n", b"\n\ndata:\n\ndata: keep-alive\n\n"),
        (b"data: {", b"data: {\ndata: "),
        (b"data: {", b"data: {\r\ndata: "),
        (b',"', b',\ndata: "'),
    ],
)
def test_stream_parses_identically_with_any_sse_framing(name, old, new):
    reply = parse_body(name, STREAMS_BY_DIALECT[name].replace(old, new))
    expected = parse_body(name, STREAMS_BY_DIALECT[name])
    assert replace(reply, first_token_offset=None) == replace(expected, first_token_offset=None)


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("prefix", [b"\xef\xbb\xbf", b": waiting\n\n", b"data: waiting\n\n"])
def test_first_token_offset_includes_preceding_bytes(prefix, newline):
    head = prefix + encode_sse(build_chat_chunk({"role": "assistant"}), build_chat_chunk({"content": "a"}))
    head = head.replace(b"\n", newline)
    reply = parse_body("openai-chat", head + encode_sse(build_chat_chunk({"content": "b"})))
    assert reply.first_token_offset == len(head)


@parametrize_sse_dialects
@pytest.mark.parametrize(
    "error_event",
    [
        encode_sse({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}),
        b'event: error\ndata: {"message":"Busy"}\n\n',
        b"event: error\ndata: Busy\n\n",
        b'{\n  "error": {\n    "message": "Busy"\n  }\n}\n',
    ],
)
def test_stream_keeps_partial_reply_when_error_follows(name, error_event):
    body = STREAMS_BY_DIALECT[name]
    reply = parse_body(name, body[: body.index(b"\n\n", body.index(b"near")) + 2] + error_event)
    assert reply.error.endswith("Busy")
    assert (reply.message.text, reply.complete, reply.finish) == (REPLY_TEXT, False, None)


def test_document_is_incomplete_when_truncated():
    body = encode_compact_json({"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]})
    assert parse_body("openai-chat", b"\n \n" + body).complete
    assert not any(parse_body("openai-chat", body[:end]).complete for end in range(len(body)))


def test_stream_tolerates_lone_surrogate_and_nan():
    body = encode_sse(
        b'{"choices":[{"delta":{"content":"a\\ud83d"},"logprobs":NaN}]}', build_chat_chunk({"content": "b"}, "stop")
    )
    assert parse_body("openai-chat", body).message.text == "a\ufffdb"


def test_stream_parses_two_megabyte_line():
    reply = parse_body("openai-chat", encode_sse(build_chat_chunk({"content": "x" * 2**21}, "stop")))
    assert len(reply.message.text) == 2**21


def test_stream_keeps_earlier_events_when_64_megabyte_line_is_unterminated():
    reply = parse_body("openai-chat", encode_sse(build_chat_chunk({"content": "Hi"})) + b'data: {"a":"' + b"x" * 2**26)
    assert (reply.message.text, reply.complete) == ("Hi", False)


def encode_complete_call(name, index, call_id):
    call = {"name": "f"}
    if name == "anthropic":
        block = call | {"type": "tool_use", "id": call_id, "input": {"x": 1}}
        return encode_sse({"type": "content_block_start", "index": index, "content_block": block})
    if name == "openai-responses":
        item = call | {"type": "function_call", "call_id": call_id, "arguments": '{"x":1}'}
        return encode_sse({"type": "response.output_item.done", "output_index": index, "item": item})
    if name == "gemini":
        return encode_sse(build_gemini_response({"functionCall": call | {"id": call_id, "args": {"x": 1}}}))
    start = {"toolUse": call | {"toolUseId": call_id}}
    return encode_aws_event("contentBlockStart", {"contentBlockIndex": index, "start": start})


@pytest.mark.parametrize("name", ["anthropic", "openai-responses", "gemini", "bedrock"])
@pytest.mark.parametrize(("call_ids", "expected_count"), [(("a", "a"), 1), (("a", "b"), 2), ((None, None), 2)])
def test_stream_keeps_identical_calls_unless_id_repeats(name, call_ids, expected_count):
    body = b"".join(encode_complete_call(name, index, call_id) for index, call_id in enumerate(call_ids))
    assert len(parse_body(name, body).message.tool_calls) == expected_count
