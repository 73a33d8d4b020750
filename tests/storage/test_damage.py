"""Stores with a missing or wrong key, a damaged database or damaged content."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from agenttrace.cli import main
from agenttrace.recording.run_info import RunInfo
from agenttrace.settings import Settings
from agenttrace.storage.store import DATABASE_FILE, Store
from tests.support.harness import RecorderHarness

pytestmark = pytest.mark.sqlite_only


@pytest.fixture
def data_directory(tmp_path):
    with RecorderHarness(tmp_path / "data", RunInfo()) as harness, closing(harness.db):
        for topic in ("apples", "pears"):
            harness.start_chat(f"Count the {topic}. " * 30).add_reply(f"There are many {topic}. " * 30)
    return tmp_path / "data"


def run_cli(directory, *arguments):
    result = CliRunner().invoke(main, [*arguments, "--data", str(directory)], catch_exceptions=False)
    return result.exit_code, result.output


def execute_sql(directory, sql):
    with closing(Store(Settings(data=str(directory)))) as store:
        store.db.execute(sql)


@pytest.mark.parametrize(("key", "problem"), [(None, "is missing"), ("", "is corrupt"), ("ab" * 32, "is not the key")])
def test_store_is_refused_without_its_key_until_reset(data_directory, key, problem):
    key_path = data_directory / "key"
    assert "nothing was changed" in run_cli(data_directory, "reset-key")[1]
    key_path.unlink()
    if key is not None:
        key_path.write_text(key)
    for command in (["sessions"], ["search", "apples"], ["import", "a.jsonl"]):
        exit_code, output = run_cli(data_directory, *command)
        assert exit_code == 1 and problem in output and "agenttrace reset-key" in output
    assert key_path.exists() == (key is not None)
    assert run_cli(data_directory, "reset-key")[0] == 0
    assert "Count the apples" in run_cli(data_directory, "search", "apples")[1]


def test_store_without_key_check_is_refused_without_key_file(data_directory):
    execute_sql(data_directory, "DELETE FROM counters")
    (data_directory / "key").unlink()
    assert "is missing" in run_cli(data_directory, "sessions")[1]


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_concurrent_first_starts_share_key_and_database(tmp_path, monkeypatch, has_hard_links):
    def reject_link(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    def open_store(index):
        with closing(Store(Settings(data=str(tmp_path)), create=True)) as store:
            store.db.execute("INSERT INTO writers VALUES (?, 0)", [str(index)])
            return store.key

    if not has_hard_links:
        monkeypatch.setattr(Path, "hardlink_to", reject_link)
    with ThreadPoolExecutor(4) as executor:
        assert len(set(executor.map(open_store, range(4)))) == 1
    with closing(Store(Settings(data=str(tmp_path)))) as store:
        assert store.db.query_value("SELECT COUNT(*) FROM writers") == 4


@pytest.mark.parametrize("size", [0, 1, 50, 20_000])
def test_truncated_database_is_reported_and_left_unchanged(data_directory, size):
    path = data_directory / DATABASE_FILE
    os.truncate(path, size)
    exit_code, output = run_cli(data_directory, "sessions")
    assert exit_code == 1 and f"Cannot use {path}" in output and "--data" in output
    assert path.stat().st_size == size


@pytest.mark.parametrize("damaged_data", ["substr(data, 1, 30)", "substr(data, 3)"])
@pytest.mark.parametrize(
    ("table", "condition"),
    [
        ("payloads", "call_id IN (SELECT id FROM calls WHERE step = 1)"),
        ("artifacts", "hash IN (SELECT hash FROM messages WHERE step = 1 AND role = 'user')"),
    ],
)
def test_damaged_call_does_not_hide_others(data_directory, table, condition, damaged_data):
    execute_sql(data_directory, f"UPDATE {table} SET data = {damaged_data} WHERE {condition}")
    assert "Count the pears" in run_cli(data_directory, "search", "pears")[1]
    assert "many pears" in run_cli(data_directory, "show", "last", "--step", "2")[1]
    assert run_cli(data_directory, "export", "last", "-o", str(data_directory / "a.jsonl"))[0] == 1
    for command in (["calls", "--json"], ["show", "last"], ["reprice"], ["delete", "last", "--yes"]):
        assert run_cli(data_directory, *command)[0] == 0
