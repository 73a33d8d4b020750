"""Deletes the artifacts and links of pruned calls, concurrently with writers that may reuse those artifacts.

References to artifacts are not indexed, because that would slow down recording. Instead:

1. Pruning marks artifacts as candidates, in the `loose_artifacts` table.
2. The collector scans all references, outside any transaction.
3. A writer that references a candidate meanwhile unmarks it.

A candidate that the scan did not find, and that is still marked, is unreferenced.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import batched

from agenttrace.storage.backends.base import Database, format_qmarks
from agenttrace.storage.rows import Row
from agenttrace.storage.tables import counters, links

BATCH_SIZE = 200
_LINK_BATCH_SIZE = 5 * BATCH_SIZE
_MAX_PAUSE_SECONDS = 0.1
_REFERENCE_QUERIES = ("SELECT artifact AS hash FROM contents", "SELECT response AS hash FROM payloads")
_IMPORT_COUNT_SQL = "SELECT COUNT(*) FROM imports"


class ArtifactReferencesRow(Row):
    """The artifacts that a write unit references. It has no table: the writer passes it to `unmark_gc_candidates`."""

    hashes: list[str]


@contextmanager
def open_throttled_transaction(db: Database) -> Iterator[None]:
    """Run a transaction, then sleep for as long as it took, up to `_MAX_PAUSE_SECONDS`.

    SQLite does not queue lock requests, so without the pause a waiting writer would starve.
    """
    with db.transaction():
        started_at = time.monotonic()
        yield
    time.sleep(min(time.monotonic() - started_at, _MAX_PAUSE_SECONDS))


def mark_gc_candidates(db: Database, hashes: Iterable[str]) -> None:
    """Mark artifacts as possibly unreferenced. Call this in the transaction that removes references to them."""
    counters.increment_counter(db, counters.DELETIONS)
    generation = counters.read_counter(db, counters.DELETIONS)
    for batch in batched(set(hashes), BATCH_SIZE, strict=False):
        db.execute(
            f"INSERT INTO loose_artifacts (hash, generation) VALUES {','.join([f'(?, {generation})'] * len(batch))} "
            "ON CONFLICT (hash) DO UPDATE SET generation = excluded.generation",
            batch,
        )


def unmark_gc_candidates(db: Database, rows: Iterable[ArtifactReferencesRow]) -> None:
    """Protect the artifacts in `rows` from collection. Call this in the transaction that adds references to them."""
    if db.query("SELECT 1 FROM loose_artifacts LIMIT 1"):
        for batch in batched({digest for row in rows for digest in row.hashes}, BATCH_SIZE, strict=False):
            db.execute(f"DELETE FROM loose_artifacts WHERE hash IN ({format_qmarks(batch)})", batch)


def collect_garbage(db: Database) -> None:
    """Delete the links of pruned calls and all unreferenced candidates, including those of an interrupted run."""
    _delete_pruned_links(db)
    while not _delete_unreferenced_artifacts(db):
        pass


def _delete_unreferenced_artifacts(db: Database) -> bool:
    """Return False if a cassette was imported meanwhile. An import unmarks nothing, so the scan must be repeated."""
    import_count = db.query_value(_IMPORT_COUNT_SQL)
    # Later generations are excluded, because the scan may miss a reference to an artifact that is marked during it.
    generation = counters.read_counter(db, counters.DELETIONS)
    candidates_sql = f"SELECT hash FROM loose_artifacts WHERE generation <= {generation}"
    if not (candidates := [digest for (digest,) in db.query(candidates_sql)]):
        return True
    referenced = {
        digest
        for references_sql in _REFERENCE_QUERIES
        for (digest,) in db.query(f"SELECT DISTINCT hash FROM ({references_sql}) r WHERE hash IN ({candidates_sql})")
    }
    for batch in batched(candidates, BATCH_SIZE, strict=False):
        with open_throttled_transaction(db):
            if db.query_value(_IMPORT_COUNT_SQL) != import_count:
                return False
            if unreferenced := [digest for digest in batch if digest not in referenced]:
                still_marked = f"{candidates_sql} AND hash IN ({format_qmarks(unreferenced)})"
                db.execute(f"DELETE FROM artifacts WHERE hash IN ({still_marked})", unreferenced)
                counters.increment_counter(db, counters.DELETIONS)
            still_marked = f"{candidates_sql} AND hash IN ({format_qmarks(batch)})"
            db.execute(f"DELETE FROM loose_artifacts WHERE hash IN ({still_marked})", batch)
    return True


def _delete_pruned_links(db: Database) -> None:
    if not (prunings := db.query("SELECT session_id, through FROM prunings WHERE swept = 0")):
        return
    pruned_calls_sql = (
        "SELECT c.id FROM prunings p CROSS JOIN calls c "
        "WHERE p.swept = 0 AND c.session_id = p.session_id AND c.started_at <= p.through"
    )
    for link_batch in batched(links.list_call_links(db, pruned_calls_sql), _LINK_BATCH_SIZE, strict=False):
        with open_throttled_transaction(db):
            for link in link_batch:
                links.delete_link(db, link)
    for pruning_batch in batched(prunings, _LINK_BATCH_SIZE, strict=False):
        with open_throttled_transaction(db):
            for pruning in pruning_batch:
                db.execute("UPDATE prunings SET swept = 1 WHERE session_id = ? AND through = ?", pruning)
