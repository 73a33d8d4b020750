"""The behaviour that queries rely on, tested on both backends."""

import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import pytest

from agenttrace.errors import AgentTraceError
from agenttrace.settings import Settings
from agenttrace.storage import lookups, schema
from agenttrace.storage.backends.postgres import PostgresDatabase
from agenttrace.storage.inserts import insert_rows
from agenttrace.storage.key_file import KEY_BYTES, KEY_FILE
from agenttrace.storage.rows import ArtifactRow, SessionRow, SpanRow
from agenttrace.storage.store import DATABASE_FILE, Store
from agenttrace.storage.tables import counters
from tests.support.harness import RecorderHarness


@pytest.fixture
def store(store_settings):
    store = Store(Settings(**store_settings), create=True)
    yield store
    store.close()


def test_query_ignores_placeholders_and_percent_signs_in_quotes(store):
    rows = store.db.query("SELECT 'why?', 'it''s 5%', 7 % 4, ? || '%s' WHERE 'abc' LIKE 'a%' AND 1 = ?", ["x", 1])
    assert rows == [("why?", "it's 5%", 3, "x%s")]


def test_query_returns_builtin_types(store):
    db = store.db
    insert_rows(db, [ArtifactRow("a", 2**62, b"\0\xff"), ArtifactRow("b", 1, b"")])
    row = db.query("SELECT SUM(size), AVG(size), MAX(size) * 0.5, ? * ? FROM artifacts", [30_000, 30_000])[0]
    assert row == (2**62 + 1, pytest.approx(2.0**61), 2.0**61, 900_000_000)
    assert type(row[0]) is int
    assert db.query("SELECT AVG(size), ? * ? FROM artifacts WHERE size = ?", [30_000, 30_000, True]) == [(1.0, 9e8)]
    assert db.select(ArtifactRow, "WHERE hash = ?", ["a"]) == [ArtifactRow("a", 2**62, b"\0\xff")]


def test_text_is_ordered_bytewise(store):
    insert_rows(store.db, [SessionRow(name, 1, 1) for name in ("b", "a", "B", "é", "_")])
    assert [name for (name,) in store.db.query("SELECT id FROM sessions ORDER BY id")] == ["B", "_", "a", "b", "é"]


def test_nul_character_loses_neither_row_nor_content(tmp_path, store_settings):
    with RecorderHarness(tmp_path, **store_settings) as harness:
        harness.start_chat("before\0after", headers={"x-agenttrace-user": "a\0b"}).add_reply("x\0y")
        insert_rows(harness.db, [SessionRow("nul", 1, 1, name="a\0b")])
        assert [row["text"] for row in harness.list_calls()] == ["x\0y"]
        assert harness.db.query_value("SELECT id FROM sessions WHERE name = ?", ["a\0b"]) == "nul"


def test_transaction_rolls_back_on_exception(store):
    with pytest.raises(KeyError), store.db.transaction():
        counters.increment_counter(store.db, "n")
        raise KeyError
    assert counters.read_counter(store.db, "n") == 0


def test_concurrent_creators_share_one_key_and_serialize_transactions(store_settings):
    barrier = threading.Barrier(6)

    def increment_counter(_):
        barrier.wait()
        store = Store(Settings(**store_settings), create=True)
        for _ in range(10):
            with store.db.transaction():
                value = counters.read_counter(store.db, "n")
                store.db.execute("DELETE FROM counters WHERE name = 'n'")
                counters.increment_counter(store.db, "n", value + 1)
        store.close()
        return store.key

    with ThreadPoolExecutor(6) as pool:
        assert len(set(pool.map(increment_counter, range(6)))) == 1
    assert counters.read_counter(Store(Settings(**store_settings)).db, "n") == 60


def test_connect_rejects_newer_schema(store, store_settings):
    if isinstance(store.db, PostgresDatabase):
        store.db.execute("INSERT INTO agenttrace_migrations VALUES ('9999_later')")
    else:
        store.db.execute("INSERT INTO _sqlite_migrations (migration_set, name) VALUES ('agenttrace', '9999_later')")
    with pytest.raises(AgentTraceError, match=r"newer AgentTrace \(format 9999_later\). Upgrade"):
        Store(Settings(**store_settings)).connect()


def test_concurrent_connections_migrate_older_store_once(store_settings):
    with patch.dict(schema.MIGRATIONS, list(schema.MIGRATIONS.items())[:1], clear=True):
        Store(Settings(**store_settings), create=True).connect().close()
    barrier = threading.Barrier(4)

    def query_steps(_):
        barrier.wait()
        return Store(Settings(**store_settings)).db.query("SELECT * FROM steps")

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(query_steps, range(4))) == [[]] * 4


@pytest.mark.sqlite_only
def test_new_database_and_key_are_private(tmp_path):
    store = Store(Settings(data=str(tmp_path)), create=True)
    store.connect().close()
    assert len(store.key) == KEY_BYTES
    assert {path.name for path in tmp_path.iterdir()} == {".gitignore", DATABASE_FILE, KEY_FILE}
    assert [(tmp_path / name).stat().st_mode & 0o777 for name in (DATABASE_FILE, KEY_FILE)] == [0o600, 0o600]


@pytest.mark.sqlite_only
def test_connect_enables_wal_mode_on_restored_backup(tmp_path):
    Store(Settings(data=str(tmp_path / "live")), create=True).db.execute(f"VACUUM INTO '{tmp_path / DATABASE_FILE}'")
    (tmp_path / "live" / KEY_FILE).copy_into(tmp_path)
    assert Store(Settings(data=str(tmp_path))).db.query_value("PRAGMA journal_mode") == "wal"


def test_connect_fails_when_store_does_not_exist(store_settings):
    with pytest.raises(AgentTraceError, match="Nothing is recorded in"):
        Store(Settings(**store_settings)).connect()


def test_insert_never_overwrites_answered_tool_span_with_unanswered(store):
    columns = {"id": "t", "session_id": "s", "trace_id": "r", "parent_id": None, "kind": "tool", "step": 1, "name": "f"}
    insert_rows(store.db, [SpanRow(**columns, status="ok", started_at=1, result_call_id="c")])
    insert_rows(store.db, [SpanRow(**columns, status="unanswered", started_at=1)])
    assert lookups.get_row_by_id(store.db, SpanRow, "t").status == "ok"


def test_views_expose_steps_and_messages(tmp_path, store_settings):
    with RecorderHarness(tmp_path, **store_settings) as harness:
        chat = harness.start_chat("Weather?", system=None)
        chat.call_tool("weather", "sunny", city="Oslo")
        chat.add_reply("Sunny.")
    steps = harness.db.query("SELECT step, name, result, input_tokens FROM steps ORDER BY step, kind")
    assert steps == [(1, "gpt-4o-mini", None, 100), (1, "weather", "sunny", None), (2, "gpt-4o-mini", None, 100)]
    messages = harness.db.query(
        "SELECT step, role, data FROM messages WHERE field = 'messages' ORDER BY step, position"
    )
    assert [row[:2] for row in messages] == [(1, "user"), (2, "assistant"), (2, "tool")]
    assert b"Weather?" in messages[0][2]
