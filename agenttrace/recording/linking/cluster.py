"""Lets the proxies that share a store link calls as a single proxy would, without sticky load balancing.

Each recorder publishes a *watermark* (`PeerRow.mark`): every reply that it delivered before that time is in the store.
Before it links a request, a recorder waits until its peers' watermarks have passed the request's start. It publishes
the time that it is waiting for (`PeerRow.awaits`), which makes them flush immediately.

A waiting recorder first advances its own watermark past that time, so two recorders cannot deadlock. A recorder
without peers never waits, and an unresponsive peer causes only one timeout.
"""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from agenttrace.domain.call import Session
from agenttrace.storage.backends.base import Database, StoreUnavailableError
from agenttrace.storage.liveness_lock import LivenessLock
from agenttrace.storage.tables import peers
from agenttrace.storage.tables.peers import PeerRow
from agenttrace.utils.clock import get_timestamp
from agenttrace.utils.ids import generate_id

logger = logging.getLogger(__name__)

PEER_TIMEOUT_SECONDS = 5.0
"""The timeout for a peer whose watermark does not advance. It is three times as long if the watermark only lags."""
_MAX_POLL_GAP_SECONDS = 1.0
"""A longer gap between two polls means that this process stalled, so the excess does not count towards the timeout."""
_BUSY_WINDOW_SECONDS = 30
"""The cluster counts as busy for this long after any recorder has waited."""
_NO_PEERS_POLL_SECONDS = 0.25
_IDLE_POLL_SECONDS = 0.05
_BUSY_POLL_SECONDS = 0.01
_CLAIMS_PER_CLEANUP = 10_000


