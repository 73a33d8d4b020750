"""Parses recorded traffic of real providers and compares it with values computed by their SDKs."""

import json

import pytest

from agenttrace.dialects import get_dialect_for_endpoint
from tests.support.corpus import load_corpus_exchanges, requires_corpus

pytestmark = requires_corpus

TOKEN_FIELDS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "reasoning_tokens")
# These corpus keys describe the endpoint and the listed price, not the parsed reply.
UNCOMPARED_KEYS = ("dialect", "stream", "cost_usd")


@pytest.fixture(scope="module")
def parsed_exchanges():
    parsed = []
    for exchange in load_corpus_exchanges():
        dialect = get_dialect_for_endpoint(exchange.method, exchange.path)
        text = dialect.to_text(exchange.response)
        parsed.append((exchange, dialect, text, dialect.parse_reply(exchange.status, text)))
    return parsed


def test_parse_reply_matches_sdk_values(parsed_exchanges):
    compared_keys = set()
    for exchange, dialect, text, reply in parsed_exchanges:
        tool_calls = [tool_call for tool_call in reply.message.tool_calls if not tool_call.by_provider]
        actual = {
            "error": reply.error is not None,
            "text": reply.message.text,
            "tool_calls": [{"name": tool_call.name, "arguments": tool_call.arguments} for tool_call in tool_calls],
            "reported_cost_usd": pytest.approx(reply.reported_cost_usd),
            **{name: getattr(reply.usage, name, 0) for name in TOKEN_FIELDS},
        }
        if "model" in exchange.expected:
            actual["model"] = reply.model or dialect.parse_options(exchange.path, json.loads(exchange.request)).model
        expected = {"error": exchange.status >= 400} if not exchange.expected else {"error": False, **exchange.expected}
        expected = {key: value for key, value in expected.items() if key not in UNCOMPARED_KEYS}
        assert {key: actual[key] for key in expected} == expected, exchange
        assert reply.complete or reply.error, exchange
        assert dialect.from_text(text) == exchange.response, exchange
        compared_keys.update(expected)
    assert compared_keys == {"error", "text", "tool_calls", "reported_cost_usd", "model", *TOKEN_FIELDS}


def test_reply_parses_identically_when_resent_as_history(parsed_exchanges):
    for exchange, dialect, text, reply in parsed_exchanges:
        if dialect.editor and not reply.error:
            messages = [dialect.parse_entry(entry) for entry in dialect.editor.build_reply_entries(text)]
            assert all(message.role == "assistant" for message in messages), exchange
            assert "".join(message.text for message in messages) == reply.message.text, exchange
            tool_calls = [
                tool_call for message in messages for tool_call in message.tool_calls if not tool_call.by_provider
            ]
            assert tool_calls == [tool_call for tool_call in reply.message.tool_calls if not tool_call.by_provider], (
                exchange
            )


def test_request_tools_have_names_and_user_entries_have_content(parsed_exchanges):
    for exchange, dialect, _, reply in parsed_exchanges:
        if dialect.editor and not reply.error:
            request = json.loads(exchange.request)
            fields = [field for field in dialect.content_fields if field in request]
            messages = [dialect.parse_content_field(field, request[field]) for field in fields]
            assert all(tool.name for message in messages for tool in message.tools), exchange
            history = map(dialect.parse_entry, dialect.editor.get_history(request))
            user_messages = [message for message in history if message.role == "user"]
            assert all(message.parts or message.media for message in user_messages), exchange
