"""Restoring a data directory that is removed while a proxy records in it."""

import os
import shutil
import subprocess
import sys
from contextlib import closing

import pytest

from agenttrace.recording.run_info import RunInfo
from agenttrace.settings import Settings
from agenttrace.storage.store import DATABASE_FILE, Store
from agenttrace.storage.tables import audit
from agenttrace.storage.writing import writer
from tests.support.harness import RecorderHarness
from tests.support.mock_provider import MockProvider
from tests.support.workspace import TRANSPORTS, Workspace, build_chat_request, wait_until

pytestmark = pytest.mark.sqlite_only

AGENT_SOURCE = """
import json, os, shutil, urllib.request
for text in ("Write to ann@shop.org", "Second"):
    body = json.dumps({"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}]}).encode()
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    urllib.request.urlopen(urllib.request.Request(url, body, {"content-type": "application/json"})).read()
    shutil.rmtree("data", ignore_errors=True)
"""


@pytest.fixture
def workspace(tmp_path):
    with MockProvider() as provider:
        yield Workspace(tmp_path, provider)


@pytest.fixture
def data_directory(tmp_path, monkeypatch):
    """A data directory whose removal is noticed only on the next use of the database."""
    monkeypatch.setattr(writer, "_FILE_CHECK_INTERVAL_SECONDS", None)
    return tmp_path / "data"


def record_call(harness, question):
    harness.start_chat(question).add_reply("Done.")
    harness.flush()


def list_titles(directory):
    with closing(Store(Settings(data=str(directory)))) as store:
        assert store.db.query_value("PRAGMA integrity_check") == "ok"
        assert audit.verify_chain(store.db).ok
        return [title for (title,) in store.db.query("SELECT title FROM traces ORDER BY title")]


def test_run_and_replay_restore_store_when_removal_is_last_action(workspace):
    for arguments in (["run"], ["replay", "last"]):
        result = workspace.run_cli(*arguments, "--", sys.executable, "-c", AGENT_SOURCE)
        assert result.returncode == 0 and "has been restored" in result.stderr, result.stderr
    assert workspace.run_query("SELECT source, steps, exit_code FROM sessions ORDER BY started_at") == [
        {"source": source, "steps": 2, "exit_code": 0} for source in ("live", "replay")
    ]


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_idle_proxy_restores_files(workspace, transport):
    directory = workspace.data_directory
    (directory / "roots").mkdir(parents=True)
    (directory / "roots" / "a.pem").write_text("certificate")
    with workspace.run_proxy(transport) as proxy:
        workspace.wait_for_call_row(proxy.post("/v1/chat/completions", build_chat_request("a")).call_id)
        key = (directory / "key").read_bytes()
        directory.rename(workspace.directory / "moved")
        wait_until(lambda: "with all of its sessions" in proxy.log)
        assert list_titles(directory) == ["a"]
        assert ((directory / "key").read_bytes(), (directory / "roots" / "a.pem").read_text()) == (key, "certificate")
        proxy.post("/v1/chat/completions", build_chat_request("b"))
    assert list_titles(directory) == ["a", "b"]


def test_proxies_that_share_store_survive_repeated_removals(data_directory):
    with RecorderHarness(data_directory, RunInfo()) as first, RecorderHarness(data_directory, RunInfo()) as second:
        for harness, question in [(first, "a"), (second, "b"), (first, "c"), (first, "d"), (second, "e")]:
            record_call(harness, question)
            shutil.rmtree(data_directory)
    assert list_titles(data_directory) == list("abcde")
    assert not (first.run_summary.failed or second.run_summary.failed)


def test_database_is_restored_beside_stale_wal_files(data_directory):
    with RecorderHarness(data_directory, RunInfo()) as harness:
        record_call(harness, "a")
        (data_directory / DATABASE_FILE).unlink()
        record_call(harness, "b")
    assert list_titles(data_directory) == ["a", "b"]


@pytest.mark.parametrize("has_same_key", [True, False])
def test_store_that_took_over_directory_is_preserved(data_directory, tmp_path, has_same_key):
    other_directory = tmp_path / "other"
    other_directory.mkdir()
    with RecorderHarness(data_directory, RunInfo()) as harness:
        record_call(harness, "a")
        audit.log_action(harness.db, "export", "a")
        if has_same_key:
            shutil.copyfile(data_directory / "key", other_directory / "key")
        with RecorderHarness(other_directory, RunInfo()) as other, closing(other.db):
            record_call(other, "b")
            audit.log_action(other.db, "export", "b")
        shutil.rmtree(data_directory)
        other_directory.rename(data_directory)
        record_call(harness, "c")
    if has_same_key:
        assert list_titles(data_directory) == ["a", "b", "c"]
        assert (data_directory / "key").stat().st_mode & 0o777 == 0o600
        assert harness.db.query("SELECT target FROM audit ORDER BY position") == [("a",), ("b",)]
    else:
        (restored_directory,) = data_directory.glob("restored-*")
        assert (list_titles(data_directory), list_titles(restored_directory)) == (["b"], ["a", "c"])
        assert any(f"--data {restored_directory}" in message for message in harness.log_messages)


@pytest.mark.parametrize("is_repaired", [True, False])
def test_health_and_summary_report_store_that_cannot_be_restored(data_directory, is_repaired):
    with RecorderHarness(data_directory, RunInfo()) as harness:
        record_call(harness, "a")
        shutil.rmtree(data_directory)
        data_directory.write_text("not a directory")
        record_call(harness, "b")
        assert "as the data directory" in harness.engine.get_health()["problem"]
        if is_repaired:
            data_directory.unlink()
            wait_until(lambda: harness.engine.get_health()["ok"])
            assert list_titles(data_directory) == ["a", "b"]
    assert harness.run_summary.failed != is_repaired


@pytest.mark.parametrize("is_applied", [True, False])
def test_git_stash_can_be_applied_and_store_stays_complete(tmp_path, is_applied):
    def run_git(*arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
        environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
        subprocess.run(["git", *identity, *arguments], cwd=tmp_path, env=environment, check=True)

    directory = tmp_path / "data"
    work_file = tmp_path / "work.txt"
    run_git("init")
    run_git("commit", "--allow-empty", "-m", "Start")
    work_file.write_text("draft")
    with RecorderHarness(directory, RunInfo()) as harness:
        record_call(harness, "a")
        run_git("stash", "--all")
        record_call(harness, "b")
        (stash_directory,) = directory.iterdir()
        assert list_titles(stash_directory) == ["a", "b"]
        if is_applied:
            run_git("stash", "pop")
            assert work_file.read_text() == "draft"
            wait_until(lambda: not stash_directory.exists())
        record_call(harness, "c")
    assert list_titles(directory) == ["a", "b", "c"]
    assert not (harness.run_summary.failed or stash_directory.exists())
    assert directory.stat().st_mode & 0o777 == 0o700
