"""Valid messages in each dialect that contain a secret, and strategies that mutate them as JSON or as bytes."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from hypothesis import strategies as st

from tests.support import provider_payloads
from tests.support.harness import build_completion, build_tool_call

SECRET = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hI6"
_SECRET_TEXT = f"Use {SECRET} for it."
_ARGUMENTS = {"note": _SECRET_TEXT}
_TOOL_SCHEMA = {"name": "weather", "description": _SECRET_TEXT, "parameters": {"type": "object"}}
_CHAT_COMPLETION = build_completion(_SECRET_TEXT, build_tool_call("weather", "t1", **_ARGUMENTS))
_CHAT_COMPLETION["id"] = "chatcmpl-1"  # Fixed, so that a seed reproduces its inputs.
_ANTHROPIC_TOOL_USE = {"type": "tool_use", "id": "t1", "name": "weather", "input": _ARGUMENTS}
_GEMINI_TOOL_CALL = {"functionCall": {"name": "weather", "args": _ARGUMENTS}}
_BEDROCK_MESSAGE = {
    "role": "assistant",
    "content": [{"text": _SECRET_TEXT}, {"toolUse": {"toolUseId": "t1", "name": "weather", "input": _ARGUMENTS}}],
}
_USER_MESSAGE = {"role": "user", "content": _SECRET_TEXT}
_SECRET_PREFIX = f" {SECRET[:9]}"
_TOKENS: list[dict[str, Any]] = [
    {"id": 7, "token": text, "bytes": list(text.encode())} for text in ("Use", _SECRET_PREFIX, SECRET[9:])
]


class SeedExchange(NamedTuple):
    request: dict[str, Any]
    reply: dict[str, Any]
    events: Sequence[object]
    """The events of a streamed reply."""


# Keyed by request path.
SEED_EXCHANGES = {
    "/v1/chat/completions": SeedExchange(
        {
            "model": "gpt-4o-mini",
            "user": "u1",
            "max_tokens": 9,
            "tools": [{"type": "function", "function": _TOOL_SCHEMA}],
            "messages": [
                _USER_MESSAGE,
                _CHAT_COMPLETION["choices"][0]["message"],
                {"role": "tool", "tool_call_id": "t1", "content": "{}"},
            ],
        },
        _CHAT_COMPLETION,
        provider_payloads.CHAT_EVENTS,
    ),
    "/v1/responses": SeedExchange(
        {
            "model": "gpt-4o-mini",
            "instructions": _SECRET_TEXT,
            "previous_response_id": "resp_1",
            "tools": [{"type": "function", **_TOOL_SCHEMA}],
            "input": [
                _USER_MESSAGE,
                *provider_payloads.RESPONSES_OUTPUT_ITEMS,
                {"type": "function_call_output", "call_id": "t1", "output": "Error"},
            ],
        },
        provider_payloads.RESPONSES_EVENTS[-1]["response"],
        provider_payloads.RESPONSES_EVENTS,
    ),
    "/v1/messages": SeedExchange(
        {
            "model": "claude-sonnet-4-5",
            "metadata": {"user_id": "u1"},
            "system": [{"type": "text", "text": _SECRET_TEXT, "cache_control": {"type": "ephemeral"}}],
            "tools": [_TOOL_SCHEMA],
            "messages": [
                _USER_MESSAGE,
                {"role": "assistant", "content": [_ANTHROPIC_TOOL_USE]},
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t1", "content": _SECRET_TEXT}]},
            ],
        },
        {"id": "msg_1", "content": [_ANTHROPIC_TOOL_USE], "usage": {"input_tokens": 9, "cache_read_input_tokens": 4}},
        provider_payloads.ANTHROPIC_EVENTS,
    ),
    "/v1beta/models/gemini-2.5-pro:streamGenerateContent": SeedExchange(
        {
            "systemInstruction": {"parts": [{"text": _SECRET_TEXT}]},
            "tools": [{"functionDeclarations": [_TOOL_SCHEMA]}],
            "contents": [
                {"role": "model", "parts": [_GEMINI_TOOL_CALL]},
                {"role": "user", "parts": [{"functionResponse": {"name": "weather", "response": _ARGUMENTS}}]},
            ],
        },
        provider_payloads.build_gemini_response(_GEMINI_TOOL_CALL, finishReason="STOP")
        | {"usageMetadata": {"promptTokenCount": 9}},
        provider_payloads.GEMINI_EVENTS,
    ),
    "/model/amazon.nova-pro-v1:0/converse-stream": SeedExchange(
        {
            "toolConfig": {"tools": [{"toolSpec": _TOOL_SCHEMA}]},
            "messages": [
                _BEDROCK_MESSAGE,
                {"role": "user", "content": [{"toolResult": {"toolUseId": "t1", "content": [{"json": _ARGUMENTS}]}}]},
            ],
        },
        {"output": {"message": _BEDROCK_MESSAGE}, "stopReason": "tool_use", "usage": {"inputTokens": 9}},
        [list(event) for event in provider_payloads.BEDROCK_EVENTS],
    ),
    "/v1/completions": SeedExchange(
        {"model": "gpt-3.5-turbo-instruct", "prompt": _SECRET_TEXT, "context": list(range(9))},
        {"choices": [{"text": _SECRET_TEXT, "logprobs": {"content": _TOKENS}, "prompt_token_ids": [1, 2]}]},
        [{"choices": [{"text": item["token"], "logprobs": {"content": [item]}, "token_ids": [7]}]} for item in _TOKENS],
    ),
    "/v1/embeddings": SeedExchange(
        {"model": "text-embedding-3-small", "input": [_SECRET_TEXT, [1]]},
        {"usage": {"prompt_tokens": 9}},
        [],
    ),
}

_BYTE_PATCHES = (
    *(b"", b"\n", b"\n\n", b"\r", b'"', b"\\", b"\\ud83d", b"\\u0000", b"\xff", b"\0"),
    *(b"{", b"}", b"[", b"]", b",", b":", b"data: ", b"event: error\n", b"[DONE]"),
    *(b"\xef\xbb\xbf", b"1e999", b"NaN", b"9" * 5000, b"[redacted:"),
)
_EDGE_CASE_VALUES: list[object] = [
    *(None, True, -1, 2**63, 10**400, 1e308, float("nan")),
    *("", "\0", "\ud83d", "{", "[1]", _SECRET_TEXT),
    *([], {}, [[]], [{}], {"$reply": 1}, {"$reply": {"role": "user"}}, {"$body": 1}, {"": ""}, {_SECRET_TEXT: 1}),
    "x" * 3000,
]
_REPLACEMENT_VALUES = st.sampled_from(_EDGE_CASE_VALUES) | st.integers() | st.text(max_size=20)


@st.composite
def mutate_json(draw: st.DrawFn, value: Any) -> Any:
    """Return a copy of `value` with up to three nested values replaced, overwritten by another one, or deleted."""
    value = copy.deepcopy(value)
    for _ in range(draw(st.integers(0, 3))):
        if not (locations := list(_iter_locations(value))):
            continue
        indexes = st.integers(0, len(locations) - 1)
        container, key = locations[draw(indexes)]
        source_container, source_key = locations[draw(indexes)]
        match draw(st.sampled_from(("replace", "replace", "copy", "delete"))):
            case "replace":
                container[key] = copy.deepcopy(draw(_REPLACEMENT_VALUES))
            case "copy":
                container[key] = copy.deepcopy(source_container[source_key])
            case "delete":
                del container[key]
    return value


@st.composite
def mutate_bytes(draw: st.DrawFn, data: bytes) -> bytes:
    """Return `data` with up to three byte ranges replaced."""
    for _ in range(draw(st.integers(0, 3))):
        start = draw(st.integers(0, len(data)))
        end = start + draw(st.sampled_from((0, 0, 1, 1, 7, 60, len(data))))
        patch = draw(st.sampled_from(_BYTE_PATCHES) | st.binary(max_size=4))
        # Do not mutate near the secret: once it is altered or joined to a word, it no longer has to be masked.
        context = data[max(0, start - len(SECRET) - 1) : start + len(SECRET) + 1 + (end - start) % 61]
        if SECRET.encode() not in context and _SECRET_PREFIX.encode() not in context:
            data = data[:start] + patch + data[end:]
    return data


def _iter_locations(value: Any) -> Iterator[tuple[Any, Any]]:
    """Yield the container and the key or index of every value nested in `value`."""
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield value, key
            yield from _iter_locations(child)
