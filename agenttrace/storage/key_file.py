"""The secret key of a store: its file, and the check value by which a database recognizes it."""

import hmac
import os
import re
from contextlib import suppress
from pathlib import Path

from agenttrace.errors import AgentTraceError
from agenttrace.storage.backends.base import KEY_CHECK_COUNTER, Database, StoreUnavailableError
from agenttrace.storage.tables import counters
from agenttrace.utils.files import write_atomically

KEY_FILE = "key"
KEY_BYTES = 32
_SAVE_CHECK_SQL = "INSERT INTO counters (name, value) VALUES (?, ?) ON CONFLICT DO NOTHING"


class KeyFileError(AgentTraceError):
    """The key file is missing, is corrupt or belongs to another store. `problem` states which."""

    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(
            f"The store's key file {path} {problem}. Restore it from a backup, or from the directory that the "
            "database was copied from. If the key is lost, run `agenttrace reset-key` on this store: all sessions stay "
            "readable, but those with masked values may no longer replay."
        )


def parse_key(text: str) -> bytes | None:
    """Return the key that `text` encodes in hex, or None if it is malformed."""
    return bytes.fromhex(text) if re.fullmatch(f"[0-9a-fA-F]{{{2 * KEY_BYTES}}}", text.strip()) else None


def compute_key_check(key: bytes) -> int:
    """Return a value that identifies `key` without revealing it."""
    return int.from_bytes(hmac.digest(key, b"key check", "sha256")[:7])


def read_key_file(path: Path) -> bytes:
    try:
        key = parse_key(path.read_text("utf-8-sig", errors="replace"))
    except FileNotFoundError:
        raise KeyFileError(path, "is missing") from None
    except OSError as error:
        raise AgentTraceError(f"Cannot read the key file {path}: {error.strerror}. Check its permissions.") from None
    if not key:
        raise KeyFileError(path, "is corrupt")
    return key


def create_key_file(path: Path, key: bytes | None = None, *, overwrite: bool = False) -> None:
    """Write `key`, or a random key. Without `overwrite`, concurrent creators all end up with the first one's key."""
    content = (key or os.urandom(KEY_BYTES)).hex().encode() + b"\n"
    try:
        write_atomically(path, content, mode=0o600, overwrite=overwrite, fsync=True)
    except OSError as error:
        raise StoreUnavailableError(
            f"Cannot write {path}: {error.strerror}. Check the directory's permissions and free space."
        ) from None


def has_used_key(db: Database) -> bool:
    """Return whether the database depends on a key. One that version 0.1.0 wrote has sessions but no check value."""
    return bool(counters.read_counter(db, KEY_CHECK_COUNTER) or db.query("SELECT 1 FROM sessions LIMIT 1"))


def verify_key(db: Database, key: bytes, path: Path, *, should_save: bool) -> None:
    """Raise `KeyFileError` if `db` has another key's check value. With `should_save`, store one if it has none."""
    key_check = compute_key_check(key)
    if should_save and not counters.read_counter(db, KEY_CHECK_COUNTER):
        with suppress(StoreUnavailableError):  # The database is locked or read-only, so a later connection saves it.
            db.execute(_SAVE_CHECK_SQL, [KEY_CHECK_COUNTER, key_check])
    if counters.read_counter(db, KEY_CHECK_COUNTER) not in (0, key_check):
        raise KeyFileError(path, "is not the key that the database was recorded with")


def reset_key(db: Database, path: Path) -> bool:
    """Bind `db` to the key in `path`, generating one if that is missing or corrupt. Return whether anything changed."""
    with db.transaction():
        try:
            verify_key(db, read_key_file(path), path, should_save=False)
        except KeyFileError:
            try:
                read_key_file(path)  # Another store's key is kept, because this may be its only copy.
            except KeyFileError:
                create_key_file(path, overwrite=True)
        else:
            return False
        db.execute("DELETE FROM counters WHERE name = ?", [KEY_CHECK_COUNTER])
        db.execute(_SAVE_CHECK_SQL, [KEY_CHECK_COUNTER, compute_key_check(read_key_file(path))])
    return True
