"""The state through which proxies that share a store coordinate. `recording.linking.cluster` has the protocol."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import astuple

from agenttrace.enums import TraceVerdict
from agenttrace.storage.backends.base import Database, format_qmarks
from agenttrace.storage.rows import Row
from agenttrace.storage.tables import counters

_CLAIM_TTL_SECONDS = 3600


class PeerRow(Row):
    table = "peers"
    replaces_on_conflict = True
    id: str
    mark: float
    """The peer's watermark: every reply that it sent before this time is in the store."""
    awaits: float
    """The time that the peer waits, or last waited, for the other watermarks to reach."""


class SharedTraceState(NamedTuple):
    """The state of a trace that another process may have changed."""

    session_step_count: int
    updated_at: float
    verdict: TraceVerdict | None
    parent_span_ids: set[str]
    """The queried spans that have started a sub-agent."""


def register_peer(db: Database, row: PeerRow) -> None:
    with db.transaction():
        db.execute("INSERT INTO peers (id, mark, awaits) VALUES (?, ?, ?) ON CONFLICT DO NOTHING", astuple(row))
        counters.increment_counter(db, counters.RECORDERS)


def delete_peer(db: Database, peer_id: str) -> None:
    db.execute("DELETE FROM peers WHERE id = ?", [peer_id])


def list_peers(db: Database) -> tuple[list[PeerRow], int]:
    """Return all peers and the `RECORDERS` counter, from one snapshot. The counter is 0 if there are no peers."""
    sql = "SELECT id, mark, awaits, (SELECT value FROM counters WHERE name = ?) FROM peers"
    rows = db.query(sql, [counters.RECORDERS])
    return [PeerRow(*row[:3]) for row in rows], rows[0][3] if rows else 0


def claim_step(db: Database, session_id: str, min_step: int, now: float) -> int:
    """Return a step number, at least `min_step`, that no other recorder has used or will use in the session."""
    next_stored_step = "(SELECT COALESCE(MAX(steps), 0) + 1 FROM sessions WHERE id = ?)"
    step: int = db.query_value(
        "INSERT INTO step_claims (session_id, step, at) "
        f"VALUES (?, CASE WHEN {next_stored_step} > ? THEN {next_stored_step} ELSE ? END, ?) "
        "ON CONFLICT (session_id) DO UPDATE SET at = excluded.at, "
        "step = CASE WHEN excluded.step > step_claims.step THEN excluded.step ELSE step_claims.step + 1 END "
        "RETURNING step",
        [session_id, session_id, min_step, session_id, min_step, now],
    )
    return step


def delete_expired_claims(db: Database, now: float) -> None:
    """Delete the claims that are older than `_CLAIM_TTL_SECONDS`. By then, `sessions.steps` includes them."""
    db.execute("DELETE FROM step_claims WHERE at < ?", [now - _CLAIM_TTL_SECONDS])


def get_shared_trace_state(db: Database, trace_id: str, span_ids: Sequence[str]) -> SharedTraceState | None:
    """Return the trace's stored state, with sub-agents looked up for `span_ids`, or None if it is not stored."""
    is_child = f"child.session_id = t.session_id AND child.parent_span_id IN ({format_qmarks(span_ids)})"
    rows = db.query(
        "SELECT s.steps, t.updated_at, t.verdict, child.parent_span_id "
        "FROM traces t JOIN sessions s ON s.id = t.session_id "
        f"LEFT JOIN traces child ON {is_child if span_ids else 'child.id IS NULL'} WHERE t.id = ?",
        [*span_ids, trace_id],
    )
    if not rows:
        return None
    step_count, updated_at, verdict, _ = rows[0]
    parent_span_ids = {row[3] for row in rows}
    return SharedTraceState(step_count, updated_at, TraceVerdict(verdict) if verdict else None, parent_span_ids)
