"""Selection of a dialect by endpoint, and the error handling that all dialects share."""

import json

import pytest

from agenttrace.dialects import DIALECTS_BY_NAME, get_dialect_by_name, get_dialect_for_endpoint
from agenttrace.dialects.types import ErrorType

VERTEX_PREFIX = "/v1/projects/p/locations/global/publishers"


@pytest.mark.parametrize(
    ("path", "name", "model"),
    [
        ("/s/run/openai/v1/chat/completions/", "openai-chat", None),
        ("/openai/deployments/mine/chat/completions?api-version=1", "openai-chat", "mine"),
        ("/v1/completions", "openai-completions", None),
        ("/v1/embeddings", "openai-embeddings", None),
        ("/responses", "openai-responses", None),
        ("/v1/responses/compact", "openai-compaction", None),
        ("/v1/responses/input_tokens", "openai-count-tokens", None),
        ("/v1/messages?beta=true", "anthropic", None),
        ("/v1/messages/count_tokens", "anthropic-count-tokens", None),
        (f"{VERTEX_PREFIX}/anthropic/models/claude-x@2025:streamRawPredict", "anthropic", "claude-x@2025"),
        ("/v1beta/models/gemini-x:streamGenerateContent?alt=sse", "gemini", "gemini-x"),
        (f"{VERTEX_PREFIX}/google/models/gemini-x:countTokens", "gemini-count-tokens", "gemini-x"),
        (f"{VERTEX_PREFIX}/google/models/text-embedding-5:predict", "gemini-embeddings", "text-embedding-5"),
        ("/model/us.amazon.nova-v1%3A0/converse-stream", "bedrock", "us.amazon.nova-v1:0"),
        (
            "/model/arn:aws:bedrock:r:1:inference-profile/x/converse",
            "bedrock",
            "arn:aws:bedrock:r:1:inference-profile/x",
        ),
        ("/model/us.anthropic.claude-x/invoke", "bedrock-anthropic", "us.anthropic.claude-x"),
        ("/model/meta.llama/invoke-with-response-stream", "bedrock-invoke", "meta.llama"),
        ("/model/meta.llama/count-tokens", "bedrock-count-tokens", "meta.llama"),
        ("/v1/threads/thread_1/messages", "opaque", None),
        ("/v1/messages/batches", "opaque", None),
        (f"{VERTEX_PREFIX}/google/models/imagen:predict", "opaque", None),
    ],
)
def test_dialect_is_selected_by_path_suffix(path, name, model):
    dialect = get_dialect_for_endpoint("POST", path)
    assert dialect is get_dialect_by_name(name)
    assert (dialect.name, dialect.parse_options(path, {}).model) == (name, model)


def test_dialect_is_opaque_when_method_is_get():
    assert get_dialect_for_endpoint("GET", "/v1/chat/completions").name == "opaque"


@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini", "bedrock"])
def test_count_tokens_reply_has_no_usage(provider):
    dialect = get_dialect_by_name(f"{provider}-count-tokens")
    reply = dialect.parse_reply(200, b'{"input_tokens": 9, "usage": {"input_tokens": 9}}')
    assert (dialect.operation, dialect.editor, reply.complete, reply.usage) == ("count_tokens", None, True, None)


@pytest.mark.parametrize(
    ("body", "error"),
    [
        (b'{"error":{"message":"No","type":"invalid_request_error","code":"bad_key"}}', "bad_key: No"),
        (b'{"type":"error","error":{"type":"overloaded_error","message":"Busy"}}', "overloaded_error: Busy"),
        (b'[{"error":{"code":429,"message":"Slow","status":"RESOURCE_EXHAUSTED"}}]', "RESOURCE_EXHAUSTED: Slow"),
        (b'{"error":"no such model"}', "no such model"),
        (b'{"error":"Bad Request","message":"Too long"}', "Too long"),
        (b'{"detail":"Invalid API Key"}', "Invalid API Key"),
        (b"<h1>Bad gateway</h1>\n", "<h1>Bad gateway</h1>"),
        (b"", "HTTP 502"),
    ],
)
@pytest.mark.parametrize("name", ["opaque", "openai-chat", "bedrock"])
def test_parse_reply_extracts_provider_error_message(name, body, error):
    reply = get_dialect_by_name(name).parse_reply(502, body)
    assert (reply.error, reply.complete) == (error, True)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("openai-chat", {"type": "billing_error", "code": "replay_miss"}),
        ("anthropic", {"type": "billing_error", "code": "replay_miss"}),
        ("bedrock", {"type": "billing_error", "code": "replay_miss"}),
        ("gemini", {"code": 400, "status": "FAILED_PRECONDITION"}),
    ],
)
def test_refusal_body_has_fields_that_prevent_retries(name, expected):
    body = get_dialect_by_name(name).build_error_body(400, ErrorType.REFUSAL, "replay_miss", "Not recorded")
    assert json.loads(body)["error"].items() >= {**expected, "message": "Not recorded"}.items()
    assert get_dialect_by_name(name).parse_reply(400, body).error.endswith("Not recorded")


def test_only_responses_endpoint_has_http_fallback():
    assert [name for name, dialect in DIALECTS_BY_NAME.items() if dialect.has_http_fallback] == ["openai-responses"]
