"""Configuring a PostgreSQL store, and moving a SQLite store into one."""

import subprocess
import sys
from urllib.parse import urlsplit

import pytest
from click.testing import CliRunner

from agenttrace.cli import main
from agenttrace.errors import AgentTraceError
from agenttrace.settings import Settings
from agenttrace.settings.load import load_settings
from agenttrace.storage.maintenance import transfer
from agenttrace.storage.store import Store
from tests.support.harness import RecorderHarness, build_completion
from tests.support.postgres import SECRET_KEY


@pytest.mark.parametrize(
    ("url", "expected_url", "password"),
    [
        ("postgresql://me:hunter2@db:5432/traces", "postgresql://me@db:5432/traces", "hunter2"),
        ("postgres://me:h%2Fu?n#t@er@db/t?sslmode=require", "postgres://me@db/t?sslmode=require", "h/u?n#t@er"),
        ("postgresql://db/t?user=me@corp&password=hunter2", "postgresql://db/t?user=me@corp", "hunter2"),
        ("postgresql://a:1,b:2/traces", "postgresql://a:1,b:2/traces", None),
    ],
)
def test_settings_move_password_out_of_url(url, expected_url, password):
    settings = load_settings(flags={"data": url})
    assert (settings.data, settings.database_password) == (expected_url, password)


@pytest.mark.parametrize(
    "url", ["mysql://me:hunter2@db/t", "postgresql://me:hunter2/x@db/t", "postgresql://db/t?sslpassword=hunter2"]
)
def test_settings_reject_invalid_url_without_quoting_it(url):
    with pytest.raises(AgentTraceError, match="`data`") as raised:
        load_settings(flags={"data": url})
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(("key", "expected_message"), [(None, "needs `secret_key`"), ("abc", "not 64 hex digits")])
def test_store_requires_valid_secret_key(tmp_path, key, expected_message):
    with pytest.raises(AgentTraceError, match=f"{expected_message}.*AGENTTRACE_SECRET_KEY"):
        Store(Settings(data="postgresql:///t", secret_key=key, local_data=str(tmp_path)), create=True)


def test_only_postgres_store_requires_extra(tmp_path):
    script = f"""
import sys
sys.modules["psycopg"] = None
from agenttrace.proxy.engine import ProxyEngine
from agenttrace.settings import Settings
ProxyEngine(Settings(data="data")).close()
print("SQLite works")
ProxyEngine(Settings(data="postgresql:///t", secret_key="{SECRET_KEY}"))
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout == "SQLite works\n"
    assert "AgentTraceError: A PostgreSQL store needs the `postgres` extra" in result.stderr


def test_connect_rejects_different_secret_key(tmp_path, postgres_settings):
    RecorderHarness(tmp_path, **postgres_settings).close()
    with pytest.raises(AgentTraceError, match="recorded under another key"):
        RecorderHarness(tmp_path, **postgres_settings | {"secret_key": "77" * 32})


@pytest.mark.parametrize("invalid_part", ["password", "database"])
def test_startup_fails_when_login_is_rejected(tmp_path, postgres_settings, invalid_part):
    url = postgres_settings["data"]
    password = urlsplit(url).password
    old, new = (password, f"{password}x") if invalid_part == "password" else ("/postgres?", "/absent?")
    with pytest.raises(AgentTraceError, match="Cannot log in") as raised:
        RecorderHarness(tmp_path, **postgres_settings | {"data": url.replace(old, new)})
    assert password not in str(raised.value)


def read_tables(db, tables):
    return {table.name: sorted(db.query(f"SELECT * FROM {table.name}"), key=repr) for table in tables}


@pytest.mark.sqlite_only
def test_move_copies_every_table_and_is_repeatable(tmp_path, postgres_settings, monkeypatch):
    monkeypatch.setattr(transfer, "_MAX_BATCH_ROWS", 5)
    with RecorderHarness(tmp_path / "old") as source:
        chat = source.start_chat("Write to ann@example.org")
        for page in range(6):
            chat.call_tool("look", f"result {page} " * 100, page=page)
        request = chat.body | {"messages": chat.messages[:]}
        chat.add_reply("Sent to ann@example.org, with a copy to bob@example.org.")
    tables = list(transfer._iter_tables(source.db))
    source_rows = read_tables(source.db, tables)

    for _ in range(2):
        result = CliRunner().invoke(main, ["move", postgres_settings["data"], "--data", str(tmp_path / "old")])
        assert result.exit_code == 0, result.output
    assert "calls                      7 rows" in result.output
    assert f'AGENTTRACE_SECRET_KEY="$(cat {tmp_path}/old/key)"' in result.output
    key = (tmp_path / "old" / "key").read_text()
    assert key.strip() not in result.output
    assert urlsplit(postgres_settings["data"]).password not in result.output

    target_settings = postgres_settings | {"secret_key": key}
    target_rows = read_tables(Store(Settings(**target_settings)).db, tables)
    assert target_rows == source_rows == read_tables(source.db, tables)

    with RecorderHarness(tmp_path, replay="last", **target_settings) as harness:
        response = b"".join(harness.send_request(request).chunks)
        assert b"ann@example.org, with a copy to bob@example.org" in response
    with RecorderHarness(tmp_path, **target_settings) as target:
        chat.add_user_message("Thanks.")
        exchange = target.send_request(chat.body, build_completion("Welcome."))
        assert target.get_call_row(exchange)["trace_id"] == source.list_traces()[0]["id"]
    result = CliRunner().invoke(main, ["move", postgres_settings["data"], "--data", str(tmp_path / "old")])
    assert result.exit_code == 1
    assert "already in use" in result.output


@pytest.mark.sqlite_only
def test_move_fails_when_rows_are_missing_in_target(tmp_path, postgres_settings, monkeypatch):
    with RecorderHarness(tmp_path) as source:
        source.start_chat("Hello").add_reply("Hi")
    original_insert_values = transfer.insert_values

    def insert_except_calls(db, table, *arguments):
        if table != "calls":
            original_insert_values(db, table, *arguments)

    monkeypatch.setattr(transfer, "insert_values", insert_except_calls)
    result = CliRunner().invoke(main, ["move", postgres_settings["data"], "--data", str(tmp_path)])
    assert result.exit_code == 1
    assert "has only 0 of those rows" in result.output
