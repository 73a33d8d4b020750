"""The full-text search index: a separate SQLite file that each search updates, so it adds no cost to recording.

The index contains a copy of recorded text. Its file name includes the `DELETIONS` counter, so any deletion
invalidates it.
"""

import math
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from itertools import batched
from pathlib import Path

from xxhash import xxh3_128_digest

from agenttrace.analysis.search_text import Passage, normalize_search_text
from agenttrace.enums import CallOutcome
from agenttrace.storage.backends.base import Database, format_qmarks
from agenttrace.storage.rows import CallRow
from agenttrace.storage.search.call_texts import CallTextReader, TextSource
from agenttrace.storage.tables import counters

_BATCH_SIZE = 1000
_MAX_CACHED_SOURCES = 100_000
_CALL_COLUMNS = (
    *("id", "session_id", "trace_id", "step", "attempt", "started_at", "outcome", "status"),
    *("model", "end_user", "key_fingerprint", "key_alias", "agent"),
)
# `texts` contains each distinct text, normalized (`folded`). `places` lists the occurrences of texts in calls, and its
# `said` column is true for an occurrence in the reply.
_SCHEMA_SQL = f"""
PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -64000;
CREATE TABLE IF NOT EXISTS calls (number INTEGER PRIMARY KEY AUTOINCREMENT,
    {", ".join(_CALL_COLUMNS)}, UNIQUE (started_at, id));
CREATE INDEX IF NOT EXISTS calls_by_trace ON calls (session_id, trace_id);
CREATE INDEX IF NOT EXISTS calls_pending ON calls (id) WHERE outcome = 'pending';
CREATE TABLE IF NOT EXISTS texts (id INTEGER PRIMARY KEY, digest UNIQUE, folded);
CREATE TABLE IF NOT EXISTS places (call INTEGER, position, said, role, tool_call_id, text INTEGER,
    PRIMARY KEY (call, position)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS places_by_text ON places (text);
CREATE VIRTUAL TABLE IF NOT EXISTS trigrams USING fts5
    (folded, content = '', detail = none, columnsize = 0, tokenize = 'trigram case_sensitive 1');
CREATE VIRTUAL TABLE IF NOT EXISTS trigram_uses USING fts5vocab (trigrams, instance);
"""
_CLEAR_SQL = """
PRAGMA secure_delete = ON; BEGIN IMMEDIATE; DELETE FROM calls; DELETE FROM texts; DELETE FROM places;
INSERT INTO trigrams (trigrams) VALUES ('delete-all'); COMMIT;
"""
_IN_TIME_RANGE_SQL = "WHERE started_at >= ? AND started_at < ?"

type _IndexedPassage = tuple[str, str | None, int]
"""A passage's role, tool call id and row id in `texts`."""


def remove_stale_indexes(data_directory: Path, db: Database) -> Path:
    """Remove the index files that predate the latest deletion, and return the path of the current one."""
    current_path = data_directory / f"search-{counters.read_counter(db, counters.DELETIONS)}.db"
    for path in data_directory.glob("search-[0-9]*.db*"):
        if not path.name.startswith(current_path.name):
            path.unlink(missing_ok=True)
    return current_path


def open_search_index(path: Path) -> sqlite3.Connection:
    """Open the index at `path`, or a temporary one if the directory is read-only."""
    if not os.access(path.parent, os.W_OK):
        return sqlite3.connect("", isolation_level=None)
    path.touch(0o600)
    return sqlite3.connect(path, timeout=120, isolation_level=None)


