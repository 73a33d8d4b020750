"""Substring search over recorded text, and over the names and ids of sessions."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain

from msgspec import Struct

from agenttrace.analysis.search_text import extract_snippet, normalize_search_text
from agenttrace.errors import AgentTraceError
from agenttrace.queries.filters import QueryFilters, build_calls_where, build_like_pattern
from agenttrace.queries.lists import list_sessions
from agenttrace.queries.results import SessionSummary
from agenttrace.queries.stored_forms import StoredForms
from agenttrace.settings.privacy import PrivacySettings
from agenttrace.storage.backends.base import Database
from agenttrace.storage.rows import CallRow
from agenttrace.storage.search.call_texts import CallTextReader
from agenttrace.storage.search.matches import IndexMatch, SearchScope, find_index_matches
from agenttrace.storage.store import Store

_MAX_SESSION_MATCHES = 20


class SearchHit(Struct):
    """The step at which the text entered a trace."""

    session_id: str
    trace_id: str
    span_id: str
    step: int
    started_at: float
    call_id: str
    role: str
    excerpt: str


def search_calls(
    store: Store,
    text: str,
    filters: QueryFilters,
    privacy: PrivacySettings | None = None,
    on_progress: Callable[[int], None] = lambda call_count: None,
) -> list[SearchHit]:
    """Return one hit for each step and role in which `text` entered, newest first. Any thread may call this.

    `text` is also searched in the form that `privacy` masks it to. `on_progress` receives the size of each batch of
    calls that is added to the index.
    """
    needles = _build_needles(text, StoredForms(store, privacy or PrivacySettings()))
    where = build_calls_where(filters)
    scope = SearchScope(
        where.condition, where.parameters, bool(filters.session_id), filters.oldest_first, filters.limit
    )
    with closing(store.connect()) as db:
        matches = find_index_matches(store.data_directory, db, needles, scope, on_progress)
        matches = list({(match.call_id, match.role): match for match in matches}.values())
        matches.sort(key=lambda match: match.started_at, reverse=not filters.oldest_first)
        return list(_iter_hits(db, matches[: filters.limit]))


def search_sessions(db: Database, text_forms: list[str], filters: QueryFilters) -> list[SessionSummary]:
    """Find the newest sessions whose name contains, or whose id starts with, one of `text_forms`. Apply `filters`."""
    patterns = list(map(build_like_pattern, text_forms))
    condition = " OR ".join(["name LIKE ? ESCAPE '!' OR id LIKE ? ESCAPE '!'"] * len(patterns))
    rows = db.query(
        f"SELECT id FROM sessions WHERE {condition} ORDER BY started_at DESC LIMIT {_MAX_SESSION_MATCHES}",
        [value for pattern in patterns for value in (pattern, pattern.removeprefix("%"))],
    )
    return [session for (session_id,) in rows for session in list_sessions(db, replace(filters, session_id=session_id))]


def _build_needles(text: str, stored_forms: StoredForms) -> list[str]:
    if not normalize_search_text(text):
        raise AgentTraceError("There is nothing to search for. The text must contain a non-space character.")
    return list(dict.fromkeys(map(normalize_search_text, stored_forms.list_text_forms(text))))


def _iter_hits(db: Database, matches: list[IndexMatch]) -> Iterator[SearchHit]:
    """Read the excerpts from the store, not the index, so that content deleted since indexing is never shown."""
    rows = {row.id: row for row in db.select_in(CallRow, "id", list({match.call_id for match in matches}))}
    reader = CallTextReader(db, list(rows.values()))
    for match in matches:
        sources = reversed(reader.sources.get(match.call_id, []))
        request_passages = chain.from_iterable(map(reader.iter_request_passages, sources))
        passages = chain(reader.iter_reply_passages(match.call_id), request_passages)
        excerpts = (extract_snippet(passage.text, match.needle) for passage in passages if passage.role == match.role)
        if excerpt := next(filter(None, excerpts), None):
            row = rows[match.call_id]
            yield SearchHit(
                row.session_id, row.trace_id, row.span_id, row.step, row.started_at, row.id, match.role, excerpt
            )
