"""Queries on the search index, whose schema and updates are in `search_index`."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from agenttrace.errors import AgentTraceError
from agenttrace.storage.backends.base import Database
from agenttrace.storage.search import index as search_index

_MAX_SORTED_MATCHES = 20_000
"""Up to this many occurrences are fetched and sorted. With more, a scan of the calls by time soon reaches the limit."""
_MAX_TRIGRAMS = 32
_CONTEXT_BYTES = 48
_OCCURRENCES_SQL = "places p CROSS JOIN texts t WHERE p.call = c.number AND t.id = p.text AND instr(t.folded, ?)"


class SearchScope(NamedTuple):
    """The calls to search, and how many matches to return."""

    condition: str
    """SQL on `calls c`, which has only the columns that the index copies."""
    parameters: Sequence[Any]
    is_single_session: bool
    oldest_first: bool
    limit: int


class IndexMatch(NamedTuple):
    started_at: float
    call_id: str
    role: str
    needle: str


def find_index_matches(
    data_directory: Path, db: Database, needles: Sequence[str], scope: SearchScope, on_progress: Callable[[int], None]
) -> list[IndexMatch]:
    """Update the index, and return up to `scope.limit` matches for each of `needles`, which must be normalized."""
    path = search_index.remove_stale_indexes(data_directory, db)
    try:
        with closing(search_index.open_search_index(path)) as index:
            search_index.SearchIndexer(index, db, on_progress).update_index()
            return [match for needle in needles for match in islice(_iter_matches(index, needle, scope), scope.limit)]
    except (sqlite3.DatabaseError, OSError) as error:
        raise AgentTraceError(
            f"Cannot use the search index {path}: {error}. Check the directory's free space and permissions, "
            "or delete that file: the next search rebuilds it."
        ) from None


def _iter_matches(index: sqlite3.Connection, needle: str, scope: SearchScope) -> Iterator[IndexMatch]:
    roles_by_trace: dict[str, dict[int, list[str]]] = {}
    for call_number, call_id, started_at, session_id, trace_id in _select_matching_calls(index, needle, scope):
        if trace_id not in roles_by_trace:
            roles_by_trace[trace_id] = _find_first_occurrences(index, needle, session_id, trace_id)
        roles = roles_by_trace[trace_id].get(call_number, [])
        for role in roles if scope.oldest_first else reversed(roles):
            yield IndexMatch(started_at, call_id, role, needle)


def _select_matching_calls(index: sqlite3.Connection, needle: str, scope: SearchScope) -> sqlite3.Cursor:
    parameters = list(scope.parameters)
    if not scope.is_single_session and len(numbers := _list_call_numbers(index, needle)) < _MAX_SORTED_MATCHES:
        match_condition = f"c.number IN ({','.join(map(str, numbers))})"
    else:
        match_condition = f"EXISTS (SELECT 1 FROM {_OCCURRENCES_SQL})"
        parameters.append(needle.encode())
    return index.execute(
        "SELECT number, id, started_at, session_id, trace_id FROM calls c "
        f"WHERE {scope.condition} AND {match_condition} ORDER BY started_at {'' if scope.oldest_first else 'DESC'}",
        parameters,
    )


def _list_call_numbers(index: sqlite3.Connection, needle: str) -> list[int]:
    """Return the call of each occurrence of `needle`, for at most `_MAX_SORTED_MATCHES` occurrences."""
    if len(needle) < 3:
        candidates_sql = "SELECT doc AS id FROM trigram_uses WHERE term >= ? AND term <= ?"
        parameters = [needle, needle + "\U0010ffff" * 2]
    else:
        trigrams = sorted({needle[start : start + 3] for start in range(len(needle) - 2)})
        sample = trigrams[:: len(trigrams) // _MAX_TRIGRAMS + 1]
        candidates_sql = "SELECT rowid AS id FROM trigrams WHERE trigrams MATCH ?"
        parameters = [" ".join('"' + trigram.replace('"', '""') + '"' for trigram in sample)]
    rows = index.execute(
        f"SELECT p.call FROM ({candidates_sql}) candidate CROSS JOIN texts t CROSS JOIN places p "
        f"WHERE t.id = candidate.id AND instr(t.folded, ?) AND p.text = t.id LIMIT {_MAX_SORTED_MATCHES}",
        [*parameters, needle.encode()],
    )
    return [call_number for (call_number,) in rows]


def _find_first_occurrences(
    index: sqlite3.Connection, needle: str, session_id: str, trace_id: str
) -> dict[int, list[str]]:
    """Return, by call number, the roles in which `needle` entered a trace.

    Clients resend replies, and resend messages with a cache marker moved or the end truncated. A resent tool result
    is recognized by its tool call's id, and other text by the bytes around `needle`.
    """
    pattern = needle.encode()
    occurrences = index.execute(
        "SELECT c.number, c.step, p.said, p.role, p.tool_call_id, "
        f"substr(t.folded, max(instr(t.folded, ?) - {_CONTEXT_BYTES}, 1), ?) "
        f"FROM calls c CROSS JOIN {_OCCURRENCES_SQL} "
        "AND c.session_id = ? AND c.trace_id = ? ORDER BY c.step, c.attempt, p.position",
        [pattern, len(pattern) + 2 * _CONTEXT_BYTES, pattern, session_id, trace_id],
    )
    seen, reported = set(), set()
    roles_by_call: dict[int, list[str]] = {}
    for call_number, step, is_reply, role, tool_call_id, context in occurrences:
        identity = role, tool_call_id or context
        if (is_reply or identity not in seen) and (step, role) not in reported:
            reported.add((step, role))
            roles_by_call.setdefault(call_number, []).append(role)
        seen.add(identity)
    return roles_by_call
