"""Detects providers that have stopped sending. It polls, so that receiving a chunk does not have to reset a timer."""

import asyncio
import time
from collections.abc import Callable

from agenttrace.domain.exchange import HttpExchange
from agenttrace.enums import InterruptedBy
from agenttrace.proxy.interruptions import IDLE_TIMEOUT_MESSAGE

CHECKS_PER_TIMEOUT = 20


class IdleTimeoutMonitor[Client]:
    """Marks an exchange as interrupted by the provider, and calls `on_timeout`, when its response makes no progress.

    While `has_backpressure` is true for a client, its provider is not being read, so that time is not idle time.
    """

    def __init__(
        self, timeout_seconds: float, has_backpressure: Callable[[Client], bool], on_timeout: Callable[[Client], object]
    ) -> None:
        self._timeout_seconds = timeout_seconds
        self._has_backpressure = has_backpressure
        self._on_timeout = on_timeout
        self._tracked: dict[HttpExchange, tuple[Client, object, float]] = {}
        """For each exchange: its client, its progress at the last check, and the time at which that last changed."""
        self._timer: asyncio.TimerHandle | None = None

    def track_exchange(self, exchange: HttpExchange, client: Client) -> None:
        self._tracked[exchange] = client, None, 0
        self._schedule_check()

    def untrack_exchange(self, exchange: HttpExchange) -> bool:
        """Stop tracking `exchange`, and return whether it was being tracked."""
        return self._tracked.pop(exchange, None) is not None

    def _schedule_check(self) -> None:
        if self._tracked and not self._timer:
            delay_seconds = self._timeout_seconds / CHECKS_PER_TIMEOUT
            self._timer = asyncio.get_running_loop().call_later(delay_seconds, self._check_exchanges)

    def _check_exchanges(self) -> None:
        self._timer = None
        self._schedule_check()
        now = time.monotonic()
        for exchange, (client, previous_progress, idle_since) in list(self._tracked.items()):
            progress = exchange.status, exchange.response_bytes
            if progress != previous_progress or self._has_backpressure(client):
                self._tracked[exchange] = client, progress, now
            elif now - idle_since > self._timeout_seconds:
                exchange.mark_interrupted(InterruptedBy.PROVIDER, IDLE_TIMEOUT_MESSAGE)
                self.untrack_exchange(exchange)
                self._on_timeout(client)
