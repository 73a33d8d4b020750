"""Building and modifying requests with each dialect's `ConversationEditor`."""

import pytest

from agenttrace.dialects import get_dialect_by_name, get_dialect_for_endpoint
from agenttrace.dialects.types import ToolResult
from tests.support.provider_payloads import (
    REPLY_TEXT,
    RESPONSES_OUTPUT_ITEMS,
    STREAMS_BY_DIALECT,
    build_chat_chunk,
    build_gemini_response,
    encode_compact_json,
    encode_sse,
)

PATHS = {
    "openai-chat": "/v1/chat/completions",
    "openai-responses": "/v1/responses",
    "anthropic": "/v1/messages",
    "gemini": "/v1beta/models/old:streamGenerateContent?alt=sse",
    "bedrock": "/model/old/converse-stream",
}
RESPONSES_EDITOR = get_dialect_by_name("openai-responses").editor


@pytest.fixture(params=PATHS)
def dialect(request):
    return get_dialect_by_name(request.param)


@pytest.fixture
def reply_entries(dialect):
    return dialect.editor.build_reply_entries(dialect.to_text(STREAMS_BY_DIALECT[dialect.name]))


def test_build_reply_entries_preserves_content_and_signatures(dialect, reply_entries):
    reply = dialect.parse_reply(200, dialect.to_text(STREAMS_BY_DIALECT[dialect.name])).message
    messages = [dialect.parse_entry(entry) for entry in reply_entries]
    assert {message.role for message in messages} == {"assistant"}
    assert "".join(message.reasoning + message.text for message in messages) == "Hmm" + REPLY_TEXT
    assert messages[-1].tool_calls == reply.tool_calls
    assert dialect.name == "openai-chat" or b'"SIGNED"' in encode_compact_json(reply_entries)


def test_replace_tool_result_changes_one_built_result(dialect, reply_entries):
    results = [ToolResult('{"c":1}', "t1", "weather"), ToolResult('{"c":2}', "t2", "weather")]
    entries = dialect.editor.build_result_entries(reply_entries, results)
    before = encode_compact_json(entries)
    last_index = len(dialect.parse_entry(entries[-1]).tool_results) - 1
    edited = [*entries[:-1], dialect.editor.replace_tool_result(entries[-1], last_index, '{"c":3}')]
    parsed_results = [
        (result.call_id, result.text) for entry in edited for result in dialect.parse_entry(entry).tool_results
    ]
    assert parsed_results == [("t1", '{"c":1}'), ("t2", '{"c":3}')]
    assert encode_compact_json(entries) == before


def test_replace_tool_result_raises_when_result_is_missing(dialect):
    with pytest.raises(LookupError):
        dialect.editor.replace_tool_result(dialect.editor.build_user_entry("Hi"), 0, "x")


def test_replace_entry_text_keeps_reasoning_and_tool_calls(dialect, reply_entries):
    entry = next(entry for entry in reply_entries if dialect.parse_entry(entry).parts)
    old = dialect.parse_entry(entry)
    new = dialect.parse_entry(dialect.editor.replace_entry_text(entry, "Other"))
    assert (new.text, new.reasoning, new.tool_calls) == ("Other", old.reasoning, old.tool_calls)
    assert dialect.parse_entry(entry) == old


def test_standalone_request_accepts_new_model_and_system_text(dialect):
    editor = dialect.editor
    request = {} if "old" in PATHS[dialect.name] else {"model": "old", "stream": True}
    path, request = editor.build_standalone_request(PATHS[dialect.name], request, [editor.build_user_entry("Hi")])
    request = editor.replace_system_text(editor.replace_system_text(request, "One"), "Two")
    path, request = editor.replace_model(path, request, "new:1")
    options = dialect.parse_options(path, request)
    assert get_dialect_for_endpoint("POST", path) is dialect
    assert (options.model, options.stream) == ("new:1", False)
    assert "?" not in path
    fields = [field for field in dialect.content_fields if field in request and field != dialect.history_field]
    messages = [dialect.parse_content_field(field, request[field]) for field in fields]
    messages += map(dialect.parse_entry, editor.get_history(request))
    assert [(message.role, message.text) for message in messages] == [("system", "Two"), ("user", "Hi")]


