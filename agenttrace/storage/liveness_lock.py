"""Lock files by which a proxy detects, without a timeout, that a peer with the same data directory has died."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path


class LivenessLock:
    """Locks this proxy's file until `release` is called or the process exits.

    The locks are SQLite's, because they work on every platform and also between threads of one process.
    """

    def __init__(self, data_directory: Path, own_id: str) -> None:
        self._directory = data_directory / "proxies"
        self._connection: sqlite3.Connection | None = None
        with suppress(OSError, sqlite3.Error):  # Without the file, peers fall back to their timeout.
            self._directory.mkdir(exist_ok=True)
            self._connection = self._acquire_lock(own_id, "rwc")

    def is_peer_dead(self, peer_id: str) -> bool:
        """Return whether the peer's lock file exists and is unlocked. Always False for a peer on another machine."""
        try:
            with closing(self._acquire_lock(peer_id, "rw")):
                return True
        except sqlite3.Error:
            return False

    def remove_lock_file(self, peer_id: str) -> None:
        with suppress(OSError):
            self._get_lock_path(peer_id).unlink()

    def release(self) -> None:
        if self._connection:
            self._connection.close()

    def _get_lock_path(self, peer_id: str) -> Path:
        return self._directory / f"{Path(peer_id).name}.lock"

    def _acquire_lock(self, peer_id: str, open_mode: str) -> sqlite3.Connection:
        uri = f"{self._get_lock_path(peer_id).as_uri()}?mode={open_mode}"
        connection = sqlite3.connect(uri, timeout=0, check_same_thread=False, uri=True)
        try:
            connection.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.Error:
            connection.close()
            raise
        return connection
