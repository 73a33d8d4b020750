"""Which differences between requests `Dialect.normalize_value` removes."""

import pytest

from agenttrace.dialects import get_dialect_by_name

CACHE_MARKER = {"cache_control": {"type": "ephemeral"}}
CACHE_POINT = {"cachePoint": {"type": "default"}}
BILLING_LINE = "x-anthropic-billing-header: cc_version=2;{}"


def build_text(text, **fields):
    return {"type": "text", "text": text, **fields}


def build_user_entry(content):
    return {"role": "user", "content": content}


def build_result_entry(content, **fields):
    return build_user_entry([{"type": "tool_result", "tool_use_id": "a", "content": content, **fields}])


def are_equivalent(name, field, first, second):
    normalize_value = get_dialect_by_name(name).normalize_value
    return normalize_value(first, field) == normalize_value(second, field)


@pytest.mark.parametrize(
    "case",
    [
        ("openai-chat", None, {"n": 1, "user": "a", "metadata": {}, "prompt_cache_key": "k"}, {"n": 1}),
        ("openai-chat", "messages", build_user_entry([build_text("Hi", **CACHE_MARKER)]), build_user_entry("Hi")),
        ("openai-chat", "tools", [{"function": {}, **CACHE_MARKER}], [{"function": {}}]),
        ("openai-embeddings", None, {"user": "a"}, {}),
        ("openai-responses", None, {"client_metadata": {}, "safety_identifier": "a"}, {}),
        (
            "openai-responses",
            "input",
            build_user_entry([{"type": "input_text", "text": "Hi"}]) | {"id": "x"},
            build_user_entry("Hi"),
        ),
        (
            "openai-responses",
            "input",
            build_user_entry("Hi") | {"internal_chat_message_metadata_passthrough": {}},
            build_user_entry("Hi"),
        ),
        ("openai-responses", "input", {"call_id": "a", "id": "x"}, {"call_id": "a", "id": "y"}),
        ("anthropic", None, {"metadata": {"user_id": "a"}, **CACHE_MARKER}, {}),
        ("anthropic", "messages", build_user_entry([build_text("Hi", **CACHE_MARKER)]), build_user_entry("Hi")),
        (
            "anthropic",
            "messages",
            build_result_entry([build_text("ok", **CACHE_MARKER)], **CACHE_MARKER),
            build_result_entry("ok"),
        ),
        (
            "anthropic",
            "system",
            [build_text(BILLING_LINE.format(" cch=1a;")), build_text("a")],
            [build_text(BILLING_LINE.format("")), build_text("a")],
        ),
        ("gemini", None, {"labels": {"team": "a"}}, {}),
        ("bedrock", "messages", build_user_entry([{"text": "Hi"}, CACHE_POINT]), build_user_entry([{"text": "Hi"}])),
        ("bedrock", "system", [CACHE_POINT], []),
        ("bedrock", "toolConfig", {"tools": [CACHE_POINT]}, {"tools": []}),
    ],
)
def test_normalize_value_removes_fields_that_cannot_affect_reply(case):
    assert are_equivalent(*case)


@pytest.mark.parametrize(
    "case",
    [
        ("opaque", None, {"user": "a"}, {}),
        ("openai-chat", None, {"stream": True}, {}),
        ("openai-chat", None, {"response_format": {"metadata": 1}}, {"response_format": {}}),
        ("openai-chat", "tools", [{"function": {"parameters": CACHE_MARKER}}], [{"function": {"parameters": {}}}]),
        ("openai-chat", "messages", build_user_entry([build_text("a"), build_text("b")]), build_user_entry("ab")),
        ("openai-responses", "input", {"type": "item_reference", "id": "x"}, {"type": "item_reference", "id": "y"}),
        ("openai-responses", "input", {"type": "reasoning", "id": "x"}, {"type": "reasoning", "id": "y"}),
        ("openai-responses", "input", {"call_id": "a"}, {"call_id": "b"}),
        ("anthropic", "messages", build_user_entry([{"input": CACHE_MARKER}]), build_user_entry([{"input": {}}])),
        ("anthropic", "messages", build_user_entry([build_text("a", citations=[{"url": "u"}])]), build_user_entry("a")),
        (
            "anthropic",
            "messages",
            build_user_entry(BILLING_LINE.format(" cch=1;")),
            build_user_entry(BILLING_LINE.format(" cch=2;")),
        ),
        ("anthropic", "system", "Set cch=1;", "Set cch=2;"),
        ("anthropic", "system", BILLING_LINE.format("\ncch=1;"), BILLING_LINE.format("\ncch=2;")),
        (
            "bedrock",
            "messages",
            build_user_entry([{"toolUse": {"input": CACHE_POINT}}]),
            build_user_entry([{"toolUse": {"input": {}}}]),
        ),
    ],
)
def test_normalize_value_keeps_all_other_fields(case):
    assert not are_equivalent(*case)
