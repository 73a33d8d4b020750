"""A store written by the released version opens without loss, and can be recorded into."""

import hashlib
import json
from base64 import b64encode

import pytest

from agenttrace.storage.packing import unpack
from tests.golden.exchanges import send_exchange

pytestmark = pytest.mark.sqlite_only

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
KEY_PREFIX_LENGTH = 3


def test_store_keeps_every_row_when_opened(project, cli):
    before = project.read_tables()
    assert [table for table, rows in before.items() if not rows] == []

    result = cli("calls", "--json")

    assert len(result.stdout.splitlines()) == len(before["calls"])
    assert project.execute_sql("PRAGMA integrity_check") == [{"integrity_check": "ok"}]
    for table, rows in before.items():
        # A later migration may add columns and rows.
        current_rows = project.execute_sql(f"SELECT {', '.join(rows[0])} FROM {table}")
        assert [row for row in rows if row not in current_rows] == [], table


def test_unpack_returns_content_that_matches_artifact_name(project):
    packing_kinds, prefix_flags = set(), set()
    for row in project.execute_sql("SELECT hash, size, data FROM artifacts"):
        content = unpack(row["data"])
        digest = b64encode(hashlib.sha256(content).digest()[:18]).decode()
        # `serve` overwrites the start of a short artifact's name with the start of its session's id.
        assert (len(content), digest[KEY_PREFIX_LENGTH:]) == (row["size"], row["hash"][KEY_PREFIX_LENGTH:])
        prefix_flags.add(digest != row["hash"])
        is_compressed = row["data"].startswith(ZSTD_MAGIC)
        packing_kinds.add(("dictionary" if row["size"] < 2048 else "zstd") if is_compressed else "plain")
    assert packing_kinds == {"plain", "dictionary", "zstd"}
    assert prefix_flags == {True, False}


def test_audit_chain_verifies_when_extended(project, cli):
    rows = project.execute_sql("SELECT number, hash FROM audit ORDER BY position")
    entry_count = len({row["number"] for row in rows})
    assert cli("export", "costs", "-o", "costs.jsonl").exit_code == 0

    result = cli("audit", "--head", rows[-1]["hash"], "--json")

    verdict = json.loads(result.stdout)
    assert (result.exit_code, verdict["ok"], verdict["entries"]) == (0, True, entry_count + 1)


def test_audit_chain_is_broken_when_entry_is_edited(project, cli):
    project.execute_sql("UPDATE audit SET actor = 'someone else' WHERE number = 2")

    result = cli("audit", "--verify", "--json")

    assert (result.exit_code, json.loads(result.stdout)["broken"]) == (1, 2)


def test_new_call_continues_stored_trace(project, provider, scenarios):
    # The first call is found through the `links` table, and the second through `new_links`.
    stored_calls = project.execute_sql(
        "SELECT c.* FROM spans s JOIN calls c ON c.id = s.call_id "
        "WHERE s.name IN ('get_tide', 'get_wind') ORDER BY c.started_at"
    )
    assert len(stored_calls) == 2
    provider.pending += scenarios["continuations"]

    with project.start_server("serve") as server:
        for exchange in scenarios["continuations"]:
            assert send_exchange(server.port, exchange) == exchange.response

    for call in stored_calls:
        successors = project.execute_sql(
            "SELECT trace_id, step, key_fingerprint FROM calls WHERE previous_id = ?", call["id"]
        )
        assert successors == [{"trace_id": call["trace_id"], "step": 2, "key_fingerprint": call["key_fingerprint"]}]
        tool_spans = project.execute_sql(
            "SELECT status, result FROM spans WHERE kind = 'tool' AND call_id = ?", call["id"]
        )
        assert tool_spans == [{"status": "ok", "result": "low"}]


def test_stopped_session_refuses_new_call(project, provider, scenarios):
    with project.start_server("serve") as server:
        status, _, body = send_exchange(server.port, scenarios["limited"][1])

    assert (status, json.loads(body)["error"]["code"]) == (400, "budget_exceeded")
    assert provider.request_count == 0
