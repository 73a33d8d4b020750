"""The writer thread, which commits all queued batches in one transaction.

While the database is unavailable, batches go to the spool, which is drained in order after recovery. If the spool is
unavailable too, batches stay in memory up to `MAX_PENDING_BYTES`. Further batches are dropped and counted, so that a
disk failure never blocks traffic.
"""

import logging
import threading
from collections import deque
from contextlib import suppress
from contextvars import copy_context
from itertools import count, groupby

from agenttrace.storage.backends.base import Database, StoreUnavailableError
from agenttrace.storage.restoration.files import FileRestorer
from agenttrace.storage.tables.peers import PeerRow
from agenttrace.storage.writing.batch_writer import BatchWriter
from agenttrace.storage.writing.spool import Spool
from agenttrace.storage.writing.spool_format import decode_batch
from agenttrace.storage.writing.write_unit import WriteUnit
from agenttrace.utils.ids import generate_id
from agenttrace.utils.logs import STDERR_HANDLER, log_internal_error, redirect_logs
from agenttrace.utils.restarts import run_with_restarts

logger = logging.getLogger(__name__)

MAX_PENDING_BYTES = 12 * 1024 * 1024
_RETRY_INTERVAL_SECONDS = 0.25
_FILE_CHECK_INTERVAL_SECONDS = 0.1
"""Shorter than the start-up of another process, which would create a store with a new key in a removed directory."""


