"""Applies the retention settings periodically, on a dedicated thread of an always-on proxy."""

import logging
import threading
from contextlib import closing

from agenttrace.errors import AgentTraceError
from agenttrace.recording.listener import Listener, RunSummary
from agenttrace.settings import Settings
from agenttrace.settings.retention import RetentionSettings
from agenttrace.storage.maintenance import retention
from agenttrace.storage.store import Store
from agenttrace.utils.logs import log_internal_error

logger = logging.getLogger(__name__)

INITIAL_DELAY_SECONDS = 10.0
INTERVAL_SECONDS = 3600.0
_CLOSE_TIMEOUT_SECONDS = 2


def build_retention_listeners(settings: Settings, store: Store) -> list[Listener]:
    return [RetentionJob(settings.retention, store)] if settings.retention.is_enabled else []


class RetentionJob(Listener):
    def __init__(self, settings: RetentionSettings, store: Store) -> None:
        self._settings = settings
        self._store = store
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._run, name="agenttrace-pruner", daemon=True)
        self._thread.start()

    def on_close(self, summary: RunSummary) -> None:
        self._stop_event.set()
        # Pruning is safe to interrupt and the next run resumes it, so a short timeout is enough.
        self._thread.join(_CLOSE_TIMEOUT_SECONDS)

    def _run(self) -> None:
        delay_seconds = INITIAL_DELAY_SECONDS
        while not self._stop_event.wait(delay_seconds):
            delay_seconds = INTERVAL_SECONDS
            try:
                with closing(self._store.connect()) as db:
                    retention.apply_retention(self._store, db, self._settings, "retention", self._stop_event.is_set)
            except AgentTraceError as error:
                logger.warning("Pruning failed and will be retried in an hour. %s", error)
            except Exception as error:
                message = "Pruning failed with %s and will be retried in an hour."
                log_internal_error(logger, error, message, type(error).__name__)
