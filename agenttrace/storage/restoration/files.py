"""Keeps the key and the data directory's other small files in memory, to write them again after a removal."""

import logging
import os
import shutil
import stat
import threading
import time
from contextlib import suppress
from pathlib import Path

from agenttrace.storage.data_directory import create_data_directory
from agenttrace.storage.key_file import KEY_FILE, KeyFileError, compute_key_check, create_key_file, read_key_file
from agenttrace.storage.restoration.git_stash import is_recently_stashed
from agenttrace.utils.files import write_atomically

logger = logging.getLogger(__name__)

REMOVAL_GRACE_SECONDS = 0.05
"""The time that `rm -r` gets to finish. It would otherwise fail on the new files, or delete some of them by name."""
MAX_STASH_SECONDS = 600
"""How long the paths of stashed files are left free, because `git stash pop` fails if one of them exists."""
_SAVED_FILE_PATTERNS = (".gitignore", "ca/*", "roots/*.pem", "prices-*.json", "*.tiktoken")


class FileRestorer:
    """Any thread may call its methods. `key` is None if the store has no key file, as with PostgreSQL."""

    def __init__(self, directory: Path, key: bytes | None) -> None:
        self._directory = directory
        self._key = key
        self._required_path = directory / KEY_FILE if key else directory
        self._saved_files: dict[Path, tuple[bytes, os.stat_result]] = {}
        self._saved_modes: dict[Path, int] = {}
        self._stash_directory = directory / f"stashed-{compute_key_check(key or b''):014x}"
        """Contains the store while its usual files are in a git stash."""
        self._stash_deadline: float | None = None
        """The monotonic time at which to stop using `_stash_directory`, or None if it is not in use."""
        self._is_closing = False
        self._lock = threading.RLock()
        self.save_files()

    @property
    def is_stashed(self) -> bool:
        return self._stash_deadline is not None

    def save_files(self) -> None:
        """Read the files to restore. Call this again after creating one."""
        for path in (self._directory, self._required_path):
            with suppress(OSError):
                self._saved_modes[path] = stat.S_IMODE(path.stat().st_mode)
        for pattern in _SAVED_FILE_PATTERNS:
            for path in self._directory.glob(pattern):
                with suppress(OSError):
                    self._saved_files[path] = path.read_bytes(), path.stat()

    def restore_permissions(self) -> None:
        """Restore the modes of the directory and the key file, which `git stash pop` makes readable for everyone."""
        for path, mode in list(self._saved_modes.items()):
            with suppress(OSError):
                path.chmod(mode)

    def restore_if_removed(self) -> None:
        if self._stash_deadline is None and not os.path.exists(self._required_path):
            time.sleep(REMOVAL_GRACE_SECONDS)
            if self.restore_files() != self._stash_directory:
                logger.warning("%s was removed while recording, and has been restored.", self._required_path)

    def leave_stash_directory(self, is_closing: bool) -> None:
        """Remove the stash directory if the stash was applied, its deadline has passed, or `is_closing` is set.

        Each connection then restores its database to the usual path, as after any other removal.
        """
        self._is_closing = is_closing
        if (deadline := self._stash_deadline) is None:
            return
        # Git writes files in alphabetical order, so the database is complete once the key exists.
        if is_closing or self._required_path.exists() or time.monotonic() > deadline:
            with self._lock:
                self._stash_deadline = None
                shutil.rmtree(self._stash_directory, ignore_errors=True)

    def restore_files(self) -> Path:
        """Write the missing files, and return the directory in which the database belongs.

        That is a subdirectory if a store with another key has taken over the data directory. Placeholders and sealed
        values depend on the key, so the records of two keys cannot share a database. It is also a subdirectory
        while the store's files are in a git stash.
        """
        with self._lock:
            if not (self._key and self._should_use_stash_directory()):
                return self._write_missing_files()
            self._stash_deadline = self._stash_deadline or time.monotonic() + MAX_STASH_SECONDS
            create_data_directory(self._stash_directory)
            _claim_directory(self._stash_directory, self._key)
            return self._stash_directory

    def _should_use_stash_directory(self) -> bool:
        if self._is_closing or self._required_path.exists():
            return False
        if any(path.parent.name == "roots" for path in list(self._saved_files)):
            return False  # An intercepted client reads its trusted certificates from their usual path.
        return is_recently_stashed(self._required_path, MAX_STASH_SECONDS)

    def _write_missing_files(self) -> Path:
        directory = self._directory
        create_data_directory(directory)
        for path, (content, status) in list(self._saved_files.items()):
            with suppress(OSError):  # Recording works without these files.
                if not path.exists():
                    path.parent.mkdir(0o700, exist_ok=True)
                    write_atomically(path, content, mode=stat.S_IMODE(status.st_mode))
                    os.utime(path, (status.st_atime, status.st_mtime))
        if self._key and not _claim_directory(directory, self._key):
            directory /= f"restored-{compute_key_check(self._key):014x}"
            create_data_directory(directory)
            _claim_directory(directory, self._key)
        return directory


def _claim_directory(directory: Path, key: bytes) -> bool:
    """Write the key file unless it exists, and return whether it contains `key`."""
    path = directory / KEY_FILE
    if not path.exists():
        create_key_file(path, key)
    try:
        return read_key_file(path) == key
    except KeyFileError:
        return False
