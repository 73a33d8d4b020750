"""Follows docs/tutorial.md: records and replays examples/weather_agent.py against examples/mock_provider.py."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from tests.support.mock_provider import WAIT_TIMEOUT_SECONDS
from tests.support.workspace import Workspace

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"
AGENT_COMMAND = ("--", "python", "weather_agent.py")
API_KEY_VARIABLES = {"OPENAI_API_KEY": "mock"}


@contextmanager
def run_example_provider(directory):
    """Copy the examples into `directory`, start the mock provider on a free port, and yield a workspace for it."""
    for path in EXAMPLES_DIRECTORY.glob("*.py"):
        shutil.copy(path, directory)
    command = [sys.executable, "mock_provider.py", "0"]
    with subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
            yield Workspace(directory, SimpleNamespace(url=url), upstream=url, priced_as="https://api.openai.com")
        finally:
            process.terminate()


def record_session(workspace, name, question):
    """Return the agent's output and the recorded session."""
    result = workspace.run_cli("run", "--name", name, *AGENT_COMMAND, question, env=API_KEY_VARIABLES)
    assert result.returncode == 0, result.stderr
    return result.stdout, json.loads(workspace.run_cli("show", name, "--json").stdout)


def test_example_agent_is_recorded_replayed_and_exported_as_test(tmp_path):
    with run_example_provider(tmp_path) as workspace:
        output, session = record_session(workspace, "weather", "Is Lisbon or Oslo warmer?")
    assert output == "Lisbon is warmer, at 19 °C.\n"
    assert (session["status"], session["calls"], session["findings"]) == ("completed", 2, [])
    assert session["cost_usd"] > 0

    replayed = workspace.run_cli("replay", "weather", *AGENT_COMMAND, "Is Lisbon or Oslo warmer?")
    assert (replayed.returncode, replayed.stdout) == (0, output), replayed.stderr
    missed = workspace.run_cli("replay", "weather", *AGENT_COMMAND, "Is Lisbon or Rome warmer?")
    assert missed.returncode != 0
    assert "replay_miss" in missed.stderr

    exported = workspace.run_cli("export", "weather", "--as-test", "-o", "tests/test_weather.py")
    assert exported.returncode == 0, exported.stderr
    process = workspace.start_process("pytest", stdout=subprocess.PIPE, text=True)
    pytest_output, _ = process.communicate(timeout=WAIT_TIMEOUT_SECONDS * 2)
    assert process.returncode == 0, pytest_output


def test_example_agent_has_hidden_tool_error_when_city_is_unknown(tmp_path):
    with run_example_provider(tmp_path) as workspace:
        _, session = record_session(workspace, "paris", "Is Paris or Oslo warmer?")
    assert session["status"] == "degraded"
    assert [finding["kind"] for finding in session["findings"]] == ["hidden_tool_error"]
