"""Sends a fork's requests through the private proxy, and receives each analyzed call from the recorder."""

import http.client
import queue
import threading
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from urllib.parse import urlsplit

from agenttrace.domain.call import AnalyzedCall, Event
from agenttrace.enums import CallOutcome, EventType
from agenttrace.errors import AgentTraceError
from agenttrace.proxy.headers import CALL_ID_HEADER
from agenttrace.proxy.launch import LaunchedProxy
from agenttrace.recording.listener import Listener

_MAX_ATTEMPTS = 3
_MAX_RETRY_DELAY_SECONDS = 60
_RECORDING_TIMEOUT_SECONDS = 60


@dataclass(slots=True)
class ForkResponse:
    call: AnalyzedCall
    """Masked in the same way as the recording, so that the two can be compared."""
    body: bytes
    """The unmasked body that the provider sent."""
    refusal_code: str | None


class ForkClient(Listener):
    def __init__(self, cancel_event: threading.Event) -> None:
        self.notices: list[str] = []
        self._cancel_event = cancel_event
        self._recorded_calls: queue.SimpleQueue[AnalyzedCall] = queue.SimpleQueue()

    def on_call_recorded(self, call: AnalyzedCall, events: Sequence[Event]) -> None:
        self.notices += [event.message for event in events if event.type == EventType.LIMIT]
        self._recorded_calls.put(call)

    def send_request(self, proxy: LaunchedProxy, target: str, headers: dict[str, str], body: bytes) -> ForkResponse:
        """Send one request, retrying the failures that provider SDKs retry."""
        attempt = 1
        while True:
            response, response_body = _send_post(proxy.url, target, headers, body)
            if not response.getheader(CALL_ID_HEADER):
                raise AgentTraceError(f"The fork's request was not sent: {response_body.decode(errors='replace')}")
            proxy.engine.recorder.wait_until_flushed()  # Otherwise each step would wait for the next periodic flush.
            try:
                call = self._recorded_calls.get(timeout=_RECORDING_TIMEOUT_SECONDS)
            except queue.Empty:
                raise AgentTraceError(f"The fork's call could not be recorded. {' '.join(self.notices)}") from None
            is_retryable_status = response.status in (408, 409, 429) or response.status >= 500
            is_retryable = is_retryable_status or call.result.outcome == CallOutcome.ABORTED
            should_retry = is_retryable and attempt < _MAX_ATTEMPTS
            if not should_retry or self._cancel_event.wait(_compute_retry_delay(response, attempt)):
                return ForkResponse(call, response_body, response.getheader("x-agenttrace-refusal"))
            attempt += 1


def _send_post(
    proxy_url: str, target: str, headers: dict[str, str], body: bytes
) -> tuple[http.client.HTTPResponse, bytes]:
    url = urlsplit(proxy_url)
    with closing(http.client.HTTPConnection(url.netloc)) as connection:
        connection.request("POST", url.path + target, body, headers)
        response = connection.getresponse()
        try:
            return response, response.read()
        except http.client.IncompleteRead, ConnectionError:
            return response, b""  # The recorder also saw the interruption, and marks the call as aborted.


def _compute_retry_delay(response: http.client.HTTPResponse, attempt: int) -> float:
    """Return the seconds to wait, from the response's retry headers or else from a linear backoff."""
    for name, seconds_per_unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if (value := response.getheader(name, "")).replace(".", "", 1).isdecimal():
            return min(float(value) * seconds_per_unit, _MAX_RETRY_DELAY_SECONDS)
    return 0.5 * attempt
