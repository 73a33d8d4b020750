"""PostgreSQL support. `.ci/postgres COMMAND` starts a server and sets the environment variables that are read here."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest
from msgspec.structs import replace
lazy import psycopg

from agenttrace.settings import Settings
from agenttrace.storage.data_directory import create_data_directory
from agenttrace.storage.store import DATABASE_FILE, Store
from tests.support.workspace import Workspace, find_free_port

SERVER_URL = os.environ.get("TEST_POSTGRES_URL", "")
BIN_DIRECTORY = os.environ.get("TEST_POSTGRES_PROGRAMS")
SECRET_KEY = "5e" * 32
SKIP_REASON = "needs PostgreSQL: run the tests as `.ci/postgres uv run pytest`"


def execute_admin_sql(statement: str) -> None:
    with psycopg.connect(SERVER_URL, autocommit=True) as connection:
        connection.execute(statement)


def create_empty_store() -> str:
    """Create a schema, which is faster than creating a database, and return its URL."""
    if not SERVER_URL:
        pytest.skip(SKIP_REASON)
    schema = f"test_{secrets.token_hex(6)}"
    execute_admin_sql(f"CREATE SCHEMA {schema}")
    return f"{SERVER_URL}?options=-csearch_path%3D{schema}"


def redirect_stores_to_postgres(monkeypatch: pytest.MonkeyPatch) -> None:
    """Patch `Store` so that each data directory maps to a PostgreSQL schema. The store's key stays in its file.

    Subprocesses are not patched, so the data directory of a `Workspace` is not redirected. Nor is a directory that
    already contains a SQLite database.
    """
    urls_by_directory: dict[Path, str | None] = {}  # None marks a directory that stays on SQLite.
    original_store_init = Store.__init__
    original_workspace_init = Workspace.__init__

    def init_store(store: Store, settings: Settings, *, create: bool = False) -> None:
        directory = settings.data_directory
        if urls_by_directory.get(directory) and not directory.exists():
            del urls_by_directory[directory]
        if not settings.uses_postgres:
            if create and directory not in urls_by_directory and not (directory / DATABASE_FILE).exists():
                create_data_directory(directory)
                urls_by_directory.setdefault(directory, create_empty_store())
            if url := urls_by_directory.get(directory):
                original_store_init(store, settings, create=True)
                settings = replace(settings, data=url, local_data=str(directory), secret_key=store.key.hex())
        original_store_init(store, settings, create=create)

    def init_workspace(workspace: Workspace, *arguments: Any, **config: Any) -> None:
        original_workspace_init(workspace, *arguments, **config)
        urls_by_directory[workspace.data_directory] = None

    monkeypatch.setattr(Store, "__init__", init_store)
    monkeypatch.setattr(Workspace, "__init__", init_workspace)


class PostgresServer:
    """A dedicated server, which a test can crash, restart and suspend."""

    def __init__(self) -> None:
        if not BIN_DIRECTORY:
            pytest.skip(SKIP_REASON)
        self._directory = Path(tempfile.mkdtemp(prefix="agenttrace-postgres.", dir="/tmp"))
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self._directory, self._user)
        self._port = find_free_port()
        password = secrets.token_hex(8)
        (self._directory / "password").write_text(password)
        options = ["-U", "agenttrace", "-E", "UTF8", "--locale=C", "-N", "-A", "md5", "--pwfile=password"]
        self._run_program("initdb", *options)
        self.url = f"postgresql://agenttrace:{password}@127.0.0.1:{self._port}/postgres"
        self.is_running = False
        self.start()

    def start(self) -> None:
        # The writes of a crashed server stay in the OS page cache, so recovery works without fsync.
        server_options = f"-h 127.0.0.1 -p {self._port} -k '' -c fsync=off"
        self._run_program("pg_ctl", "start", "-w", "-l", "log", "-o", server_options)
        self.is_running = True

    def crash(self) -> None:
        self._run_program("pg_ctl", "stop", "-m", "immediate")
        self.is_running = False

    @contextmanager
    def suspend_processes(self) -> Iterator[None]:
        """Stop the server with SIGSTOP, so that it accepts connections but never responds, as with a hung disk."""
        with psycopg.connect(self.url) as connection:
            rows = connection.execute("SELECT pid FROM pg_stat_activity WHERE application_name = 'agenttrace'")
            pids = [pid for (pid,) in rows]
        pids.append(int((self._directory / "data" / "postmaster.pid").read_text().split()[0]))
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            for pid in pids:
                os.kill(pid, signal.SIGCONT)

    def close(self) -> None:
        if self.is_running:
            self.crash()
        shutil.rmtree(self._directory)

    def _run_program(self, program: str, *arguments: str) -> None:
        command = [f"{BIN_DIRECTORY}/{program}", "-D", "data", *arguments]
        subprocess.run(command, cwd=self._directory, user=self._user, check=True, stdout=subprocess.DEVNULL)
