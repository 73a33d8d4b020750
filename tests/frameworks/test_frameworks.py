"""Records and replays unmodified SDKs and frameworks, which run in their own virtual environment.

Create that environment with `tests/frameworks/install`.
"""

import json
import os
from pathlib import Path

import pytest

from tests.frameworks.replies import build_anthropic_responder, build_gemini_responder, build_responses_reply
from tests.support.mock_provider import MockProvider, build_chat_responder
from tests.support.workspace import API_KEY, Workspace

AGENTS_DIRECTORY = Path(__file__).parent / "agents"
VENV_DIRECTORY = Path(os.environ.get("FRAMEWORKS_VENV") or Path(__file__).parents[2] / ".venv-frameworks").absolute()
PYTHON_PATH = VENV_DIRECTORY / "bin" / "python"
NO_TELEMETRY_VARIABLES = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
}
API_KEY_VARIABLES = dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"], API_KEY)
OSLO_CALL = ("weather", {"city": "Oslo"})
ATLANTIS_CALL = ("weather", {"city": "Atlantis"})
ANSWER = "Oslo is sunny, but I could not find Atlantis."


def record_and_replay(directory, agent_command, responses):
    """Record an agent, and assert that a replay with no key or provider has the same output and tree.

    Return the lines of the recorded tree.
    """
    assert PYTHON_PATH.exists(), f"{PYTHON_PATH} does not exist: run tests/frameworks/install"
    name, *arguments = agent_command.split()
    command = ["--", PYTHON_PATH, AGENTS_DIRECTORY / f"{name}_agent.py", *arguments]
    with MockProvider() as provider:
        provider.enqueue_responses(*responses)
        workspace = Workspace(directory, provider)
        recorded = workspace.run_cli("run", *command, env=NO_TELEMETRY_VARIABLES | API_KEY_VARIABLES)
    assert (recorded.returncode, recorded.stdout) == (0, ANSWER + "\n"), recorded.stderr
    replayed = workspace.run_cli("replay", "last", *command, env=NO_TELEMETRY_VARIABLES)
    assert (replayed.returncode, replayed.stdout) == (0, recorded.stdout), replayed.stderr

    session_ids = [row["id"] for row in workspace.list_rows("sessions")]
    live, replay = (json.loads(workspace.run_cli("show", session_id, "--json").stdout) for session_id in session_ids)
    assert (live["calls"], live["unpriced_calls"], live["findings"], replay["cost_usd"]) == (len(responses), 0, [], 0)
    assert format_tree(live) == format_tree(replay)
    return format_tree(live)


def format_tree(session):
    return ["  " * node["depth"] + format_node(node) for node in session["tree"]]


def format_node(node):
    if node["kind"] == "model":
        return node["decision"] + (f", a branch of {node['branch_of']}" if node["branch_of"] else "")
    if node["kind"] == "tool":
        return f"{node['name']}({node['summary']}) {node['status']}"
    return node["status"]


@pytest.mark.parametrize(
    ("agent_command", "build_response"),
    [
        ("anthropic", build_anthropic_responder),
        ("anthropic --stream", build_anthropic_responder),
        ("genai", build_gemini_responder),
        ("genai --stream", build_gemini_responder),
        ("langgraph", build_chat_responder),
        ("pydantic_ai", build_responses_reply),
    ],
)
def test_tree_shows_tool_statuses_when_one_parallel_call_fails(tmp_path, agent_command, build_response):
    responses = [
        build_response(calls=[OSLO_CALL, ATLANTIS_CALL]),
        build_response(calls=[OSLO_CALL]),
        build_response(ANSWER),
    ]
    assert record_and_replay(tmp_path, agent_command, responses) == [
        "completed",
        "  call_tools",
        '    weather(city="Oslo") ok',
        '    weather(city="Atlantis") error',
        "  call_tools",
        '    weather(city="Oslo") ok',
        "  answer",
    ]


def test_openai_agents_tree_shows_handoff_and_nested_subagent(tmp_path):
    responses = [
        build_responses_reply(calls=[("transfer_to_planner", {})]),
        build_responses_reply(calls=[("forecast", {"input": "How is Oslo?"})]),
        build_responses_reply(calls=[OSLO_CALL]),
        build_responses_reply("Sunny."),
        build_responses_reply(ANSWER),
    ]
    assert record_and_replay(tmp_path, "openai_agents_sdk", responses) == [
        "completed",
        "  hand_off",
        "    transfer_to_planner() ok",
        "  call_tools",
        '    forecast(input="How is Oslo?") ok',
        "      completed",
        "        call_tools",
        '          weather(city="Oslo") ok',
        "        answer",
        "  answer",
    ]


@pytest.mark.parametrize("tool_calls", [[OSLO_CALL, ATLANTIS_CALL, OSLO_CALL], [ATLANTIS_CALL, OSLO_CALL]])
def test_smolagents_tree_is_complete_when_history_flattens_calls_and_omits_failures(tmp_path, tool_calls):
    final_call = ("final_answer", {"answer": ANSWER})
    responses = [build_chat_responder(calls=[tool_call]) for tool_call in (*tool_calls, final_call)]
    lines_by_city = {"Oslo": '    weather(city="Oslo") ok', "Atlantis": '    weather(city="Atlantis") error'}
    assert record_and_replay(tmp_path, "smolagents", responses) == [
        "completed",
        *(line for _, arguments in tool_calls for line in ("  call_tools", lines_by_city[arguments["city"]])),
        "  answer",
        f'    final_answer(answer="{ANSWER}") ok',
    ]
