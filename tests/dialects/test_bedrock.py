"""Parsing of Bedrock's formats, and conversion of its binary event stream to text."""

from base64 import b64encode

from hypothesis import given, settings
from hypothesis import strategies as st

from agenttrace.dialects import get_dialect_by_name
from agenttrace.dialects.bedrock.eventstream import TEXT_FORM_PREFIX, from_text, to_text
from agenttrace.dialects.types import ToolResult, Usage
from tests.support.provider_payloads import (
    ANTHROPIC_EVENTS,
    REPLY_TEXT,
    STREAMS_BY_DIALECT,
    encode_aws_event,
    encode_aws_frame,
    encode_compact_json,
)

BEDROCK = get_dialect_by_name("bedrock")
STREAM = STREAMS_BY_DIALECT["bedrock"]


def encode_text_delta(text):
    return encode_aws_event("contentBlockDelta", {"delta": {"text": text}})


def test_eventstream_round_trips_when_truncated_or_corrupted():
    for offset in range(1, len(STREAM), 3):
        corrupted = STREAM[:offset] + bytes([STREAM[offset] ^ 0x8A]) + STREAM[offset + 1 :]
        for body in (STREAM[:offset], corrupted):
            assert "\x00" not in to_text(body).decode()
            assert from_text(to_text(body)) == body


EDGE_CASE_FRAGMENTS = [
    b"\n",
    b"\r",
    b"data: ",
    b"bytes: ",
    b"%41",
    b"\xff",
    b"\x00",
    b'{"bytes":"',
    b"QQ==",
    b"Q",
    b'"}',
    TEXT_FORM_PREFIX,
]
EDGE_CASE_BYTES = st.lists(st.sampled_from(EDGE_CASE_FRAGMENTS), max_size=5).map(b"".join)
FRAME_HEADERS = st.dictionaries(st.sampled_from([":event-type", "x", ""]), st.sampled_from(["", "a\n\nb", "error"]))


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.builds(encode_aws_frame, EDGE_CASE_BYTES, FRAME_HEADERS) | EDGE_CASE_BYTES, max_size=4).map(b"".join)
)
def test_eventstream_round_trips_arbitrary_bytes(body):
    assert from_text(to_text(body)) == body


def test_from_text_rebuilds_frames_when_payload_length_changes():
    masked = to_text(encode_text_delta("secret") + encode_text_delta("!")).replace(b"secret", b"[a longer placeholder]")
    assert from_text(masked) == encode_text_delta("[a longer placeholder]") + encode_text_delta("!")


def test_to_text_exposes_payload_of_truncated_frame():
    assert "密码 secret".encode() in to_text(encode_text_delta("密码 secret")[:-6])


def test_to_text_leaves_json_body_unchanged():
    assert to_text(b'{"message":"No"}') == b'{"message":"No"}'


def test_stream_reports_exception_frame_as_error():
    headers = {":exception-type": "throttlingException", ":message-type": "exception"}
    reply = BEDROCK.parse_reply(
        200, to_text(encode_text_delta("Hi") + encode_aws_frame(b'{"message":"Busy"}', headers))
    )
    assert (reply.message.text, reply.error, reply.complete) == ("Hi", "Busy", False)


def test_to_text_decodes_base64_chunks_of_invoke_model():
    chunks = [{"bytes": b64encode(encode_compact_json(event)).decode(), "p": "abc"} for event in ANTHROPIC_EVENTS]
    body = b"".join(encode_aws_event("chunk", chunk) for chunk in chunks)
    reply = get_dialect_by_name("bedrock-anthropic").parse_reply(200, to_text(body))
    assert (reply.message.text, reply.complete, from_text(to_text(body))) == (REPLY_TEXT, True, body)
    assert b'"text":"near"' in get_dialect_by_name("bedrock-invoke").to_text(body)


def test_usage_adds_cache_counts_to_input():
    usage = {"inputTokens": 5, "outputTokens": 1, "cacheReadInputTokens": 20, "cacheWriteInputTokens": 100}
    usage["cacheDetails"] = [{"ttl": "1h", "inputTokens": 30}, {"ttl": "5m", "inputTokens": 70}]
    assert BEDROCK.parse_reply(200, encode_compact_json({"usage": usage})).usage == Usage(125, 1, 20, 100, 30)


def test_request_parsing_reads_tool_results_and_definitions():
    result = {"toolUseId": "a", "status": "error", "content": [{"json": {"x": 1}}]}
    message = BEDROCK.parse_entry({"role": "user", "content": [{"toolResult": result}]})
    assert (message.role, message.tool_results) == ("tool", (ToolResult('{"x":1}', "a", None, True),))
    config = {"tools": [{"toolSpec": {"name": "f", "inputSchema": {"json": {}}}}, {"cachePoint": {}}]}
    tools = BEDROCK.parse_content_field("toolConfig", config).tools
    assert [(tool.name, tool.parameters) for tool in tools] == [("f", {})]
