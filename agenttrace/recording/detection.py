"""Runs the registered detectors on each call, applies their verdicts, and reports each cause once per session."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from agenttrace.domain.call import AnalyzedCall, Event, LinkedCall, Trace
from agenttrace.enums import EventType, TraceVerdict
from agenttrace.findings.recent import RecentCache
from agenttrace.pricing.pricer import Pricer
from agenttrace.settings import Settings
from agenttrace.storage.backends.base import Database, StoreUnavailableError
from agenttrace.utils.logs import log_internal_error
lazy from agenttrace.findings.base import (
    Detector,
    DetectorContext,
    Finding,
    RequestDetector,
    ResponseDetector,
    UsageTotals,
)
lazy from agenttrace.findings.registry import DETECTORS
lazy from agenttrace.storage.tables import baselines

logger = logging.getLogger(__name__)

_MAX_CACHED_CAUSES = 8192
_SEVERITY_BY_VERDICT = {verdict: rank for rank, verdict in enumerate((None, *TraceVerdict))}


class DetectorRunner:
    def __init__(self, settings: Settings, db: Database, pricer: Pricer) -> None:
        self._settings = settings
        self._db = db
        self._pricer = pricer
        self._detectors: list[Detector[Any]] = []
        self._request_detectors: list[RequestDetector] = []
        self._response_detectors: list[ResponseDetector] = []
        self._reported_causes: RecentCache[bool] = RecentCache(_MAX_CACHED_CAUSES)
        self._failed_kinds: set[str] = set()

    def load_detectors(self) -> None:
        """Import and create the detectors. This is deferred, because it would delay the start of a wrapped command."""
        if self._detectors:
            return
        context = DetectorContext(self._settings.findings, self._pricer, _StoredTraceHistory(self._db))
        self._detectors = [detector_class(context) for detector_class in DETECTORS]
        enabled = [detector for detector in self._detectors if detector.kind not in self._settings.findings.ignore]
        self._request_detectors = [detector for detector in enabled if isinstance(detector, RequestDetector)]
        self._response_detectors = [detector for detector in enabled if isinstance(detector, ResponseDetector)]

    def check_request(self, call: LinkedCall) -> list[Event]:
        """Return the events for a request. A first request or a retry adds nothing to compare, so it has none."""
        if not call.previous or call.attempt > 1 or call.trace.auxiliary:
            return []
        self.load_detectors()
        return self._run_detectors(self._request_detectors, call)

    def check_response(self, call: AnalyzedCall) -> list[Event]:
        """Return the events for a call that has ended and has been priced."""
        if call.trace.auxiliary:
            return []
        self.load_detectors()
        events = self._run_detectors(self._response_detectors, call)
        if not call.trace.verdict:
            return events
        # Ignored detectors are included, because a limit can set a verdict too.
        for detector in self._detectors:
            try:
                detector.revise_verdict(call)
            except Exception as error:
                events += self._report_failure(detector, error)
        return events

    def _run_detectors[C: LinkedCall](self, detectors: Iterable[Detector[C]], call: C) -> list[Event]:
        events: list[Event] = []
        for detector in detectors:
            try:
                if finding := detector.detect(call):
                    events += self._report_finding(detector, finding, call.trace)
            except StoreUnavailableError:
                pass  # The writer reports the outage.
            except Exception as error:
                events += self._report_failure(detector, error)
        return events

    def _report_finding(self, detector: Detector[Any], finding: Finding, trace: Trace) -> list[Event]:
        """Escalate the verdict of `trace`, and return an event unless the same cause has been reported already."""
        trace.verdict = max(trace.verdict, detector.verdict, key=_SEVERITY_BY_VERDICT.__getitem__)
        key = trace.session.id, detector.kind, finding.cause
        is_reported = self._reported_causes.get(key)
        self._reported_causes.put(key, True)
        with suppress(StoreUnavailableError):
            is_reported = is_reported or baselines.is_finding_reported(self._db, *key)
        if is_reported:
            return []
        return [finding.to_event(detector.kind, include_quotes=self._settings.content == "whole")]

    def _report_failure(self, detector: Detector[Any], error: Exception) -> list[Event]:
        """Report only a detector's first failure, since it is likely to recur on every call."""
        if detector.kind in self._failed_kinds:
            return []
        self._failed_kinds.add(detector.kind)
        log_internal_error(logger, error, "The %s detector failed. Please report this.", detector.kind)
        message = f"The check for {detector.kind} failed with {type(error).__name__}, so such findings may be missing."
        return [Event(EventType.FAULT, "check_failed", message)]


class _StoredTraceHistory:
    """Implements `TraceHistory` with queries on the store."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def get_trace_totals(self, trace: Trace) -> UsageTotals:
        return baselines.get_trace_totals(self._db, trace.session.id, trace.id)

    def get_completed_trace_totals(self, agent: str, before: float, limit: int) -> dict[str, UsageTotals]:
        return baselines.get_completed_trace_totals(self._db, agent, before, limit)
