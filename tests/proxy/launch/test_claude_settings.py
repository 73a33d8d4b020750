"""Base URLs in Claude Code's settings files, which outrank its environment."""

import json
from pathlib import Path

import pytest

from agenttrace.errors import AgentTraceError
from agenttrace.proxy.launch import claude_settings
from tests.proxy.launch.test_launched import request_completion

UNUSED_URL = "http://127.0.0.1:1"


@pytest.fixture
def environ(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(claude_settings, "_MANAGED_DIRECTORY", tmp_path / "managed")
    return {"CLAUDE_CONFIG_DIR": str(tmp_path / "user"), "ANTHROPIC_BASE_URL": UNUSED_URL}


def write_settings(path, url, **settings):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(json.dumps({"env": {"ANTHROPIC_BASE_URL": url, "OTHER": "1"}, **settings}))


def read_override(launch):
    assert launch.command[1] == "--settings"
    return json.loads(Path(launch.command[2]).read_text())


@pytest.mark.parametrize("path", ["user/settings.json", ".claude/settings.json", ".claude/settings.local.json"])
def test_base_url_in_settings_becomes_upstream_and_is_overridden(workspace, other_provider, environ, path):
    write_settings("user/settings.json", UNUSED_URL)
    write_settings(path, other_provider.url)
    for replay in (None, "last"):
        with workspace.launch_in_process("claude", "-p", "hi", env=environ, replay=replay) as launch:
            request_completion(read_override(launch)["env"]["ANTHROPIC_BASE_URL"] + "/v1")
        assert (launch.failed, launch.outcome.calls, len(other_provider.received_requests)) == (False, 1, 1)


def test_settings_option_is_merged_into_override(workspace, environ):
    write_settings("custom.json", UNUSED_URL, model="opus")
    with workspace.launch_in_process("claude", "--settings=custom.json", "hi", env=environ) as launch:
        expected_env = {"ANTHROPIC_BASE_URL": f"{launch.url}/default", "OTHER": "1"}
        assert (read_override(launch), launch.command[3:]) == ({"env": expected_env, "model": "opus"}, ["hi"])


def test_project_base_url_is_used_only_when_claude_code_would_use_it(workspace, environ, tmp_path):
    write_settings(".claude/settings.json", UNUSED_URL)
    with pytest.raises(AgentTraceError, match="does not trust"), workspace.launch_in_process("claude", env=environ):
        pass
    with workspace.launch_in_process("claude", "--setting-sources", "user", env=environ) as launch:
        assert "--settings" not in launch.command
    write_settings("user/.claude.json", "", projects={tmp_path.as_posix(): {"hasTrustDialogAccepted": True}})
    with workspace.launch_in_process("claude", env=environ) as launch:
        assert read_override(launch) == {"env": {"ANTHROPIC_BASE_URL": f"{launch.url}/default"}}


def test_replay_is_refused_when_managed_settings_set_base_url(recorded_workspace, environ):
    write_settings("managed/managed-settings.json", UNUSED_URL)
    launch = recorded_workspace.launch_in_process("claude", env=environ, replay="last")
    with pytest.raises(AgentTraceError, match="would bypass the proxy"), launch:
        pass
