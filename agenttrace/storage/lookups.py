"""Queries that fetch rows, payloads and artifacts by id or key."""

import logging
from collections.abc import Sequence
from functools import lru_cache

from agenttrace.errors import AgentTraceError
from agenttrace.storage.backends.base import Database
from agenttrace.storage.packing import DamagedContentError, unpack_artifact
from agenttrace.storage.payload import Payload, decode_payload
from agenttrace.storage.rows import ArtifactRow, CallRow, EventRow, PayloadRow, Row, SessionRow, SpanRow, TraceRow
from agenttrace.storage.session_order import ORDER_KEY_SQL, RAISED_SESSION_IDS_SQL

logger = logging.getLogger(__name__)

_NEWEST_NON_REPLAY_SQL = f"ORDER BY CASE WHEN source = 'replay' THEN 1 ELSE 0 END, {ORDER_KEY_SQL} DESC LIMIT 1"
# Only these sessions can have the highest order key, and both subqueries use an index.
_NEWEST_LIVE_SQL = (
    "WHERE source = 'live' AND id IN ("
    "SELECT id FROM (SELECT id FROM sessions WHERE source = 'live' ORDER BY started_at DESC LIMIT 1) newest "
    f"UNION ALL {RAISED_SESSION_IDS_SQL}) ORDER BY {ORDER_KEY_SQL} DESC LIMIT 1"
)


def get_row_by_id[R: Row](db: Database, row_type: type[R], row_id: str) -> R | None:
    rows = db.select(row_type, "WHERE id = ?", [row_id])
    return rows[0] if rows else None


def resolve_ref(db: Database, ref: str) -> tuple[SessionRow, TraceRow | None]:
    """Return the session that `ref` identifies, and the trace if `ref` is a trace id or a prefix of one.

    `last` and names resolve to a replay only if no other session matches. Raise `AgentTraceError` if `ref` is unknown
    or ambiguous.
    """
    if ref == "last":
        live_sessions = db.select(SessionRow, _NEWEST_LIVE_SQL)
        if sessions := live_sessions or db.select(SessionRow, _NEWEST_NON_REPLAY_SQL):
            return sessions[0], None
        raise AgentTraceError("No session is recorded yet. Record one with `agenttrace run -- COMMAND`.")
    ref = ref.replace("\x00", "")
    for column in ("id", "name", "client_id"):
        if sessions := db.select(SessionRow, f"WHERE {column} = ? {_NEWEST_NON_REPLAY_SQL}", [ref]):
            return sessions[0], None
    return _resolve_id_prefix(db, ref)


def _resolve_id_prefix(db: Database, prefix: str) -> tuple[SessionRow, TraceRow | None]:
    clause = "WHERE id >= ? AND id < ? LIMIT 4"
    bounds = [prefix, prefix + "g"]  # "g" sorts after every hex digit.
    sessions = [row for row in db.select(SessionRow, clause, bounds) if row.id.startswith(prefix)]
    traces = [row for row in db.select(TraceRow, clause, bounds) if row.id.startswith(prefix)]
    if not prefix or not (sessions or traces):
        raise AgentTraceError(f"No session or trace matches {prefix!r}. `agenttrace sessions` lists them.")
    session_ids = {row.id for row in sessions} | {row.session_id for row in traces}
    if len(session_ids) > 1 or (len(traces) > 1 and not sessions):
        matching_ids = ", ".join([row.id for row in sessions] + [row.id for row in traces])
        raise AgentTraceError(f"More than one id starts with {prefix!r} ({matching_ids}). Use a longer prefix.")
    if sessions:
        return sessions[0], None
    return db.select(SessionRow, "WHERE id = ?", [traces[0].session_id])[0], traces[0]


def get_session_traces(db: Database, session_id: str) -> list[TraceRow]:
    return db.select(TraceRow, "WHERE session_id = ? ORDER BY started_at, id", [session_id])


def get_session_spans(db: Database, session_id: str) -> list[SpanRow]:
    return db.select(SpanRow, "WHERE session_id = ? ORDER BY step, kind, position, started_at", [session_id])