class ClusterCoordinator:
    def __init__(self, db: Database, data_directory: Path) -> None:
        self.other_peers: list[PeerRow] = []
        self.join_count = 0
        """The store's `RECORDERS` counter. It changes when another process may have written calls to continue."""
        self._db = db
        self._own_row = PeerRow(generate_id(), time.time(), 0)
        self._liveness_lock = LivenessLock(data_directory, self._own_row.id)
        self._stored_row = self._own_row
        """This recorder's row as last read. A row written during an outage is dropped, and must be written again."""
        self._awaited_watermark = 0.0
        self._polled_at = 0.0
        self._timed_out_peer_ids: set[str] = set()
        self._claim_count = 0
        self._has_last_claim_failed = False
        self._poll_peers()
        self._remove_dead_peers()
        self._poll_peers()

    @property
    def poll_seconds(self) -> float:
        """The current interval between reads of the `peers` table."""
        if not self.other_peers:
            return _NO_PEERS_POLL_SECONDS
        last_wait_at = max(self._awaited_watermark, self.requested_watermark)
        return _BUSY_POLL_SECONDS if last_wait_at > time.time() - _BUSY_WINDOW_SECONDS else _IDLE_POLL_SECONDS

    @property
    def requested_watermark(self) -> float:
        """The latest time that a peer needs this recorder's watermark to reach."""
        return max([peer.awaits for peer in self.other_peers], default=0)

    def is_peer_waiting(self) -> bool:
        """Return True if a peer is waiting for this recorder's watermark to advance. Poll the store if that is due."""
        if not 0 <= time.time() - self._polled_at < self.poll_seconds:
            self._poll_peers()
        return self.requested_watermark > self._stored_row.mark

    def build_peer_row(self, watermark: float) -> PeerRow | None:
        """Return the row to write with the next batch, or None if there are no peers or it is already stored."""
        row = PeerRow(self._own_row.id, max(watermark, self._own_row.mark), self._awaited_watermark)
        if not self.other_peers or row == self._stored_row:
            return None
        self._own_row = row
        return row

    def wait_for_peers(self, timestamp: float, flush: Callable[[], None]) -> None:
        """Block until the store has every reply that any proxy delivered before `timestamp`, or the peers time out.

        `flush` must write the row that `build_peer_row` returns.
        """
        if self._polled_at < timestamp:
            self._poll_peers()
        if not self._find_lagging_peers(timestamp):
            return
        self._awaited_watermark = max(self._awaited_watermark, timestamp)
        flush()
        waited_seconds = waited_at_last_progress = 0.0
        checked_at = time.monotonic()
        previous_watermarks: list[float] = []
        while lagging_peers := self._find_lagging_peers(timestamp):
            now = time.monotonic()
            waited_seconds += min(now - checked_at, _MAX_POLL_GAP_SECONDS)
            checked_at = now
            watermarks = sorted(peer.mark for peer in lagging_peers)
            if watermarks != previous_watermarks:
                previous_watermarks = watermarks
                waited_at_last_progress = waited_seconds
            stalled_seconds = waited_seconds - waited_at_last_progress
            if stalled_seconds > PEER_TIMEOUT_SECONDS or waited_seconds > 3 * PEER_TIMEOUT_SECONDS:
                self._evict_peers(lagging_peers)
                return
            is_stalled = stalled_seconds > _IDLE_POLL_SECONDS
            if is_stalled:
                self._remove_dead_peers()
            if self._own_row.mark < timestamp or (is_stalled and self._stored_row != self._own_row):
                flush()
            time.sleep(min(0.001 + waited_seconds / 8, _BUSY_POLL_SECONDS))
            self._poll_peers()

    def claim_step(self, session: Session, step: int, *, is_write_failing: bool) -> int:
        """Reserve a step number in the store. Return `step`, or a higher number if another proxy has taken it."""
        is_unknown_to_peers = step == 1 and not (session.name or session.client_id)
        if not self.other_peers or is_unknown_to_peers:
            return step
        if is_write_failing and self._has_last_claim_failed:
            return step  # Otherwise every call would wait for the lock timeout, and traffic would back up.
        self._has_last_claim_failed = True
        with suppress(StoreUnavailableError):
            step = session.steps = peers.claim_step(self._db, session.id, step, time.time())
            self._has_last_claim_failed = False
            if self._claim_count % _CLAIMS_PER_CLEANUP == 0:
                peers.delete_expired_claims(self._db, time.time())
            self._claim_count += 1
        return step

    def leave_cluster(self) -> None:
        self._liveness_lock.release()
        self._remove_peer(self._own_row.id)

    def _remove_peer(self, peer_id: str) -> None:
        with suppress(StoreUnavailableError):
            peers.delete_peer(self._db, peer_id)
            self._liveness_lock.remove_lock_file(peer_id)

    def _remove_dead_peers(self) -> None:
        for peer in self.other_peers:
            if self._liveness_lock.is_peer_dead(peer.id):
                self._remove_peer(peer.id)

    def _poll_peers(self) -> None:
        """Read the `peers` table, and register this recorder if its row is missing."""
        self._polled_at = time.time()
        own_id = self._own_row.id
        try:
            rows, self.join_count = peers.list_peers(self._db)
            if all(row.id != own_id for row in rows):
                peers.register_peer(self._db, PeerRow(own_id, self._stored_row.mark, self._awaited_watermark))
                rows, self.join_count = peers.list_peers(self._db)
        except StoreUnavailableError:
            rows = []
        self.other_peers = [row for row in rows if row.id != own_id]
        self._stored_row = next((row for row in rows if row.id == own_id), self._stored_row)

    def _find_lagging_peers(self, timestamp: float) -> list[PeerRow]:
        """Return the peers whose watermark is before `timestamp`, except those that are still timed out."""
        timed_out_ids = self._timed_out_peer_ids
        if timed_out_ids:
            recovery_watermark = min(timestamp, get_timestamp() - PEER_TIMEOUT_SECONDS / 2)
            timed_out_ids -= {peer.id for peer in self.other_peers if peer.mark >= recovery_watermark}
            if any(peer.id in timed_out_ids for peer in self.other_peers):
                # Request a watermark anyway, so that a peer that has recovered publishes a new one.
                self._awaited_watermark = max(self._awaited_watermark, timestamp)
        return [peer for peer in self.other_peers if peer.mark < timestamp and peer.id not in timed_out_ids]

    def _evict_peers(self, lagging_peers: list[PeerRow]) -> None:
        """Stop waiting for `lagging_peers` and delete their rows. A peer that is still running registers again."""
        logger.warning(
            "Timed out waiting for another proxy that uses this store, and continuing without it. This is expected "
            "after a proxy was killed. If it is still running, check its load and its clock."
        )
        self._timed_out_peer_ids.update(peer.id for peer in lagging_peers)
        with suppress(StoreUnavailableError):
            for peer in lagging_peers:
                peers.delete_peer(self._db, peer.id)
