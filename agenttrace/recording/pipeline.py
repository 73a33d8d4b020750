"""The stages that convert an exchange to rows. Only the recorder thread runs them.

The request stages run once for each call: when it ends, or earlier if a limit, a replay or another call needs it.
The response stages run when it ends. A batch goes through one stage at a time, which keeps that stage's code in the
processor's caches and saves about a quarter of the CPU time. Merging stages measurably loses some of that.
"""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from agenttrace.analysis.conversation import update_trace
from agenttrace.analysis.outcome import compute_billing
from agenttrace.domain.call import AnalyzedCall, ParsedCall
from agenttrace.domain.exchange import HttpExchange
from agenttrace.domain.tokens import TokenCounter
from agenttrace.enums import InterruptedBy
from agenttrace.pricing.pricer import Pricer
from agenttrace.recording.batching import ExchangeQueue
from agenttrace.recording.detection import DetectorRunner
from agenttrace.recording.listener import Listener
from agenttrace.recording.stages.linking import CallLinker
from agenttrace.recording.stages.parsing import CallParser
from agenttrace.recording.stages.state import ActiveCall, StagedCall
from agenttrace.recording.stages.writing import RowWriter
from agenttrace.utils.logs import log_internal_error

logger = logging.getLogger(__name__)

type Stage = Callable[[Any], Any]
"""Takes what the previous stage returned for one call."""


class Pipeline:
    def __init__(
        self,
        parser: CallParser,
        linker: CallLinker,
        detectors: DetectorRunner,
        row_writer: RowWriter,
        pricer: Pricer,
        token_counter: TokenCounter,
        queue: ExchangeQueue,
    ) -> None:
        self.listeners: list[Listener] = []
        self._parser = parser
        self._linker = linker
        self._detectors = detectors
        self._row_writer = row_writer
        self._pricer = pricer
        self._token_counter = token_counter
        self._queue = queue
        self._active_calls: dict[str, ActiveCall] = {}
        self._request_stages: tuple[Stage, ...] = (
            linker.synchronize_with_peers,
            parser.parse_request,
            parser.identify_call,
            self._link_call,
            row_writer.build_request_rows,
            self._activate_call,
            self._run_request_detectors,
        )
        self._response_stages: tuple[Stage, ...] = (
            parser.parse_response,
            parser.apply_response,
            self._compute_cost,
            self._update_trace,
            self._run_response_detectors,
            row_writer.build_payload,
            row_writer.build_response_rows,
            linker.index_call,
            self._commit_call,
            self._notify_listeners,
        )

    def process_request(self, exchange: HttpExchange) -> ActiveCall:
        """Run the request stages for an exchange that may still be open, unless they have run already."""
        if exchange.id not in self._active_calls:
            state: Any = exchange
            for stage in self._request_stages:
                state = stage(state)
        return self._active_calls[exchange.id]

    def process_batch(self, exchanges: list[HttpExchange]) -> list[Exception]:
        """Record ended exchanges, none of which continues another. Return an error for each one that was lost.

        If a stage raises for an exchange, that exchange is recorded without its content.
        """
        lost_call_errors: list[Exception] = []
        for exchange, error in self._run_all_stages(exchanges).items():
            # The exception's message may quote the call, so only its type is reported.
            failure = f"AgentTrace could not read this call ({type(error).__name__}), so its content is not stored."
            log_internal_error(logger, error, "Call %s: %s Please report this.", exchange.id, failure)
            stripped = replace(
                exchange, body=b"", chunks=[], chunk_times=[], interrupted_by=InterruptedBy.PROXY, failure=failure
            )
            if self._run_all_stages([stripped]):
                lost_call_errors.append(error)
        return lost_call_errors

    def process_open_stream(self, exchange: HttpExchange) -> None:
        """Index and write the reply of an exchange that is not in a batch yet, unless it is incomplete."""
        try:
            active = self.process_request(exchange)
            if not self._parser.parse_response_if_complete(active):
                return
        except Exception:  # The error recurs and is reported when the exchange ends.
            return
        if active.call.result.ended_at:
            self._compute_cost(active)  # A limit charges a call as soon as its result has an end time.
        self._row_writer.write_early_reply_rows(self._linker.index_call(active))

    def process_pending_call(self, exchange: HttpExchange, now: float) -> None:
        """Write or refresh the rows of an open exchange."""
        self._row_writer.write_pending_rows(self.process_request(exchange), now)

    def preload(self) -> None:
        """Load the price list and the detectors, which the first call would otherwise wait for."""
        with suppress(Exception):  # The error recurs and is reported when a call needs them.
            _ = self._pricer.price_list
            self._detectors.load_detectors()

    def _run_all_stages(self, exchanges: list[HttpExchange]) -> dict[HttpExchange, Exception]:
        """Return the exchanges for which a stage raised."""
        errors: dict[HttpExchange, Exception] = {}
        active_calls = self._active_calls
        new_states = {exchange: exchange for exchange in exchanges if exchange.id not in active_calls}
        self._run_stages(self._request_stages, new_states, errors)
        active_states = {exchange: active_calls[exchange.id] for exchange in exchanges if exchange not in errors}
        self._run_stages(self._response_stages, active_states, errors)
        return errors

    def _run_stages(
        self, stages: Sequence[Stage], states: dict[HttpExchange, Any], errors: dict[HttpExchange, Exception]
    ) -> None:
        """Apply each stage to all `states`. An exchange that fails is added to `errors` and skipped from then on."""
        for stage in stages:
            for exchange, state in states.items():
                if exchange in errors:
                    continue
                try:
                    states[exchange] = stage(state)
                except Exception as error:
                    errors[exchange] = error
                    if active := self._active_calls.pop(exchange.id, None):
                        self._linker.abandon_call(active)

    def _link_call(self, staged: StagedCall[ParsedCall]) -> StagedCall[AnalyzedCall]:
        exchange = staged.exchange
        if staged.call.identity.retry_count:
            # The attempt that the client abandoned may be open or in a later batch, and it must be linked first.
            snapshot = self._queue.snapshot
            for other in (*snapshot.queued_exchanges, *snapshot.open_exchanges):
                is_similar = other.path == exchange.path and len(other.body) == len(exchange.body)
                if is_similar and other.started_at < exchange.started_at:
                    self.process_request(other)
        return self._linker.link_call(staged)

    def _activate_call(self, active: ActiveCall) -> ActiveCall:
        self._active_calls[active.call.id] = active
        return active

    def _run_request_detectors(self, active: ActiveCall) -> ActiveCall:
        active.events += self._detectors.check_request(active.call)
        return active

    def _compute_cost(self, active: ActiveCall) -> ActiveCall:
        active.call.billing = compute_billing(active.exchange, active.call, self._pricer, self._token_counter)
        return active

    def _update_trace(self, active: ActiveCall) -> ActiveCall:
        update_trace(active.call)
        return active

    def _run_response_detectors(self, active: ActiveCall) -> ActiveCall:
        active.events += self._detectors.check_response(active.call)
        if active.events:
            self._parser.mask_events(active)
        return active

    def _commit_call(self, active: ActiveCall) -> ActiveCall:
        self._row_writer.write_final_rows(active)
        del self._active_calls[active.call.id]
        return active

    def _notify_listeners(self, active: ActiveCall) -> ActiveCall:
        for listener in self.listeners:
            try:
                listener.on_call_recorded(active.call, active.events)
            except Exception as error:
                arguments = type(listener).__name__, active.call.id, type(error).__name__
                log_internal_error(logger, error, "%s failed on call %s with %s.", *arguments)
        return active
