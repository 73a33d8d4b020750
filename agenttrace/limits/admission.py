"""Decides which calls are admitted, which wait and which are refused.

A call is admitted while the amount spent plus the reservations of the calls in flight is below every cap. Therefore
only the last admitted call can take the total past a cap.
"""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from agenttrace.domain.call import AnalyzedCall, Event
from agenttrace.domain.exchange import HttpExchange
from agenttrace.enums import EventType, Operation, RefusalCode
from agenttrace.limits.blocker import SessionBlocker
from agenttrace.limits.budgets import Budget, BudgetRegistry
from agenttrace.limits.estimator import CostEstimator, SpendBounds, is_paid_call, is_websocket_handshake
from agenttrace.recording.context import RecorderContext
from agenttrace.recording.recorder import RecorderStoppedError
from agenttrace.settings import Settings
from agenttrace.storage.backends.base import StoreUnavailableError
from agenttrace.storage.tables import ledger
from agenttrace.storage.tables.ledger import BudgetBalance, Spend
from agenttrace.utils.clock import get_timestamp
from agenttrace.utils.formatting import make_excerpt
from agenttrace.utils.ids import generate_id
from agenttrace.utils.logs import log_internal_error

logger = logging.getLogger(__name__)

RENEWAL_INTERVAL_SECONDS = ledger.LEASE_SECONDS / 4
"""How often the leases of this process's reservations are renewed."""

_CALL_ONLY_BOUNDS = SpendBounds(Spend(1), Spend(1))
_WEBSOCKET_MESSAGE = "WebSocket traffic cannot be counted. Configure the client to use HTTP."


class LimitRefusal(NamedTuple):
    code: RefusalCode
    detail: str
    cause: str | None = None
    """`unmetered` or `unchecked` if only this call is refused. None if the session is stopped."""


type _Decisions = dict[HttpExchange, LimitRefusal | None]


@dataclass(slots=True)
class _AdmissionRequest:
    """A call that needs a reservation in each of `budgets`."""

    exchange: HttpExchange
    call: AnalyzedCall
    budgets: list[Budget]
    has_cost_cap: bool
    bounds: SpendBounds


@dataclass(slots=True)
class _AdmissionBatch:
    """The balances read and the decisions made in one ledger transaction."""

    balances: dict[str, BudgetBalance] = field(default_factory=dict)
    admitted: list[_AdmissionRequest] = field(default_factory=list)
    exceeded: list[tuple[_AdmissionRequest, Event]] = field(default_factory=list)


