"""Selects the sessions that the retention settings expire, and prunes or deletes sessions."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from agenttrace.enums import ContentLevel, TraceStatus
from agenttrace.settings.retention import RetentionSettings
from agenttrace.storage.backends.base import Database
from agenttrace.storage.maintenance import disk_space
from agenttrace.storage.maintenance.garbage_collection import BATCH_SIZE, collect_garbage
from agenttrace.storage.maintenance.pruning import RetentionTier, prune_sessions
from agenttrace.storage.rows import SessionRow, format_column_list
from agenttrace.storage.search import index
from agenttrace.storage.status import HEARTBEAT_TIMEOUT_SECONDS, TRACE_IDLE_TIMEOUT_SECONDS, build_session_status_sql
from agenttrace.storage.store import Store
from agenttrace.storage.tables import audit, counters
from agenttrace.utils.formatting import format_count

_SECONDS_PER_DAY = 86_400
_TIER_LABELS: dict[RetentionTier, str] = {ContentLevel.SUMMARY: "summaries", ContentLevel.IDS: "ids"}
_CALLS_PER_COLLECTION = 50_000
"""A trade-off: each garbage collection scans the entire store, and keeps everything that it deletes in memory."""
_HAS_FINDINGS_SQL = "EXISTS (SELECT 1 FROM events e WHERE e.session_id = s.id AND e.type = 'finding')"
_HAS_PROBLEMS_SQL = (
    f"{_HAS_FINDINGS_SQL} OR EXISTS (SELECT 1 FROM calls c WHERE c.session_id = s.id AND c.outcome <> 'ok') "
    "OR EXISTS (SELECT 1 FROM spans p WHERE p.session_id = s.id AND p.status = 'error')"
)
_EXEMPTION_CONDITIONS = {"named": "s.name IS NOT NULL", "findings": _HAS_FINDINGS_SQL}
"""The SQL for each value of `retention.spare`."""


class PruneCandidate(NamedTuple):
    session: SessionRow
    tier: RetentionTier
    reason: str
    """`age` or `sample`."""
    call_count: int


def iter_prune_candidates(db: Database, settings: RetentionSettings) -> Iterator[list[PruneCandidate]]:
    """Yield pages of candidates, oldest first. Each page is queried on demand, so it is current."""
    cursor = (-1.0, "")
    while settings.is_enabled and (rows := db.query(_build_candidates_sql(settings, now := time.time()), cursor)):
        page = []
        for status, has_problems, call_count, *values in rows:
            (session,) = SessionRow.from_tuples([values])
            cursor = session.started_at, session.id
            is_healthy = status == TraceStatus.COMPLETED and not has_problems
            if status != TraceStatus.RUNNING and (selection := _select_tier(session, is_healthy, settings, now)):
                page.append(PruneCandidate(session, *selection, call_count))
        yield page


def apply_retention(
    store: Store,
    db: Database,
    settings: RetentionSettings,
    actor: str | None = None,
    should_stop: Callable[[], bool] = lambda: False,
) -> list[PruneCandidate]:
    """Prune all candidates, and return those that were pruned. `should_stop` is checked after each page."""
    pruned: list[PruneCandidate] = []
    uncollected_call_count = 0
    disk_space.enable_secure_delete(db)
    try:
        for page in iter_prune_candidates(db, settings):
            pruned_ids: set[str] = set()
            for tier in _TIER_LABELS:
                if sessions := [candidate.session for candidate in page if candidate.tier == tier]:
                    pruned_ids |= prune_sessions(db, sessions, tier, "its content has been pruned")
            pruned += [candidate for candidate in page if candidate.session.id in pruned_ids]
            uncollected_call_count += sum(candidate.call_count for candidate in page)
            if should_stop():
                return pruned
            if uncollected_call_count > _CALLS_PER_COLLECTION:
                collect_garbage(db)
                uncollected_call_count = 0
        collect_garbage(db)
        disk_space.release_free_pages(db, has_pruned=bool(pruned))
    finally:
        index.remove_stale_indexes(store.data_directory, db)
        if pruned:
            audit.log_action(db, "prune", format_count(len(pruned), "session"), format_prune_summary(pruned), actor)
    return pruned


def format_prune_summary(pruned: Sequence[PruneCandidate]) -> str:
    """Return a phrase such as `2 sessions to summaries and 1 session to ids (9 calls)`."""
    counts = Counter(candidate.tier for candidate in pruned)
    parts = [
        f"{format_count(counts[tier], 'session')} to {label}" for tier, label in _TIER_LABELS.items() if counts[tier]
    ]
    call_count = sum(candidate.call_count for candidate in pruned)
    return f"{' and '.join(parts)} ({format_count(call_count, 'call')})"


def delete_sessions(store: Store, sessions: Sequence[SessionRow]) -> None:
    """Erase the text of `sessions`, including its copies in free pages, the WAL, the search index and the audit log."""
    db = store.db
    for session in sessions:
        prune_sessions(db, [replace(session, updated_at=math.inf)], ContentLevel.IDS, "its content has been deleted")
        with db.transaction():
            audit.erase_session_excerpts(db, session.id)
            counters.increment_counter(db, counters.DELETIONS)
    collect_garbage(db)
    index.remove_stale_indexes(store.data_directory, db)
    disk_space.vacuum_database(db)


def find_derived_sessions(db: Database, session_id: str) -> list[SessionRow]:
    """Return the direct and indirect replays and forks of a session that still contain text, oldest first."""
    edges = db.query(
        "SELECT id, origin_id FROM sessions WHERE origin_id IS NOT NULL UNION SELECT c.session_id, o.session_id "
        "FROM calls c CROSS JOIN calls o WHERE c.replayed_from IS NOT NULL AND o.id = c.replayed_from"
    )
    reachable_ids = {session_id}
    while new_ids := {derived_id for derived_id, origin_id in edges if origin_id in reachable_ids} - reachable_ids:
        reachable_ids |= new_ids
    sessions = db.select_in(SessionRow, "id", list(reachable_ids - {session_id}))
    sessions.sort(key=lambda session: session.started_at)
    return [session for session in sessions if session.kept in (ContentLevel.WHOLE, ContentLevel.SUMMARY)]


def _build_candidates_sql(settings: RetentionSettings, now: float) -> str:
    """Return the query for one page of sessions that may be due. Its parameters are a `(started_at, id)` cursor."""
    ages_in_days = (settings.whole_days, settings.summary_days, 0 if settings.sample < 1 else None)
    cutoff = now - min(days for days in ages_in_days if days is not None) * _SECONDS_PER_DAY
    ids_cutoff = -1 if settings.summary_days is None else now - settings.summary_days * _SECONDS_PER_DAY
    has_call_in_flight = (
        f"s.updated_at >= {now - HEARTBEAT_TIMEOUT_SECONDS} "
        "AND EXISTS (SELECT 1 FROM calls c WHERE c.session_id = s.id AND c.outcome = 'pending')"
    )
    # A client may continue a pruned session. Its pruning then no longer counts, and the new content is pruned later.
    pruned_tier = "(SELECT p.kept FROM prunings p WHERE p.session_id = s.id AND p.through >= s.updated_at)"
    due_tier = f"CASE WHEN s.updated_at > {ids_cutoff} THEN 'summary' ELSE 'ids' END"
    exclusions = [
        f"COALESCE({pruned_tier}, '') IN ('ids', {due_tier})",
        *(_EXEMPTION_CONDITIONS[kind] for kind in settings.spare),
        has_call_in_flight,
    ]
    return (
        f"SELECT {build_session_status_sql(now)}, {_HAS_PROBLEMS_SQL}, "
        f"(SELECT COUNT(*) FROM calls c WHERE c.session_id = s.id), {format_column_list(SessionRow, 's')} "
        "FROM sessions s WHERE (s.started_at, s.id) > (?, ?) "
        f"AND s.started_at <= {cutoff} AND s.updated_at <= {cutoff} AND NOT ({' OR '.join(exclusions)}) "
        f"ORDER BY s.started_at, s.id LIMIT {BATCH_SIZE}"
    )


def _select_tier(
    session: SessionRow, is_healthy: bool, settings: RetentionSettings, now: float
) -> tuple[RetentionTier, str] | None:
    """Return the tier to prune `session` to and the reason, or None if it keeps its full content."""
    age_seconds = now - session.updated_at
    if settings.summary_days is not None and age_seconds >= settings.summary_days * _SECONDS_PER_DAY:
        return ContentLevel.IDS, "age"
    if settings.whole_days is not None and age_seconds >= settings.whole_days * _SECONDS_PER_DAY:
        return ContentLevel.SUMMARY, "age"
    # Sampling by a hash of the id is deterministic, so all processes and runs select the same sessions.
    is_sampled = xxh3_64_intdigest(session.id.encode()) < settings.sample * 2**64
    has_ended = session.ended_at is not None or age_seconds > TRACE_IDLE_TIMEOUT_SECONDS
    return (ContentLevel.SUMMARY, "sample") if is_healthy and has_ended and not is_sampled else None
