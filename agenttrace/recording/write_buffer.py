"""Collects write units on the recorder thread and hands them to the writer thread in batches."""

import logging
from contextlib import suppress

from agenttrace.domain.call import AnalyzedCall
from agenttrace.recording.linking.cluster import ClusterCoordinator
from agenttrace.recording.linking.link_index import LinkIndex
from agenttrace.recording.linking.open_streams import OpenStreamIndexer
from agenttrace.recording.rows.storage_policy import StoragePolicy
from agenttrace.storage.backends.base import Database, StoreUnavailableError
from agenttrace.storage.tables import counters
from agenttrace.storage.writing.write_unit import WriteUnit
from agenttrace.storage.writing.writer import StoreWriter

logger = logging.getLogger(__name__)


class WriteBuffer:
    """Also notifies the link index of completed writes, and publishes this proxy's watermark to its peers."""

    def __init__(
        self,
        db: Database,
        writer: StoreWriter,
        policy: StoragePolicy,
        link_index: LinkIndex,
        open_streams: OpenStreamIndexer,
        cluster: ClusterCoordinator | None,
    ) -> None:
        self.deletion_count = 0
        """The store's count of deletions at the last `refresh`. A change means that content may be gone."""
        self._db = db
        self._writer = writer
        self._policy = policy
        self._link_index = link_index
        self._open_streams = open_streams
        self._cluster = cluster
        self._units: list[WriteUnit] = []

    @property
    def is_write_failing(self) -> bool:
        return self._writer.failure_reason is not None

    def has_lost_content(self, call_id: str) -> bool:
        """Return True if some content of this recent call did not reach the store."""
        return self._writer.is_content_lost(call_id)

    def count_lost_calls(self, call_count: int, reason: str) -> None:
        """Count and report calls for which no rows were built."""
        self._writer.count_lost_calls(call_count, reason)

    def add(self, unit: WriteUnit, call: AnalyzedCall | None = None) -> None:
        """Apply the storage policy to `unit` and buffer it. `call` is the call that its rows describe, if any."""
        self._policy.apply(unit, call)
        self._units.append(unit)

    def flush(self) -> None:
        """Hand the buffered units to the writer. This blocks only while a working store is behind."""
        cluster = self._cluster
        if cluster and cluster.other_peers and not self.is_write_failing:
            watermark = self._open_streams.compute_watermark(cluster.requested_watermark)
            if row := cluster.build_peer_row(watermark):
                self._units.append(WriteUnit([row]))
        if self._units:
            units = self._units
            size_bytes = sum([unit.size_bytes for unit in units])
            logger.debug("Flushing %d write units, about %d bytes", len(units), size_bytes)
            is_queued = self._writer.enqueue_batch(units)
            self._units = []  # Only now, so that an exception loses nothing.
            if is_queued:
                self._link_index.on_batch_sent(size_bytes)
            else:
                self._link_index.on_batch_dropped()

    def wait_until_written(self) -> None:
        """Block until everything that was flushed is in the store, or writing fails. Any thread may call this."""
        self._writer.wait_until_written()

    def refresh(self) -> None:
        """Update the link index with what the writer and other processes have done since the last refresh."""
        self._link_index.release_batches(self._writer.completed_batch_count, is_spooling=self._writer.has_spool_backlog)
        with suppress(StoreUnavailableError):
            deletion_count = counters.read_counter(self._db, counters.DELETIONS)
            if deletion_count != self.deletion_count:
                self.deletion_count = deletion_count
                self._link_index.on_content_deleted()
            self._link_index.on_store_available()

    def close(self) -> None:
        """Stop the writer and leave the cluster. Units that have not been flushed are counted as lost."""
        self.count_lost_calls(sum(unit.call_count for unit in self._units), "the recorder stopped")
        self._writer.close()
        if self._cluster:
            self._cluster.leave_cluster()
