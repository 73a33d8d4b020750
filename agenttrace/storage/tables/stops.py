"""Stopping a session that has exceeded a limit, and resuming it."""

import time
from typing import Any

from agenttrace.enums import EventType, RefusalCode, TraceVerdict
from agenttrace.storage.backends.base import Database, format_qmarks
from agenttrace.storage.inserts import insert_rows
from agenttrace.storage.rows import EventRow
from agenttrace.storage.tables import ledger
from agenttrace.utils import jsonio
from agenttrace.utils.ids import generate_id
lazy from agenttrace.findings.registry import DETECTORS

RESUMED = "resumed"
"""The `kind` of the limit event that records a resume."""


def has_stopped_sessions(db: Database) -> bool:
    """Return whether a session that later calls can join is stopped. Sessions created by `run` cannot be joined."""
    return bool(db.query("SELECT 1 FROM sessions WHERE stopped IS NOT NULL AND command IS NULL LIMIT 1"))


def get_stop_code(db: Database, session_id: str) -> RefusalCode | None:
    """Return why the session is stopped, or None if it is not."""
    code = db.query_value("SELECT stopped FROM sessions WHERE id = ?", [session_id])
    return RefusalCode(code) if code else None


def stop_session(db: Database, session_id: str, code: RefusalCode) -> None:
    db.execute("UPDATE sessions SET stopped = ? WHERE id = ? AND stopped IS NULL", [code, session_id])


def get_resume_time(db: Database, session_id: str) -> float | None:
    """Return when the session was last resumed, or None if it never was."""
    sql = "SELECT MAX(at) FROM events WHERE session_id = ? AND type = 'limit' AND kind = ?"
    resumed_at: float | None = db.query_value(sql, [session_id, RESUMED])
    return resumed_at


def resume_session(db: Database, session_id: str) -> EventRow | None:
    """Resume the session and return the event that records this, or return None if the session is not stopped."""
    with db.transaction():
        if not (code := get_stop_code(db, session_id)):
            return None
        clause = "WHERE session_id = ? AND type = 'limit' AND kind = ? ORDER BY at DESC LIMIT 1"
        stop_event = next(iter(db.select(EventRow, clause, [session_id, code])), None)
        stop_details: dict[str, Any] = jsonio.loads(stop_event.data) if stop_event else {}
        scope = stop_details.get("scope", "session")
        if code == RefusalCode.LOOP_DETECTED:
            explanation = "Only later tool calls count towards loop detection."
        elif scope == "session":
            ledger.reset_budget(db, ledger.build_session_budget_id(session_id))
            explanation = "Its calls, tokens and dollars count from zero again."
        else:
            explanation = (
                f"The daily cap of its {scope} still applies: raise limits.daily_per_{scope}, "
                "or it will be stopped again until midnight UTC."
            )
        db.execute("UPDATE sessions SET stopped = NULL WHERE id = ?", [session_id])
        clear_limit_verdicts(db, session_id)
        event = EventRow(
            id=generate_id(),
            session_id=session_id,
            trace_id=stop_event.trace_id if stop_event else None,
            span_id=stop_event.span_id if stop_event else None,
            at=time.time(),
            type=EventType.LIMIT,
            kind=RESUMED,
            message=f"Resumed. {explanation}",
            data=jsonio.dumps({"lifted": code}).decode(),
        )
        insert_rows(db, [event])
    return event


def clear_limit_verdicts(db: Database, session_id: str) -> None:
    """Clear the verdicts that limits set. A trace that looped, or has a finding with a verdict, becomes `degraded`."""
    kinds = [detector.kind for detector in DETECTORS if detector.verdict]
    degraded_ids = (
        f"SELECT trace_id FROM events WHERE session_id = ? AND type = 'finding' AND kind IN ({format_qmarks(kinds)})"
    )
    db.execute(
        "UPDATE traces "
        f"SET verdict = CASE WHEN verdict = 'loop_detected' OR id IN ({degraded_ids}) THEN 'degraded' END "
        "WHERE session_id = ? AND verdict IN ('loop_detected', 'budget_exceeded')",
        [session_id, *kinds, session_id],
    )


def get_trace_verdict(db: Database, trace_id: str) -> TraceVerdict | None:
    verdict = db.query_value("SELECT verdict FROM traces WHERE id = ?", [trace_id])
    return TraceVerdict(verdict) if verdict else None
