"""The pytest plugin, tested by running pytest in a subprocess."""

import subprocess
import sys
from xml.etree import ElementTree

import pytest

from agenttrace.recording.run_info import RunInfo
from tests.support.harness import RecorderHarness, build_tool_call
from tests.support.mock_provider import MockProvider, build_chat_responder, build_error_response
from tests.support.workspace import Workspace

AGENT_SOURCE = """
import json, os, urllib.request

BASE_URL = os.environ["OPENAI_BASE_URL"]  # Like a client that is created at import time.

def run_agent(question):
    messages = [{"role": "user", "content": question}]
    while True:
        body = json.dumps({"model": "gpt-4o-mini", "messages": messages}).encode()
        headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
        try:
            reply = urllib.request.urlopen(urllib.request.Request(BASE_URL + "/chat/completions", body, headers))
        except OSError:
            return "Sorry."
        messages.append(json.load(reply)["choices"][0]["message"])
        if not (calls := messages[-1].get("tool_calls")):
            return messages[-1]["content"]
        messages += [{"role": "tool", "tool_call_id": call["id"], "content": "sent"} for call in calls]

if __name__ == "__main__":
    run_agent("Write.")
"""

TESTS_SOURCE = """
import contextlib, os, subprocess, sys
import pytest
from agenttrace import tool
from agent import run_agent

IS_SECOND_RUN = "SECOND_RUN" in os.environ

def test_in_process(agenttrace):
    assert run_agent("Write to ada.lovelace@gmail.com.") == "Done."
    assert (agenttrace.tools_called, agenttrace.findings, agenttrace.calls) == (["mail"], [], 2)
    assert agenttrace.called("mail", to="ada.lovelace@gmail.com") and not agenttrace.called("mail", to="x@gmail.com")
    assert agenttrace.cost_usd == pytest.approx(2 * (12 * 0.15 + 5 * 0.6) / 1e6)

@pytest.mark.agenttrace
@pytest.mark.parametrize("name", ["a/b", "a:b"])
async def test_async(name):
    assert run_agent(name) == "Done."

@pytest.mark.agenttrace("own.jsonl")
def test_subprocess():
    subprocess.run([sys.executable, "agent.py"], check=True)

def test_changed(agenttrace):
    run_agent("Say goodbye." if IS_SECOND_RUN else "Say hello.")

@pytest.mark.parametrize("drift", [0, 1])
def test_tool(agenttrace, drift):
    payments = []

    @tool
    def pay(amount):
        payments.append(amount)

    with contextlib.suppress(Exception):
        pay(5 + drift * IS_SECOND_RUN)
    assert (agenttrace.tools_called, bool(payments)) == (["pay"], agenttrace.recording)

def test_failing(agenttrace):
    assert run_agent("Hello.") == "Never."

def test_swallowed_error(agenttrace):
    run_agent("Break.")

def test_no_call(agenttrace):
    if IS_SECOND_RUN:
        with pytest.raises(OSError):
            sys.audit("socket.getaddrinfo", "api.openai.com", 443)

def test_environment():
    assert not {"OPENAI_BASE_URL", "AGENTTRACE_URL", "ANTHROPIC_API_KEY"} & os.environ.keys()
    assert ("OPENAI_API_KEY" in os.environ) != IS_SECOND_RUN
"""

UNRELATED_TEST_SOURCE = """
import sys

def test_imports():
    assert [name for name in sys.modules if name.startswith("agenttrace.")] == ["agenttrace.pytest_plugin"]
"""


def respond_to_agent(request):
    last_message = request.json["messages"][-1]["content"]
    if last_message == "Break.":
        return build_error_response(401)
    if "ada" in last_message:
        return build_chat_responder(calls=[("mail", {"to": "ada.lovelace@gmail.com"})])(request)
    return build_chat_responder("Done.")(request)


@pytest.fixture
def workspace(tmp_path):
    with MockProvider() as provider:
        yield Workspace(tmp_path, provider)


