"""Builds the listeners for the `alerts` settings: the webhook, and the exit status for `--fail-on`."""

import logging
from collections.abc import Sequence

from agenttrace.domain.call import AnalyzedCall, Event
from agenttrace.enums import EventType
from agenttrace.recording.listener import Listener, RunSummary
from agenttrace.settings import Settings
lazy from agenttrace.listeners.webhook import WebhookListener

logger = logging.getLogger(__name__)


def build_alert_listeners(settings: Settings) -> list[Listener]:
    listeners: list[Listener] = []
    if settings.alerts.fail_on:
        listeners.append(FailOnFindingListener(settings.alerts.fail_on))
    if settings.alerts.webhook:
        listeners.append(WebhookListener(settings.alerts.webhook))
    return listeners


class FailOnFindingListener(Listener):
    """Marks a launched session as failed if it has a finding of one of `kinds`. The kind "any" matches all."""

    def __init__(self, kinds: Sequence[str]) -> None:
        self._kinds = kinds
        self._matched_kinds: set[str] = set()

    def on_call_recorded(self, call: AnalyzedCall, events: Sequence[Event]) -> None:
        for event in events:
            if event.type == EventType.FINDING and ("any" in self._kinds or event.kind in self._kinds):
                self._matched_kinds.add(event.kind)

    def on_close(self, summary: RunSummary) -> None:
        if self._matched_kinds and summary.session:
            summary.failed = True
            logger.warning("Failing on %s because of --fail-on.", ", ".join(sorted(self._matched_kinds)))
