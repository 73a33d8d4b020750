"""The queries that a replay runs on recorded calls. A `session_id` of None selects the live calls of all sessions."""

from typing import NamedTuple

from agenttrace.enums import CallSource
from agenttrace.storage.backends.base import Database
from agenttrace.storage.lookups import report_damage
from agenttrace.storage.packing import DamagedContentError, unpack_artifact
from agenttrace.storage.payload import Payload, decode_payload


def get_recorded_endpoints(db: Database, session_id: str | None) -> set[tuple[str, str]]:
    """Return each recorded `(upstream, path)`. A replay routes by these instead of by the upstreams' URLs."""
    column, value = ("session_id", session_id) if session_id else ("source", CallSource.LIVE)
    rows = db.query(f"SELECT DISTINCT upstream, path FROM calls WHERE {column} = ? AND outcome != 'refused'", [value])
    return {(upstream, path) for upstream, path in rows}


class AnsweredCallRef(NamedTuple):
    match_key: str
    call_id: str
    session_id: str
    trace_id: str
    step: int
    started_at: float


class StoredResponse(NamedTuple):
    status: int
    cost_usd: float | None
    payload: Payload
    body: bytes
    """The masked body in its text form."""


def list_answered_calls(db: Database, session_id: str | None) -> list[AnsweredCallRef]:
    """Return the calls that received a response and were not refused, in request order."""
    where, parameters = ("session_id = ?", [session_id]) if session_id else ("source = 'live'", [])
    rows = db.query(
        f"SELECT match_key, id, session_id, trace_id, step, started_at FROM calls WHERE {where} "
        "AND status IS NOT NULL AND outcome NOT IN ('refused', 'pending') ORDER BY started_at, step, attempt",
        parameters,
    )
    return list(map(AnsweredCallRef._make, rows))


def list_trace_titles(db: Database, session_id: str | None) -> list[tuple[str, str]]:
    """Return each trace's id and title, oldest first. If `session_id` is None, include all traces."""
    where, parameters = (" WHERE session_id = ?", [session_id]) if session_id else ("", [])
    return db.query(f"SELECT id, title FROM traces{where} ORDER BY started_at", parameters)


def load_stored_response(db: Database, call_id: str) -> StoredResponse | None:
    """Return the call's response, or None if its content is not stored or is damaged."""
    rows = db.query(
        "SELECT c.status, c.cost_usd, p.data, p.response, a.data, a.size FROM calls c "
        "JOIN payloads p ON p.call_id = c.id LEFT JOIN artifacts a ON a.hash = p.response WHERE c.id = ?",
        [call_id],
    )
    if not rows:
        return None
    status, cost, payload, artifact, body, size = rows[0]
    if artifact and body is None:
        return None
    try:
        return StoredResponse(status, cost, decode_payload(payload), unpack_artifact(body, size) if artifact else b"")
    except DamagedContentError:
        report_damage(f"The response of call {call_id}")
        return None
