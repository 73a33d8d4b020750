"""Encoders for providers' wire formats, and one complete streamed reply in each chat dialect."""

import json
import struct
import zlib
from collections.abc import Iterator
from typing import Any

type JsonObject = dict[str, Any]

_AWS_STRING_HEADER_TYPE = 7


def encode_compact_json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def encode_sse(*events: object) -> bytes:
    """Return one server-sent event for each argument. Bytes are sent verbatim, and other values as JSON."""
    payloads = (event if isinstance(event, bytes) else encode_compact_json(event) for event in events)
    return b"".join(b"data: %b\n\n" % payload for payload in payloads)


def build_chat_chunk(delta: JsonObject, finish: str | None = None, **fields: object) -> JsonObject:
    return {"id": "c1", "model": "m", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}], **fields}


def encode_aws_frame(payload: bytes, headers: dict[str, str]) -> bytes:
    header_bytes = b"".join(
        struct.pack(f"!B{len(name)}sBH", len(name), name.encode(), _AWS_STRING_HEADER_TYPE, len(value)) + value.encode()
        for name, value in headers.items()
    )
    prelude = struct.pack("!II", len(header_bytes) + len(payload) + 16, len(header_bytes))
    frame = prelude + struct.pack("!I", zlib.crc32(prelude)) + header_bytes + payload
    return frame + struct.pack("!I", zlib.crc32(frame))


def encode_aws_event(event_type: str, payload: object) -> bytes:
    headers = {":event-type": event_type, ":content-type": "application/json", ":message-type": "event"}
    return encode_aws_frame(encode_compact_json(payload), headers)


# Each stream contains the reasoning "Hmm", REPLY_TEXT and the tool call weather(city="Köln"), and reports 10 input and
# 7 output tokens.
TEXT_DELTAS = ("天气\u2028", "is\x85 ", "near")
REPLY_TEXT = "".join(TEXT_DELTAS)
_ARGUMENT_DELTAS = ('{"city":', '"Köln"}')

CHAT_EVENTS = [
    build_chat_chunk({"role": "assistant", "content": ""}),
    build_chat_chunk({"reasoning_content": "Hmm"}),
    *(build_chat_chunk({"content": delta}) for delta in TEXT_DELTAS),
    build_chat_chunk({"tool_calls": [{"index": 0, "id": "t1", "function": {"name": "weather"}}]}),
    *(build_chat_chunk({"tool_calls": [{"index": 0, "function": {"arguments": delta}}]}) for delta in _ARGUMENT_DELTAS),
    build_chat_chunk({}, "tool_calls"),
    {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 7}},
]

_REASONING_ITEM = {"type": "reasoning", "id": "rs_1", "summary": [{"text": "Hmm"}], "encrypted_content": "SIGNED"}
_MESSAGE_ITEM = {"type": "message", "id": "msg_1", "role": "assistant"}
_FUNCTION_CALL_ITEM = {"type": "function_call", "id": "fc_1", "call_id": "t1", "name": "weather"}
RESPONSES_OUTPUT_ITEMS: list[JsonObject] = [
    _REASONING_ITEM,
    {**_MESSAGE_ITEM, "content": [{"type": "output_text", "text": REPLY_TEXT}]},
    {**_FUNCTION_CALL_ITEM, "arguments": "".join(_ARGUMENT_DELTAS)},
]
_RESPONSE = {"id": "resp_1", "model": "m", "status": "completed", "usage": {"input_tokens": 10, "output_tokens": 7}}
RESPONSES_EVENTS: list[JsonObject] = [
    {"type": "response.created", "response": {"id": "resp_1", "status": "in_progress", "output": []}},
    {"type": "response.output_item.done", "output_index": 0, "item": _REASONING_ITEM},
    {"type": "response.output_item.added", "output_index": 1, "item": {**_MESSAGE_ITEM, "content": []}},
    *({"type": "response.output_text.delta", "output_index": 1, "delta": delta} for delta in TEXT_DELTAS),
    {"type": "response.output_item.done", "output_index": 1, "item": RESPONSES_OUTPUT_ITEMS[1]},
    {"type": "response.output_item.added", "output_index": 2, "item": {**_FUNCTION_CALL_ITEM, "arguments": ""}},
    *(
        {"type": "response.function_call_arguments.delta", "output_index": 2, "delta": delta}
        for delta in _ARGUMENT_DELTAS
    ),
    {"type": "response.completed", "response": {**_RESPONSE, "output": RESPONSES_OUTPUT_ITEMS}},
]


