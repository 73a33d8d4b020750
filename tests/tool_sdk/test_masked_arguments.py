"""Replay of instrumented tools whose arguments are masked differently than in the recording."""

import pytest

import agenttrace
from agenttrace.replay.cassette import write_cassette
from agenttrace.storage.store import Store
from tests.support.workspace import Workspace


@agenttrace.tool
def look_up(text: str) -> str:
    return f"Found {text}"


@pytest.fixture
def other_workspace(tmp_path, _shared_provider):
    (tmp_path / "other").mkdir()
    return Workspace(tmp_path / "other", _shared_provider)


def export_last_session(workspace, path):
    write_cassette(Store(workspace.load_settings()), "last", path)
    return str(path)


@pytest.mark.parametrize("is_cassette", [False, True])
def test_tool_is_replayed_when_masking_has_changed(workspace, other_workspace, tool_proxy, tmp_path, is_cassette):
    texts = ["ticket OLD-1234", "order NEW-1234", "order NEW-5678"]
    workspace.write_config(privacy={"patterns": {"old": "OLD-[0-9]+"}})
    with tool_proxy(workspace):
        expected = list(map(look_up, texts))
    ref = export_last_session(workspace, tmp_path / "tools.jsonl") if is_cassette else "last"
    replay_workspace = other_workspace if is_cassette else workspace
    replay_workspace.write_config(privacy={"patterns": {"new": "NEW-[0-9]+"}})
    with tool_proxy(replay_workspace, replay=ref):
        assert list(map(look_up, reversed(texts))) == expected[::-1]


def test_tool_misses_when_cassette_calls_differ_only_in_masked_value(workspace, other_workspace, tool_proxy, tmp_path):
    with tool_proxy(workspace):
        look_up("ann@example.com")
        look_up("bob@example.com")
    with (
        tool_proxy(other_workspace, replay=export_last_session(workspace, tmp_path / "tools.jsonl")),
        pytest.raises(agenttrace.ReplayMiss, match="ambiguous"),
    ):
        look_up("bob@example.com")
