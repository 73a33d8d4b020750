"""Pruning, garbage collection and deletion."""

import random
import threading

import pytest

from agenttrace.listeners import retention_job
from agenttrace.queries.call_loader import CallLoader
from agenttrace.recording.run_info import RunInfo
from agenttrace.settings.retention import RetentionSettings
from agenttrace.storage import lookups
from agenttrace.storage.maintenance import garbage_collection, pruning, retention
from agenttrace.storage.tables import audit, links
from tests.support.harness import RecorderHarness, build_completion
from tests.support.stored_data import (
    backdate_session,
    invoke_cli,
    invoke_cli_json,
    read_stored_bytes,
    record_mail_session,
)

RETENTION_DAYS = {"whole_days": 3, "summary_days": 30}


@pytest.fixture
def harness(tmp_path):
    with RecorderHarness(tmp_path) as harness:
        yield harness


def get_content_levels(harness):
    return {session["id"]: session["kept"] for session in harness.list_sessions()}


def count_readable_calls(harness, session_id):
    """Return the number of the session's calls whose request and response can both be loaded."""
    harness.flush()
    db = harness.db
    calls = CallLoader(db).load_session_calls(session_id)
    return sum(bool(lookups.load_response_body(db, lookups.load_payload(db, call.id)[1])) for call in calls)


def count_artifacts(harness):
    return harness.db.query_value("SELECT COUNT(*) FROM artifacts")


def get_directory_size(directory):
    return sum(path.stat().st_size for path in directory.iterdir())


def test_prune_reduces_sessions_to_tier_for_their_age(harness, tmp_path):
    recent_id, older_id, oldest_id = (record_mail_session(harness, word) for word in ("sleet", "drizzle", "thunder"))
    named_id = record_mail_session(harness, "hail", session="keep-me")
    ages_in_days = {recent_id: 2, older_id: 4, oldest_id: 31, named_id: 99}
    for session_id, days in ages_in_days.items():
        backdate_session(harness.db, session_id, days)
    costs = [row["cost_usd"] for row in harness.list_calls()]

    plan = invoke_cli_json(tmp_path, "prune", "--dry-run", **RETENTION_DAYS)
    assert [(item["session_id"], item["to"]) for item in plan] == [(oldest_id, "ids"), (older_id, "summary")]
    assert set(get_content_levels(harness).values()) == {"whole"}
    assert invoke_cli_json(tmp_path, "prune", **RETENTION_DAYS) == plan
    assert invoke_cli_json(tmp_path, "prune", **RETENTION_DAYS) == []

    assert get_content_levels(harness) == {recent_id: "whole", older_id: "summary", oldest_id: "ids", named_id: "whole"}
    assert [count_readable_calls(harness, session_id) for session_id in ages_in_days] == [2, 0, 0, 2]
    assert "I told them about drizzle" in invoke_cli(tmp_path, "show", older_id).output
    oldest_output = invoke_cli(tmp_path, "show", oldest_id).output
    assert "send_mail()  ok" in oldest_output
    assert "thunder" not in oldest_output
    assert [row["cost_usd"] for row in harness.list_calls()] == costs
    (repricing,) = invoke_cli_json(tmp_path, "reprice")
    assert (repricing["checked"], repricing["changed"], repricing["kept"]) == (8, 0, 0)
    session_ids_by_call = dict(harness.db.query("SELECT id, session_id FROM calls"))
    remaining_links = links.list_call_links(harness.db, "SELECT id FROM calls")
    assert {session_ids_by_call[link.call_id] for link in remaining_links} == {recent_id, named_id}
    *mail_entries, prune_entry = audit.iter_entries(harness.db)
    assert "thunder" in mail_entries[2].detail
    assert (prune_entry.action, prune_entry.target) == ("prune", "2 sessions")

    backdate_session(harness.db, older_id, 30)
    assert [item["to"] for item in invoke_cli_json(tmp_path, "prune", **RETENTION_DAYS)] == ["ids"]


def test_prune_skips_running_sessions_and_sessions_with_findings(harness, tmp_path):
    harness.start_chat("Wait for it.").call_tool("wait", "not yet")
    chat = harness.start_chat("Go round.")
    for _ in range(6):
        chat.call_tool("look", "Error: no", at="x")
    looping_id = harness.get_call_row(chat.add_reply("I failed."))["session_id"]
    assert invoke_cli_json(tmp_path, "prune", whole_days=0) == []
    pruned = invoke_cli_json(tmp_path, "prune", whole_days=0, spare="named")
    assert [item["session_id"] for item in pruned] == [looping_id]


def test_sampling_prunes_only_healthy_sessions_that_have_ended(harness, tmp_path):
    for number in range(60):
        harness.start_chat(f"Question {number}").add_reply("Answer.")
    harness.send_request(harness.start_chat("Fail.").body, {"error": {"message": "no"}}, 500)
    healthy_ids = {session["id"] for session in harness.list_sessions(status="completed")}
    assert invoke_cli_json(tmp_path, "prune", sample=0) == []
    for session_id in get_content_levels(harness):
        backdate_session(harness.db, session_id, 1)
    assert {item["session_id"] for item in invoke_cli_json(tmp_path, "prune", "--dry-run", sample=0)} == healthy_ids
    assert 5 < len(invoke_cli_json(tmp_path, "prune", sample=0.5)) < 55
    assert invoke_cli_json(tmp_path, "prune", sample=0.5) == []