def _iter_block_events(index: int, content_block: JsonObject, *deltas: JsonObject) -> Iterator[JsonObject]:
    yield {"type": "content_block_start", "index": index, "content_block": content_block}
    yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop", "index": index}


ANTHROPIC_EVENTS: list[JsonObject] = [
    {"type": "message_start", "message": {"id": "msg_1", "usage": {"input_tokens": 10, "output_tokens": 2}}},
    {"type": "ping"},
    *_iter_block_events(
        0,
        {"type": "thinking", "thinking": "", "signature": ""},
        {"type": "thinking_delta", "thinking": "Hmm"},
        {"type": "signature_delta", "signature": "SIGNED"},
    ),
    *_iter_block_events(
        1, {"type": "text", "text": ""}, *({"type": "text_delta", "text": delta} for delta in TEXT_DELTAS)
    ),
    *_iter_block_events(
        2,
        {"type": "tool_use", "id": "t1", "name": "weather", "input": {}},
        *({"type": "input_json_delta", "partial_json": delta} for delta in _ARGUMENT_DELTAS),
    ),
    {
        "type": "message_delta",
        "delta": {"stop_reason": "tool_use"},
        "usage": {"input_tokens": None, "output_tokens": 7},
    },
    {"type": "message_stop"},
]


def build_gemini_response(*parts: JsonObject, **fields: object) -> JsonObject:
    return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, **fields}]}


GEMINI_EVENTS = [
    build_gemini_response({"text": "Hmm", "thought": True}),
    *(build_gemini_response({"text": delta}) for delta in TEXT_DELTAS),
    build_gemini_response(
        {"functionCall": {"id": "t1", "name": "weather", "args": {"city": "Köln"}}, "thoughtSignature": "SIGNED"}
    ),
    build_gemini_response({"text": ""}, finishReason="STOP")
    | {"usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 7}},
]

BEDROCK_EVENTS = [
    ("messageStart", {"role": "assistant"}),
    ("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"reasoningContent": {"text": "Hmm"}}}),
    ("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"reasoningContent": {"signature": "SIGNED"}}}),
    *(("contentBlockDelta", {"contentBlockIndex": 1, "delta": {"text": delta}}) for delta in TEXT_DELTAS),
    ("contentBlockStart", {"contentBlockIndex": 2, "start": {"toolUse": {"toolUseId": "t1", "name": "weather"}}}),
    *(
        ("contentBlockDelta", {"contentBlockIndex": 2, "delta": {"toolUse": {"input": delta}}})
        for delta in _ARGUMENT_DELTAS
    ),
    ("messageStop", {"stopReason": "tool_use"}),
    ("metadata", {"usage": {"inputTokens": 10, "outputTokens": 7}}),
]

STREAMS_BY_DIALECT = {
    "openai-chat": encode_sse(*CHAT_EVENTS, b"[DONE]"),
    "openai-responses": encode_sse(*RESPONSES_EVENTS),
    "anthropic": b"".join(b"event: %b\n%b" % (event["type"].encode(), encode_sse(event)) for event in ANTHROPIC_EVENTS),
    "gemini": encode_sse(*GEMINI_EVENTS),
    "bedrock": b"".join(encode_aws_event(*event) for event in BEDROCK_EVENTS),
}
GEMINI_ARRAY_BODY = json.dumps(GEMINI_EVENTS, indent=2, ensure_ascii=False).encode()
