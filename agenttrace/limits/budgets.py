"""Finds the budgets to which a call is charged, and checks their caps."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from agenttrace.domain.call import Event, LinkedCall
from agenttrace.enums import EventType, RefusalCode
from agenttrace.settings.limits import CapSettings, LimitSettings
from agenttrace.storage.backends.base import Database
from agenttrace.storage.tables import ledger
from agenttrace.storage.tables.ledger import BudgetRecount, Spend
from agenttrace.utils.formatting import format_cost, format_count

RECOUNT_INTERVAL_SECONDS = 60
_MAX_TRACKED_RECOUNTS = 10_000
# A relative tolerance, so that ten calls at $0.10 reach a $1 cap despite floating-point rounding.
_COST_TOLERANCE = 1e-12


class Budget(NamedTuple):
    """The caps that apply to one session, or to one API key or user for one day."""

    id: str
    scope: str
    """`session`, `key` or `user`."""
    owner: str
    caps: CapSettings

    def find_reached_measure(self, spend: Spend) -> str | None:
        """Return the first of `calls`, `tokens` and `cost` that `spend` has reached the cap of, or None."""
        caps = self.caps
        if caps.max_calls is not None and spend.calls >= caps.max_calls:
            return "calls"
        if caps.max_tokens is not None and spend.tokens >= caps.max_tokens:
            return "tokens"
        return "cost" if caps.max_cost is not None and spend.cost >= caps.max_cost * (1 - _COST_TOLERANCE) else None

    def build_exceeded_event(self, measure: str, spend: Spend) -> Event:
        spent = getattr(spend, measure)
        cap = getattr(self.caps, f"max_{measure}")

        def format_amount(amount: Any) -> str:
            return format_cost(amount) if measure == "cost" else format_count(amount, measure.removesuffix("s"))

        if self.scope == "session":
            setting = f"limits.max_{measure}"
            summary = f"The session has used {format_amount(spent)}"
        else:
            setting = f"limits.daily_per_{self.scope}.max_{measure}"
            summary = f"Its {self.scope} {self.owner} has used {format_amount(spent)} today"
        message = f"{summary}, and {setting} allows {format_amount(cap)}."
        data = {"scope": self.scope, "limit": setting, "spent": spent, "cap": cap}
        return Event(EventType.LIMIT, RefusalCode.BUDGET_EXCEEDED, message, data=data)


class BudgetRegistry:
    def __init__(self, limits: LimitSettings, db: Database) -> None:
        scopes = {"session": limits, "key": limits.daily_per_key, "user": limits.daily_per_user}
        self.caps = {
            scope: caps
            for scope, caps in scopes.items()
            if (caps.max_calls, caps.max_tokens, caps.max_cost) != (None, None, None)
        }
        self._db = db
        self._next_recount_times: dict[str, dict[str, float]] = {scope: {} for scope in scopes}

    def get_budgets(self, call: LinkedCall) -> list[Budget]:
        """Return the budgets to which `call` is charged, recounting any that are due."""
        budgets = []
        day = int(call.started_at // ledger.SECONDS_PER_DAY)
        for scope, caps in self.caps.items():
            if scope == "session":
                session_id = call.trace.session.id
                budgets.append(Budget(ledger.build_session_budget_id(session_id), scope, session_id, caps))
                self._recount_if_due(scope, session_id, partial(ledger.recount_session, self._db, session_id))
            elif owner := call.key_fingerprint if scope == "key" else call.responsible_user:
                name = call.key_alias or owner if scope == "key" else owner[:200]
                budgets.append(Budget(ledger.build_daily_budget_id(scope, owner, day), scope, name, caps))
                self._recount_if_due(scope, str(day), partial(ledger.recount_day, self._db, scope, day))
        return budgets

    def _recount_if_due(self, scope: str, key: str, compute_recounts: Callable[[], list[BudgetRecount]]) -> None:
        """Update the ledger from the recorded calls, on the first use of `key` and periodically after that.

        The interval grows if necessary, so that recounting takes at most 0.1% of the time.
        """
        due_times = self._next_recount_times[scope]
        started_at = time.monotonic()
        if key in due_times and started_at < due_times[key]:
            return
        if recounts := compute_recounts():
            with self._db.transaction():
                for recount in recounts:
                    ledger.apply_recount(self._db, recount)
        if len(due_times) >= _MAX_TRACKED_RECOUNTS:
            due_times.clear()
        due_times[key] = started_at + max(RECOUNT_INTERVAL_SECONDS, 1000 * (time.monotonic() - started_at))
