"""The JSON API that docs/reference/api.md describes, independent of HTTP. An instance is used by one thread."""

import re
import shlex
import time
from collections.abc import Callable
from dataclasses import replace
from urllib.parse import unquote

from msgspec import Struct
from msgspec.structs import asdict, astuple

from agenttrace.diff.results import SessionDiff
from agenttrace.diff.sessions import diff_sessions
from agenttrace.domain.call import AnalyzedCall
from agenttrace.enums import EventType, TraceStatus
from agenttrace.errors import AgentTraceError
from agenttrace.queries import activity
from agenttrace.queries.call_loader import CallLoader
from agenttrace.queries.context_growth import compute_context_growth
from agenttrace.queries.conversations import ResolvedRef
from agenttrace.queries.filters import QueryFilters
from agenttrace.queries.lists import list_sessions
from agenttrace.queries.results import SessionSummary, summarize_event
from agenttrace.queries.search import SearchHit, search_calls, search_sessions
from agenttrace.queries.stats.totals import compute_stats
from agenttrace.queries.steps import describe_message, make_call_getter
from agenttrace.queries.stored_forms import StoredForms
from agenttrace.settings import Settings
from agenttrace.storage import lookups
from agenttrace.storage.backends.base import StoreUnavailableError
from agenttrace.storage.rows import SessionRow
from agenttrace.storage.status import HEARTBEAT_SECONDS
from agenttrace.storage.store import Store
from agenttrace.storage.tables import audit
from agenttrace.web.details import ExchangeView, StepView, build_exchange_view, build_step_view, map_nearest_calls
from agenttrace.web.errors import NotFoundError
from agenttrace.web.outline import OutlineVersion, SessionOutline
from agenttrace.web.parameters import QueryParameters

_MAX_CACHED_OUTLINES = 4
_MAX_IN_FLIGHT_IDLE_SECONDS = 12 * HEARTBEAT_SECONDS
"""A session that has not been updated for longer than this has no call in flight."""
_MAX_AUDIT_NUMBER = 2**62

type _Envelope = dict[str, object]
"""A response object that only gives names to query results."""


class InFlightCall(Struct):
    id: str
    step: int
    model: str | None
    elapsed_s: float


class SessionView(SessionSummary, kw_only=True):
    in_flight: list[InFlightCall]


class SearchHitView(SearchHit, kw_only=True):
    session_name: str | None


