"""What the audit log records, and how tampering is detected."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest
from msgspec import to_builtins

from agenttrace.domain.call import Session
from agenttrace.proxy.engine import ProxyEngine
from agenttrace.recording.run_info import FORK_COMMAND, RunInfo
from agenttrace.settings import Settings
from agenttrace.storage.rows import SpanRow
from agenttrace.storage.store import Store
from agenttrace.storage.tables import audit
from agenttrace.storage.tables.tool_runs import ToolRunRow
from tests.support.harness import RecorderHarness, build_completion, build_tool_call
from tests.support.stored_data import invoke_cli, invoke_cli_json, record_mail_session


def load_verified_entries(harness):
    harness.flush()
    assert audit.verify_chain(harness.db).ok
    return list(audit.iter_entries(harness.db))


@pytest.fixture
def db(tmp_path):
    """A store whose audit log has five entries."""
    with closing(Store(Settings(data=str(tmp_path)), create=True)) as store:
        for number in range(1, 6):
            audit.log_action(store.db, "export", f"session-{number}", f"file-{number}")
        yield store.db


def test_entry_has_actor_tool_target_and_result(tmp_path):
    with RecorderHarness(tmp_path) as harness:
        chat = harness.start_chat("Refund her and say so.", headers={"x-agenttrace-user": "ann"})
        chat.call_tool("get_order", "paid", order_id="A-1")
        chat.call_tool("refund", "Error: card expired", order_id="A-1")
        chat.add_reply(build_tool_call("sendEmail", to="zoe@corp-mail.com", body="Sorry."))
        refund, mail = load_verified_entries(harness)
    assert (refund.actor, refund.tool, refund.target, refund.result, refund.step) == (
        "ann",
        "refund",
        "A-1",
        "error",
        2,
    )
    assert "card expired" in refund.detail
    assert (mail.number, mail.result) == (2, "unanswered")
    assert mail.target.startswith("[redacted:email:")
    assert "zoe@" not in json.dumps(to_builtins(mail))


def test_tool_call_is_logged_once_across_retries_and_branches(tmp_path):
    with RecorderHarness(tmp_path) as harness:
        chat = harness.start_chat("Mail Bob.")
        # The client timed out on this attempt, and never ran its tool call.
        harness.send_request(chat.body, build_completion(build_tool_call("send_mail", to="robert")))
        chat.request_options = {"headers": {"x-stainless-retry-count": "1"}}
        chat.call_tool("send_mail", "sent", to="bob")
        chat.request_options = {}
        harness.send_request(chat.body, {"error": {"message": "busy"}}, 500)
        harness.send_request(chat.body, build_completion("Done."))
        harness.send_request(chat.body | {"temperature": 1}, build_completion("It is done."))
        assert [row["attempt"] for row in harness.list_calls()] == [1, 2, 1, 2, 1]
        assert [(entry.target, entry.result) for entry in load_verified_entries(harness)] == [("bob", "ok")]


def test_repeated_tool_call_is_logged_again_but_replay_is_not(tmp_path):
    with RecorderHarness(tmp_path, RunInfo()) as harness:
        chat = harness.start_chat("Mail Bob twice.")
        exchanges = [chat.add_reply(build_tool_call("send_mail", "call_0", to="bob"))]
        chat.add_tool_results("sent")
        exchanges.append(chat.add_reply(build_tool_call("send_mail", "call_0", to="bob")))
    with RecorderHarness(tmp_path, replay="last") as harness:
        assert [harness.send_request(exchange.body).status for exchange in exchanges] == [200, 200]
        assert [entry.result for entry in load_verified_entries(harness)] == ["ok", "unanswered"]


@pytest.mark.parametrize(("command", "expected_count"), [(FORK_COMMAND, 0), ("python agent.py", 1)])
def test_fork_is_logged_only_when_agent_runs_tools(tmp_path, monkeypatch, command, expected_count):
    monkeypatch.setattr("tests.support.harness.ProxyEngine", partial(ProxyEngine, origin=("0" * 16, 1)))
    with RecorderHarness(tmp_path, RunInfo(None, [*command.split(), "x"])) as harness:
        record_mail_session(harness, "rain")
        assert len(load_verified_entries(harness)) == expected_count


def test_result_updates_entry_when_it_arrives_after_restart(tmp_path):
    with RecorderHarness(tmp_path) as harness:
        chat = harness.start_chat("Delete it.", headers={"x-agenttrace-agent": "janitor"})
        chat.call_tool("delete_item", "deleted", id=4)
    with RecorderHarness(tmp_path) as chat.harness:
        chat.add_reply("Done.")
        assert [(entry.actor, entry.result) for entry in load_verified_entries(chat.harness)] == [("janitor", "ok")]


@pytest.mark.parametrize(("source", "expected"), [("live", [("refund", "A-1", "ok")]), ("replay", [])])
def test_unrequested_tool_run_is_logged_unless_replayed(tmp_path, source, expected):
    span_row = SpanRow("span", "s", "t", None, "tool", 0, "refund", "ok", 1.0, timing="measured")
    run_row = ToolRunRow("run", "s", "span", 1.0, 0, "", "", "refund", "", b'{"order_id": "A-1"}', b"{}")
    session = Session("s", 1.0, 1.0, source)
    with RecorderHarness(tmp_path) as harness:
        harness.run_on_recorder(lambda context: context.write_tool_rows(session, [span_row, run_row]))
        assert [(entry.tool, entry.target, entry.result) for entry in load_verified_entries(harness)] == expected


def test_concurrent_connections_extend_one_chain(db, tmp_path):
    def log_sign_ins(actor):
        with closing(Store(Settings(data=str(tmp_path)))) as store:
            for _ in range(20):
                audit.log_action(store.db, "sign_in", "viewer", actor=actor)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(log_sign_ins, "abc"))
    verification = audit.verify_chain(db)
    assert (verification.entries, verification.problem) == (65, None)
    assert [entry.number for entry in audit.list_entries(db, 2, before=10)] == [9, 8]


@pytest.mark.parametrize(
    ("statements", "expected_number"),
    [
        ("UPDATE audit SET actor = 'someone' WHERE number = 3", 3),
        ("UPDATE audit SET at = at + 1 WHERE number = 3", 3),
        ("UPDATE audit SET detail = 'other' WHERE number = 2", 2),
        ("UPDATE audit SET detail = NULL, salt = NULL WHERE number = 2", 2),
        ("DELETE FROM audit WHERE number = 1", 1),
        ("DELETE FROM audit WHERE number = 3", 3),
        ("DELETE FROM audit WHERE number > 3", 4),
        ("DELETE FROM audit", 1),
        (
            "UPDATE audit SET position = -position WHERE number IN (2, 3);"
            "UPDATE audit SET position = 5 + position, number = 5 - number WHERE position < 0",
            2,
        ),
    ],
)
def test_verify_chain_reports_first_broken_entry(db, statements, expected_number):
    for statement in statements.split(";"):
        db.execute(statement)
    assert audit.verify_chain(db).broken == expected_number
    audit.log_action(db, "export", "later")
    assert audit.verify_chain(db).broken == expected_number


def test_audit_command_detects_rewritten_log_only_with_saved_head(db, tmp_path):
    (verification,) = invoke_cli_json(tmp_path, "audit", "--verify")
    audit.log_action(db, "export", "later")
    assert invoke_cli(tmp_path, "audit", "--head", verification["head"]).exit_code == 0
    db.execute("DELETE FROM audit WHERE number > 4")
    assert "broken at entry 5" in invoke_cli(tmp_path, "audit", "--verify").output
    db.execute("UPDATE counters SET value = 4 WHERE name = 'audit_rows'")
    assert invoke_cli(tmp_path, "audit", "--verify").exit_code == 0
    assert invoke_cli(tmp_path, "audit", "--head", verification["head"]).exit_code == 1


def test_audit_command_escapes_control_characters(tmp_path):
    with RecorderHarness(tmp_path) as harness:
        record_mail_session(harness, "\x1b[2Jrain")
    output = invoke_cli(tmp_path, "audit").output
    assert "send_mail  team-7" in output
    assert r"sent \x1b[2Jrain" in output
