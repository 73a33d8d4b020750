"""Mock responses in the other dialects, with the `text` and `calls` parameters of `build_chat_responder`."""

import json
import secrets

from tests.support.mock_provider import build_json_response, build_stream_response, encode_sse_event


def _generate_id(prefix):
    return f"{prefix}_{secrets.token_hex(12)}"


def build_responses_reply(text=None, calls=()):
    output = [
        {
            "type": "function_call",
            "id": _generate_id("fc"),
            "call_id": _generate_id("call"),
            "name": name,
            "arguments": json.dumps(arguments),
        }
        for name, arguments in calls
    ]
    if text:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        output = [
            {
                "type": "message",
                "id": _generate_id("msg"),
                "role": "assistant",
                "status": "completed",
                "content": content,
            }
        ]
    details = {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    usage = {"input_tokens": 12, "output_tokens": 5, "total_tokens": 17, **details}
    common_fields = {
        "id": _generate_id("resp"),
        "object": "response",
        "created_at": 1,
        "status": "completed",
        "model": "gpt-4o-mini",
    }
    return build_json_response({**common_fields, "output": output, "usage": usage})


def build_anthropic_responder(text=None, calls=()):
    blocks = [
        {"type": "tool_use", "id": _generate_id("toolu"), "name": name, "input": arguments} for name, arguments in calls
    ]
    blocks = blocks or [{"type": "text", "text": text}]
    usage = {"input_tokens": 12, "output_tokens": 5}
    stop_fields = {"stop_reason": "tool_use" if calls else "end_turn"}
    message = {
        "id": _generate_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": "claude-sonnet-4-5",
        "usage": usage,
    }

    def respond(request):
        if not request.json.get("stream"):
            return build_json_response({**message, **stop_fields, "content": blocks})
        events = [{"type": "message_start", "message": {**message, "content": []}}]
        for index, block in enumerate(blocks):
            if calls:
                empty_fields = {"input": {}}
                delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
            else:
                empty_fields = {"text": ""}
                delta = {"type": "text_delta", "text": text}
            events += [
                {"type": "content_block_start", "index": index, "content_block": block | empty_fields},
                {"type": "content_block_delta", "index": index, "delta": delta},
                {"type": "content_block_stop", "index": index},
            ]
        events += [{"type": "message_delta", "delta": stop_fields, "usage": usage}, {"type": "message_stop"}]
        chunks = [b"event: %b\n%b" % (event["type"].encode(), encode_sse_event(event)) for event in events]
        return build_stream_response(*chunks)

    return respond


def build_gemini_responder(text=None, calls=()):
    parts = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in calls] or [{"text": text}]
    body = {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 12, "candidatesTokenCount": 5},
        "modelVersion": "gemini-2.5-flash",
    }

    def respond(request):
        if "streamGenerateContent" in request.target:
            return build_stream_response(encode_sse_event(body))
        return build_json_response(body)

    return respond
