"""Exports one session with the viewer as a single HTML file that works offline.

The file embeds the API's responses for the session, which `static/shared/export-data.js` reads. A history is encoded
as slices of its predecessor and other repeated values are stored once, so resent messages do not enlarge the file.
"""

import secrets
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import Any

from msgspec import to_builtins

from agenttrace.domain.call import AnalyzedCall
from agenttrace.errors import AgentTraceError
from agenttrace.privacy import Masker
from agenttrace.queries.call_loader import CallLoader
from agenttrace.queries.context_growth import compute_context_growth
from agenttrace.queries.filters import QueryFilters
from agenttrace.queries.lists import list_sessions
from agenttrace.queries.steps import describe_message, make_call_getter
from agenttrace.replay.cassette.masked_view import ExportViewFactory
from agenttrace.settings.privacy import PrivacySettings
from agenttrace.storage import lookups
from agenttrace.storage.backends.base import Database
from agenttrace.storage.store import Store
from agenttrace.utils import jsonio
from agenttrace.utils.sequences import encode_slices
from agenttrace.web.details import build_exchange_view, build_step_view, map_nearest_calls
from agenttrace.web.outline import OutlineRow, SessionOutline
from agenttrace.web.page import render_standalone_page

_MIN_POOLED_BYTES = 100
_MAX_POOLED_DEPTH = 8


def write_html_export(store: Store, session_id: str, path: str | Path) -> None:
    db = ExportViewFactory(Masker(store.key, PrivacySettings())).open_view(store.db, session_id)
    page = render_standalone_page(_build_export_data(db, session_id))
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(page)
    except OSError as error:
        raise AgentTraceError(f"Cannot write {path}: {error.strerror}. Choose another file with -o.") from None


def _build_export_data(db: Database, session_id: str) -> dict[str, object]:
    outline = SessionOutline().build_update(db, list_sessions(db, QueryFilters(session_id=session_id))[0])
    # Read the row after the outline, so that a session that is still being recorded has every step of the outline.
    session, _ = lookups.resolve_ref(db, session_id)
    calls = {call.id: call for call in CallLoader(db).load_session_calls(session.id)}
    get_other_call = make_call_getter(db)  # The call that is nearest to a replay miss is in another session.

    def get_call(call_id: str) -> AnalyzedCall | None:
        return calls.get(call_id) or get_other_call(call_id)

    pool = _ValuePool()
    session_path = f"sessions/{session.id}"
    responses: dict[str, object] = {
        "store": {"option": None},
        session_path: outline,
        f"{session_path}/growth": {"steps": compute_context_growth(db, session.id)},
    }
    nearest_call_ids = map_nearest_calls(outline.events)
    for step in sorted({row.step for row in outline.rows if isinstance(row, OutlineRow) and row.step is not None}):
        responses[f"{session_path}/steps/{step}"] = pool.add(
            build_step_view(db, session, step, nearest_call_ids, get_call)
        )
    encoded_calls: dict[str, object] = {}
    for call in calls.values():
        # Refer only to a call that is already encoded, so that references cannot form a cycle.
        previous = call.previous if call.previous and call.previous.id in encoded_calls else None
        encoded_calls[call.id] = _encode_call(db, call, previous, pool)
    return {
        "session_id": session.id,
        "mark": pool.reference_prefix,
        "pool": pool.values,
        "answers": responses,
        "calls": encoded_calls,
    }


def _encode_call(
    db: Database, call: AnalyzedCall, previous: AnalyzedCall | None, pool: _ValuePool
) -> dict[str, object]:
    """Return the embedded form of `call`. Each new history entry appears both as it was sent and as a message."""
    request = call.request
    entries = encode_slices(call.history, previous.history if previous else [], attrgetter("digest"))
    return {
        "previous_id": previous.id if previous else None,
        "exchange": pool.add(build_exchange_view(db, call.id, replace(request, history=[]))),
        "fields": [pool.add(describe_message(block)) for block in request.fields.values() if block.message],
        "history": [
            entry
            if isinstance(entry, tuple)
            else {"sent": pool.add(jsonio.loads(entry.data)), "message": pool.add(describe_message(entry))}
            for entry in entries
        ],
        "history_field": request.dialect.history_field,
        "sent": len(request.history),
        "bare": request.is_bare_history,
    }


class _ValuePool:
    """Deduplicates values. A reference is a random prefix and an index, so recorded text cannot imitate one."""

    def __init__(self) -> None:
        self.reference_prefix = secrets.token_urlsafe(9)
        self.values: list[object] = []
        self._references: dict[bytes, str] = {}

    def add(self, value: object) -> object:
        """Return a reference to `value`, or its JSON form if it is small."""
        return self._intern_value(to_builtins(value), depth=0)

    def _intern_value(self, value: Any, depth: int) -> object:
        encoded = jsonio.dumps(value)
        if len(encoded) < _MIN_POOLED_BYTES:
            return value
        if encoded not in self._references:
            if isinstance(value, dict) and depth < _MAX_POOLED_DEPTH:
                value = {key: self._intern_value(item, depth + 1) for key, item in value.items()}
            elif isinstance(value, list | tuple) and depth < _MAX_POOLED_DEPTH:
                value = [self._intern_value(item, depth + 1) for item in value]
            self._references[encoded] = f"{self.reference_prefix}{len(self.values)}"
            self.values.append(value)
        return self._references[encoded]
