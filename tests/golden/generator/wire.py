"""Builds exchanges in the providers' wire formats."""

import json
import struct
from zlib import crc32

from tests.golden.exchanges import API_KEY, Exchange

AUTH_HEADERS = {"anthropic": {"x-api-key": API_KEY}, "gemini": {"x-goog-api-key": API_KEY}}
CHAT_PATH = "/openai/v1/chat/completions"
CHAT_USAGE = {"prompt_tokens": 40, "completion_tokens": 10, "total_tokens": 50}


def encode_json(value):
    """Return UTF-8 JSON as a Latin-1 string, the form of `Exchange.chunks`."""
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode().decode("latin-1")


def build_exchange(path, body, response=None, *, chunks=None, headers=None, **fields):
    auth_headers = AUTH_HEADERS.get(path.split("/")[1], {"authorization": f"Bearer {API_KEY}"})
    all_headers = {"content-type": "application/json", **auth_headers, **(headers or {})}
    return Exchange(path, body, chunks or [encode_json(response)], all_headers, **fields)


def build_sse_exchange(path, body, events, **fields):
    """A string in `events` is sent as it is. An object's `type`, if it has one, is also the event's name."""
    chunks = [
        f"data: {event}\n\n"
        if isinstance(event, str)
        else (f"event: {event['type']}\n" if "type" in event else "") + f"data: {encode_json(event)}\n\n"
        for event in events
    ]
    return build_exchange(path, body, chunks=chunks, content_type="text/event-stream", **fields)


def build_eventstream_exchange(path, body, events):
    chunks = [encode_eventstream_frame(name, payload) for name, payload in events]
    return build_exchange(path, body, chunks=chunks, content_type="application/vnd.amazon.eventstream")


def encode_eventstream_frame(event_type, payload):
    pairs = {":event-type": event_type, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in pairs.items()
    )
    content = encode_json(payload).encode("latin-1")
    lengths = struct.pack(">II", 16 + len(headers) + len(content), len(headers))
    frame = lengths + crc32(lengths).to_bytes(4) + headers + content
    return (frame + crc32(frame).to_bytes(4)).decode("latin-1")


def build_message(role, content):
    return {"role": role, "content": content}


def build_tool_call(call_id, name, /, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return build_message("assistant", None) | {
        "tool_calls": [{"id": call_id, "type": "function", "function": function}]
    }


def build_tool_result(call_id, content):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def build_chat_request(messages, tool=None, model="golden-chat"):
    tools = {"tools": [{"type": "function", "function": {"name": tool, "parameters": {"type": "object"}}}]}
    return {"model": model, "messages": messages, **(tools if tool else {})}


def build_chat_exchange(messages, reply, *, tool=None, model="golden-chat", finish=None, usage=CHAT_USAGE, **fields):
    """`reply` is the assistant's message, or only its text."""
    message = build_message("assistant", reply) if isinstance(reply, str) else reply
    choice = {
        "index": 0,
        "message": message,
        "finish_reason": finish or ("stop" if message["content"] else "tool_calls"),
    }
    response = {"id": "chatcmpl-1", "model": model, "choices": [choice], "usage": usage}
    return build_exchange(CHAT_PATH, build_chat_request(messages, tool, model), response, **fields)


def build_chat_stream(messages, deltas, *, finish="stop", tool=None, **fields):
    """With `finish=None`, the stream ends after `deltas`, without usage."""
    head = {"id": "chatcmpl-2", "model": "golden-chat"}
    events = [head | {"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    if finish:
        events += [head | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": CHAT_USAGE}]
        events += ["[DONE]"]
    return build_sse_exchange(CHAT_PATH, build_chat_request(messages, tool) | {"stream": True}, events, **fields)


def build_conversation(*messages, **options):
    """Return one chat exchange for each assistant message, with the preceding messages as its request."""
    return [
        build_chat_exchange(list(messages[:index]), message, **options)
        for index, message in enumerate(messages)
        if message["role"] == "assistant"
    ]


def build_anthropic_response(*blocks):
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "golden-messages",
        "content": list(blocks),
        "stop_reason": "tool_use" if blocks and blocks[-1]["type"] == "tool_use" else "end_turn",
        "usage": {
            "input_tokens": 30,
            "output_tokens": 12,
            "cache_read_input_tokens": 200,
            "cache_creation_input_tokens": 20,
        },
    }


def build_anthropic_events(*texts):
    deltas = [{"type": "text_delta", "text": text} for text in texts]
    return [
        {"type": "message_start", "message": build_anthropic_response() | {"stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 9}},
        {"type": "message_stop"},
    ]
