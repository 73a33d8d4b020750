"""The audit log: an append-only hash chain, in which each row's hash covers the previous row's hash.

An entry consists of the rows that share a `number`. A tool call's first row is written when the model requests it,
and another when its result arrives. The chain covers a salted hash of each excerpt instead of the excerpt itself, so
that `agenttrace delete` can erase excerpts without breaking the chain.
"""

import getpass
import hashlib
import logging
import os
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

from msgspec import Struct
from msgspec.structs import astuple, replace

from agenttrace.enums import ToolStatus
from agenttrace.storage.backends.base import Database, StoreUnavailableError
from agenttrace.storage.inserts import insert_table_rows
from agenttrace.storage.rows import Row
from agenttrace.storage.tables import counters
from agenttrace.utils import jsonio
from agenttrace.utils.formatting import make_excerpt

logger = logging.getLogger(__name__)

ROW_COUNTER = "audit_rows"
"""The counter of appended rows, which reveals a truncated log."""
_PAGE_SIZE = 2000
_MAX_TEXT_LENGTH = 500


class AuditRow(Row):
    """Write these rows only through `append_to_chain`. The hash depends on the field order."""

    table = "audit"
    position: int = 0
    number: int = 0
    at: float = 0
    action: str = "tool"
    """`tool`, or a user's action: `export`, `prune`, `delete` or `sign_in`."""
    actor: str = ""
    target: str = ""
    result: str = "ok"
    tool: str | None = None
    session_id: str | None = None
    step: int | None = None
    span_id: str | None = None
    subject: str | None = None
    """Identifies a tool call across all attempts and branches."""
    detail: str | None = ""
    """The excerpt, or None if it has been erased."""
    salt: str | None = None
    detail_hash: str = ""
    hash: str = ""

    @classmethod
    def from_tuples(cls, tuples: Sequence[Sequence[Any]]) -> list[Self]:
        """Skip type validation, because `verify_chain` must be able to read and report a row that was tampered with."""
        return [cls(*values) for values in tuples]

    def compute_hash(self, previous_hash: str) -> str:
        """Return the hash of `previous_hash`, all columns before `detail`, and `detail_hash`."""
        return _hash_values(previous_hash, *astuple(self)[:-4], self.detail_hash)


class AuditEntry(Struct, kw_only=True):
    """The rows that share a `number`, merged. Field order is the order of the JSON keys."""

    at: float
    actor: str
    number: int
    action: str
    target: str
    result: str
    tool: str | None
    session_id: str | None
    step: int | None
    span_id: str | None
    detail: str | None
    hash: str


class AuditVerification(NamedTuple):
    """The result of `verify_chain`. The field names are keys of `audit --verify --json`."""

    entries: int
    """The number of entries that were verified."""
    head: str
    """The last valid hash. If it is saved elsewhere, a later verification can detect a rewritten log."""
    broken: int | None = None
    """The number of the first invalid entry, if one can be identified."""
    problem: str | None = None

    @property
    def ok(self) -> bool:
        return self.problem is None


def append_to_chain(db: Database, rows: Sequence[AuditRow]) -> None:
    """Number, hash and insert `rows`, except those that are already logged. Call this inside a transaction."""
    rows_by_subject: dict[str | None, list[AuditRow]] = {}
    for stored_row in db.select_in(AuditRow, "subject", list({row.subject for row in rows if row.subject})):
        rows_by_subject.setdefault(stored_row.subject, []).append(stored_row)
    last_rows = db.query("SELECT position, hash FROM audit ORDER BY position DESC LIMIT 1")
    position, previous_hash = last_rows[0] if last_rows else (0, "")
    # Continuing from the counter leaves a gap after a truncation, so that new rows never conceal it.
    position = max(position, counters.read_counter(db, ROW_COUNTER))
    last_number = db.query_value("SELECT MAX(number) FROM audit") or 0
    chained_rows = []
    for row in rows:
        entry_rows = rows_by_subject.setdefault(row.subject, []) if row.subject else []
        if any(_is_redundant(row, logged_row) for logged_row in entry_rows):
            continue
        position += 1
        if not entry_rows:
            last_number += 1
        chained_row = replace(row, position=position, number=entry_rows[0].number if entry_rows else last_number)
        chained_row.salt = os.urandom(16).hex()
        chained_row.detail_hash = _hash_values(chained_row.salt, chained_row.detail)
        chained_row.hash = previous_hash = chained_row.compute_hash(previous_hash)
        entry_rows.append(chained_row)
        chained_rows.append(chained_row)
    counters.increment_counter(db, ROW_COUNTER, len(chained_rows))
    insert_table_rows(db, chained_rows)


def log_action(db: Database, action: str, target: str, detail: str = "", actor: str | None = None) -> None:
    """Log a user's action. `actor` defaults to the OS user. Nothing is masked, so pass no secrets."""
    with db.transaction():
        append_entry(db, action, target, detail, actor)


def log_read_action(db: Database, action: str, target: str, detail: str = "", actor: str | None = None) -> None:
    """Call `log_action`, but only warn if the store is unwritable. Reads must work on a backup or a full disk too."""
    try:
        log_action(db, action, target, detail, actor)
    except StoreUnavailableError as error:
        logger.warning("This %s is not in the audit log. %s", action.replace("_", "-"), error)