class StoreWriter:
    """Starts the writer thread, which owns `db` and `spool` until `close` is called."""

    def __init__(self, db: Database, spool: Spool, file_restorer: FileRestorer | None = None) -> None:
        """`file_restorer` is polled, to restore the data directory if it has been removed."""
        self.failure_reason: str | None = None
        """Why the last write failed, or None if it succeeded."""
        self.pending_bytes = 0
        self.completed_batch_count = 0
        """The number of batches that have been committed or abandoned. It does not advance during a spool backlog."""
        self.has_spool_backlog = spool.path.exists()
        """Whether the spool may contain units, which must be committed before any newer ones."""
        self._writer_id = generate_id()
        self._db = db
        self._spool = spool
        self._file_restorer = file_restorer
        self._batch_writer = BatchWriter(db, self._writer_id)
        self._queue: deque[tuple[list[WriteUnit], int]] = deque()
        """Each pending batch, with its size in bytes."""
        self._sequence_numbers = count(1)
        self._dequeued_batch_count = 0
        self._has_spooled = False
        self._has_crashed = False
        self._is_spool_lost = False
        self._is_store_removed = False
        self._is_spool_available = True
        self._is_closing = False
        self._condition = threading.Condition()
        try:
            db.query("SELECT 1")
        except StoreUnavailableError as error:
            self._set_failure(str(error))
        self._thread = threading.Thread(target=self._run, name="agenttrace-writer", daemon=True, context=copy_context())
        self._thread.start()

    @property
    def lost_call_count(self) -> int:
        return self._batch_writer.lost_call_count

    @property
    def has_lost_records(self) -> bool:
        """After `close`: whether any records are neither in the store nor in the spool."""
        return bool(self.lost_call_count or self._has_crashed or self._is_store_removed or self._is_spool_lost)

    def count_lost_calls(self, call_count: int, reason: str) -> None:
        self._batch_writer.count_lost_calls(call_count, reason)

    def is_content_lost(self, call_id: str) -> bool:
        """Return whether any content of a recent call could not be stored."""
        return call_id in self._batch_writer.unstored_call_ids

    def enqueue_batch(self, batch: list[WriteUnit]) -> bool:
        """Queue `batch`, and return False if it was dropped.

        If the queue is full, block until it has space, unless both the database and the spool are unavailable.
        """

        def is_stalled() -> bool:
            return bool(self.failure_reason) and not self._is_spool_available

        size_bytes = sum(unit.size_bytes for unit in batch)
        with self._condition:
            self._condition.wait_for(lambda: self.pending_bytes < MAX_PENDING_BYTES or is_stalled())
            if self.pending_bytes >= MAX_PENDING_BYTES:
                self._batch_writer.drop_units(batch, "the queue is full")
                return False
            for unit in batch:
                unit.sequence_number = next(self._sequence_numbers)
            self._queue.append((batch, size_bytes))
            self.pending_bytes += size_bytes
            self._condition.notify_all()
        return True

    def wait_until_written(self) -> None:
        """Block until the queue and the spool are empty, or until a write fails."""
        with self._condition:
            self._condition.wait_for(lambda: not (self._queue or self.has_spool_backlog) or self.failure_reason)

    def close(self) -> None:
        """Commit or spool the pending batches, stop the thread and close the connection."""
        with self._condition:
            self._is_closing = True
            self._condition.notify_all()
        self._thread.join()
        if self._has_crashed:
            self._batch_writer.drop_units([unit for batch, _ in self._queue for unit in batch], "the writer stopped")
        if self._is_store_removed:
            logger.warning("The store was removed and could not be restored, so its sessions are lost.")
        elif self.failure_reason and self._has_spooled and self.has_spool_backlog:
            message = "Unwritten records are spooled in %s. The next proxy on this data directory stores them."
            logger.warning(message, self._spool.path)
        if not self.failure_reason and not self._has_spooled:
            with suppress(StoreUnavailableError):
                self._batch_writer.unregister_writer()
        self._db.close()

    def _run(self) -> None:
        try:
            run_with_restarts(self._write_until_closed, "writer")
        except BaseException as error:
            # Unblock `enqueue_batch` and `wait_until_written`. Batches now fill the queue, and are then dropped.
            with self._condition:
                self._has_crashed = True
                self._is_spool_available = False
                self.failure_reason = "The writer has stopped."
                self._condition.notify_all()
            with redirect_logs(STDERR_HANDLER):
                message = "The writer stopped with %s, so calls are no longer stored. Please report this."
                log_internal_error(logger, error, message, type(error).__name__)

    def _write_until_closed(self) -> None:
        while True:
            with self._condition:
                self._condition.wait_for(
                    lambda: self._queue or self.has_spool_backlog or self.failure_reason or self._is_closing,
                    _FILE_CHECK_INTERVAL_SECONDS,
                )
                batches = list(self._queue)
                is_last_attempt = self._is_closing
            units = [unit for batch, _ in batches for unit in batch]
            try:
                self._restore_removed_store(is_last_attempt)
                if self.has_spool_backlog:
                    self._commit_spooled_batches()
                if not self.has_spool_backlog:
                    self._commit_units(units)
                    self._clear_failure()
                    self._dequeue_batches(len(batches))
                    if is_last_attempt:
                        return
                elif self._write_to_spool(units):
                    self._dequeue_batches(len(batches))
            except StoreUnavailableError as error:
                if self._write_to_spool(units):
                    self._dequeue_batches(len(batches))
                elif is_last_attempt:
                    self._batch_writer.drop_units(units, "the store was unavailable at exit")
                self._set_failure(str(error))
                if is_last_attempt:
                    return
                with self._condition:
                    self._condition.wait_for(lambda: self._is_closing, _RETRY_INTERVAL_SECONDS)

    def _restore_removed_store(self, is_closing: bool) -> None:
        if self._file_restorer:
            self._file_restorer.leave_stash_directory(is_closing)
        self._is_store_removed = True  # It stays set if a call below raises.
        self._db.reconnect_if_replaced()
        self._is_store_removed = False
        # The database is usable without the other files, so write to it even if they cannot be restored yet.
        if self._file_restorer:
            with suppress(StoreUnavailableError):
                self._file_restorer.restore_if_removed()

    def _commit_units(self, units: list[WriteUnit]) -> None:
        """Commit `units`. After a failure, commit even an empty list, to detect recovery."""
        if units or self.failure_reason:
            self._batch_writer.write(self._writer_id, units)
            logger.debug("Committed %d write units", len(units))

    def _commit_spooled_batches(self) -> None:
        """Move the oldest batches from the spool to the database, and update `has_spool_backlog`."""
        if self.failure_reason:
            self._batch_writer.write(self._writer_id, [])  # Probe the database before reading and decoding batches.
        if self._has_spooled and not self._spool.path.exists():
            self._is_spool_lost = True
            logger.warning("%s was removed before its records could be stored, so they are lost.", self._spool.path)
        try:
            batches = self._spool.read_oldest_batches()
        except StoreUnavailableError as error:
            logger.warning("%s Its records are not stored until it is readable again.", error)
            # Under the old id, newer sequence numbers would make the spooled units look committed already.
            self._writer_id = generate_id()
            batches = []
        for writer_id, group in groupby(batches, lambda batch: batch.writer_id):
            self._batch_writer.write(writer_id, [unit for batch in group for unit in self._decode_or_skip(batch.data)])
        self.has_spool_backlog = bool(batches) and self._spool.remove_batches(batches[-1].position)

    def _decode_or_skip(self, data: bytes) -> list[WriteUnit]:
        try:
            return decode_batch(data)
        except Exception as error:
            message = "A batch in %s is unreadable (%s), and is not recorded."
            log_internal_error(logger, error, message, self._spool.path, type(error).__name__)
            return []

    def _write_to_spool(self, units: list[WriteUnit]) -> bool:
        """Spool `units`, and return False if the spool is unavailable. Peer rows would be stale, and are discarded."""
        if self._is_store_removed:  # The spool is in the same directory, so the units are safer in memory.
            self._is_spool_available = False
            return False
        if durable_units := [unit for unit in units if not (unit.rows and isinstance(unit.rows[0], PeerRow))]:
            try:
                rejected_units = self._spool.add(self._writer_id, durable_units)
            except StoreUnavailableError:
                self._is_spool_available = False
                return False
            self._batch_writer.drop_units(rejected_units, "a value cannot be stored")
            self.has_spool_backlog = self._has_spooled = self._is_spool_available = True
        return True

    def _dequeue_batches(self, batch_count: int) -> None:
        with self._condition:
            for _ in range(batch_count):
                self.pending_bytes -= self._queue.popleft()[1]
            self._dequeued_batch_count += batch_count
            if not self.has_spool_backlog:
                self.completed_batch_count = self._dequeued_batch_count
            self._condition.notify_all()

    def _clear_failure(self) -> None:
        if self.failure_reason:
            self.failure_reason = None
            logger.info("The store is available again, and the pending calls are recorded.")

    def _set_failure(self, reason: str) -> None:
        if not self.failure_reason:
            logger.warning("%s Traffic continues, and records are queued until the store is available.", reason)
        with self._condition:
            self.failure_reason = reason
            self._condition.notify_all()
