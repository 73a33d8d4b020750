"""The queue of exchanges between the event loop and the recorder thread, and its division into batches."""

from collections import deque
from collections.abc import Generator
from dataclasses import dataclass, field
from math import inf
from operator import attrgetter

from agenttrace.domain.exchange import HttpExchange
from agenttrace.utils.clock import get_timestamp, reset_clock

_MAX_BATCH_CALLS = 64
_MAX_BATCH_BYTES = 2 * 1024 * 1024
_EXCHANGE_OVERHEAD_BYTES = 3000
_CLOCK_RESET_IDLE_SECONDS = 60
LARGE_EXCHANGE_BYTES = 1024 * 1024

_get_start_time = attrgetter("started_at")


@dataclass(slots=True)
class QueueSnapshot:
    """The state of the queue when the recorder last drained it. Only the recorder thread updates it."""

    taken_at: float = 0
    open_exchanges: list[HttpExchange] = field(default_factory=list)
    """The exchanges that had not ended. A client may have a complete reply before its exchange ends."""
    queued_exchanges: deque[HttpExchange] = field(default_factory=deque)
    """The ended exchanges that belong to the batches after the current one."""
    processed_until: float = 0
    """Every other exchange that was answered before this time has been processed."""


class ExchangeQueue:
    """The event loop calls `add_open` and `add_ended`; the recorder thread calls `iter_batches`. It needs no lock."""

    def __init__(self, *, may_reset_clock: bool) -> None:
        """With `may_reset_clock`, recorded times follow a system clock that stepped back once traffic has paused."""
        self._may_reset_clock = may_reset_clock
        self._last_ended_at = 0.0
        self.snapshot = QueueSnapshot()
        self._open: dict[str, HttpExchange] = {}
        self._ended: deque[HttpExchange] = deque()
        # Pairs of counters, so that each has a single writing thread.
        self._added_count = self._processed_count = 0
        self._added_bytes = self._processed_bytes = 0

    @property
    def queued_count(self) -> int:
        return self._added_count - self._processed_count

    @property
    def queued_bytes(self) -> int:
        return self._added_bytes - self._processed_bytes

    @property
    def is_empty(self) -> bool:
        return not (self._open or self._ended)

    def add_open(self, exchange: HttpExchange) -> None:
        is_idle = not self._open and exchange.started_at - self._last_ended_at > _CLOCK_RESET_IDLE_SECONDS
        if is_idle and self._may_reset_clock and reset_clock():
            exchange.started_at = get_timestamp()
        self._open[exchange.id] = exchange

    def add_ended(self, exchange: HttpExchange) -> None:
        """Set `exchange.ended_at` and queue the exchange, unless it has ended already."""
        if exchange.ended_at is None:
            exchange.ended_at = self._last_ended_at = get_timestamp()
            self._added_count += 1
            self._added_bytes += _compute_queue_size(exchange)
            self._ended.append(exchange)
            self._open.pop(exchange.id, None)

    def list_open_exchanges(self) -> list[HttpExchange]:
        return list(self._open.values())

    def iter_batches(self) -> Generator[list[HttpExchange]]:
        """Update the snapshot and yield the ended exchanges in batches, in the order in which they were answered.

        A batch counts as processed when the next one is requested. Exchanges that end meanwhile are left for the next
        drain, because under load the queue never empties.
        """
        ended = deque(sorted([self._ended.popleft() for _ in range(len(self._ended))], key=_get_sort_key))
        # In this order, every exchange in `ended` began before `now`, and every other one that did counts as open.
        now = get_timestamp()
        open_exchanges = dict(self._open)
        open_exchanges |= {exchange.id: exchange for exchange in self._ended.copy()}
        for exchange in ended:
            open_exchanges.pop(exchange.id, None)
        snapshot = self.snapshot
        snapshot.taken_at = now
        snapshot.open_exchanges = list(open_exchanges.values())
        snapshot.queued_exchanges = ended
        while batch := take_batch(ended):
            snapshot.processed_until = min([exchange.responded_at or exchange.ended_at or now for exchange in batch])
            try:
                yield batch
            except GeneratorExit:  # The caller has failed, so leave the later batches for the next drain.
                self._ended.extendleft(reversed(ended))
                raise
            finally:
                self._processed_count += len(batch)
                self._processed_bytes += sum(map(_compute_queue_size, batch))
        snapshot.processed_until = now


def get_last_delivery_time(exchange: HttpExchange) -> float | None:
    """Return when the client last received data or an error, or None. Its next request may start from then on."""
    if exchange.interrupted_by and exchange.ended_at:
        return exchange.ended_at
    return exchange.chunk_times[-1] if exchange.chunk_times else exchange.responded_at or exchange.ended_at


def take_batch(ended: deque[HttpExchange]) -> list[HttpExchange]:
    """Pop the leading exchanges that all started before any had a response, so that none can continue another.

    They are returned in the order in which they started.
    """
    batch: list[HttpExchange] = []
    first_response_at = inf
    last_started_at = -inf
    batch_bytes = 0
    while ended and len(batch) < _MAX_BATCH_CALLS:
        exchange = ended[0]
        batch_bytes += len(exchange.body) + exchange.response_bytes
        if batch and (exchange.started_at >= first_response_at or batch_bytes > _MAX_BATCH_BYTES):
            break
        if last_started_at >= (exchange.responded_at or inf):
            break  # A stream that is closed late is queued after the call that continues it.
        last_started_at = max(last_started_at, exchange.started_at)
        # A client may abandon and retry a request that has no response at any time.
        first_response_at = min(first_response_at, exchange.responded_at or exchange.started_at)
        batch.append(ended.popleft())
    return sorted(batch, key=_get_start_time)


def _get_sort_key(exchange: HttpExchange) -> float:
    return get_last_delivery_time(exchange) or 0


def _compute_queue_size(exchange: HttpExchange) -> int:
    """Return the bytes to count against the queue limit. Large exchanges are discounted, or a few would fill it."""
    size = len(exchange.body) + exchange.response_bytes + _EXCHANGE_OVERHEAD_BYTES
    return size if size < LARGE_EXCHANGE_BYTES else max(LARGE_EXCHANGE_BYTES, size // 6)
