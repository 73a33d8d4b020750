"""The addon that delays each request until the limits admit or refuse it.

Admission is decided in batches on the recorder thread. Only one batch runs at a time and it includes all waiting
requests, so concurrent requests share a transaction.
"""

import asyncio
import time
from contextlib import suppress
from contextvars import copy_context
from functools import partial

from agenttrace.addons.base import Addon, refuse_request
from agenttrace.domain.exchange import HttpExchange, SyntheticResponse
from agenttrace.enums import RefusalCode
from agenttrace.limits.admission import RENEWAL_INTERVAL_SECONDS, AdmissionController, LimitRefusal
from agenttrace.recording.context import RecorderContext
from agenttrace.recording.listener import RunSummary
from agenttrace.recording.recorder import Recorder
from agenttrace.settings import Settings
from agenttrace.storage.backends.base import StoreUnavailableError
from agenttrace.storage.tables import stops

_BATCH_DELAY_SECONDS = 0.05
"""The longest delay before an ended call is charged, and the interval at which an undecided request is checked again
for changes by other processes."""
_STOP_POLL_INTERVAL_SECONDS = 1
"""The minimum interval between checks for stopped sessions while the addon is inactive."""

type _Decisions = dict[HttpExchange, LimitRefusal | None]
"""None admits the request. A request that must keep waiting has no entry."""


class LimitsAddon(Addon):
    refusal_code = RefusalCode.BUDGET_EXCEEDED

    def __init__(self, recorder: Recorder, context: RecorderContext, settings: Settings) -> None:
        self._recorder = recorder
        self._admission = AdmissionController(settings, context)
        self._loop: asyncio.AbstractEventLoop
        self._pending_decisions: dict[HttpExchange, asyncio.Future[LimitRefusal | None]] = {}
        self._batch_timer: asyncio.TimerHandle | None = None
        self._log_context = copy_context()
        """Contains the engine's log handler, which the event loop's own context does not."""
        self._is_batch_running = False
        self._next_batch_delay: float | None = None
        """The shortest delay, in seconds, that was requested while the current batch was running."""
        self._is_active = self._admission.has_limits
        """Whether requests need admission, because limits are configured or the store has a stopped session."""
        with suppress(StoreUnavailableError):  # The proxy may start during an outage. `_poll_stopped_sessions` retries.
            self._is_active = self._is_active or stops.has_stopped_sessions(context.db)
        self._last_polled_at = time.monotonic()

    async def handle_request(self, exchange: HttpExchange) -> SyntheticResponse | None:
        if not self._is_active:
            self._poll_stopped_sessions()
            return None
        self._loop = asyncio.get_running_loop()
        decision = self._pending_decisions[exchange] = self._loop.create_future()
        self._schedule_batch(0)
        try:
            refusal = await decision
        finally:
            del self._pending_decisions[exchange]
        return refuse_request(exchange, *refusal) if refusal else None

    def on_exchange_ended(self, exchange: HttpExchange) -> None:
        if exchange in self._admission.in_flight:
            self._loop.call_soon(self._schedule_batch, 0 if self._pending_decisions else _BATCH_DELAY_SECONDS)

    def finalize_summary(self, summary: RunSummary) -> None:
        # An empty batch charges the calls that have ended. If the store is unavailable, their reservations expire.
        with suppress(StoreUnavailableError):
            self._admission.decide_admissions([])

    def _poll_stopped_sessions(self) -> None:
        """Check in the background whether the store has a stopped session. Requests never wait for this check.

        A proxy without limits of its own must still refuse the sessions that another proxy has stopped.
        """

        def update_active_flag(context: RecorderContext) -> None:
            with suppress(StoreUnavailableError):
                self._is_active |= stops.has_stopped_sessions(context.db)

        if (
            time.monotonic() - self._last_polled_at > _STOP_POLL_INTERVAL_SECONDS
            and self._recorder.get_health().is_running
        ):
            self._last_polled_at = time.monotonic()
            self._recorder.submit(update_active_flag)

    def _schedule_batch(self, delay_seconds: float) -> None:
        """Start a batch within `delay_seconds`, counted from the end of the running batch if there is one."""
        if self._is_batch_running:
            if self._next_batch_delay is None or delay_seconds < self._next_batch_delay:
                self._next_batch_delay = delay_seconds
            return
        if self._batch_timer:
            if delay_seconds and self._batch_timer.when() <= self._loop.time() + delay_seconds:
                return
            self._batch_timer.cancel()
            self._batch_timer = None
        if delay_seconds:
            self._batch_timer = self._loop.call_later(delay_seconds, self._schedule_batch, 0)
            return
        exchanges = [exchange for exchange, decision in self._pending_decisions.items() if not decision.done()]
        self._is_batch_running = True
        self._next_batch_delay = None
        future = self._recorder.submit(lambda context: self._admission.decide_admissions(exchanges))
        future.add_done_callback(partial(self._on_batch_done, exchanges), context=self._log_context)

    def _on_batch_done(self, exchanges: list[HttpExchange], future: asyncio.Future[_Decisions]) -> None:
        """Resume the requests that were decided, and schedule the next batch if one is needed."""
        self._is_batch_running = False
        decisions: _Decisions = {}
        if (error := future.exception()) is None:
            decisions = future.result()
        elif exchanges:
            decisions = dict.fromkeys(exchanges, self._admission.report_failure(error))
        for exchange, refusal in decisions.items():
            if exchange in self._pending_decisions and not self._pending_decisions[exchange].done():
                self._pending_decisions[exchange].set_result(refusal)
        delays = [] if self._next_batch_delay is None else [self._next_batch_delay]
        if len(decisions) < len(exchanges):
            delays.append(_BATCH_DELAY_SECONDS)
        if self._admission.in_flight and self._recorder.get_health().is_running:
            delays.append(RENEWAL_INTERVAL_SECONDS)
        if delays:
            self._schedule_batch(min(delays))