class ViewerApi:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings = settings
        self._store = store
        self._db = store.connect()
        self._stored_forms = StoredForms(store, settings.privacy)
        self.is_stopping = False
        """Another thread sets this to abort a search that is still building the index."""
        self._outlines: dict[str, SessionOutline] = {}
        self._routes: dict[str, Callable[..., object]] = {
            "sessions": self._list_sessions,
            "sessions/([^/]+)": self._get_outline,
            "sessions/([^/]+)/growth": self._get_context_growth,
            "sessions/([^/]+)/steps/([0-9]{1,9})": self._get_step,
            "calls/([0-9a-z]+)": self._get_exchange,
            "calls/([0-9a-z]+)/context": self._get_context,
            "compare": self._compare_sessions,
            "search": self._search_text,
            "stats": self._get_stats,
            "audit": self._list_audit_entries,
            "audit/verify": self._verify_audit_log,
            "store": self._get_store_option,
        }

    def get(self, path: str, query: dict[str, str]) -> object:
        """Return the JSON-encodable response for `path`, which follows `api/` and is still percent-encoded."""
        for pattern, handler in self._routes.items():
            if match := re.fullmatch(pattern, path):
                return handler(QueryParameters(query), *map(unquote, match.groups()))
        raise NotFoundError("Unknown API path. See docs/reference/api.md for the list.")

    def log_sign_in(self, client_address: str) -> None:
        audit.log_read_action(self._db, "sign_in", "viewer", actor=client_address or None)

    def close(self) -> None:
        self._db.close()

    def _list_sessions(self, query: QueryParameters) -> _Envelope:
        limit, filters = query.get_limit(), self._get_filters(query)
        status = query.get_choice("status", list(TraceStatus))
        sessions = list_sessions(self._db, replace(filters, status=status, after=query.get_cursor(), limit=limit + 1))
        page = sessions[:limit]
        cursor = f"{page[-1].started_at!r}_{page[-1].id}" if len(sessions) > limit else None
        return {"sessions": self._build_session_views(page), "next": cursor}

    def _get_outline(self, query: QueryParameters, ref: str) -> OutlineVersion:
        session, _ = self._resolve_ref(ref)
        outline = self._outlines.pop(session.id, None) or SessionOutline()
        self._outlines = dict([*self._outlines.items(), (session.id, outline)][-_MAX_CACHED_OUTLINES:])
        summaries = list_sessions(self._db, QueryFilters(session_id=session.id))
        if not summaries:
            raise NotFoundError("This session has just been deleted.")
        return outline.get_update(self._db, summaries[0], query.get_text("version"))

    def _get_context_growth(self, query: QueryParameters, ref: str) -> _Envelope:
        session, _ = self._resolve_ref(ref)
        return {"steps": compute_context_growth(self._db, session.id)}

    def _get_step(self, query: QueryParameters, ref: str, step: str) -> StepView:
        session, _ = self._resolve_ref(ref)
        if not lookups.get_step_spans(self._db, session.id, int(step)):
            raise NotFoundError(f"This session has no step {int(step)}.")
        event_rows = lookups.get_session_events(self._db, session.id)
        nearest_call_ids = map_nearest_calls(summarize_event(row) for row in event_rows if row.type == EventType.REPLAY)
        return build_step_view(self._db, session, int(step), nearest_call_ids, make_call_getter(self._db))

    def _get_exchange(self, query: QueryParameters, call_id: str) -> ExchangeView | None:
        return build_exchange_view(self._db, call_id, self._load_call(call_id).request)

    def _get_context(self, query: QueryParameters, call_id: str) -> _Envelope:
        return {"messages": [describe_message(block) for block in self._load_call(call_id).context]}

    def _compare_sessions(self, query: QueryParameters) -> SessionDiff:
        first = self._resolve_ref(query.get_required("a"))
        second = self._resolve_ref(query.get_required("b"))
        return diff_sessions(self._db, first, second)

    def _search_text(self, query: QueryParameters) -> _Envelope:
        text = query.get_required("q")
        filters = replace(self._get_filters(query), limit=query.get_limit())
        hits = search_calls(self._store, text, filters, self._settings.privacy, self._on_calls_indexed)
        text_forms = self._stored_forms.list_text_forms(text)
        session_ids = list({hit.session_id for hit in hits})
        names = {row.id: row.name for row in self._db.select_in(SessionRow, "id", session_ids)}
        return {
            "sessions": self._build_session_views(search_sessions(self._db, text_forms, filters)),
            "hits": [SearchHitView(*astuple(hit), session_name=names.get(hit.session_id)) for hit in hits],
        }

    def _on_calls_indexed(self, call_count: int) -> None:
        if self.is_stopping:
            raise StoreUnavailableError("AgentTrace is stopping.")

    def _get_stats(self, query: QueryParameters) -> _Envelope:
        group_by = query.get_required("by")
        return {"groups": compute_stats(self._db, group_by, replace(self._get_filters(query), limit=query.get_limit()))}

    def _list_audit_entries(self, query: QueryParameters) -> _Envelope:
        limit = query.get_limit()
        entries = audit.list_entries(self._db, limit + 1, query.get_integer("before", _MAX_AUDIT_NUMBER))
        return {"entries": entries[:limit], "next": entries[limit - 1].number if len(entries) > limit else None}

    def _verify_audit_log(self, query: QueryParameters) -> _Envelope:
        verification = audit.verify_chain(self._db)
        return {"ok": verification.ok, **verification._asdict()}

    def _get_store_option(self, query: QueryParameters) -> _Envelope:
        """Return the `--data` option for this store. A PostgreSQL URL may contain a password, so it is omitted."""
        is_omitted = self._settings.uses_postgres or self._settings.data == Settings().data
        return {"option": None if is_omitted else f"--data {shlex.quote(str(self._store.data_directory))}"}

    def _build_session_views(self, sessions: list[SessionSummary]) -> list[SessionView]:
        now = time.time()
        active_ids = [session.id for session in sessions if session.updated_at > now - _MAX_IN_FLIGHT_IDLE_SECONDS]
        in_flight: dict[str, list[InFlightCall]] = {}
        for row in activity.list_in_flight_calls(self._db, active_ids):
            call = InFlightCall(row.id, row.step, row.model, now - row.started_at)
            in_flight.setdefault(row.session_id, []).append(call)
        return [SessionView(**asdict(session), in_flight=in_flight.get(session.id, [])) for session in sessions]

    def _load_call(self, call_id: str) -> AnalyzedCall:
        if call := CallLoader(self._db).load_call(call_id, predecessor_count=0):
            return call
        raise NotFoundError("The content of this call is not stored.")

    def _get_filters(self, query: QueryParameters) -> QueryFilters:
        return self._stored_forms.expand_filters(query.get_filters())

    def _resolve_ref(self, ref: str) -> ResolvedRef:
        try:
            return self._stored_forms.resolve_ref(ref, self._db)
        except StoreUnavailableError:
            raise
        except AgentTraceError as error:
            raise NotFoundError(str(error)) from None