def test_call_after_pruning_is_stored_in_full_and_pruned_later(harness, tmp_path):
    chat = harness.start_chat("First.", headers={"x-session-id": "abc"})
    session_id = harness.get_call_row(chat.add_reply("One."))["session_id"]
    assert len(invoke_cli_json(tmp_path, "prune", whole_days=0)) == 1
    # The recorder also refreshes on its own, several times a second.
    harness.run_on_recorder(lambda context: harness.engine.recorder._write_buffer.refresh())
    chat.add_user_message("Second.")
    chat.add_reply("Two.")
    assert count_readable_calls(harness, session_id) == 1
    assert len(invoke_cli_json(tmp_path, "prune", whole_days=0)) == 1
    assert count_artifacts(harness) == 0


def test_prune_sessions_skips_session_when_updated_after_selection(harness):
    chat = harness.start_chat("First.")
    session_id = harness.get_call_row(chat.add_reply("One."))["session_id"]
    ((candidate,),) = retention.iter_prune_candidates(harness.db, RetentionSettings(whole_days=0))
    chat.add_user_message("Second.")
    harness.get_call_row(chat.add_reply("Two."))
    assert pruning.prune_sessions(harness.db, [candidate.session], "ids", "pruned") == set()
    assert count_readable_calls(harness, session_id) == 2
    assert get_content_levels(harness) == {session_id: "whole"}


def test_collect_garbage_keeps_artifact_when_reused_during_scan(harness, monkeypatch):
    session, _ = lookups.resolve_ref(harness.db, record_mail_session(harness, "rain"))
    pruning.prune_sessions(harness.db, [session], "summary", "pruned")
    original_query = harness.db.query
    new_session_ids = []

    def record_after_last_scan(sql, parameters=()):
        rows = original_query(sql, parameters)
        if "SELECT response AS hash" in sql:
            new_session_ids.append(record_mail_session(harness, "rain"))
        return rows

    monkeypatch.setattr(harness.db, "query", record_after_last_scan)
    garbage_collection.collect_garbage(harness.db)
    assert count_readable_calls(harness, new_session_ids[0]) == 2
    assert count_artifacts(harness) == 7
    assert harness.db.query_value("SELECT COUNT(*) FROM loose_artifacts") == 0


def test_prune_completes_interrupted_run(harness, tmp_path):
    record_mail_session(harness, "rain")
    settings = RetentionSettings(whole_days=0)
    assert len(retention.apply_retention(harness.engine.store, harness.db, settings, should_stop=lambda: True)) == 1
    assert count_artifacts(harness) > 0
    invoke_cli_json(tmp_path, "prune", whole_days=0)
    assert count_artifacts(harness) == 0
    assert links.list_link_keys(harness.db, -1, 1) == []


@pytest.mark.sqlite_only
def test_prune_releases_disk_space(harness, tmp_path):
    for seed in range(10):
        harness.start_chat(random.Random(seed).randbytes(200_000).hex(" ", 3)).add_reply("Noted.")
    harness.flush()
    initial_size = get_directory_size(tmp_path)
    assert "Pruned 10 sessions to summaries" in invoke_cli(tmp_path, "prune", whole_days=0).output
    assert get_directory_size(tmp_path) < initial_size / 4


def test_serve_applies_retention_automatically(tmp_path, monkeypatch):
    with RecorderHarness(tmp_path) as harness:
        session_id = record_mail_session(harness, "rain")
    original_apply_retention = retention.apply_retention
    finished_event = threading.Event()

    def apply_retention_and_notify(*arguments):
        original_apply_retention(*arguments)
        finished_event.set()

    monkeypatch.setattr(retention_job, "INITIAL_DELAY_SECONDS", 0)
    monkeypatch.setattr(retention, "apply_retention", apply_retention_and_notify)
    with RecorderHarness(tmp_path, retention={"whole_days": 0}) as harness:
        assert finished_event.wait(60)
        assert get_content_levels(harness) == {session_id: "summary"}
        assert audit.list_entries(harness.db, 1)[0].actor == "retention"


def test_prune_reports_missing_or_inconsistent_settings(tmp_path):
    assert "No retention is set" in invoke_cli(tmp_path, "prune").output
    assert "cannot be less than" in invoke_cli(tmp_path, "prune", whole_days=5, summary_days=1).output


@pytest.mark.sqlite_only
def test_delete_erases_only_selected_session_from_all_files(harness, tmp_path):
    session_ids = [record_mail_session(harness, f"word{number:02}x", "sent " * number * 3) for number in range(30)]
    assert invoke_cli_json(tmp_path, "search", "word07x")
    assert invoke_cli(tmp_path, "delete", session_ids[7], stdin_text="n\n").exit_code == 1
    assert count_readable_calls(harness, session_ids[7]) == 2
    assert invoke_cli(tmp_path, "delete", session_ids[7], stdin_text="y\n").exit_code == 0
    assert b"word07x" not in read_stored_bytes(tmp_path)
    assert [count_readable_calls(harness, session_id) for session_id in session_ids] == [2] * 7 + [0] + [2] * 22
    assert invoke_cli_json(tmp_path, "search", "word07x") == []
    assert audit.verify_chain(harness.db).ok
    assert [entry.number for entry in audit.iter_entries(harness.db) if entry.detail is None] == [8]


@pytest.mark.sqlite_only
def test_delete_reports_replays_and_erases_them_with_copies_option(tmp_path):
    with RecorderHarness(tmp_path, RunInfo()) as harness:
        exchange = harness.send_request(harness.start_chat("About thunder.").body, build_completion("It rumbles."))
    with RecorderHarness(tmp_path, replay="last") as harness:
        harness.send_request(exchange.body)
    assert "still in its 1 replay" in invoke_cli(tmp_path, "delete", "last", "--yes").output
    assert b"thunder" in read_stored_bytes(tmp_path)
    assert invoke_cli(tmp_path, "delete", "last", "--yes", "--copies").exit_code == 0
    assert b"thunder" not in read_stored_bytes(tmp_path)
