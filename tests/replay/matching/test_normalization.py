"""Differences that the client causes: the order of parallel tool results, and refreshed tool credentials."""

import pytest

from tests.support.replay import record_exchanges, start_replay


def build_chat_results(results):
    calls = [{"id": name, "type": "function", "function": {"name": "look", "arguments": "{}"}} for name in "ba"]
    messages = [{"role": "tool", "tool_call_id": name, "content": text} for name, text in results]
    return {"model": "m", "messages": [{"role": "assistant", "tool_calls": calls}, *messages]}


def build_anthropic_results(results):
    calls = [{"type": "tool_use", "id": name, "name": "look", "input": {}} for name in "ba"]
    blocks = [{"type": "tool_result", "tool_use_id": name, "content": text} for name, text in results]
    return {"model": "m", "messages": [{"role": "assistant", "content": calls}, {"role": "user", "content": blocks}]}


def build_responses_results(results):
    items = [{"type": "function_call_output", "call_id": name, "output": text} for name, text in results]
    return {"model": "m", "previous_response_id": "resp_1", "input": items}


def build_gemini_results(results):
    calls = [{"functionCall": {"name": name, "args": {}}} for name in "ba"]
    parts = [{"functionResponse": {"name": name, "response": {"text": text}}} for name, text in results]
    return {"contents": [{"role": "model", "parts": calls}, {"role": "user", "parts": parts}]}


@pytest.mark.parametrize(
    ("path", "build_body"),
    [
        ("/v1/chat/completions", build_chat_results),
        ("/v1/messages", build_anthropic_results),
        ("/v1/responses", build_responses_results),
        ("/v1beta/models/m:generateContent", build_gemini_results),
    ],
)
def test_replay_ignores_order_of_tool_results_but_not_their_assignment(tmp_path, path, build_body):
    record_exchanges(tmp_path, (build_body([("a", "ann@example.com"), ("b", "two")]), {}), path=path)
    with start_replay(tmp_path) as harness:
        assert harness.send_request(build_body([("b", "ann@example.com"), ("a", "two")]), path=path).refusal_code
        assert harness.send_request(build_body([("b", "two"), ("a", "ann@example.com")]), path=path).status == 200


def build_header_body(token, tenant):
    headers = {"Authorization": f"Bearer {token}", "X-Tenant": tenant}
    return {"model": "m", "input": "Go", "tools": [{"type": "mcp", "server_label": "shop", "headers": headers}]}


def build_authorization_body(token, tenant):
    return {"model": "m", "input": "Go", "tools": [{"type": "mcp", "server_label": tenant, "authorization": token}]}


def build_anthropic_server_body(token, tenant):
    servers = [{"type": "url", "name": tenant, "authorization_token": token}]
    return {"model": "m", "messages": [{"role": "user", "content": "Go"}], "mcp_servers": servers}


@pytest.mark.parametrize("tokens", [("Zk8fQ2vLr7Xp3NdW4", "Hn3kB8cYd5Rj6WtQ9"), ("a", "b")], ids=["masked", "clear"])
@pytest.mark.parametrize(
    ("path", "build_body"),
    [
        ("/v1/responses", build_header_body),
        ("/v1/responses", build_authorization_body),
        ("/v1/messages", build_anthropic_server_body),
    ],
)
def test_replay_ignores_refreshed_token_of_hosted_mcp_server(tmp_path, path, build_body, tokens):
    recorded = build_body(tokens[0], "one")
    record_exchanges(tmp_path, (recorded, {"tools": recorded.get("tools")}), path=path)
    with start_replay(tmp_path) as harness:
        assert harness.send_request(build_body(tokens[1], "two"), path=path).refusal_code
        assert harness.send_request(build_body(tokens[1], "one"), path=path).status == 200
