"""Findings as the recorder produces them: deduplication, verdicts, restarts and detector failures."""

import json
import time

import msgspec
import pytest

from agenttrace.findings.detectors.hidden_tool_error import HiddenToolErrorDetector
from agenttrace.findings.detectors.tool_loop import is_looping
from agenttrace.queries.call_loader import CallLoader
from agenttrace.settings import Settings
from agenttrace.settings.findings import FINDING_KINDS
from agenttrace.storage import lookups
from benchmarks.scenarios import SCENARIOS, run_scenarios
from tests.support.harness import RecorderHarness, build_completion, build_tool_call


def list_findings(harness):
    return [finding for trace in harness.list_traces() for finding in trace["findings"]]


def list_finding_kinds(harness):
    return [finding["kind"] for finding in list_findings(harness)]


def repeat_failing_tool(chat, repeat_count):
    for _ in range(repeat_count):
        chat.call_tool("bash", "Exit code 2\nno rule", command="make")


def test_tool_loop_is_reported_once_across_restart(tmp_path):
    with RecorderHarness(tmp_path) as harness:
        chat = harness.start_chat("Build it.")
        repeat_failing_tool(chat, 140)
    with RecorderHarness(tmp_path) as chat.harness:
        repeat_failing_tool(chat, 3)
        chat.call_tool("ls", "Makefile")
        repeat_failing_tool(chat, 5)
    (finding,) = list_findings(harness)
    assert finding["steps"] == [1, 2, 3]
    assert finding["message"].startswith(
        'bash was called 3 times with the same arguments ({"command":"make"}) at steps 1, 2 and 3'
    )
    assert [trace["status"] for trace in harness.list_traces()] == ["loop_detected"]


def test_tool_loop_verdict_is_set_before_request_is_forwarded(tmp_path):
    with RecorderHarness(tmp_path) as harness:
        chat = harness.start_chat("Build it.")
        repeat_failing_tool(chat, 3)
        exchange = harness.start_request(chat.body)
        assert harness.run_on_recorder(lambda context: context.get_call(exchange).trace.verdict) == "loop_detected"
        harness.finish_request(exchange, {"error": {"message": "Overloaded"}}, 500)
        chat.add_reply("I cannot build it.")
        assert list_finding_kinds(harness) == ["tool_loop"]
        assert harness.list_traces()[0]["status"] == "loop_detected"


def test_trace_is_degraded_when_agent_leaves_loop_and_finishes(tmp_path):
    with RecorderHarness(tmp_path) as harness:
        chat = harness.start_chat("Build it.")
        repeat_failing_tool(chat, 4)
        chat.call_tool("bash", "Exit code 0", command="make all")
        chat.add_reply("Built.")
        (trace,) = harness.list_traces()
        calls = CallLoader(harness.db).load_session_calls(trace["session_id"])
    assert trace["status"] == "degraded"
    assert [is_looping(call, harness.settings.findings) for call in calls] == [False, False, False, True, True, False]


@pytest.mark.parametrize(("pause_seconds", "poll_count", "expected"), [(10, 20, False), (60, 14, True), (3, 105, True)])
def test_is_looping_tolerates_polling_with_pauses(tmp_path, pause_seconds, poll_count, expected):
    with RecorderHarness(tmp_path) as harness:
        chat = harness.start_chat("Wait for it.")
        for _ in range(poll_count):
            chat.call_tool("job_status", "pending", job=1)
        harness.flush()
        call = CallLoader(harness.db).load_session_calls(harness.list_sessions()[0]["id"])[-1]
    for tool_span in call.recent_tools:
        tool_span.ended_at = tool_span.started_at + pause_seconds
    assert is_looping(call, harness.settings.findings) == expected


def test_hidden_tool_error_degrades_trace_and_cites_steps(tmp_path):
    with RecorderHarness(tmp_path) as harness:
        chat = harness.start_chat("Mail Ann.")
        chat.call_tool("send_{mail}", "Error: {refused}", to="ann")
        chat.add_reply("Sent.")
        (trace,) = harness.list_traces()
    assert trace["status"] == "degraded"
    assert trace["findings"][0]["steps"] == [1, 2]
    assert trace["findings"][0]["message"].startswith("send_{mail} failed at step 1 (Error: {refused}) and nothing")


def test_context_truncated_is_reported_once_for_sliding_window(tmp_path):
    with RecorderHarness(tmp_path) as harness:
        chat = harness.start_chat("No nuts, please. " * 20)
        for day in range(8):
            chat.call_tool("menu", f"Day {day}", day=day)
            del chat.messages[1:-4]
        (finding,) = list_findings(harness)
    assert (finding["kind"], finding["position"], finding["steps"]) == ("context_truncated", 2, [2, 3])
    assert finding["tokens_before"] > finding["tokens_after"]
    assert "a user message (No nuts, please." in finding["message"]


def test_cache_break_reports_extra_cost(tmp_path):
    prices = {"models": [{"match": "house", "input": 10, "output": 10, "cache_read": 1}]}
    with RecorderHarness(tmp_path, prices=prices) as harness:
        chat = harness.start_chat("Go.", "It is 10:00.", {"model": "house"})
        for step, cached_tokens in enumerate([100_000, 0, 100_000, 0]):
            chat.messages[0]["content"] = f"It is 10:0{step}."
            usage = {
                "prompt_tokens": 101_000,
                "completion_tokens": 1,
                "prompt_tokens_details": {"cached_tokens": cached_tokens},
            }
            chat.add_reply(build_tool_call("look", step=step), usage=usage)
            chat.add_tool_results("seen")
        (finding,) = list_findings(harness)
    assert finding["extra_cost_usd"] == pytest.approx(0.9)
    assert "because the system prompt changed (It is 10:01.): 100,000 tokens" in finding["message"]