class AdmissionController:
    """Reserves budget before a call is forwarded, and settles the reservation when the call has ended."""

    def __init__(self, settings: Settings, context: RecorderContext) -> None:
        self._context = context
        self._db = context.db
        self._should_stop_loops = settings.limits.stop_loops
        self._budget_registry = BudgetRegistry(settings.limits, self._db)
        self._estimator = CostEstimator(context.pricer, self._db)
        self._blocker = SessionBlocker(context, settings.findings)
        self._owner_id = generate_id()
        self._waiting: dict[HttpExchange, _AdmissionRequest] = {}
        self._renewed_at = 0.0
        self.in_flight: dict[HttpExchange, _AdmissionRequest] = {}
        self.has_limits = self._should_stop_loops or bool(self._budget_registry.caps)

    def decide_admissions(self, exchanges: Sequence[HttpExchange]) -> _Decisions:
        """Charge the calls that have ended, then decide on `exchanges` in order.

        In the result, None admits an exchange. An exchange that must keep waiting is omitted.
        """
        decisions: _Decisions = {}
        previously_waiting, self._waiting = self._waiting, {}
        requests = []
        for exchange in exchanges:
            if exchange.ended_at is not None:
                continue
            result = previously_waiting.get(exchange) or self._check_exchange_or_refuse(exchange)
            if isinstance(result, _AdmissionRequest):
                requests.append(result)
            else:
                decisions[exchange] = result
        batch = self._update_ledger(requests, decisions)
        for request in batch.admitted:
            if request.exchange.delayed_until:
                request.exchange.delayed_until = get_timestamp()
            self.in_flight[request.exchange] = request
            decisions[request.exchange] = None
        for request, event in batch.exceeded:
            refusal = self._refuse_if_stopped(request.call)
            decisions[request.exchange] = refusal or self._stop_session(request.exchange, request.call, event)
        self._waiting = {request.exchange: request for request in requests if request.exchange not in decisions}
        return decisions

    def report_failure(self, error: BaseException) -> LimitRefusal:
        """Log `error` and return a refusal. Limits fail closed, but a failed check does not stop the session."""
        message = "The limits cannot be checked, so calls are refused. %s"
        if isinstance(error, StoreUnavailableError | RecorderStoppedError):
            logger.warning(message, error)
        else:
            log_internal_error(logger, error, message, f"AgentTrace failed with {type(error).__name__}.")
        return LimitRefusal(RefusalCode.BUDGET_EXCEEDED, "The limits cannot be checked.", "unchecked")

    def _check_exchange_or_refuse(self, exchange: HttpExchange) -> _AdmissionRequest | LimitRefusal | None:
        try:
            return self._check_exchange(exchange)
        except StoreUnavailableError:
            raise
        except Exception as error:
            # One request that cannot be parsed must not fail the rest of the batch.
            return self.report_failure(error)

    def _check_exchange(self, exchange: HttpExchange) -> _AdmissionRequest | LimitRefusal | None:
        """Apply the checks that need no balance. Return None if the call can be admitted without a reservation."""
        call = self._context.get_call(exchange)
        if refusal := self._refuse_if_stopped(call):
            return refusal
        if self._should_stop_loops and (loop_event := self._blocker.detect_loop(call)):
            return self._stop_session(exchange, call, loop_event)
        is_websocket = is_websocket_handshake(exchange)
        if not (is_websocket or is_paid_call(call)):
            return None
        budgets = self._budget_registry.get_budgets(call)
        if not budgets:
            return None
        if is_websocket:
            return self._refuse_unmetered(exchange, _WEBSOCKET_MESSAGE)
        has_cost_cap = any(budget.caps.max_cost is not None for budget in budgets)
        needs_estimate = has_cost_cap or any(budget.caps.max_tokens is not None for budget in budgets)
        bounds = self._estimator.estimate_bounds(call) if needs_estimate else _CALL_ONLY_BOUNDS
        return _AdmissionRequest(exchange, call, budgets, has_cost_cap, bounds)

    def _update_ledger(self, requests: list[_AdmissionRequest], decisions: _Decisions) -> _AdmissionBatch:
        """Renew, settle and add reservations in one transaction. Refusals found on the way go into `decisions`."""
        batch = _AdmissionBatch()
        if not (requests or self.in_flight):
            return batch
        now = time.time()
        ended = [request for request in self.in_flight.values() if request.call.result.ended_at]
        for request in requests:
            # The session may have been stopped while the call was waiting.
            if request.exchange.delayed_until and (refusal := self._refuse_if_stopped(request.call)):
                decisions[request.exchange] = refusal
        is_renewal_due = abs(now - self._renewed_at) >= RENEWAL_INTERVAL_SECONDS
        with self._db.transaction():
            if is_renewal_due:
                ledger.renew_reservations(self._db, self._owner_id)
            for request in ended:
                spend = self._compute_charge(request)
                for budget in request.budgets:
                    ledger.settle_reservation(self._db, budget.id, request.exchange.id, spend)
            for request in requests:
                if request.exchange in decisions:
                    continue
                # This follows the charges, because they show whether a provider still reports its cost.
                if request.has_cost_cap and not self._estimator.can_price(request.call):
                    message = _format_unpriced_message(request.call)
                    decisions[request.exchange] = self._refuse_unmetered(request.exchange, message)
                else:
                    self._reserve_budgets(request, batch)
        # Update the in-memory state only after the commit, so that a failed transaction is retried in full.
        if is_renewal_due:
            self._renewed_at = now
        for request in ended:
            del self.in_flight[request.exchange]
        return batch

    def _reserve_budgets(self, request: _AdmissionRequest, batch: _AdmissionBatch) -> None:
        """Add `request` to `batch.admitted` or `batch.exceeded`, or to neither if it must wait for calls in flight."""
        balances = batch.balances
        for budget in request.budgets:
            if budget.id not in balances:
                balances[budget.id] = ledger.get_balance(self._db, budget.id)
            spent = balances[budget.id].spent
            if measure := budget.find_reached_measure(spent):
                batch.exceeded.append((request, budget.build_exceeded_event(measure, spent)))
                return
        for budget in request.budgets:
            balance = balances[budget.id]
            if budget.find_reached_measure(balance.spent.add(balance.reserved)):
                request.exchange.delayed_until = math.inf
                return
        for budget in request.budgets:
            balance = balances[budget.id]
            # A provider may count more tokens than the request contains, so assume the worst until one call is settled.
            if balance.largest_call.tokens:
                reservation = request.bounds.expected.take_maximum(balance.largest_call)
            else:
                reservation = request.bounds.worst_case
            ledger.add_reservation(self._db, budget.id, request.exchange.id, self._owner_id, reservation)
            balance.reserved = balance.reserved.add(reservation)
        batch.admitted.append(request)

    def _compute_charge(self, request: _AdmissionRequest) -> Spend:
        if request.exchange.refusal_code or request.exchange.ended_while_delayed:
            return Spend()
        return self._estimator.compute_charge(request.call, has_cost_cap=request.has_cost_cap)

    def _refuse_if_stopped(self, call: AnalyzedCall) -> LimitRefusal | None:
        code = self._blocker.check_stop_code(call)
        return LimitRefusal(code, f"Stopped until `agenttrace resume {call.trace.session.id[:8]}`.") if code else None

    def _stop_session(self, exchange: HttpExchange, call: AnalyzedCall, cause: Event) -> LimitRefusal:
        self._blocker.stop_session(exchange, call, cause)
        return LimitRefusal(RefusalCode(cause.kind), cause.message)

    def _refuse_unmetered(self, exchange: HttpExchange, message: str) -> LimitRefusal:
        """Refuse a call whose spend cannot be measured. The session continues, because its other calls can be."""
        self._context.add_event(exchange, Event(EventType.LIMIT, "unmetered", message))
        return LimitRefusal(RefusalCode.BUDGET_EXCEEDED, message, "unmetered")


def _format_unpriced_message(call: AnalyzedCall) -> str:
    request = call.request
    if request.dialect.operation == Operation.OTHER:
        return (
            f"The cost of {make_excerpt(request.path)} cannot be read, so a cost cap cannot be enforced. "
            "Cap calls instead, or bypass the proxy for this one."
        )
    model = make_excerpt(request.options.model or "This model")
    return (
        f"{model} has no price at {call.priced_as}, so a cost cap cannot be enforced. "
        "Give its price under prices.models in the config, name the provider behind a gateway with "
        "priced_as (--priced-as), or cap tokens instead."
    )
