"""Commits batches of write units exactly once, and isolates an invalid unit from the rest of its batch.

A writer numbers its units, and each transaction stores the last committed number in the `writers` table. A unit can
therefore be submitted twice: when the acknowledgement of a commit is lost, or when two processes drain one spool.
"""

import logging
from collections.abc import Callable, Iterable
from typing import Any

from agenttrace.storage.backends.base import Database, StoreUnavailableError
from agenttrace.storage.inserts import group_rows_by_type, insert_artifacts, insert_table_rows
from agenttrace.storage.maintenance.garbage_collection import ArtifactReferencesRow, unmark_gc_candidates
from agenttrace.storage.rows import PayloadRow, Row
from agenttrace.storage.tables import audit, counters, links, secret_locators
from agenttrace.storage.writing.write_unit import WriteUnit
from agenttrace.utils.logs import format_stack_frames

logger = logging.getLogger(__name__)

_MAX_CACHED_ARTIFACT_HASHES = 20_000
_MAX_UNSTORED_CALL_IDS = 50_000
_READ_PROGRESS_SQL = "SELECT (SELECT value FROM counters WHERE name = ?), (SELECT written FROM writers WHERE id = ?)"
_SAVE_PROGRESS_SQL = (
    "INSERT INTO writers (id, written) VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET written = excluded.written"
)
# The row types that need more than a plain insert. Each function runs inside the batch's transaction.
_WRITE_FUNCTIONS: dict[type[Row], Callable[[Database, list[Any]], None]] = {
    audit.AuditRow: audit.append_to_chain,
    links.LinkRow: links.merge_and_insert_links,
    secret_locators.SecretLocatorRow: secret_locators.append_locators,
    ArtifactReferencesRow: unmark_gc_candidates,
}


class BatchWriter:
    def __init__(self, db: Database, own_id: str) -> None:
        self.lost_call_count = 0
        self.unstored_call_ids: dict[str, None] = {}
        """An ordered set of recent calls whose content was not stored. No stored history may refer to them."""
        self._db = db
        self._own_id = own_id
        self._committed_lost_call_count = 0
        self._stored_artifact_hashes: set[str] = set()
        self._deletion_count = 0

    def write(self, writer_id: str, units: list[WriteUnit]) -> None:
        """Commit `units`, which `writer_id` numbered. If the database rejects them, bisect and drop the invalid ones.

        Raise `StoreUnavailableError` if the database is unavailable or rejects even an empty transaction.
        """
        try:
            self._commit_units(writer_id, units)
        except StoreUnavailableError:
            raise
        except Exception as error:
            error_name = type(error).__name__
            if not any(unit.rows or unit.artifacts for unit in units):
                raise StoreUnavailableError(f"The store rejects every write with {error_name}.") from None
            if len(units) > 1:
                self.write(writer_id, units[: len(units) // 2])
                self.write(writer_id, units[len(units) // 2 :])
            else:
                logger.debug("The store rejected a row of call %s:\n%s", units[0].call_id, format_stack_frames(error))
                # Commit an empty unit with the same number, so that this one is never retried or counted again.
                self.write(writer_id, [WriteUnit([], sequence_number=units[0].sequence_number)])
                self.drop_units(units, f"the store rejected a row with {error_name}")

    def drop_units(self, units: list[WriteUnit], reason: str) -> None:
        """Record that `units` will never be stored."""
        for unit in units:
            self._mark_unstored(unit)
        self.count_lost_calls(sum(unit.call_count for unit in units), reason)

    def count_lost_calls(self, call_count: int, reason: str) -> None:
        """Add to `lost_call_count`, and log a warning when it reaches 1, 10, 100 and so on."""
        previous_count = self.lost_call_count
        self.lost_call_count = previous_count + call_count
        if len(str(self.lost_call_count)) > len(str(previous_count)) or (call_count and not previous_count):
            logger.warning("Calls not recorded so far: %d (%s). Traffic is not affected.", self.lost_call_count, reason)

    def unregister_writer(self) -> None:
        """Delete this writer's progress row. Call this only when none of its units can be submitted again."""
        if self.lost_call_count > self._committed_lost_call_count:
            self.write(self._own_id, [])
        self._db.execute("DELETE FROM writers WHERE id = ?", [self._own_id])

    def _commit_units(self, writer_id: str, units: list[WriteUnit]) -> None:
        db = self._db
        stored_hashes = self._stored_artifact_hashes
        lost_call_count = self.lost_call_count
        with db.transaction():
            deletion_count, last_sequence_number = db.query(_READ_PROGRESS_SQL, [counters.DELETIONS, writer_id])[0]
            if deletion_count != self._deletion_count or len(stored_hashes) > _MAX_CACHED_ARTIFACT_HASHES:
                stored_hashes.clear()
                self._deletion_count = deletion_count
            units = [unit for unit in units if unit.sequence_number > (last_sequence_number or 0)]
            if self.unstored_call_ids:
                self._remove_dangling_payloads(units)
            new_artifacts = {
                digest: data for unit in units for digest, data in unit.artifacts.items() if digest not in stored_hashes
            }
            insert_artifacts(db, new_artifacts)
            _write_rows(db, [row for unit in units for row in unit.rows])
            if units:
                db.execute(_SAVE_PROGRESS_SQL, [writer_id, units[-1].sequence_number])
            if lost_call_count > self._committed_lost_call_count:
                counters.increment_counter(db, counters.LOST_CALLS, lost_call_count - self._committed_lost_call_count)
            if writer_id != self._own_id:
                counters.increment_counter(db, counters.RECORDERS)
        self._committed_lost_call_count = lost_call_count
        stored_hashes.update(new_artifacts)

    def _remove_dangling_payloads(self, units: list[WriteUnit]) -> None:
        """Remove the payload of each unit whose history refers to an unstored call. Its other rows are kept."""
        for unit in units:
            if any(call_id in self.unstored_call_ids for call_id in unit.depends_on):
                unit.rows = [row for row in unit.rows if not isinstance(row, PayloadRow)]
                unit.depends_on = ()
                self._mark_unstored(unit)
                if unit.call_count:
                    logger.warning("Call %s continues a call that was lost, so it cannot be replayed.", unit.call_id)

    def _mark_unstored(self, unit: WriteUnit) -> None:
        if unit.call_id:
            self.unstored_call_ids[unit.call_id] = None
            if len(self.unstored_call_ids) > _MAX_UNSTORED_CALL_IDS:
                self.unstored_call_ids = dict.fromkeys(list(self.unstored_call_ids)[_MAX_UNSTORED_CALL_IDS // 2 :])


def _write_rows(db: Database, rows: Iterable[Row]) -> None:
    for row_type, group in group_rows_by_type(rows).items():
        _WRITE_FUNCTIONS.get(row_type, insert_table_rows)(db, group)
