"""The write path under disk, database and process failures. No record may be lost without being counted."""

import sqlite3
import threading
import time
from contextlib import closing, contextmanager

import pytest
from click.testing import CliRunner

from agenttrace.cli import main
from agenttrace.enums import EventType
from agenttrace.queries.call_loader import CallLoader
from agenttrace.recording import recorder, worker
from agenttrace.recording.rows import builders
from agenttrace.settings import Settings
from agenttrace.storage import inserts
from agenttrace.storage.backends import sqlite
from agenttrace.storage.backends.base import StoreUnavailableError
from agenttrace.storage.packing import pack, unpack
from agenttrace.storage.rows import EventRow
from agenttrace.storage.store import DATABASE_FILE, Store
from agenttrace.storage.tables import counters
from agenttrace.storage.writing import batch_writer, spool, writer
from agenttrace.storage.writing.write_unit import WriteUnit
from agenttrace.storage.writing.writer import StoreWriter
from agenttrace.utils.logs import MessageCollector, configure_logging, redirect_logs
from tests.support.harness import API_KEY, RecorderHarness, build_completion
from tests.support.mock_provider import MockProvider
from tests.support.workspace import Workspace, build_chat_request, wait_until


@pytest.fixture(autouse=True)
def short_timeouts(monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_TIMEOUT_SECONDS", 0.05)
    monkeypatch.setattr(writer, "_RETRY_INTERVAL_SECONDS", 0.01)


@contextmanager
def lock_database(data_directory):
    with closing(sqlite3.connect(data_directory / DATABASE_FILE, timeout=30)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


def wait_until_healthy(harness):
    wait_until(lambda: harness.engine.get_health()["ok"])
    harness.flush()


def get_history_lengths(harness):
    """Return the history length of each call, or None for a call whose content is not stored."""
    calls = {row["id"]: CallLoader(harness.db).load_call(row["id"]) for row in harness.list_calls()}
    ids_with_payload = {call_id for (call_id,) in harness.db.query("SELECT call_id FROM payloads")}
    assert {call_id for call_id, call in calls.items() if call} == ids_with_payload, "a stored history is dangling"
    return [call and len(call.history) for call in calls.values()]


def build_event_unit(event_id):
    return WriteUnit([EventRow(event_id, "session", None, None, 1, EventType.RETRY, "test", "")], call_count=1)


@pytest.mark.sqlite_only
def test_writer_loses_no_calls_when_database_is_locked(tmp_path):
    with RecorderHarness(tmp_path) as harness:
        chat = harness.start_chat("Hello")
        with lock_database(tmp_path):
            for page in range(3):
                chat.call_tool("look", "found", page=page)
                assert harness.list_calls() == []
            assert "has locked it" in harness.engine.get_health()["problem"]
        chat.add_reply("Done.")
        wait_until_healthy(harness)
        assert [row["step"] for row in harness.list_calls()] == [1, 2, 3, 4]
    assert harness.run_summary.lost_count == 0
    log = "\n".join(harness.log_messages)
    assert log.count("has locked it") == log.count("is available again") == 1


@pytest.mark.sqlite_only
def test_spool_is_masked_and_drained_by_next_proxy(tmp_path):
    with RecorderHarness(tmp_path) as harness, lock_database(tmp_path):
        chat = harness.start_chat(f"My key is {API_KEY}, and I am ann@example.org")
        chat.call_tool("look", "found")
        harness.close()
    (spool_path,) = tmp_path.glob("spool-*.db")
    spooled_bytes = b"".join(unpack(batch.data) for batch in spool.Spool(spool_path).read_oldest_batches())
    assert b"My key is" in spooled_bytes
    assert API_KEY.encode() not in spooled_bytes and b"ann@example.org" not in spooled_bytes
    assert spool_path.stat().st_mode & 0o077 == 0

    result = CliRunner().invoke(main, ["move", "postgresql:///unused?host=/nonexistent", "--data", str(tmp_path)])
    assert "contains unwritten records" in result.output

    with RecorderHarness(tmp_path) as chat.harness:
        chat.harness.flush()
        chat.add_reply("Done.")
        assert [row["step"] for row in chat.harness.list_calls()] == [1, 2]
    assert spool.Spool(spool_path).read_oldest_batches() == []


def test_writer_writes_units_once_when_commit_acknowledgement_is_lost(tmp_path, store_settings, monkeypatch):
    db = Store(Settings(**store_settings), create=True).connect()
    original_transaction = db.transaction
    written_rows = []
    monkeypatch.setitem(batch_writer._WRITE_FUNCTIONS, EventRow, lambda db, rows: written_rows.extend(rows))

    @contextmanager
    def commit_and_fail_once():
        monkeypatch.setattr(db, "transaction", original_transaction)
        with original_transaction():
            yield
        raise StoreUnavailableError("The connection was lost.")

    monkeypatch.setattr(db, "transaction", commit_and_fail_once)
    store_writer = StoreWriter(db, spool.Spool(tmp_path / "spool"))
    store_writer.enqueue_batch([build_event_unit("a"), build_event_unit("b")])
    store_writer.wait_until_written()
    store_writer.enqueue_batch([build_event_unit("c")])
    wait_until(lambda: store_writer.completed_batch_count == 2)
    store_writer.close()
    assert [row.id for row in written_rows] == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("column", "invalid_value"), [("at", None), ("at", 2**70), ("message", "\ud800"), ("message", object())]
)
def test_writer_drops_only_invalid_unit_of_batch(tmp_path, store_settings, column, invalid_value):
    store = Store(Settings(**store_settings), create=True)
    batch = [build_event_unit(str(index)) for index in range(7)]
    setattr(batch[3].rows[0], column, invalid_value)
    log_messages = []
    configure_logging()
    with redirect_logs(MessageCollector(log_messages)):
        store_writer = StoreWriter(store.connect(), spool.Spool(tmp_path / "spool"))
    store_writer.enqueue_batch(batch)
    store_writer.close()
    assert [event_id for (event_id,) in store.db.query("SELECT id FROM events ORDER BY id")] == list("012456")
    assert store_writer.lost_call_count == counters.read_counter(store.db, counters.LOST_CALLS) == 1
    assert "Calls not recorded so far: 1" in log_messages[0]


def test_writer_reports_outage_when_store_rejects_every_write(tmp_path, store_settings):
    store = Store(Settings(**store_settings), create=True)
    store_writer = StoreWriter(store.connect(), spool.Spool(tmp_path / "spool"))
    store.db.execute("ALTER TABLE writers RENAME COLUMN written TO other")
    store_writer.enqueue_batch([build_event_unit("a"), build_event_unit("b")])
    store_writer.wait_until_written()
    assert "rejects every write" in store_writer.failure_reason
    store.db.execute("ALTER TABLE writers RENAME COLUMN other TO written")
    wait_until(lambda: not store_writer.failure_reason)
    store_writer.close()
    assert store.db.query_value("SELECT COUNT(*) FROM events") == 2
    assert store_writer.lost_call_count == 0


def test_no_history_refers_to_rejected_call(tmp_path, monkeypatch):
    original_build_call_row = builders.build_call_row

    def build_invalid_row_at_step_2(call, now):
        row = original_build_call_row(call, now)
        if call.step == 2:
            row.attempt = None
        return row

    monkeypatch.setattr(builders, "build_call_row", build_invalid_row_at_step_2)
    with RecorderHarness(tmp_path) as harness:
        chat = harness.start_chat("Hello")
        for page in range(5):
            chat.call_tool("look", "found", page=page)
            if page >= 2:
                harness.flush()
        first_length, third_length, *later_lengths = get_history_lengths(harness)
    assert (first_length, later_lengths) == (2, [8, 10])
    assert third_length in (None, 6)  # Its history is stored only if step 2 was rejected before it was queued.
    assert harness.run_summary.lost_count == 1


@pytest.mark.sqlite_only
def test_writer_counts_dropped_calls_and_leaves_no_dangling_history_when_disk_is_full(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "MAX_SPOOL_BYTES", 0)
    monkeypatch.setattr(writer, "MAX_PENDING_BYTES", 100_000)
    with RecorderHarness(tmp_path) as harness:
        store_writer = harness.engine.recorder._writer
        original_write = store_writer._commit_units
        max_page_count = 1  # SQLite then fails with the same error as on a full disk.

        def write_with_page_limit(units):
            # This runs on the writer thread. A statement on another thread would clear the error before it is raised.
            store_writer._db.query(f"PRAGMA max_page_count = {max_page_count}")
            original_write(units)

        monkeypatch.setattr(store_writer, "_commit_units", write_with_page_limit)
        chat = harness.start_chat("Hello")
        for page in range(8):
            chat.call_tool("look", " ".join(str(hash((page, index))) for index in range(2000)), page=page)
            harness.flush()
        assert "Free some disk space" in harness.engine.get_health()["problem"]
        assert store_writer.lost_call_count and store_writer.pending_bytes < 200_000
        # The open exchange is linked to a call that will be dropped, and ends after the disk has recovered.
        chat.call_tool("look", "found", page=8)
        open_exchange = harness.start_request(chat.body)
        harness.run_on_recorder(lambda context: context.get_call(open_exchange))
        harness.flush()
        max_page_count = 1_000_000
        wait_until_healthy(harness)
        harness.finish_request(open_exchange, build_completion("Done."))
        assert get_history_lengths(harness)[-1] == 20
    assert len(harness.list_calls()) + harness.run_summary.lost_count == 10
    assert counters.read_counter(harness.db, counters.LOST_CALLS) == harness.run_summary.lost_count


def test_writer_applies_backpressure_when_disk_is_slow(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "MAX_PENDING_BYTES", 100_000)
    monkeypatch.setattr(recorder, "MAX_QUEUED_BYTES", 100_000)
    monkeypatch.setattr(worker, "BATCH_SECONDS", 0)
    unblock_event = threading.Event()
    monkeypatch.setattr(inserts, "pack", lambda data: unblock_event.wait() and pack(data))
    exchanges = []
    with RecorderHarness(tmp_path) as harness:

        def send_requests():
            for number in range(40):
                exchanges.append(harness.start_chat(f"{number} " * 15_000).add_reply("Hi"))

        client_thread = threading.Thread(target=send_requests)
        client_thread.start()
        wait_until(lambda: harness.engine.recorder._writer.pending_bytes >= 100_000)
        time.sleep(0.2)
        sent_count = len(exchanges)
        queued_bytes = harness.engine.get_health()["queued_bytes"]
        unblock_event.set()
        client_thread.join()
        assert sent_count < 20 and queued_bytes < 500_000
        assert len(harness.list_calls()) == 40


def test_store_is_consistent_when_proxy_is_killed(tmp_path):
    with MockProvider() as provider:
        workspace = Workspace(tmp_path, provider)
        with workspace.run_proxy("relay") as proxy:

            def send_request(text):
                return proxy.post("/v1/chat/completions", build_chat_request(text)).call_id

            answered_ids = [send_request(f"Number {number}?") for number in range(20)]
            workspace.wait_for_call_row(answered_ids[-1])  # Only the recorder's timer triggers this write.
            answered_ids += [send_request(f"More {number}?") for number in range(100)]
            proxy.process.kill()
            proxy.process.wait()
    with RecorderHarness(workspace.data_directory) as harness:
        assert harness.db.query("PRAGMA integrity_check") == [("ok",)]
        assert harness.engine.recorder._worker._cluster.other_peers == [], "the next proxy would wait for the dead one"
        stored_ids = [row["id"] for row in harness.list_calls()]
        assert len(stored_ids) >= 20 and stored_ids == answered_ids[: len(stored_ids)]
        assert get_history_lengths(harness) == [1] * len(stored_ids)
