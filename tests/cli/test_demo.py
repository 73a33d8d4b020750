"""The `demo` command and the example agent."""

import sys
from pathlib import Path

from tests.support.mock_provider import MockProvider, build_chat_responder
from tests.support.workspace import API_KEY, Workspace

EXAMPLE_AGENT_PATH = Path(__file__).parents[2] / "examples" / "weather_agent.py"


def test_demo_records_replays_and_ignores_user_provider_limits_and_webhook(tmp_path):
    with MockProvider() as provider:
        workspace = Workspace(tmp_path, provider)
        user_variables = {"AGENTTRACE_LIMITS_MAX_CALLS": "1", "AGENTTRACE_ALERTS_WEBHOOK": provider.url}
        user_variables |= {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": API_KEY}
        result = workspace.run_cli("demo", env=user_variables)
    assert result.returncode == 0, result.stderr
    assert "a script on loopback" in result.stdout and "I have mailed that to ana@example.com" in result.stdout
    assert provider.received_requests == []
    assert [(row["name"], row["source"], row["status"]) for row in workspace.list_rows("sessions")] == [
        ("demo", "live", "completed"),
        ("demo-subagent", "live", "completed"),
        ("demo-loop", "live", "loop_detected"),
        ("demo-hidden-error", "live", "degraded"),
        (None, "replay", "completed"),
    ]


def test_example_agent_is_recorded_and_replays_without_api_key(tmp_path):
    with MockProvider() as provider:
        tool_calls = [("get_weather", {"city": "Lisbon"})]
        provider.enqueue_responses(build_chat_responder(calls=tool_calls), build_chat_responder("Lisbon."))
        workspace = Workspace(tmp_path, provider)
        recorded = workspace.run_cli("run", "--", sys.executable, EXAMPLE_AGENT_PATH, env={"OPENAI_API_KEY": API_KEY})
    replayed = workspace.run_cli("replay", "last", "--", sys.executable, EXAMPLE_AGENT_PATH)
    assert [(result.returncode, result.stdout) for result in (recorded, replayed)] == [(0, "Lisbon.\n")] * 2
    assert "2 calls" in recorded.stderr