def run_pytest(workspace, *arguments, **variables):
    """Return the failure text of each test by name. It is empty for a test that passed."""
    # Without the AGENTTRACE_* variables, the plugin has to find agenttrace.yaml in pytest's root directory.
    environment = {name: value for name, value in workspace.environment.items() if not name.startswith("AGENTTRACE_")}
    environment |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **variables}
    command = [sys.executable, "-m", "pytest", "-p", "agenttrace.pytest_plugin", "-p", "pytest_asyncio.plugin"]
    command += ["--asyncio-mode=auto", "-o", "agenttrace_on_import=true", "--junitxml=out.xml", *arguments]
    subprocess.run(command, cwd=workspace.directory, env=environment, capture_output=True)
    test_cases = ElementTree.parse(workspace.directory / "out.xml").iter("testcase")
    return {case.get("name").removeprefix("test_"): "".join(case.itertext()) for case in test_cases}


def test_plugin_records_and_then_replays_without_api_key(workspace):
    (workspace.directory / "agent.py").write_text(AGENT_SOURCE)
    (workspace.directory / "test_agent.py").write_text(TESTS_SOURCE)
    existing_cassette = workspace.directory / "cassettes/test_agent/test_swallowed_error.jsonl"
    existing_cassette.parent.mkdir(parents=True)
    existing_cassette.write_text("good")
    workspace.provider.default_response = respond_to_agent

    failures = run_pytest(workspace, "--agenttrace-record", OPENAI_API_KEY="sk-real-0123456789abcdefghij")
    assert {name for name in failures if failures[name]} == {"failing", "swallowed_error", "no_call"}, failures
    assert "was kept" in failures["swallowed_error"] and existing_cassette.read_text() == "good"
    assert "made no call" in failures["no_call"]
    assert len(list(existing_cassette.parent.glob("test_async*"))) == 2
    assert not any("sk-real" in path.read_text() for path in workspace.directory.rglob("*.jsonl"))

    workspace.provider.reset()
    (existing_cassette.parent / "test_no_call.jsonl").write_bytes((workspace.directory / "own.jsonl").read_bytes())
    failures = run_pytest(workspace, SECOND_RUN="1")
    passed = {name for name in failures if not failures[name]}
    assert passed == {"in_process", "async[a/b]", "async[a:b]", "subprocess", "tool[0]", "environment"}, failures
    assert "Say hello." in failures["changed"] and "Say goodbye." in failures["changed"]
    assert "pytest --agenttrace-record test_agent.py::test_failing" in failures["failing"]
    assert "diverged from its cassette" in failures["tool[1]"] and "`pay` was not run" in failures["tool[1]"]
    assert "line 1" in failures["swallowed_error"]
    assert "tried to reach api.openai.com" in failures["no_call"]
    assert not workspace.provider.received_requests and not (workspace.directory / ".agenttrace").exists()


def test_exported_test_passes_unmodified(workspace):
    (workspace.directory / "agent.py").write_text(AGENT_SOURCE)
    code_injection = '"""\'); import os; os._exit(3) #'
    for name, command in (("run", ["python3", "agent.py", code_injection]), ("served", [])):
        with RecorderHarness(workspace.data_directory, RunInfo(name, command)) as harness:
            chat = harness.start_chat("Write.", None)
            for _ in range(6):
                chat.add_reply(build_tool_call(code_injection))
                chat.add_tool_results("sent")
            chat.add_reply("Done.")
        assert workspace.run_cli("export", name, "--as-test", "-o", f"tests/test_{name}.py").returncode == 0
    assert "tool_loop" in (workspace.directory / "tests/test_run.py").read_text()
    result = workspace.run_cli("export", "run", "--as-test", "-o", "tests/test_run.py")
    assert result.returncode == 1 and "exists" in result.stderr
    assert not workspace.provider.received_requests
    failures = run_pytest(workspace)
    assert failures["run"] == "" and "Call the agent here" in failures["served"]


def test_plugin_imports_no_other_module_when_unused(tmp_path):
    (tmp_path / "test_unrelated.py").write_text(UNRELATED_TEST_SOURCE)
    command = [sys.executable, "-m", "pytest", "-p", "agenttrace.pytest_plugin"]
    environment = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