def get_session_calls(db: Database, session_id: str) -> list[CallRow]:
    return db.select(CallRow, "WHERE session_id = ? ORDER BY step, attempt, started_at", [session_id])


def get_session_events(db: Database, session_id: str) -> list[EventRow]:
    return db.select(EventRow, "WHERE session_id = ? ORDER BY at, id", [session_id])


def get_step_spans(db: Database, session_id: str, step: int) -> list[SpanRow]:
    """Return the step's model span, followed by its tool spans."""
    return db.select(SpanRow, "WHERE session_id = ? AND step = ? ORDER BY kind, position", [session_id, step])


def get_span_attempts(db: Database, span: SpanRow) -> list[CallRow]:
    clause = "WHERE session_id = ? AND trace_id = ? AND step = ? AND span_id = ? ORDER BY attempt"
    return db.select(CallRow, clause, [span.session_id, span.trace_id, span.step, span.id])


def get_last_call_id(db: Database, session_id: str, trace_id: str) -> str | None:
    sql = "SELECT id FROM calls WHERE session_id = ? AND trace_id = ? ORDER BY step DESC, attempt DESC LIMIT 1"
    call_id: str | None = db.query_value(sql, [session_id, trace_id])
    return call_id


def load_payload(db: Database, call_id: str) -> tuple[Payload, str | None] | None:
    """Return the call's payload and the hash of its response body, or None if the payload is missing or damaged."""
    rows = db.select(PayloadRow, "WHERE call_id = ?", [call_id])
    payload = decode_payload_row(rows[0]) if rows else None
    return (payload, rows[0].response) if payload else None


def load_payloads(db: Database, call_ids: Sequence[str]) -> dict[str, Payload]:
    """Return the payloads by call id. A damaged one is reported and omitted, so that it does not hide the others."""
    rows = db.select_in(PayloadRow, "call_id", call_ids)
    return {row.call_id: payload for row in rows if (payload := decode_payload_row(row))}


def decode_payload_row(row: PayloadRow) -> Payload | None:
    """Return the payload, or warn and return None if it is damaged."""
    try:
        return decode_payload(row.data)
    except DamagedContentError:
        report_damage(f"The content of call {row.call_id}")
        return None


def load_artifacts(db: Database, hashes: Sequence[str]) -> dict[str, bytes]:
    """Return the artifacts by hash. A damaged one is reported and omitted, so that it does not hide the others."""
    artifacts = {}
    for row in db.select_in(ArtifactRow, "hash", hashes):
        try:
            artifacts[row.hash] = unpack_artifact(row.data, row.size)
        except DamagedContentError:
            report_damage(f"The message or body {row.hash}")
    return artifacts


def load_response_body(db: Database, artifact: str | None) -> bytes:
    """Return the masked body in its text form, or empty bytes if `artifact` is None or not stored.

    Raise `DamagedContentError` if it is damaged, because an empty body would be exported or served as a reply.
    """
    rows = db.select_in(ArtifactRow, "hash", [artifact] if artifact else [])
    return unpack_artifact(rows[0].data, rows[0].size) if rows else b""


@lru_cache(1000)
def report_damage(subject: str) -> None:
    """Warn once that the stored value which `subject` names is damaged."""
    logger.warning("%s Until then, it is treated as not stored.", DamagedContentError(subject))


def get_successor_flags(
    db: Database, session_id: str, trace_id: str, step: int, call_id: str, span_id: str, attempt: int
) -> tuple[bool, bool]:
    """Return whether a later step continues the call, and whether a later attempt retries it."""
    trace_calls = "SELECT 1 FROM calls WHERE session_id = ? AND trace_id = ?"
    is_continued, is_retried = db.query(
        f"SELECT EXISTS ({trace_calls} AND step > ? AND previous_id = ?), "
        f"EXISTS ({trace_calls} AND step = ? AND span_id = ? AND attempt > ?)",
        [session_id, trace_id, step, call_id, session_id, trace_id, step, span_id, attempt],
    )[0]
    return bool(is_continued), bool(is_retried)
