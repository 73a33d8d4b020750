"""The work that the recorder thread does, and its schedule."""

import logging
import time
from collections.abc import Callable
from contextlib import closing, suppress

from agenttrace.domain.exchange import HttpExchange
from agenttrace.recording.batching import LARGE_EXCHANGE_BYTES, ExchangeQueue
from agenttrace.recording.linking.cluster import ClusterCoordinator
from agenttrace.recording.linking.link_index import LinkIndex
from agenttrace.recording.linking.open_streams import OpenStreamIndexer
from agenttrace.recording.pipeline import Pipeline
from agenttrace.recording.write_buffer import WriteBuffer
from agenttrace.storage.backends.base import StoreUnavailableError
from agenttrace.utils.clock import get_timestamp

logger = logging.getLogger(__name__)

BATCH_SECONDS = 0.2
PENDING_AFTER_SECONDS = 0.25
"""A call that has been open this long gets a row before it ends."""
_MAX_PENDING_LARGE_BYTES = 64 * 1024 * 1024
"""The total size of large requests that get such a row. A parsed request takes up to six times its size."""
_PRELOAD_AFTER_SECONDS = 0.4
"""By then a wrapped command has been started, and is busy with its own imports."""


class RecorderWorker:
    """Drains the queue and flushes every `BATCH_SECONDS`, or sooner if a submitted job or another proxy is waiting."""

    def __init__(
        self,
        queue: ExchangeQueue,
        pipeline: Pipeline,
        write_buffer: WriteBuffer,
        link_index: LinkIndex,
        open_streams: OpenStreamIndexer,
        cluster: ClusterCoordinator | None,
    ) -> None:
        self._queue = queue
        self._pipeline = pipeline
        self._write_buffer = write_buffer
        self._link_index = link_index
        self._open_streams = open_streams
        self._cluster = cluster
        self._flush_at: float | None = None
        """The `time.monotonic` of the next scheduled flush, or None if nothing is waiting."""
        self.has_preloaded = False
        self._has_idle_work = False

    @property
    def is_flush_scheduled(self) -> bool:
        return self._flush_at is not None

    def compute_timeout(self) -> float | None:
        """Return the seconds after which `run_once` is due even if no job arrives. None means no limit."""
        if self._has_idle_work:
            return 0
        timeout = None if self.has_preloaded else _PRELOAD_AFTER_SECONDS
        if self._cluster:
            timeout = self._cluster.poll_seconds
        if self._flush_at is not None:
            return max(min(self._flush_at - time.monotonic(), timeout or BATCH_SECONDS), 0)
        return timeout if self._queue.is_empty else 0

    def run_once(self, run_jobs: Callable[[], None] | None) -> None:
        """Drain and flush if that is due. `run_jobs`, if given, runs after all ended exchanges are processed."""
        if self._flush_at is None and (run_jobs or not self._queue.is_empty):
            self._flush_at = time.monotonic() + BATCH_SECONDS
            self._write_buffer.refresh()
        is_idle = not (run_jobs or (self.is_flush_scheduled and self.has_preloaded))
        self._has_idle_work = is_idle and self._do_idle_work()
        is_flush_due = self._flush_at is not None and self._flush_at <= time.monotonic()
        is_peer_waiting = self._cluster is not None and self._cluster.is_peer_waiting()
        if run_jobs or is_flush_due or is_peer_waiting:
            self.drain_queue()
        if run_jobs:
            run_jobs()
        if is_flush_due:
            self._write_pending_calls()
        if is_flush_due or is_peer_waiting:
            self._write_buffer.flush()
        if is_flush_due:  # Last, so that the flush is repeated after an exception.
            self._flush_at = None

    def drain_queue(self) -> None:
        """Process the exchanges that have ended so far."""
        flush_at = time.monotonic() + BATCH_SECONDS
        with closing(self._queue.iter_batches()) as batches:
            for batch in batches:
                try:
                    if time.monotonic() > flush_at:
                        self._write_buffer.flush()
                        self._write_buffer.refresh()
                        flush_at = time.monotonic() + BATCH_SECONDS
                    self._process_batch(batch)
                except BaseException as error:
                    self._write_buffer.count_lost_calls(len(batch), f"the recorder failed with {type(error).__name__}")
                    raise

    def _process_batch(self, batch: list[HttpExchange]) -> None:
        logger.debug("Processing a batch of size %d", len(batch))
        self._open_streams.forget_exchanges(batch)
        for error in self._pipeline.process_batch(batch):
            self._write_buffer.count_lost_calls(1, f"processing a call raised {type(error).__name__}")

    def preload(self) -> None:
        """Load what every call needs, unless that has been done."""
        if not self.has_preloaded:
            self._pipeline.preload()
            self.has_preloaded = True

    def _do_idle_work(self) -> bool:
        """Preload part of the data that later calls will need. Return True if more remains."""
        self.preload()
        with suppress(StoreUnavailableError):
            return self._link_index.load_more_keys()
        return False

    def _write_pending_calls(self) -> None:
        """Write rows for the exchanges that have been open for more than `PENDING_AFTER_SECONDS`."""
        snapshot = self._queue.snapshot
        now = get_timestamp()
        large_bytes = 0
        for exchange in snapshot.open_exchanges:
            if len(exchange.body) > LARGE_EXCHANGE_BYTES:
                if large_bytes > _MAX_PENDING_LARGE_BYTES:
                    continue
                large_bytes += len(exchange.body)
            if snapshot.taken_at - exchange.started_at > PENDING_AFTER_SECONDS and exchange.ended_at is None:
                with suppress(Exception):  # The error recurs and is reported when the exchange ends.
                    self._pipeline.process_pending_call(exchange, now)