class SearchIndexer:
    """Copies new calls from `db` to `index`. `on_progress` receives the number of calls in each indexed batch."""

    def __init__(self, index: sqlite3.Connection, db: Database, on_progress: Callable[[int], None]) -> None:
        self._index = index
        self._db = db
        self._on_progress = on_progress
        self._passage_cache: dict[TextSource, list[_IndexedPassage]] = {}

    def update_index(self) -> None:
        self._index.executescript(_SCHEMA_SQL)
        latest_ids = self._index.execute("SELECT id FROM calls ORDER BY number DESC LIMIT 1").fetchone()
        # Call rows are never deleted, so a missing one means that the store was replaced or restored from a backup.
        if latest_ids and not self._db.select_in(CallRow, "id", latest_ids):
            self._index.executescript(_CLEAR_SQL)
        pending_ids = [call_id for (call_id,) in self._index.execute("SELECT id FROM calls WHERE outcome = 'pending'")]
        rows = self._db.select_in(CallRow, "id", pending_ids)
        self._index_calls([row for row in rows if row.outcome != CallOutcome.PENDING])
        for time_range in self._iter_outdated_ranges(-math.inf, math.inf):
            cursor = self._index.execute(f"SELECT id FROM calls {_IN_TIME_RANGE_SQL}", time_range)
            indexed_ids = {call_id for (call_id,) in cursor}
            rows = self._db.select(CallRow, f"{_IN_TIME_RANGE_SQL} ORDER BY started_at", time_range)
            self._index_calls([row for row in rows if row.id not in indexed_ids])

    def _iter_outdated_ranges(self, start: float, end: float) -> Iterator[tuple[float, float]]:
        """Yield the time ranges in which the store and the index have different call counts, found by bisection.

        A high-water mark would miss calls that are written late or imported with old timestamps.
        """
        count_sql = f"SELECT COUNT(*) FROM calls {_IN_TIME_RANGE_SQL}"
        stored_count = self._db.query_value(count_sql, [start, end])
        if stored_count == self._index.execute(count_sql, [start, end]).fetchone()[0]:
            return
        median_sql = f"SELECT started_at FROM calls {_IN_TIME_RANGE_SQL} ORDER BY started_at LIMIT 1 OFFSET ?"
        median = self._db.query_value(median_sql, [start, end, stored_count // 2])
        if stored_count <= 2 * _BATCH_SIZE or median == start:
            yield start, end
        else:
            yield from self._iter_outdated_ranges(start, median)
            yield from self._iter_outdated_ranges(median, end)

    def _index_calls(self, rows: list[CallRow]) -> None:
        for batch in batched(rows, _BATCH_SIZE, strict=False):
            if len(self._passage_cache) > _MAX_CACHED_SOURCES:
                self._passage_cache.clear()
            reader = CallTextReader(self._db, batch, self._passage_cache)
            with self._index:
                self._index.execute("BEGIN IMMEDIATE")
                self._write_batch(batch, reader)
            self._on_progress(len(batch))

    def _write_batch(self, rows: Iterable[CallRow], reader: CallTextReader) -> None:
        last_text_id = self._index.execute("SELECT COALESCE(MAX(id), 0) FROM texts").fetchone()[0]
        occurrences = []
        for row in rows:
            call_number = self._index.execute(
                f"INSERT OR REPLACE INTO calls VALUES (NULL, {format_qmarks(_CALL_COLUMNS)})",
                [getattr(row, column) for column in _CALL_COLUMNS],
            ).lastrowid
            passages = []
            for source in reader.sources[row.id]:
                if source not in self._passage_cache:
                    self._passage_cache[source] = self._store_texts(reader.iter_request_passages(source))
                passages += [(False, *passage) for passage in self._passage_cache[source]]
            passages += [(True, *passage) for passage in self._store_texts(reader.iter_reply_passages(row.id))]
            occurrences += [(call_number, position, *passage) for position, passage in enumerate(passages)]
        self._index.executemany("INSERT INTO places VALUES (?, ?, ?, ?, ?, ?)", occurrences)
        # The padding makes every character start a trigram, so that queries of one or two characters can match.
        self._index.execute(
            "INSERT INTO trigrams (rowid, folded) SELECT id, CAST(folded AS TEXT) || '  ' FROM texts WHERE id > ?",
            [last_text_id],
        )

    def _store_texts(self, passages: Iterable[Passage]) -> list[_IndexedPassage]:
        indexed_passages = []
        for passage in passages:
            text = normalize_search_text(passage.text).encode()
            digest = xxh3_128_digest(text)
            if existing := self._index.execute("SELECT id FROM texts WHERE digest = ?", [digest]).fetchone():
                text_id = existing[0]
            else:
                text_id = self._index.execute("INSERT INTO texts VALUES (NULL, ?, ?)", [digest, text]).lastrowid
            indexed_passages.append((passage.role, passage.tool_call_id, text_id))
        return indexed_passages
