"""Filters and references accept the original of a value that is stored masked."""

import json

import pytest
from click.testing import CliRunner

from agenttrace.cli import main
from agenttrace.storage.store import Store
from agenttrace.web.api import ViewerApi
from tests.support.harness import RecorderHarness

EMAIL = "ann.lee@corp-mail.com"
NAME = f"ticket of {EMAIL}"
AGENT = "desk+eu@corp-mail.com"
KEY = "sk-ann-0123456789abcdefghijklmnop"


@pytest.fixture(scope="module")
def harness(tmp_path_factory):
    with RecorderHarness(tmp_path_factory.mktemp("store")) as harness:
        headers = {"x-agenttrace-session": NAME, "x-agenttrace-agent": AGENT}
        harness.start_chat(f"I am {EMAIL}", options={"user": EMAIL}, headers=headers, key=KEY).add_reply("Hello")
        harness.start_chat("I am Bob", options={"user": "bob@corp-mail.com"}).add_reply("Hello")
    assert EMAIL not in json.dumps(harness.list_sessions())
    return harness


def invoke_cli(harness, *arguments, env=None):
    result = CliRunner().invoke(main, [*arguments, "--data", harness.settings.data], env=env, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("command", [["sessions"], ["traces"], ["calls"], ["search", "Hello"], ["stats", "--by=user"]])
@pytest.mark.parametrize(
    "selector", [["--user", EMAIL], ["--user", EMAIL.title()], ["--agent", AGENT], ["--key", KEY], [NAME]]
)
def test_filter_selects_session_by_original_value(harness, command, selector):
    expected = invoke_cli(harness, *command, harness.list_sessions()[0]["id"], "--json")
    assert expected != invoke_cli(harness, *command, "--json")
    assert invoke_cli(harness, *command, *selector, "--json") == expected


@pytest.mark.parametrize(
    "arguments", [["show", NAME], ["resume", NAME], ["why", NAME, EMAIL.upper()], ["diff", NAME, NAME]]
)
def test_command_accepts_original_session_name(harness, arguments):
    session_id = harness.list_sessions()[0]["id"]
    expected = invoke_cli(harness, *(session_id if argument == NAME else argument for argument in arguments))
    assert invoke_cli(harness, *arguments) == expected


def test_filter_finds_masked_user_after_masking_is_disabled(harness):
    output = invoke_cli(harness, "calls", "--user", EMAIL, "--json", env={"AGENTTRACE_PRIVACY_UNMASKED": "email"})
    assert json.loads(output)["id"] == harness.list_calls()[0]["id"]


def test_api_accepts_original_values(harness):
    session_id = harness.list_sessions()[0]["id"]
    api = ViewerApi(harness.settings, Store(harness.settings))
    for path, query in ("sessions", {"user": EMAIL}), ("sessions", {"agent": AGENT}), ("search", {"q": EMAIL}):
        assert [session.id for session in api.get(path, query)["sessions"]] == [session_id]
    assert api.get(f"sessions/{NAME}/growth", {}) == api.get(f"sessions/{session_id}/growth", {})
    api.close()