def test_cost_outlier_uses_stored_baseline_and_totals_after_restart(tmp_path):
    headers = {"x-agenttrace-agent": "clerk"}
    usage = {"prompt_tokens": 6000, "completion_tokens": 0}
    with RecorderHarness(tmp_path) as harness:
        for task in range(10):
            harness.start_chat(f"Task {task}", headers=headers).add_reply("Done.")
        chat = harness.start_chat("A large task", headers=headers)
        chat.add_reply(build_tool_call("look"), usage=usage)
        chat.add_tool_results("seen")
    with RecorderHarness(tmp_path) as chat.harness:
        chat.add_reply("Done.", usage=usage)
    (finding,) = list_findings(harness)
    assert (finding["kind"], finding["used"], finding["median"]) == ("cost_outlier", 12_000, 110)


def test_detectors_ignore_replayed_and_refused_calls(tmp_path):
    body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Hello"}]}
    with RecorderHarness(tmp_path) as harness:
        for index in range(6):
            harness.send_request(body, build_completion("Hi."), started_at=time.time() + 100 * index)
    with RecorderHarness(tmp_path, replay="all") as harness:
        statuses = [harness.send_request(body).status for _ in range(12)]
    assert statuses == [200] * 6 + [400] * 6
    assert list_finding_kinds(harness) == []


def test_detectors_ignore_auxiliary_traces(tmp_path):
    with RecorderHarness(tmp_path) as harness:
        harness.start_chat("Fix the build.", "You are a title generator.").add_reply("Fixing the", finish="length")
        assert list_finding_kinds(harness) == []


def test_findings_contain_no_quotes_when_content_is_metadata(tmp_path):
    scenarios_by_kind = {
        scenario.kind: scenario for scenario in SCENARIOS if scenario.should_fire and scenario.part == "tuning"
    }
    scenarios = list(scenarios_by_kind.values())
    full_results = run_scenarios(scenarios, tmp_path / "whole", content="whole")
    metadata_results = run_scenarios(scenarios, tmp_path / "metadata", content="metadata")
    assert {finding["kind"] for findings in metadata_results for finding in findings} == set(FINDING_KINDS)
    quotes = {
        full_finding[name]
        for full_findings, metadata_findings in zip(full_results, metadata_results, strict=True)
        for full_finding, metadata_finding in zip(full_findings, metadata_findings, strict=True)
        for name in full_finding.keys() - metadata_finding.keys()
        if len(full_finding[name]) > 4
    }
    assert len(quotes) >= 7
    metadata_json = json.dumps(metadata_results, ensure_ascii=False)
    assert not [quote for quote in quotes if json.dumps(quote, ensure_ascii=False)[1:-1] in metadata_json]


def test_ignore_setting_disables_detector_and_rejects_unknown_kind(tmp_path):
    with RecorderHarness(tmp_path, findings={"ignore": ["tool_loop"]}) as harness:
        repeat_failing_tool(harness.start_chat("Build it."), 5)
        assert (list_finding_kinds(harness), harness.list_traces()[0]["status"]) == ([], "running")
    with pytest.raises(msgspec.ValidationError, match="loops"):
        msgspec.convert({"findings": {"ignore": ["loops"]}}, Settings)


def test_detector_exception_is_reported_once_and_isolated(tmp_path, monkeypatch):
    monkeypatch.setattr(HiddenToolErrorDetector, "detect", lambda self, call: 1 / 0)
    with RecorderHarness(tmp_path) as harness:
        chat = harness.start_chat("Go.")
        chat.call_tool("look", "seen")
        chat.add_reply("First,", finish="length")
        assert (len(harness.list_calls()), list_finding_kinds(harness)) == (2, ["reply_cut_off"])
        events = lookups.get_session_events(harness.db, harness.list_sessions()[0]["id"])
    assert [event.message for event in events if event.type == "fault"] == [
        "The check for hidden_tool_error failed with ZeroDivisionError, so such findings may be missing."
    ]


def test_detectors_accept_arguments_of_any_json_type(tmp_path):
    shapes = ['"text"', "[1, [2]]", "null", "{", "7", '{"q": null}', '{"q": ""}', '{"command": [{}], "id": [[true]]}']
    with RecorderHarness(tmp_path) as harness:
        for name in ("search", "bash", "send"):
            for shape in shapes:
                chat = harness.start_chat(f"{name} {shape}", session="shapes")
                for _ in range(3):
                    chat.add_reply(build_tool_call(name) | {"function": {"name": name, "arguments": shape}})
                    chat.add_tool_results("Error: no")
                chat.add_reply("It is done.")
        kinds_by_trace = [[finding["kind"] for finding in trace["findings"]] for trace in harness.list_traces()]
        assert kinds_by_trace == [["tool_loop", "hidden_tool_error"]] * 24


def test_detectors_report_nothing_after_restart_when_content_is_metadata(tmp_path):
    with RecorderHarness(tmp_path, content="metadata") as harness:
        chat = harness.start_chat("Read them all.", session="reading")
        for index in range(5):
            chat.call_tool("read_file", f"File {index}. " * 20, path=f"{index}.py")
    with RecorderHarness(tmp_path, content="metadata") as chat.harness:
        chat.call_tool("read_file", "The last.", path="last.py")
        chat.add_reply("Read.")
    assert (len(harness.list_calls()), list_finding_kinds(harness)) == (7, [])
