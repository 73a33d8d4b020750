"""Parsing of Google's format."""

import pytest

from agenttrace.dialects import get_dialect_by_name
from agenttrace.dialects.types import Message, ToolCall, ToolDefinition, ToolResult, Usage
from tests.support.provider_payloads import build_gemini_response, encode_compact_json, encode_sse

GEMINI = get_dialect_by_name("gemini")


def test_usage_adds_reasoning_to_output_and_tool_prompts_to_input():
    usage = {"promptTokenCount": 50, "toolUsePromptTokenCount": 5, "cachedContentTokenCount": 30}
    usage |= {"candidatesTokenCount": 10, "thoughtsTokenCount": 900, "trafficType": "ON_DEMAND_FLEX"}
    usage["promptTokensDetails"] = [{"modality": "AUDIO", "tokenCount": 40}, {"modality": "TEXT", "tokenCount": 10}]
    reply = GEMINI.parse_reply(200, encode_compact_json({"usageMetadata": usage}))
    assert reply.usage == Usage(55, 910, 30, reasoning_tokens=900, extra={"input_audio_tokens": 40})
    assert reply.service_tier == "flex"


def test_stream_uses_last_full_usage():
    counts = [{"promptTokenCount": 5, "candidatesTokenCount": 9}, {"promptTokenCount": 5, "thoughtsTokenCount": 3}, {}]
    body = encode_sse(*({"usageMetadata": count} for count in counts), build_gemini_response(finishReason="STOP"))
    assert GEMINI.parse_reply(200, body).usage == Usage(5, 3, reasoning_tokens=3)


@pytest.mark.parametrize(
    ("document", "finish"),
    [
        (build_gemini_response(finishReason=2), "length"),
        (build_gemini_response(finishReason="IMAGE_SAFETY"), "refusal"),
        (build_gemini_response(finishReason="MALFORMED_FUNCTION_CALL"), None),
        ({"promptFeedback": {"blockReason": "OTHER"}}, "refusal"),
        ({"response": build_gemini_response(finishReason="STOP")}, "stop"),
    ],
)
def test_parse_reply_maps_finish_reason(document, finish):
    for body in (encode_compact_json(document), encode_sse(document), encode_compact_json([document])):
        reply = GEMINI.parse_reply(200, body)
        assert (reply.finish, reply.complete, reply.error) == (finish, True, None)


def test_stream_merges_arguments_by_json_path():
    fragments = [
        {"name": "f"},
        {"partialArgs": [{"jsonPath": "$.to.city", "stringValue": "Kö", "willContinue": True}]},
        {"partialArgs": [{"jsonPath": "$.to.city", "stringValue": "ln"}, {"jsonPath": "$.n[0].a", "numberValue": 1}]},
        {"partialArgs": [{"jsonPath": "$.n[1]", "boolValue": False}]},
    ]
    calls = [*({**fragment, "willContinue": True} for fragment in fragments), {}, {"name": "g"}]
    reply = GEMINI.parse_reply(200, encode_sse(*(build_gemini_response({"functionCall": call}) for call in calls)))
    arguments = {"to": {"city": "Köln"}, "n": [{"a": 1}, False]}
    assert reply.message.tool_calls == (ToolCall("f", None, arguments), ToolCall("g", None, {}))


def test_parse_reply_reads_server_tool_calls_and_results():
    parts = ({"executableCode": {"code": "1/0"}}, {"codeExecutionResult": {"outcome": "OUTCOME_FAILED", "output": "x"}})
    document = build_gemini_response(*parts, groundingMetadata={"webSearchQueries": ["q"]})
    reply = GEMINI.parse_reply(200, encode_compact_json(document))
    assert reply.message.tool_calls == (
        ToolCall("google_search", None, {"queries": ["q"]}, by_provider=True),
        ToolCall("code_execution", None, {"code": "1/0"}, by_provider=True),
    )
    assert reply.message.tool_results == (ToolResult("x", None, "code_execution", True),)


def test_request_parsing_accepts_snake_case_and_single_objects():
    entry = {"role": "user", "parts": {"function_response": {"name": "f", "response": {"error": "boom"}}}}
    assert GEMINI.parse_entry(entry) == Message("tool", tool_results=(ToolResult('{"error":"boom"}', None, "f", True),))
    contents = {"parts": [{"inline_data": {"mime_type": "audio/wav"}}]}
    assert GEMINI.parse_content_field("contents", contents).media == ("audio",)
    tools = {"function_declarations": [{"name": "f", "parameters_json_schema": {"type": "object"}}]}
    assert GEMINI.parse_content_field("tools", tools).tools == (ToolDefinition("f", "", {"type": "object"}),)
    instruction = {"role": "user", "parts": [{"text": "a"}]}
    assert GEMINI.parse_content_field("system_instruction", instruction) == Message("system", ("a",))
    assert GEMINI.parse_options("/", {"generation_config": {"max_output_tokens": 5}}).max_output_tokens == 5


def test_embeddings_reads_inputs_and_usage():
    dialect = get_dialect_by_name("gemini-embeddings")
    assert dialect.parse_content_field("requests", [{"content": {"parts": [{"text": "a"}]}}] * 2).parts == ("a", "a")
    assert dialect.parse_content_field("instances", [{"content": "a"}]).parts == ("a",)
    predictions = [{"embeddings": {"statistics": {"token_count": 4}}}] * 2
    assert dialect.parse_reply(200, encode_compact_json({"predictions": predictions})).usage == Usage(8)
