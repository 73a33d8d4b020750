"""The ledger: what each budget has spent, and what the calls in flight have reserved.

A budget belongs to a session, or to an API key or end user for one day. All processes of a store share the ledger,
so every function that modifies it must be called inside a transaction. A reservation's owner (the `guard_id` column)
is the proxy that admitted the call.
"""

import time
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from xxhash import xxh3_128_hexdigest

from agenttrace.storage.backends.base import Database

SECONDS_PER_DAY = 86_400
LEASE_SECONDS = 20
"""A reservation expires this long after its owner last renewed it."""

_OWNER_COLUMNS_BY_SCOPE = {"key": "key_fingerprint", "user": "end_user"}
_TOTALS_SQL = "COUNT(*), CAST(COALESCE(SUM(input_tokens + output_tokens), 0) AS BIGINT), COALESCE(SUM(cost_usd), 0)"
# A call that still has a reservation is excluded, because its owner will charge it later.
_IS_CHARGED_SQL = "usage_source IS NOT NULL AND source <> 'replay' AND id NOT IN (SELECT call_id FROM reservations)"


def _format_keep_maximum(*columns: str) -> str:
    return ", ".join(
        f"{column} = CASE WHEN excluded.{column} > budgets.{column} THEN excluded.{column} ELSE budgets.{column} END"
        for column in columns
    )


_UPSERT_SQL = (
    "INSERT INTO budgets (id, since, calls, tokens, cost, most_tokens, most_cost) VALUES (?, 0, ?, ?, ?, ?, ?) "
    "ON CONFLICT (id) DO UPDATE SET "
)
_CHARGE_SQL = (
    f"{_UPSERT_SQL} calls = budgets.calls + excluded.calls, tokens = budgets.tokens + excluded.tokens, "
    f"cost = budgets.cost + excluded.cost, {_format_keep_maximum('most_tokens', 'most_cost')}"
)
_APPLY_RECOUNT_SQL = f"{_UPSERT_SQL} {_format_keep_maximum('calls', 'tokens', 'cost')} WHERE budgets.since = ?"


class Spend(NamedTuple):
    calls: int = 0
    tokens: int = 0
    cost: float = 0.0

    def add(self, other: Spend) -> Spend:
        return Spend(self.calls + other.calls, self.tokens + other.tokens, self.cost + other.cost)

    def take_maximum(self, other: Spend) -> Spend:
        return Spend(max(self.calls, other.calls), max(self.tokens, other.tokens), max(self.cost, other.cost))


@dataclass(slots=True)
class BudgetBalance:
    spent: Spend
    reserved: Spend
    largest_call: Spend
    """The maximum token count and the maximum cost of a single call."""


class BudgetRecount(NamedTuple):
    """A budget's totals according to the `calls` table, which includes calls made while no limit was set."""

    budget_id: str
    since: float
    """The time of the budget's last reset when the totals were computed."""
    spend: Spend


def build_session_budget_id(session_id: str) -> str:
    return f"session {session_id}"


@lru_cache(maxsize=1024)
def build_daily_budget_id(scope: str, owner: str, day: int) -> str:
    """Return the id for a `scope` of `key` or `user`, and a `day` counted from the epoch.

    `owner` is hashed, because a user's name may have to be deleted.
    """
    return f"day {day} {scope} {xxh3_128_hexdigest(owner.encode())}"


def get_balance(db: Database, budget_id: str) -> BudgetBalance:
    (row,) = db.query(
        "SELECT r.*, b.calls, b.tokens, b.cost, b.most_tokens, b.most_cost FROM ("
        "SELECT COUNT(*) AS calls, CAST(COALESCE(SUM(tokens), 0) AS BIGINT) AS tokens, COALESCE(SUM(cost), 0) AS cost "
        "FROM reservations WHERE budget_id = ?) r LEFT JOIN budgets b ON b.id = ?",
        [budget_id, budget_id],
    )
    reserved = Spend(*row[:3])
    if row[3] is None:  # The budget has never been charged.
        return BudgetBalance(Spend(), reserved, Spend())
    return BudgetBalance(Spend(*row[3:6]), reserved, Spend(0, *row[6:]))


