"""Forks in each dialect. The recorded tool call has the id `old`, and the mock provider's has the id `t1`."""

import json

import pytest

from tests.support.harness import API_KEY
from tests.support.mock_provider import MockResponse, build_json_response
from tests.support.provider_payloads import STREAMS_BY_DIALECT

ARGUMENTS = {"city": "Köln"}
IMAGE_BLOCK = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
FUNCTION_CALL = {
    "type": "function_call",
    "id": "fc_0",
    "call_id": "old",
    "name": "weather",
    "arguments": json.dumps(ARGUMENTS),
}
FUNCTION_OUTPUT = {"type": "function_call_output", "call_id": "old", "output": "sunny"}
USER_MESSAGE = {"role": "user", "content": "Weather?"}


def build_response(reply_id, item):
    return {"id": reply_id, "status": "completed", "output": [item]}


def build_responses_case(second_request):
    base = {"model": "m", "instructions": "Be brief."}
    answer = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Sunny."}]}
    return (
        {"path": "/v1/responses"},
        [
            (base | {"input": "Weather?"}, build_response("resp_a", FUNCTION_CALL)),
            (base | second_request, build_response("resp_b", answer)),
        ],
        ("/v1/responses", "authorization"),
    )


def build_anthropic_case():
    tool_call_entry = {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": "old", "name": "weather", "input": ARGUMENTS}],
    }
    result = {"type": "tool_result", "tool_use_id": "old", "content": [{"type": "text", "text": "sunny"}, IMAGE_BLOCK]}
    base = {"model": "m", "system": "Be brief.", "max_tokens": 9}
    headers = {"x-api-key": API_KEY, "anthropic-version": "2023-06-01", "anthropic-beta": "b1"}
    return (
        {"path": "/v1/messages", "query": "beta=true&tenant=7", "headers": headers},
        [
            (base | {"messages": [USER_MESSAGE]}, tool_call_entry | {"stop_reason": "tool_use"}),
            (
                base | {"messages": [USER_MESSAGE, tool_call_entry, {"role": "user", "content": [result]}]},
                {"content": [{"type": "text", "text": "Sunny."}], "stop_reason": "end_turn"},
            ),
        ],
        ("/v1/messages?beta=true", "x-api-key"),
    )


def build_gemini_case():
    question = {"role": "user", "parts": [{"text": "Weather?"}]}
    tool_call_entry = {"role": "model", "parts": [{"functionCall": {"name": "weather", "args": ARGUMENTS}}]}
    result = {"role": "user", "parts": [{"functionResponse": {"name": "weather", "response": {"sky": "sunny"}}}]}
    base = {"systemInstruction": {"parts": [{"text": "Be brief."}]}}
    contents = [tool_call_entry, {"role": "model", "parts": [{"text": "Sunny."}]}]
    replies = [{"candidates": [{"content": content, "finishReason": "STOP"}]} for content in contents]
    return (
        {"path": "/v1beta/models/m:streamGenerateContent", "query": "alt=sse", "headers": {"x-goog-api-key": API_KEY}},
        [
            (base | {"contents": [question]}, replies[0]),
            (base | {"contents": [question, tool_call_entry, result]}, replies[1]),
        ],
        ("/v1beta/models/new:generateContent", "x-goog-api-key"),
    )


def build_bedrock_case():
    question = {"role": "user", "content": [{"text": "Weather?"}]}
    tool_call_entry = {
        "role": "assistant",
        "content": [{"toolUse": {"toolUseId": "old", "name": "weather", "input": ARGUMENTS}}],
    }
    result = {"role": "user", "content": [{"toolResult": {"toolUseId": "old", "content": [{"text": "sunny"}]}}]}
    base = {"system": [{"text": "Be brief."}]}
    answer = {"role": "assistant", "content": [{"text": "Sunny."}]}
    return (
        {"path": "/model/m/converse"},
        [
            (base | {"messages": [question]}, {"output": {"message": tool_call_entry}, "stopReason": "tool_use"}),
            (
                base | {"messages": [question, tool_call_entry, result]},
                {"output": {"message": answer}, "stopReason": "end_turn"},
            ),
        ],
        ("/model/new/converse", "authorization"),
    )


