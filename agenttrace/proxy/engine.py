"""The transport-independent core of the proxy: the addons, in their fixed order, and the recorder.

The replay and limits addons are imported lazily, because a wrapped command does not start until the imports finish.
"""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from typing import Any

from agenttrace.addons.base import Addon, refuse_request
from agenttrace.addons.tools import ToolsAddon
from agenttrace.domain.exchange import HttpExchange, SyntheticResponse
from agenttrace.enums import CallSource, InterruptedBy, ProxyMode, SessionSource
from agenttrace.listeners.alerts import build_alert_listeners
from agenttrace.listeners.exporters import build_export_listeners
from agenttrace.listeners.retention_job import build_retention_listeners
from agenttrace.queries.filters import QueryFilters
from agenttrace.queries.lists import list_sessions
from agenttrace.recording.factory import SessionOrigin, build_recorder
from agenttrace.recording.listener import Listener, RunSummary
from agenttrace.recording.run_info import RunInfo
from agenttrace.replay.references import is_cassette_path
from agenttrace.replay.source import ReplaySource
from agenttrace.settings import Settings
from agenttrace.settings.limits import LimitSettings
from agenttrace.storage.backends.base import StoreUnavailableError
from agenttrace.storage.store import Store
from agenttrace.utils.logs import STDERR_HANDLER, configure_logging, is_verbose, log_internal_error, redirect_logs
from agenttrace.utils.stderr import STDERR
lazy from agenttrace.addons.limits import LimitsAddon
lazy from agenttrace.addons.replay import ReplayAddon

logger = logging.getLogger(__name__)


