"""What `content: metadata` and `agenttrace delete` leave in the store."""

import json
import re

import pytest

from agenttrace.recording.run_info import RunInfo
from agenttrace.storage.tables import audit, counters
from agenttrace.storage.tables.tool_runs import ToolRunRow
from tests.support import provider_payloads
from tests.support.harness import RecorderHarness, build_completion, build_tool_call
from tests.support.stored_data import invoke_cli, invoke_cli_json, read_stored_bytes, record_mail_session


def build_canary_run_info():
    return RunInfo(None, ["agent", "canary23"], {"A": "canary24"})


def record_canary_traffic(harness):
    """Record a session with a numbered canary string in each field that could leak recorded text."""
    tools = [{"type": "function", "function": {"name": "send_mail", "description": "canary01"}}]
    options = {"tools": tools, "stop": ["canary02"]}
    request_options = {"headers": {"user-agent": "canary03"}, "query": "api-version=canary04"}
    chat = harness.start_chat("canary05 " + "long " * 200, "canary06", options, **request_options)
    error_body = {"error": {"code": "rate_limit_exceeded", "message": "canary07"}}
    harness.send_request(chat.body, error_body, 429, **request_options)
    chat.add_reply("canary08 zoe@corp-mail.com", build_tool_call("send_mail", to="canary09", canary10="canary11"))
    chat.add_tool_results("canary12")
    for _ in range(6):
        chat.call_tool("look", "Error: canary13", what="canary14")
    completion = build_completion("canary15")
    completion["choices"][0]["message"]["reasoning_content"] = "canary16"
    exchange = harness.start_request(chat.body, **request_options)
    harness.finish_request(exchange, completion, headers={"x-request-id": "canary17"})
    stream = provider_payloads.encode_sse(
        provider_payloads.build_chat_chunk({"content": "canary18"}), {"error": {"message": "canary19: no"}}
    )
    harness.send_request({"model": "m", "messages": [{"role": "user", "content": "canary20"}]}, stream)
    harness.send_request(b"canary21", b"canary22", path="/v1/files")
    harness.flush()
    session_id = harness.engine.session_id
    row = ToolRunRow("r", session_id, None, 0, 0, "canary25", "tools/list", "", "", b"{}", b'"canary26"')
    harness.run_on_recorder(lambda context: context.write_tool_rows(context.launched_session, [row]))


def find_stored_canaries(data_directory):
    return {int(number) for number in re.findall(rb"canary(\d\d)", read_stored_bytes(data_directory))}


@pytest.mark.sqlite_only
@pytest.mark.parametrize(("content", "expected"), [("whole", set(range(1, 27))), ("metadata", set())])
def test_store_contains_recorded_text_only_when_content_is_whole(tmp_path, content, expected):
    with RecorderHarness(tmp_path, build_canary_run_info(), content=content) as harness:
        record_canary_traffic(harness)
        harness.flush()
        invoke_cli_json(tmp_path, "search", "anything")
        assert (tmp_path / "agenttrace.db-wal").stat().st_size
        assert find_stored_canaries(tmp_path) == expected
    assert (b'"sealed"' in read_stored_bytes(tmp_path)) == (content == "whole")


@pytest.mark.sqlite_only
def test_delete_removes_all_text_except_audit_target(tmp_path):
    with RecorderHarness(tmp_path, build_canary_run_info()) as harness:
        record_canary_traffic(harness)
    assert invoke_cli_json(tmp_path, "search", "canary12")
    assert invoke_cli(tmp_path, "delete", "last", "--yes").exit_code == 0
    assert find_stored_canaries(tmp_path) == {9}  # The audit log keeps the recipient of the mail.


def test_metadata_mode_keeps_links_costs_findings_and_audit_rows(tmp_path):
    with RecorderHarness(tmp_path, RunInfo(), content="metadata") as harness:
        record_canary_traffic(harness)
        (session,) = harness.list_sessions()
        trace = harness.list_traces()[0]
        assert (session["kept"], trace["calls"]) == ("metadata", 9)
        assert trace["cost_usd"] > 0
        assert "tool_loop" in [finding["kind"] for finding in trace["findings"]]
        assert [row["error"] for row in harness.list_calls() if row["error"]] == ["rate_limit_exceeded", "error"]
        assert [(entry.tool, entry.result) for entry in audit.iter_entries(harness.db)] == [("send_mail", "ok")]
    output = invoke_cli(tmp_path, "show").output
    argument_hashes = re.findall(r"look\(19 characters (#\w+)\)  error  → 15 characters", output)
    assert (len(argument_hashes), len(set(argument_hashes))) == (6, 1)
    assert "not stored" in invoke_cli(tmp_path, "show", "--step", "2").output


def test_metadata_call_is_not_loaded_from_artifacts_of_another_session(tmp_path):
    for content in ("whole", "metadata"):
        with RecorderHarness(tmp_path, RunInfo(), content=content) as harness:
            record_mail_session(harness, "rain")
    assert json.loads(invoke_cli(tmp_path, "show", "--step", "1", "--json").output)["context"] is None


def test_metadata_mode_keeps_one_trace_across_branches_and_deletions(tmp_path):
    with RecorderHarness(tmp_path, content="metadata") as harness:
        chat = harness.start_chat("Name a colour")
        chat.add_reply("Red")
        initial_messages = list(chat.messages)
        for instruction in ("Darker", "Lighter"):
            chat.messages = [*initial_messages, {"role": "user", "content": instruction}]
            chat.add_reply(f"A {instruction.lower()} red")
            harness.flush()
            counters.increment_counter(harness.db, counters.DELETIONS)
        assert [trace["calls"] for trace in harness.list_traces()] == [3]