def add_reservation(db: Database, budget_id: str, call_id: str, owner_id: str, max_spend: Spend) -> None:
    db.execute(
        "INSERT INTO reservations (budget_id, call_id, guard_id, expires_at, tokens, cost) VALUES (?, ?, ?, ?, ?, ?)",
        [budget_id, call_id, owner_id, time.time() + LEASE_SECONDS, max_spend.tokens, max_spend.cost],
    )


def settle_reservation(db: Database, budget_id: str, call_id: str, spend: Spend) -> None:
    """Delete the call's reservation, and charge `spend` to the budget."""
    deleted_count = db.execute("DELETE FROM reservations WHERE budget_id = ? AND call_id = ?", [budget_id, call_id])
    call_count = min(spend.calls, deleted_count)  # An expired reservation was already charged as one call.
    db.execute(_CHARGE_SQL, [budget_id, call_count, spend.tokens, spend.cost, spend.tokens, spend.cost])


def renew_reservations(db: Database, owner_id: str) -> None:
    """Renew the reservations of `owner_id`, settle those of dead processes, and delete old daily budgets."""
    now = time.time()
    db.execute("UPDATE reservations SET expires_at = ? WHERE guard_id = ?", [now + LEASE_SECONDS, owner_id])
    for budget_id, call_id in db.query("SELECT budget_id, call_id FROM reservations WHERE expires_at < ?", [now]):
        settle_reservation(db, budget_id, call_id, Spend(calls=1))
    db.execute("DELETE FROM budgets WHERE id > 'day' AND id < ?", [f"day {int(now // SECONDS_PER_DAY) - 1}"])


def reset_budget(db: Database, budget_id: str) -> None:
    db.execute(_CHARGE_SQL, [budget_id, 0, 0, 0.0, 0, 0.0])  # Creates the row if it is missing.
    db.execute("UPDATE budgets SET since = ?, calls = 0, tokens = 0, cost = 0 WHERE id = ?", [time.time(), budget_id])


def recount_session(db: Database, session_id: str) -> list[BudgetRecount]:
    """Return the session's totals since its last reset, or an empty list if it has no charged calls."""
    budget_id = build_session_budget_id(session_id)
    since = db.query_value("SELECT since FROM budgets WHERE id = ?", [budget_id]) or 0
    # `+ 0` makes the planner use the index on `session_id` instead of the one on `started_at`.
    sql = f"SELECT {_TOTALS_SQL} FROM calls WHERE session_id = ? AND started_at + 0 >= ? AND {_IS_CHARGED_SQL}"
    spend = Spend(*db.query(sql, [session_id, float(since)])[0])
    return [BudgetRecount(budget_id, since, spend)] if spend.calls else []


def recount_day(db: Database, scope: str, day: int) -> list[BudgetRecount]:
    """Return the totals on `day` of every API key or every end user, depending on `scope`."""
    column = _OWNER_COLUMNS_BY_SCOPE[scope]
    rows = db.query(
        f"SELECT {column}, {_TOTALS_SQL} FROM calls WHERE started_at >= ? AND started_at < ? AND {column} IS NOT NULL "
        f"AND {_IS_CHARGED_SQL} GROUP BY 1",
        [day * SECONDS_PER_DAY, (day + 1) * SECONDS_PER_DAY],
    )
    return [BudgetRecount(build_daily_budget_id(scope, owner, day), 0.0, Spend(*totals)) for owner, *totals in rows]


def apply_recount(db: Database, recount: BudgetRecount) -> None:
    """Raise the budget's totals to those of `recount`, unless the budget has been reset since.

    The ledger and the `calls` table are both lower bounds of the true totals, so the maximum is used, never the sum.
    """
    db.execute(_APPLY_RECOUNT_SQL, [recount.budget_id, *recount.spend, 0, 0.0, recount.since])


def has_recent_reported_cost(db: Database, priced_as: str) -> bool:
    """Return whether the provider `priced_as` reported a cost in any of the store's latest 10,000 calls."""
    recent_calls = "SELECT priced_as, cost_source FROM calls ORDER BY started_at DESC LIMIT 10000"
    sql = f"SELECT 1 FROM ({recent_calls}) c WHERE priced_as = ? AND cost_source = 'reported' LIMIT 1"
    return bool(db.query(sql, [priced_as]))