class ProxyEngine:
    def __init__(
        self,
        settings: Settings,
        run_info: RunInfo | None = None,
        replay: str | None = None,
        listeners: Sequence[Listener] = (),
        origin: tuple[str, int] | None = None,
        log_handler: logging.Handler | None = None,
    ) -> None:
        """Open the store and start the recorder.

        With `run_info`, all calls belong to one session. With `origin`, that session is a fork of the given session ID
        and step. With `replay` (a REF, a cassette path or `all`), calls are answered from that recording.
        `log_handler` receives the messages of the recorder and the addons, which are otherwise discarded.
        """
        configure_logging()
        self.settings = settings
        self.log_handler = log_handler or logging.NullHandler()
        self.store = Store(settings, create=replay is None or is_cassette_path(replay))
        self.store.enable_restoration()  # Before the first connection, so that each one follows a restored database.
        self.replay_source = ReplaySource(self.store, replay, settings) if replay is not None else None
        session_source, session_origin = self._get_session_provenance(origin)
        run_info = run_info or (RunInfo() if session_origin else None)
        self._listeners = [*listeners, *build_alert_listeners(settings), *build_export_listeners(settings, self.store)]
        if not run_info and not self.replay_source:
            self._listeners += build_retention_listeners(settings, self.store)

        with redirect_logs(self.log_handler):
            self.recorder, context = build_recorder(settings, self.store, session_source, run_info, session_origin)
            self.session_id = context.launched_session.id if context.launched_session else None
            self._replay: ReplayAddon | None = None
            if self.replay_source:
                self._replay = ReplayAddon(self.recorder, context, self.replay_source, settings.replay)
            # A launched session is new and belongs to this process alone, so only its own limits can stop it.
            needs_limits = not self.session_id or settings.limits != LimitSettings()
            limits = LimitsAddon(self.recorder, context, settings) if needs_limits else None
            self.tools = ToolsAddon(self.recorder, context, settings, self.replay_source, self._replay)
        # Replay comes first, because a call that is answered from a recording costs nothing.
        self._addons: list[Addon] = [addon for addon in (self._replay, limits, self.tools) if addon]
        for listener in (*self._listeners, self.tools):
            context.add_listener(listener)
        self._refusal_counts: Counter[str] = Counter()
        self._summary: RunSummary | None = None

        self._cleanup = ExitStack()
        self._cleanup.callback(self.store.close)
        if log_handler is STDERR_HANDLER or is_verbose():
            self._cleanup.enter_context(STDERR.non_blocking())
        logger.debug("Mode: %s; session: %s", self.mode.name.lower(), self.session_id or "chosen for each call")
        self.recorder.start()

    @property
    def mode(self) -> ProxyMode:
        return self._replay.mode if self._replay else ProxyMode.RECORD

    async def handle_request(self, exchange: HttpExchange) -> SyntheticResponse | None:
        """Return the response to send, or None to forward the request.

        In both cases, the transport must call `on_exchange_ended` afterwards.
        """
        if not self.mode.is_live:
            exchange.source = CallSource.REPLAY
        await self.recorder.on_exchange_opened(exchange)
        for addon in self._addons:
            try:
                response = await addon.handle_request(exchange)
            except Exception as error:
                message = f"AgentTrace itself failed with {type(error).__name__}, so call {exchange.id} was refused."
                with redirect_logs(self.log_handler):
                    log_internal_error(logger, error, message)
                response = refuse_request(exchange, addon.refusal_code, message)
            if response:
                self._record_synthetic_response(exchange, response)
                return response
        return None

    def on_exchange_ended(self, exchange: HttpExchange) -> None:
        self.recorder.on_exchange_ended(exchange)
        for addon in self._addons:
            addon.on_exchange_ended(exchange)

    def get_health(self) -> dict[str, Any]:
        """Return the JSON body of the health endpoint."""
        health = self.recorder.get_health()
        return {
            "ok": health.problem is None,
            "problem": health.problem,
            "mode": "record" if self.mode.is_live else "replay",
            "calls": health.call_count,
            "queued_bytes": health.queued_bytes,
            "lost": health.lost_count,
        }

    def close(self, exit_code: int | None = None) -> RunSummary:
        """Flush the recorder, notify the listeners and return a summary. Further calls return the same summary."""
        if self._summary is None:
            with self._cleanup:
                with redirect_logs(self.log_handler):
                    self._summary = self._stop_recording(exit_code)
                for listener in self._listeners:
                    listener.on_close(self._summary)
        return self._summary

    def _get_session_provenance(self, origin: tuple[str, int] | None) -> tuple[SessionSource, SessionOrigin | None]:
        """Return the source and the origin to store with the sessions that this proxy creates."""
        if not self.replay_source:
            return (SessionSource.FORK, SessionOrigin(*origin)) if origin else (SessionSource.LIVE, None)
        source = SessionSource.FORK if self.settings.replay.may_go_live else SessionSource.REPLAY
        return source, SessionOrigin(self.replay_source.session_id) if self.replay_source.session_id else None

    def _stop_recording(self, exit_code: int | None) -> RunSummary:
        db = self.recorder.stop(exit_code).db
        health = self.recorder.get_health()
        refusal_counts = dict(self._refusal_counts)
        has_failed = bool(refusal_counts) or self.recorder.has_lost_records
        summary = RunSummary(health.call_count, health.lost_count, refusal_counts, failed=has_failed)
        with closing(db), suppress(StoreUnavailableError):
            if self.session_id:
                sessions = list_sessions(db, QueryFilters(session_id=self.session_id))
                summary.session_summary = sessions[0] if sessions else None
            for addon in self._addons:
                addon.finalize_summary(summary)
        return summary

    def _record_synthetic_response(self, exchange: HttpExchange, response: SyntheticResponse) -> None:
        exchange.start_response(response.status, response.headers)
        for chunk in response.chunks:
            exchange.add_chunk(chunk)
        if response.is_truncated:
            exchange.mark_interrupted(InterruptedBy.PROVIDER, "The recorded response was interrupted at this point.")
        if exchange.refusal_code:
            logger.debug("Call %s: refused with %s", exchange.id, exchange.refusal_code)
            self._refusal_counts[exchange.refusal_code] += 1
