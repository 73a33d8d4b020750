"""Applies the idle and keep-alive timeouts to mitmproxy's provider connections.

Each client connection has its own provider connections, and carries one flow at a time because HTTP/2 is disabled.
"""

import asyncio
import time
from weakref import WeakKeyDictionary

from mitmproxy import connection

from agenttrace.domain.exchange import HttpExchange
from agenttrace.proxy.idle_timeout import CHECKS_PER_TIMEOUT, IdleTimeoutMonitor
from agenttrace.proxy.mitm.internals import close_upstream_connections, has_backpressure, reset_inactivity_timeout
from agenttrace.proxy.outbound import KEEPALIVE_TIMEOUT_SECONDS


class UpstreamConnectionManager:
    """Closes provider connections that have stalled during a request, or have been unused for too long between two.

    mitmproxy's own timeout disconnects the client without a response, even if the client is only reading slowly or
    is waiting on a limit. That timeout is therefore reset periodically while a request is open.
    """

    def __init__(self, idle_timeout_seconds: float) -> None:
        self._reset_interval_seconds = idle_timeout_seconds / CHECKS_PER_TIMEOUT
        self._active_clients: set[connection.Client] = set()
        self._idle_monitor = IdleTimeoutMonitor(idle_timeout_seconds, has_backpressure, close_upstream_connections)
        self._idle_since: WeakKeyDictionary[connection.Client, float] = WeakKeyDictionary()
        self._timer: asyncio.TimerHandle | None = None

    def on_request_started(self, client: connection.Client) -> None:
        self._active_clients.add(client)
        self._schedule_timeout_reset()

    async def prepare_forwarding(self, client: connection.Client, exchange: HttpExchange) -> None:
        """Close the provider connections of `client` if their keep-alive has expired, and start the idle timeout."""
        idle_since = self._idle_since.pop(client, None)
        has_expired = idle_since and time.monotonic() - idle_since > KEEPALIVE_TIMEOUT_SECONDS
        if has_expired and (closing_tasks := close_upstream_connections(client)):
            await asyncio.wait(closing_tasks)
        self._idle_monitor.track_exchange(exchange, client)

    def on_request_ended(self, client: connection.Client, exchange: HttpExchange | None) -> None:
        self._active_clients.discard(client)
        if exchange and self._idle_monitor.untrack_exchange(exchange):
            self._idle_since[client] = time.monotonic()

    def _schedule_timeout_reset(self) -> None:
        if self._active_clients and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(self._reset_interval_seconds, self._reset_timeouts)

    def _reset_timeouts(self) -> None:
        self._timer = None
        self._schedule_timeout_reset()
        for client in self._active_clients:
            reset_inactivity_timeout(client)