def append_entry(db: Database, action: str, target: str, detail: str = "", actor: str | None = None) -> None:
    """Log a user's action like `log_action`, within the caller's transaction."""
    actor, target, detail = map(_sanitize_text, (actor or _get_os_user(), target, detail))
    append_to_chain(db, [AuditRow(at=time.time(), action=action, actor=actor, target=target, detail=detail)])


def erase_session_excerpts(db: Database, session_id: str) -> None:
    """Erase a session's excerpts, and log the `delete` entry that `verify_chain` requires, within a transaction."""
    db.execute("UPDATE audit SET detail = NULL, salt = NULL WHERE session_id = ?", [session_id])
    append_entry(db, "delete", session_id)


def list_entries(db: Database, limit: int, before: int | None = None) -> list[AuditEntry]:
    """Return the latest `limit` entries, newest first. With `before`, return only entries with a lower `number`."""
    where = "" if before is None else f"WHERE number < {int(before)}"
    numbers = db.query(f"SELECT DISTINCT number FROM audit {where} ORDER BY number DESC LIMIT {int(limit)}")
    return _load_entries(db, numbers[-1][0], numbers[0][0])[::-1] if numbers else []


def iter_entries(db: Database) -> Iterator[AuditEntry]:
    """Yield all entries, oldest first."""
    page_sql = f"SELECT number FROM audit WHERE number > ? ORDER BY number LIMIT {_PAGE_SIZE}"
    last_number = 0
    while numbers := db.query(page_sql, [last_number]):
        last_number = numbers[-1][0]
        yield from _load_entries(db, numbers[0][0], last_number)


def verify_chain(db: Database, head: str | None = None) -> AuditVerification:
    """Verify every row. If `head` from an earlier verification is given, the chain must contain that hash."""
    expected_row_count = counters.read_counter(db, ROW_COUNTER)  # Read first, since rows may be appended meanwhile.
    position = entry_count = 0
    previous_hash = ""
    contains_head = not head
    erased_entries: dict[str | None, int] = {}  # By session, the first erased entry that no `delete` has followed.
    for row in _iter_rows(db):
        if row.position != position + 1:
            problem = f"The entry or a tool result is missing: the chain has no row {position + 1}."
            return AuditVerification(entry_count, previous_hash, entry_count + 1, problem)
        if not _has_valid_hashes(row, previous_hash):
            number = row.number if row.number in range(1, entry_count + 1) else entry_count + 1
            problem = "The entry was modified or moved, or the preceding row was replaced."
            return AuditVerification(entry_count, previous_hash, number, problem)
        if row.detail is None:
            erased_entries.setdefault(row.session_id, row.number)
        elif row.action == "delete":
            erased_entries.pop(row.target, None)
        position = row.position
        entry_count = max(entry_count, row.number)
        previous_hash = row.hash
        contains_head = contains_head or row.hash == head
    if erased_entries:
        problem = "The entry's excerpt was erased, and there is no matching `delete` entry."
        return AuditVerification(entry_count, previous_hash, min(erased_entries.values()), problem)
    if position < expected_row_count:
        problem = f"The log was truncated: {position} of {expected_row_count} rows remain."
        return AuditVerification(entry_count, previous_hash, entry_count + 1, problem)
    if not contains_head:
        problem = "The chain does not contain the given head, so the log was truncated or rewritten."
        return AuditVerification(entry_count, previous_hash, None, problem)
    return AuditVerification(entry_count, previous_hash)


def _is_redundant(row: AuditRow, logged_row: AuditRow) -> bool:
    """Return whether `row` adds no information to `logged_row`, which has the same subject."""
    if row.result == ToolStatus.UNANSWERED and logged_row.result != ToolStatus.UNANSWERED:
        return True
    return (row.span_id, row.result) == (logged_row.span_id, logged_row.result)


def _iter_rows(db: Database) -> Iterator[AuditRow]:
    rows = db.select(AuditRow, f"ORDER BY position LIMIT {_PAGE_SIZE}")
    while rows:
        yield from rows
        rows = db.select(AuditRow, f"WHERE position > ? ORDER BY position LIMIT {_PAGE_SIZE}", [rows[-1].position])


def _has_valid_hashes(row: AuditRow, previous_hash: str) -> bool:
    is_detail_valid = row.detail is None or _hash_values(row.salt, row.detail) == row.detail_hash
    return is_detail_valid and row.hash == row.compute_hash(previous_hash)


def _load_entries(db: Database, first_number: int, last_number: int) -> list[AuditEntry]:
    """Return the entries in an inclusive range. Each has its first row's time and actor, and its last row's values."""
    entries: dict[int, AuditEntry] = {}
    clause = "WHERE number >= ? AND number <= ? ORDER BY number, position"
    for row in db.select(AuditRow, clause, [first_number, last_number]):
        entry = AuditEntry(**{name: getattr(row, name) for name in AuditEntry.__struct_fields__})
        if previous := entries.get(row.number):
            entry.at, entry.actor = previous.at, previous.actor
        entries[row.number] = entry
    return list(entries.values())


def _hash_values(*values: object) -> str:
    return hashlib.sha256(jsonio.dumps(values)).hexdigest()


def _sanitize_text(text: str) -> str:
    """Return `text` truncated and without lone surrogates, which cannot be stored."""
    return make_excerpt(text.encode(errors="replace").decode(), _MAX_TEXT_LENGTH)


def _get_os_user() -> str:
    try:
        return getpass.getuser()
    except KeyError, OSError:  # A container may run with a uid that has no name.
        return f"uid {os.getuid()}"
