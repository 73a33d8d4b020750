"""Parsing of OpenAI's Responses format."""

import pytest

from agenttrace.dialects import get_dialect_by_name
from agenttrace.dialects.types import Message, RequestOptions, ToolCall, ToolDefinition, ToolResult
from tests.support.harness import RecorderHarness
from tests.support.provider_payloads import (
    RESPONSES_EVENTS,
    RESPONSES_OUTPUT_ITEMS,
    STREAMS_BY_DIALECT,
    encode_compact_json,
    encode_sse,
)

RESPONSES = get_dialect_by_name("openai-responses")


def parse_response(*items, **fields):
    document = {"id": "resp_1", "status": "completed", "output": items, **fields}
    return RESPONSES.parse_reply(200, encode_compact_json(document))


def test_server_side_state_is_read_from_options_and_reply():
    options = {"previous_response_id": "resp_0", "conversation": {"id": "conv_1"}, "max_output_tokens": 5}
    expected = RequestOptions(None, False, 5, None, "resp_0", "conv_1", provider_stores_reply=True)
    assert RESPONSES.parse_options("/", options) == expected
    options = {"store": False, "conversation": "conv_1"}
    assert RESPONSES.parse_options("/", options) == RequestOptions(conversation_id="conv_1")
    assert parse_response(*RESPONSES_OUTPUT_ITEMS).referable_ids == ("resp_1", "rs_1", "msg_1", "fc_1")
    assert parse_response(*RESPONSES_OUTPUT_ITEMS[::-1]).referable_ids == ("resp_1", "msg_1", "rs_1", "fc_1")


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        ({"type": "item_reference", "id": "msg_1"}, Message("assistant", reference="msg_1")),
        ({"id": "msg_1"}, Message("assistant", reference="msg_1")),
        ({"type": "reasoning", "id": "rs_1", "summary": []}, Message("assistant")),
        ({"role": "developer", "content": [{"type": "input_text", "text": "Hi"}]}, Message("system", ("Hi",))),
        ({"type": "agent_message", "content": [{"type": "input_text", "text": "Hi"}]}, Message("user", ("Hi",))),
        (
            {"type": "additional_tools", "role": "developer", "tools": [{"name": "ns", "tools": [{"name": "exec"}]}]},
            Message("system", tools=(ToolDefinition("exec"),)),
        ),
        (
            {"type": "custom_tool_call", "id": "ctc_1", "call_id": "a", "name": "exec", "input": "run()"},
            Message("assistant", tool_calls=(ToolCall("exec", "a", "run()"),)),
        ),
        (
            {"type": "custom_tool_call_output", "call_id": "a", "output": [{"type": "input_text", "text": "x"}] * 2},
            Message("tool", tool_results=(ToolResult("x\nx", "a"),)),
        ),
        (
            {"type": "computer_call_output", "call_id": "a", "output": {"type": "computer_screenshot"}},
            Message("tool", tool_results=(ToolResult("", "a"),), media=("image",)),
        ),
    ],
)
def test_parse_entry_reads_each_item_type(item, expected):
    assert RESPONSES.parse_entry(item) == expected


@pytest.mark.parametrize(
    ("item", "name", "by_provider"),
    [
        ({"type": "web_search_call", "id": "ws_1"}, "web_search", True),
        ({"type": "tool_search_call", "execution": "server"}, "tool_search", True),
        ({"type": "tool_search_call", "execution": "client"}, "tool_search", False),
        ({"type": "shell_call", "environment": {"type": "container_reference"}}, "shell", True),
        ({"type": "shell_call", "environment": {"type": "local"}}, "shell", False),
        ({"type": "apply_patch_call"}, "apply_patch", False),
        ({"type": "mcp_approval_request", "name": "ask"}, "ask", False),
    ],
)
def test_parse_reply_distinguishes_server_and_client_tools(item, name, by_provider):
    reply = parse_response(item)
    assert [(tool_call.name, tool_call.by_provider) for tool_call in reply.message.tool_calls] == [(name, by_provider)]
    assert reply.finish == ("stop" if by_provider else "tool_calls")


def test_server_tool_call_contains_its_result_and_has_assistant_role():
    item = {"type": "mcp_call", "id": "mcp_1", "name": "ask", "arguments": "{}", "error": "Down"}
    assert parse_response(item).message.tool_results == (ToolResult("Down", "mcp_1", "ask", True),)
    assert RESPONSES.parse_entry(item) == parse_response(item).message


@pytest.mark.parametrize(
    ("fields", "finish", "error"),
    [
        ({"status": "queued"}, "queued", None),
        ({"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}, "length", None),
        ({"status": "incomplete", "incomplete_details": {"reason": "content_filter"}}, "refusal", None),
        ({"output": [{"type": "message", "content": [{"type": "refusal", "refusal": "No"}]}]}, "refusal", None),
        ({"status": "failed", "error": {"code": "server_error", "message": "Oops"}}, None, "server_error: Oops"),
    ],
)
def test_parse_reply_maps_status_to_finish_reason(fields, finish, error):
    reply = parse_response(**fields)
    assert (reply.finish, reply.error, reply.complete) == (finish, error, True)


def test_stream_rebuilds_output_when_terminal_event_omits_it():
    terminal_event = {"type": "response.completed", "response": {**RESPONSES_EVENTS[-1]["response"], "output": []}}
    expected = RESPONSES.parse_reply(200, STREAMS_BY_DIALECT[RESPONSES.name])
    assert RESPONSES.parse_reply(200, encode_sse(*RESPONSES_EVENTS[:-1], terminal_event)) == expected


def test_stream_reports_error_event_without_error_key():
    body = encode_sse(RESPONSES_EVENTS[0], {"type": "error", "code": "rate_limit_exceeded", "message": "Wait"})
    assert RESPONSES.parse_reply(200, body).error == "rate_limit_exceeded: Wait"


def test_item_reference_to_function_call_is_linked_and_paired_with_result(tmp_path):
    question = {"role": "user", "content": "Weather?"}
    result = {"type": "function_call_output", "call_id": "t1", "output": "sunny"}
    next_history = [question, {"type": "item_reference", "id": "fc_1"}, result]
    with RecorderHarness(tmp_path) as harness:
        for number, history, output in (
            (1, [question], RESPONSES_OUTPUT_ITEMS[2:]),
            (2, next_history, RESPONSES_OUTPUT_ITEMS[1:2]),
        ):
            reply = {"id": f"resp_{number}", "status": "completed", "output": output}
            harness.send_request({"model": "m", "input": history}, reply, path="/v1/responses")
    assert [trace["calls"] for trace in harness.list_traces()] == [2]
    assert [span["result"] for span in harness.get_tree() if span["kind"] == "tool"] == ["sunny"]