CASES = {
    "openai-responses": build_responses_case({"input": [USER_MESSAGE, FUNCTION_CALL, FUNCTION_OUTPUT]}),
    "openai-responses thread": build_responses_case({"previous_response_id": "resp_a", "input": [FUNCTION_OUTPUT]}),
    "anthropic": build_anthropic_case(),
    "gemini": build_gemini_case(),
    "bedrock": build_bedrock_case(),
}


@pytest.mark.parametrize("case", CASES)
def test_fork_builds_requests_in_recorded_dialect(workspace, case):
    request, exchanges, (target, key_header) = CASES[case]
    with workspace.create_harness() as harness:
        for body, reply in exchanges:
            harness.send_request(body, reply, **request)
    (workspace.directory / "new.txt").write_text("Be kind.")
    workspace.provider.enqueue_responses(
        MockResponse(STREAMS_BY_DIALECT[case.split()[0]], headers=[]), build_json_response(exchanges[1][1])
    )
    report = workspace.invoke_cli_json("fork", "last", "--model", "new", "--system", "new.txt")
    assert (report["diverged_at"], report["steps_kept"]) == (None, 2)
    last_request = workspace.provider.received_requests[1]
    assert last_request.target == target and last_request.headers[key_header].endswith(API_KEY)
    assert request.get("headers", {}).items() <= last_request.headers.items()
    body_text = last_request.body.decode()
    assert [body_text.count(text) for text in ("Be kind.", "Weather?", "SIGNED", "sunny", '"t1"')] == [1, 1, 1, 1, 2]
    assert not any(text in body_text for text in ("Be brief.", '"old"', "resp_a"))
    assert ("AAAA" in body_text) == (case == "anthropic")
    diff = workspace.invoke_cli_json("diff", "last", report["session_id"])
    assert (diff["verdict"], diff["steps"][1]["input"]) == ("same_output", [])


def test_fork_rebuilds_server_side_history_when_starting_mid_thread(workspace):
    request, exchanges, _ = CASES["openai-responses thread"]
    with workspace.create_harness("whole") as harness:
        for body, reply in exchanges:
            harness.send_request(body, reply, **request)
    with workspace.create_harness("tail") as harness:
        harness.send_request(*exchanges[1], **request)
    assert "stored at the provider" in workspace.get_cli_error("fork", "tail")
    workspace.provider.enqueue_responses(build_json_response(exchanges[1][1]))
    report = workspace.invoke_cli_json("fork", "whole", "--result", "1", "rain")
    assert workspace.request_bodies[0]["input"] == [USER_MESSAGE, FUNCTION_CALL, FUNCTION_OUTPUT | {"output": "rain"}]
    (row,) = workspace.invoke_cli_json("diff", "whole", report["session_id"])["steps"]
    assert row["input"] == [{"path": "a tool result", "before": '"sunny"', "after": '"rain"'}]


def test_fork_resolves_item_references_in_every_step(workspace):
    sent_history, resolved_history = [USER_MESSAGE], [USER_MESSAGE]
    with workspace.create_harness() as harness:
        for number in range(3):
            text = {"type": "output_text", "text": f"Forecast {number}."}
            reply_item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": [text]}
            harness.send_request(
                {"model": "m", "input": sent_history},
                build_response(f"resp_{number}", reply_item),
                path="/v1/responses",
            )
            question = {"role": "user", "content": f"And on day {number}?"}
            # The second reply is resent in full instead of by reference.
            sent_history = [
                *sent_history,
                reply_item if number == 1 else {"type": "item_reference", "id": reply_item["id"]},
                question,
            ]
            resolved_history += [reply_item, question]
        harness.send_request(
            {"model": "m", "input": sent_history}, build_response("resp_3", FUNCTION_CALL), path="/v1/responses"
        )
    workspace.provider.enqueue_responses(build_json_response(build_response("resp_4", FUNCTION_CALL)))
    assert workspace.invoke_cli_json("fork", "trip", "--from", "4", "--key-env", "SOME_KEY")["diverged_at"] is None
    assert [request["input"] for request in workspace.request_bodies] == [resolved_history]
