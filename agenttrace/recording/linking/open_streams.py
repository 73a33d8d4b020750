"""Indexes replies before their exchanges are processed, because a client need not wait for a stream to be closed."""

from collections.abc import Callable
from heapq import heapify, heappop, heapreplace

from agenttrace.domain.exchange import HttpExchange
from agenttrace.recording.batching import QueueSnapshot
from agenttrace.recording.linking.stream_scanner import StreamScanner

type _Candidate = tuple[float, str, bool, HttpExchange]
"""(completed_at, exchange_id, is_scanned, exchange). Until the exchange is scanned, the time is a lower bound."""


class OpenStreamIndexer:
    """Covers the exchanges that are open, and those that have ended but belong to a later batch."""

    def __init__(self, snapshot: QueueSnapshot, process_open_stream: Callable[[HttpExchange], None]) -> None:
        """`process_open_stream` indexes an exchange's reply if it is complete."""
        self.linking_call_ids: set[str] = set()
        """The calls that are being linked further up the stack, which must not be processed again."""
        self._snapshot = snapshot
        self._process_open_stream = process_open_stream
        self._scanners: dict[str, StreamScanner] = {}
        self._candidates: list[_Candidate] = []
        """A heap, which is rebuilt for each snapshot."""
        self._snapshot_exchanges: list[HttpExchange] | None = None
        self._batched_ids: set[str] = set()
        self._parsing_times: list[float] = []
        """The completion times of the replies that are being indexed further up the stack."""

    def index_open_streams(self, until: float) -> None:
        """Index the replies that clients had received completely by the time `until`, oldest first."""
        while (candidate := self._peek_candidate(until)) and candidate[1] not in self.linking_call_ids:
            completed_at, exchange_id, _, exchange = heappop(self._candidates)
            self._scanners[exchange_id].mark_parsed()
            self._parsing_times.append(completed_at)
            try:
                self._process_open_stream(exchange)
            finally:
                self._parsing_times.pop()

    def compute_watermark(self, requested_watermark: float) -> float:
        """Return the time before which every delivered reply has been buffered for writing.

        Open streams are indexed if that is needed to reach `requested_watermark`.
        """
        watermark = min([self._snapshot.processed_until, *self._parsing_times])
        self.index_open_streams(min(watermark, requested_watermark))
        candidate = self._peek_candidate(watermark)
        return candidate[0] if candidate else watermark

    def forget_exchanges(self, exchanges: list[HttpExchange]) -> None:
        """Exclude the exchanges of the batch that is processed next, and drop their state."""
        self._refresh_candidates()
        for exchange in exchanges:
            self._batched_ids.add(exchange.id)
            self._scanners.pop(exchange.id, None)

    def _refresh_candidates(self) -> None:
        snapshot = self._snapshot
        if self._snapshot_exchanges is snapshot.open_exchanges:
            return
        self._snapshot_exchanges = snapshot.open_exchanges
        self._batched_ids.clear()
        self._candidates = [
            (responded_at, exchange.id, False, exchange)
            for exchange in (*snapshot.open_exchanges, *snapshot.queued_exchanges)
            if (responded_at := exchange.responded_at or exchange.ended_at)
            and (exchange.id not in self._scanners or self._scanners[exchange.id].has_new_data)
        ]
        heapify(self._candidates)

    def _peek_candidate(self, until: float) -> _Candidate | None:
        """Return the candidate with the earliest completion time, or None if that is after `until`."""
        self._refresh_candidates()
        candidates = self._candidates
        while candidates and candidates[0][0] <= until:
            _, exchange_id, is_scanned, exchange = candidates[0]
            if exchange_id in self._batched_ids:
                heappop(candidates)
            elif is_scanned:
                return candidates[0]
            elif completed_at := self._get_scanner(exchange).find_completion_time():
                heapreplace(candidates, (completed_at, exchange_id, True, exchange))
            else:
                heappop(candidates)
        return None

    def _get_scanner(self, exchange: HttpExchange) -> StreamScanner:
        if exchange.id not in self._scanners:
            self._scanners[exchange.id] = StreamScanner(exchange)
        return self._scanners[exchange.id]
