"""Exports each span soon after it becomes final.

The recorder thread only schedules ids. A dedicated thread reads the spans from the store and sends them.
"""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass

from cachetools import FIFOCache
from opentelemetry.sdk.trace import ReadableSpan

from agenttrace.domain.call import AnalyzedCall, Event
from agenttrace.enums import CallOutcome, SpanStatus, SpanType, ToolStatus, TraceState, TraceStatus
from agenttrace.listeners.otlp.sender import OtlpExportError, OtlpSender
from agenttrace.listeners.otlp.spans import OtlpSpanBuilder, build_resource
from agenttrace.privacy import Masker
from agenttrace.queries.results import TraceSummary
from agenttrace.recording.listener import Listener, RunSummary
from agenttrace.replay.cassette.masked_view import ExportViewFactory
from agenttrace.settings.export import OtlpSettings
from agenttrace.settings.privacy import PrivacySettings
from agenttrace.storage import lookups
from agenttrace.storage.backends.base import Database, StoreUnavailableError
from agenttrace.storage.rows import SpanRow
from agenttrace.storage.status import TRACE_IDLE_TIMEOUT_SECONDS
from agenttrace.storage.store import Store
from agenttrace.utils.logs import STDERR_HANDLER, log_internal_error, redirect_logs

logger = logging.getLogger(__name__)

MAX_PENDING_IDS = 50_000
"""The limit on scheduled spans and traces. Beyond it, new ones are skipped, and only `backfill` exports them."""
EXPORT_INTERVAL_SECONDS = 0.5
TRACE_EXPORT_DELAY_SECONDS = 2
"""How long a finished trace must be idle before it is exported. Any later spans are exported under the same root."""
FAILED_SPAN_DELAY_SECONDS = 30
"""How long a failed model span waits for a retry."""
SHUTDOWN_TIMEOUT_SECONDS = 4


@dataclass(slots=True)
class _PendingExport:
    session_id: str
    is_trace: bool
    due_at: float


