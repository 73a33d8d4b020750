"""Sends spans in batches through OpenTelemetry's exporter, which reads the OTEL_EXPORTER_OTLP_* variables."""

import logging
from collections.abc import Iterable

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult

from agenttrace.errors import AgentTraceError

_MAX_BATCH_SPANS = 512
_MAX_BATCH_CHARACTERS = 2_000_000


class OtlpExportError(AgentTraceError):
    """The collector was unreachable or rejected a batch."""


class OtlpSender:
    def __init__(self, endpoint: str | None) -> None:
        self.sent_count = 0
        self._exporter = OTLPSpanExporter(endpoint)
        # The exporter logs every attempt with the collector's URL, which may contain a credential.
        logging.getLogger(OTLPSpanExporter.__module__).disabled = True

    def send_spans(self, spans: Iterable[ReadableSpan]) -> None:
        """Send `spans`. Raise `OtlpExportError` at the first batch that fails."""
        batch: list[ReadableSpan] = []
        character_count = 0
        for span in spans:
            batch.append(span)
            character_count += sum(len(value) for value in (span.attributes or {}).values() if isinstance(value, str))
            if len(batch) == _MAX_BATCH_SPANS or character_count > _MAX_BATCH_CHARACTERS:
                self._send_batch(batch)
                batch = []
                character_count = 0
        if batch:
            self._send_batch(batch)

    def _send_batch(self, batch: list[ReadableSpan]) -> None:
        if self._exporter.export(batch) is not SpanExportResult.SUCCESS:
            raise OtlpExportError(
                "The OTLP collector did not accept the spans. Check that it is running, that the endpoint ends in "
                "/v1/traces, and that OTEL_EXPORTER_OTLP_HEADERS has any headers that it requires."
            )
        self.sent_count += len(batch)
