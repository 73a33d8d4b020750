"""Queries for the detectors: previously reported findings, and the usage totals of traces."""

from agenttrace.findings.base import UsageTotals
from agenttrace.storage.backends.base import Database
from agenttrace.utils import jsonio

_MAX_SCANNED_TRACES = 20_000
_TOTALS_SQL = "COUNT(*), COALESCE(SUM(c.input_tokens + c.output_tokens), 0), COALESCE(SUM(c.cost_usd), 0)"
_IS_PAID_SQL = "c.source = 'live' AND c.outcome = 'ok'"


def is_finding_reported(db: Database, session_id: str, kind: str, cause: str) -> bool:
    sql = "SELECT data FROM events WHERE session_id = ? AND type = 'finding' AND kind = ?"
    return any(jsonio.loads(data).get("cause") == cause for (data,) in db.query(sql, [session_id, kind]))


def get_trace_totals(db: Database, session_id: str, trace_id: str) -> UsageTotals:
    """Return the call count, token count and cost of a trace's successful live calls."""
    sql = f"SELECT {_TOTALS_SQL} FROM calls c WHERE c.session_id = ? AND c.trace_id = ? AND {_IS_PAID_SQL}"
    call_count, token_count, cost = db.query(sql, [session_id, trace_id])[0]
    return call_count, int(token_count), cost


def get_completed_trace_totals(db: Database, agent: str, before: float, limit: int) -> dict[str, UsageTotals]:
    """Return the totals of the last `limit` completed traces of `agent` that started before `before`, oldest first."""
    # The bound prevents a full scan of a large store for an agent that has few traces.
    recent_traces = f"SELECT * FROM traces ORDER BY started_at DESC LIMIT {_MAX_SCANNED_TRACES}"
    is_paid_call = f"c.session_id = t.session_id AND c.trace_id = t.id AND {_IS_PAID_SQL}"
    agent_traces = (
        f"SELECT id, session_id, started_at FROM ({recent_traces}) t WHERE agent = ? AND state = 'completed' "
        f"AND started_at < ? AND auxiliary IS NULL AND EXISTS (SELECT 1 FROM calls c WHERE {is_paid_call}) "
        f"ORDER BY started_at DESC LIMIT {limit}"
    )
    rows = db.query(
        f"SELECT t.id, {_TOTALS_SQL} FROM ({agent_traces}) t JOIN calls c ON {is_paid_call} "
        "GROUP BY t.id ORDER BY MIN(t.started_at)",
        [agent, before],
    )
    return {trace_id: (call_count, int(token_count), cost) for trace_id, call_count, token_count, cost in rows}
