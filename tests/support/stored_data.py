"""Helpers for tests of stored data: run commands in process, backdate sessions, and dump a data directory."""

import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from click.testing import CliRunner, Result

from agenttrace.cli import main
from agenttrace.storage.backends.base import Database
from agenttrace.storage.packing import unpack
from agenttrace.storage.store import DATABASE_FILE
from tests.support.harness import RecorderHarness

_SECONDS_PER_DAY = 86400


def invoke_cli(data_directory: Path, *arguments: str, stdin_text: str | None = None, **retention: object) -> Result:
    """Run a command in this process. Keyword arguments are `retention` settings."""
    variables = {f"AGENTTRACE_RETENTION_{name.upper()}": str(value) for name, value in retention.items()}
    return CliRunner().invoke(main, [*arguments, "--data", str(data_directory)], input=stdin_text, env=variables)


def invoke_cli_json(data_directory: Path, *arguments: str, **retention: Any) -> list[Any]:
    result = invoke_cli(data_directory, *arguments, "--json", **retention)
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


def record_mail_session(harness: RecorderHarness, marker: str, result: str = "sent", **request_options: Any) -> str:
    """Record a completed two-step session with `marker` in each of its texts, and return its id."""
    chat = harness.start_chat(f"Tell them about {marker}.", **request_options)
    chat.call_tool("send_mail", f"{result} {marker}", to="team-7", body=f"About {marker}")
    session_id: str = harness.get_call_row(chat.add_reply(f"I told them about {marker}."))["session_id"]
    return session_id


def backdate_session(db: Database, session_id: str, days: float) -> None:
    """Subtract `days` from the timestamps of a session, its traces and its calls."""
    seconds = days * _SECONDS_PER_DAY
    with db.transaction():
        db.execute("UPDATE calls SET started_at = started_at - ? WHERE session_id = ?", [seconds, session_id])
        assignments = "started_at = started_at - ?, updated_at = updated_at - ?"
        for table, column in (("sessions", "id"), ("traces", "session_id")):
            db.execute(f"UPDATE {table} SET {assignments} WHERE {column} = ?", [seconds, seconds, session_id])
    assert db.query_value("SELECT updated_at FROM sessions WHERE id = ?", [session_id]) <= time.time() - seconds


def read_stored_bytes(data_directory: Path) -> bytes:
    """Return the content of every file and of every decompressed database blob, concatenated and in lower case."""
    paths = [path for path in data_directory.iterdir() if path.is_file() and not path.name.endswith("-shm")]
    assert data_directory / DATABASE_FILE in paths, "No SQLite store to search: mark the test `sqlite_only`."
    contents = [path.read_bytes() for path in paths]
    with closing(sqlite3.connect(data_directory / DATABASE_FILE)) as connection:
        for (table,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            rows = connection.execute(f"SELECT * FROM {table}")
            contents += [unpack(value) for row in rows for value in row if isinstance(value, bytes)]
    return b"\n".join(contents).lower()