@pytest.mark.parametrize(
    ("name", "path", "header"),
    [
        ("openai-chat", "/v1/chat/completions", ("authorization", "Bearer k")),
        ("openai-chat", "/openai/deployments/d/chat/completions", ("api-key", "k")),
        ("anthropic", "/v1/messages", ("x-api-key", "k")),
        ("anthropic", "/v1/models/claude-x:rawPredict", ("authorization", "Bearer k")),
        ("gemini", PATHS["gemini"], ("x-goog-api-key", "k")),
        ("bedrock", PATHS["bedrock"], ("authorization", "Bearer k")),
    ],
)
def test_build_auth_header_selects_provider_header(name, path, header):
    assert get_dialect_by_name(name).editor.build_auth_header(path, "k") == header


def test_chat_reply_entries_keep_streamed_signatures():
    detail = {"type": "reasoning.text", "index": 0}
    details = [{**detail, "text": "a", "signature": ""}, {**detail, "text": "b"}, {**detail, "signature": "S"}]
    call = {"id": "t", "function": {"name": "f"}, "extra_content": {"google": {"thought_signature": "G"}}}
    body = encode_sse(
        *(build_chat_chunk({"reasoning_details": [detail]}) for detail in details),
        build_chat_chunk({"tool_calls": [call]}),
    )
    [entry] = get_dialect_by_name("openai-chat").editor.build_reply_entries(body)
    assert entry["reasoning_details"] == [{**detail, "text": "ab", "signature": "S"}]
    assert entry["tool_calls"] == [{**call, "type": "function", "function": {"name": "f", "arguments": "{}"}}]


def test_gemini_reply_entries_keep_signature_that_follows_its_text():
    body = encode_sse(
        build_gemini_response({"text": "a"}),
        build_gemini_response({"text": "", "thoughtSignature": "S"}),
        build_gemini_response({"text": "b"}),
    )
    [entry] = get_dialect_by_name("gemini").editor.build_reply_entries(body)
    assert entry["parts"] == [{"text": "a", "thoughtSignature": "S"}, {"text": "b"}]


def test_anthropic_standalone_request_inherits_thread_fields():
    first = {"thread": {"type": "create"}, "tools": [{"name": "f"}], "system": "Old"}
    request = {"thread": {"type": "continue"}, "system": "New"}
    _, standalone = get_dialect_by_name("anthropic").editor.build_standalone_request("/", request, [], [first])
    assert standalone == {"tools": [{"name": "f"}], "system": "New", "messages": []}


def test_responses_standalone_request_uses_no_server_side_state():
    server_side_reasoning = {"type": "reasoning", "id": "rs_0", "summary": []}
    history = RESPONSES_EDITOR.resolve_references(
        [{"id": "rs_0"}, {"type": "item_reference", "id": "msg_1"}], [server_side_reasoning, *RESPONSES_OUTPUT_ITEMS]
    )
    _, request = RESPONSES_EDITOR.build_standalone_request(
        "/", {"previous_response_id": "r", "conversation": "c"}, history
    )
    assert request == {
        "input": [{"type": "message", "role": "assistant", "content": RESPONSES_OUTPUT_ITEMS[1]["content"]}]
    }


def test_responses_replace_system_text_edits_input_item():
    items = [{"type": "additional_tools", "role": "developer"}, {"role": "developer", "content": "Old"}]
    expected = {"input": [items[0], {"role": "developer", "content": "New"}]}
    assert RESPONSES_EDITOR.replace_system_text({"input": items}, "New") == expected


@pytest.mark.parametrize(
    ("call_type", "output"),
    [
        ("custom_tool_call", "ok"),
        ("apply_patch_call", "ok"),
        ("shell_call", [{"stdout": "ok", "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}] * 2),
    ],
)
def test_responses_result_entry_matches_type_of_its_call(call_type, output):
    recorded = {"type": f"{call_type}_output", "call_id": "a", "output": output}
    results = get_dialect_by_name("openai-responses").parse_entry(recorded).tool_results
    [entry] = RESPONSES_EDITOR.build_result_entries([{"type": call_type, "call_id": "a"}], results)
    assert entry.items() >= recorded.items()