class OtlpLiveExporter(Listener):
    def __init__(self, settings: OtlpSettings, store: Store) -> None:
        self._store = store
        self._views = ExportViewFactory(Masker(store.key, PrivacySettings()), reads_response_bodies=False)
        self._includes_content = settings.content
        self._sender = OtlpSender(settings.endpoint)
        self._resource = build_resource()
        self._pending: dict[str, _PendingExport] = {}
        """By span id or trace id."""
        self._exported_trace_ids: FIFOCache[str, None] = FIFOCache(MAX_PENDING_IDS)
        """Only the export thread modifies it. Other threads only test membership, which is atomic."""
        self._has_skipped_spans = False
        self._is_failing = False
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._run, name="agenttrace-otlp", daemon=True)
        self._thread.start()

    def on_call_recorded(self, call: AnalyzedCall, events: Sequence[Event]) -> None:
        if len(self._pending) > MAX_PENDING_IDS:
            self._report_failure("OTLP export has fallen behind, and is skipping spans.")
            return
        trace = call.trace
        session_id = trace.session.id
        now = time.time()
        # The delay allows the writer to commit the rows first.
        delay_seconds = EXPORT_INTERVAL_SECONDS if call.result.outcome == CallOutcome.OK else FAILED_SPAN_DELAY_SECONDS
        due_at = now + delay_seconds
        idle_timeout_at = now + TRACE_IDLE_TIMEOUT_SECONDS
        self._pending[call.span_id] = _PendingExport(session_id, False, due_at)
        for tool_span in (*call.answered_tools, *call.result.requested_tools):
            tool_due_at = idle_timeout_at if tool_span.status == ToolStatus.UNANSWERED else due_at
            self._pending[tool_span.span_id] = _PendingExport(session_id, False, tool_due_at)
        if trace.id not in self._exported_trace_ids:
            is_running = trace.state == TraceState.RUNNING
            trace_due_at = idle_timeout_at if is_running else max(due_at, now + TRACE_EXPORT_DELAY_SECONDS)
            self._pending[trace.id] = _PendingExport(session_id, True, trace_due_at)

    def on_close(self, summary: RunSummary) -> None:
        if summary.session_summary:
            self._schedule_unrequested_tools(summary.session_summary.id)
        self._stop_event.set()
        self._thread.join(SHUTDOWN_TIMEOUT_SECONDS)
        if self._thread.is_alive() or self._has_skipped_spans:
            logger.warning("Some spans did not reach the OTLP collector. `agenttrace backfill` sends them.")

    def _schedule_unrequested_tools(self, session_id: str) -> None:
        """Schedule the tool spans that no model requested, which `on_call_recorded` never receives."""
        with suppress(StoreUnavailableError), closing(self._store.connect()) as db:
            for row in lookups.get_session_spans(db, session_id):
                if row.kind == SpanType.TOOL and row.call_id is None:
                    self._pending[row.id] = _PendingExport(session_id, False, 0)
                    if row.trace_id not in self._exported_trace_ids:
                        self._pending[row.trace_id] = _PendingExport(session_id, True, 0)

    def _run(self) -> None:
        db = None
        is_stopping = False
        while not is_stopping:
            is_stopping = self._stop_event.wait(EXPORT_INTERVAL_SECONDS)
            now = time.time()
            due = {key: export for key, export in self._pending.copy().items() if is_stopping or export.due_at <= now}
            if not due:
                continue
            try:
                db = db or self._store.connect()
                self._sender.send_spans(self._iter_spans(db, due, is_stopping))
                self._is_failing = False
            except StoreUnavailableError:
                continue  # The exports remain pending.
            except OtlpExportError as error:
                self._report_failure(str(error))
            except Exception as error:
                self._report_failure(f"OTLP export failed with {type(error).__name__}.", error)
            for key, export in due.items():
                if self._pending.get(key) is export:  # Otherwise a later call has rescheduled it.
                    del self._pending[key]
        if db:
            db.close()

    def _iter_spans(self, db: Database, due: dict[str, _PendingExport], is_stopping: bool) -> Iterator[ReadableSpan]:
        """Yield the spans for `due`. Unless `is_stopping`, remove from `due` those that are not final yet."""
        keys_by_session_id: defaultdict[str, list[str]] = defaultdict(list)
        for key, export in due.items():
            keys_by_session_id[export.session_id].append(key)
        for session_id, keys in keys_by_session_id.items():
            view = self._views.open_view(db, session_id)
            builder = OtlpSpanBuilder(view, session_id, self._resource, self._includes_content)
            span_ids = [key for key in keys if not due[key].is_trace]
            rows_by_id = {row.id: row for row in view.select_in(SpanRow, "id", span_ids)}
            for key in keys:
                row = rows_by_id.get(key)
                trace = builder.get_trace(key) if due[key].is_trace else None
                may_wait = not is_stopping and due[key].due_at > time.time() - TRACE_IDLE_TIMEOUT_SECONDS
                if may_wait and _may_still_change(row, trace):
                    del due[key]  # The writer is behind or a later call is in flight, so it remains pending.
                elif row:
                    yield from builder.build_spans([row])
                elif trace:
                    yield builder.build_trace_span(trace)
                    self._exported_trace_ids[key] = None

    def _report_failure(self, reason: str, error: Exception | None = None) -> None:
        """Note that spans were skipped, and log `reason` once for each run of consecutive failures."""
        self._has_skipped_spans = True
        if self._is_failing:
            return
        self._is_failing = True
        message = f"{reason} Traffic is not affected, and `agenttrace backfill` can send the missing spans."
        with redirect_logs(STDERR_HANDLER):  # This may run on the recorder thread, whose logs may be redirected.
            if error:
                log_internal_error(logger, error, message)
            else:
                logger.warning(message)


def _may_still_change(row: SpanRow | None, trace: TraceSummary | None) -> bool:
    """Return True if the span or trace is still in progress, or if neither has been written yet."""
    if row:
        return row.status == SpanStatus.PENDING or (
            row.status == SpanStatus.UNANSWERED and time.time() - row.started_at < TRACE_IDLE_TIMEOUT_SECONDS
        )
    return trace is None or trace.status == TraceStatus.RUNNING
